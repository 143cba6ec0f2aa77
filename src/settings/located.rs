//! Checks values while the YAML parser is still on them, so that a refusal names their line.

use std::fmt;
use std::marker::PhantomData;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// A scalar, parsed from its text whether or not it was quoted.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Text<T>(pub T);

impl<'de, T: FromStr<Err = String>> Deserialize<'de> for Text<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor<T>(PhantomData<T>);
        impl<T: FromStr<Err = String>> de::Visitor<'_> for Visitor<T> {
            type Value = Text<T>;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a plain value")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Text<T>, E> {
                text.parse().map(Text).map_err(E::custom)
            }
        }
        deserializer.deserialize_str(Visitor(PhantomData))
    }
}

impl<T: fmt::Display> Serialize for Text<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}

/// A value with commas between its parts, or those parts as a list.
#[derive(Debug, Clone, PartialEq)]
pub struct Chain<T>(pub T);

impl<'de, T: FromStr<Err = String>> Deserialize<'de> for Chain<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor<T>(PhantomData<T>);
        impl<'de, T: FromStr<Err = String>> de::Visitor<'de> for Visitor<T> {
            type Value = Chain<T>;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("names with commas between them, a list of names, or none")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Chain<T>, E> {
                text.parse().map(Chain).map_err(E::custom)
            }

            fn visit_seq<A: de::SeqAccess<'de>>(self, parts: A) -> Result<Chain<T>, A::Error> {
                let parts =
                    Vec::<String>::deserialize(de::value::SeqAccessDeserializer::new(parts))?;
                self.visit_str(&parts.join(","))
            }
        }
        deserializer.deserialize_any(Visitor(PhantomData))
    }
}

impl<T: fmt::Display> Serialize for Chain<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}

/// A mapping whose fields must make sense together.
pub(super) fn checked<'de, D: Deserializer<'de>, Fields: Deserialize<'de>, T>(
    deserializer: D,
    check: fn(Fields) -> Result<T, String>,
) -> Result<T, D::Error> {
    struct Visitor<Fields, T>(fn(Fields) -> Result<T, String>);
    impl<'de, Fields: Deserialize<'de>, T> de::Visitor<'de> for Visitor<Fields, T> {
        type Value = T;

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("a mapping")
        }

        fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<T, A::Error> {
            self.0(Fields::deserialize(de::value::MapAccessDeserializer::new(map))?)
                .map_err(de::Error::custom)
        }
    }
    deserializer.deserialize_map(Visitor(check))
}
