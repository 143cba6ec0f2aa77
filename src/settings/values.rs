//! The types that settings have, and how each is spelt.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use super::{Arity, suggestion};
use crate::model::{ReplaceReasons, Span, parse_max_age, parse_percentage, parse_share};

/// A type that one piece of text can give.
pub trait Value: Sized {
    const PLACEHOLDER: &'static str;
    const ARITY: Arity = Arity::Single;

    fn parse(text: &str) -> Result<Self, String>;
}

/// A type that all the uses of one flag give together.
pub trait Setting: Sized {
    const PLACEHOLDER: &'static str;
    const ARITY: Arity;

    fn gather(texts: &[String]) -> Result<Self, String>;
}

pub(super) fn check<T: Setting>(texts: &[String]) -> Result<(), String> {
    T::gather(texts).map(drop)
}

impl<T: Value> Setting for T {
    const PLACEHOLDER: &'static str = T::PLACEHOLDER;
    const ARITY: Arity = T::ARITY;

    fn gather(texts: &[String]) -> Result<Self, String> {
        T::parse(texts.last().map_or("", String::as_str))
    }
}

impl<T: Value> Value for Option<T> {
    const PLACEHOLDER: &'static str = T::PLACEHOLDER;
    const ARITY: Arity = T::ARITY;

    fn parse(text: &str) -> Result<Self, String> {
        if text.is_empty() { Ok(None) } else { T::parse(text).map(Some) }
    }
}

impl<T: Value> Setting for Vec<T> {
    const PLACEHOLDER: &'static str = T::PLACEHOLDER;
    const ARITY: Arity = Arity::List;

    fn gather(texts: &[String]) -> Result<Self, String> {
        texts.iter().filter(|text| !text.is_empty()).map(|text| T::parse(text)).collect()
    }
}

macro_rules! value {
    ($type:ty, $placeholder:literal, $($arity:ident,)? |$text:ident| $parse:expr) => {
        impl Value for $type {
            const PLACEHOLDER: &'static str = $placeholder;
            $(const ARITY: Arity = Arity::$arity;)?

            fn parse($text: &str) -> Result<Self, String> {
                $parse
            }
        }
    };
}

macro_rules! choice {
    ($type:ident, $placeholder:literal { $($variant:ident = $name:literal),* }) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub enum $type {
            $($variant),*
        }

        value!($type, $placeholder, |text| match text {
            $($name => Ok(Self::$variant),)*
            _ => Err(format!("{text:?} is not one of {}{}", [$($name),*].join(", "), suggestion(text, [$($name),*]))),
        });
    };
}

impl Value for bool {
    const PLACEHOLDER: &'static str = "BOOL";
    const ARITY: Arity = Arity::Switch;

    fn parse(text: &str) -> Result<Self, String> {
        match text {
            "1" | "t" | "T" | "true" | "True" | "TRUE" => Ok(true),
            "0" | "f" | "F" | "false" | "False" | "FALSE" => Ok(false),
            _ => Err(format!("{text:?} is not true or false")),
        }
    }
}

pub type Count = u32;

value!(String, "TEXT", |text| Ok(text.to_owned()));
value!(PathBuf, "FILE", |text| Ok(text.into()));
value!(Span, "DURATION", |text| text.parse());
value!(i32, "N", |text| text.parse().map_err(|_| format!("{text:?} is not a whole number")));
value!(Count, "N", |text| text
    .parse()
    .map_err(|_| format!("{text:?} is not a whole number of 0 or more")));
value!(f64, "NUMBER", |text| {
    let number = text.parse().ok().filter(|number: &f64| number.is_finite() && *number >= 0.0);
    number.ok_or_else(|| format!("{text:?} is not a number of 0 or more"))
});

choice!(Output, "text|json|jsonl|yaml" {
    Text = "text", Json = "json", JsonLines = "jsonl", Yaml = "yaml"
});
choice!(LogFormat, "text|json" { Text = "text", Json = "json" });
choice!(ProviderName, "clusterapi|azure" { ClusterApi = "clusterapi", Azure = "azure" });
choice!(Expander, "NAME" {
    LeastWaste = "least-waste", MostPods = "most-pods", LeastNodes = "least-nodes", Priority = "priority",
    Price = "price", Random = "random"
});

/// A number from 0 to 1.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Share(pub f64);

value!(Share, "SHARE", |text| text.parse());

impl FromStr for Share {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        parse_share(text).map(Self)
    }
}

impl fmt::Display for Share {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

value!(ReplaceReasons, "REASON,...", Chain, |text| text.parse());

/// A share that may also be written like `10%`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Percentage(pub f64);

value!(Percentage, "PERCENT", |text| text.parse());

impl FromStr for Percentage {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        parse_percentage(text).map(Self)
    }
}

impl fmt::Display for Percentage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Longer than 0.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct MaxAge(pub Span);

value!(MaxAge, "DURATION", |text| text.parse());

impl FromStr for MaxAge {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        parse_max_age(text).map(Self)
    }
}

impl fmt::Display for MaxAge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum NodeBudget {
    Count(u32),
    Share(f64),
}

value!(NodeBudget, "N|PERCENT", |text| match text.parse() {
    Ok(count) => Ok(Self::Count(count)),
    Err(_) if text.ends_with('%') => parse_percentage(text).map(Self::Share),
    Err(_) => Err(format!("{text:?} is not a number of nodes like 3, or a share like 10%")),
});

impl NodeBudget {
    /// A share is rounded up.
    pub fn of(self, nodes: u32) -> u32 {
        match self {
            Self::Count(count) => count,
            // 10% of 30 is a little over 3 in floating point.
            Self::Share(share) => (share * f64::from(nodes) - 1e-9).ceil() as u32,
        }
    }
}

/// The name of a Kubernetes object or namespace.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Name(pub String);

value!(Name, "NAME", |text| {
    let is_word = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_valid = text.starts_with(is_word)
        && text.ends_with(is_word)
        && text.chars().all(|c| is_word(c) || "-.".contains(c));
    if is_valid {
        Ok(Self(text.to_owned()))
    } else {
        Err(format!("{text:?} is not a Kubernetes name; use lower-case letters, digits and dashes"))
    }
});

/// A list that may also be given with commas.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Names(pub Vec<String>);

impl Setting for Names {
    const PLACEHOLDER: &'static str = "NAME,...";
    const ARITY: Arity = Arity::List;

    fn gather(texts: &[String]) -> Result<Self, String> {
        let names = texts
            .iter()
            .flat_map(|text| text.split(','))
            .map(str::trim)
            .filter(|name| !name.is_empty());
        Ok(Self(names.map(str::to_owned).collect()))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Bounds {
    pub min: i64,
    pub max: i64,
}

value!(Bounds, "MIN:MAX", |text| {
    let numbers =
        text.split_once(':').and_then(|(min, max)| Some((min.parse().ok()?, max.parse().ok()?)));
    match numbers {
        Some((min, max)) if 0 <= min && min <= max => Ok(Self { min, max }),
        _ => Err(format!("{text:?} is not MIN:MAX with 0 <= MIN <= MAX")),
    }
});

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct GpuBounds {
    pub gpu_type: String,
    pub bounds: Bounds,
}

value!(GpuBounds, "TYPE:MIN:MAX", |text| {
    let parts = text
        .split_once(':')
        .and_then(|(gpu_type, bounds)| Some((gpu_type, Bounds::parse(bounds).ok()?)));
    let (gpu_type, bounds) =
        parts.ok_or_else(|| format!("{text:?} is not TYPE:MIN:MAX with 0 <= MIN <= MAX"))?;
    Ok(Self { gpu_type: gpu_type.to_owned(), bounds })
});

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Expanders(pub Vec<Expander>);

value!(Expanders, "NAME,...", Chain, |text| {
    let mut chain = Vec::new();
    for name in text.split(',').map(str::trim) {
        let expander = Expander::parse(name)?;
        if chain.contains(&expander) {
            return Err(format!("{name} is named twice"));
        }
        if chain.contains(&Expander::Random) {
            return Err(format!(
                "{name} comes after random, which leaves it nothing to choose; put random last"
            ));
        }
        chain.push(expander);
    }
    Ok(Self(chain))
});

/// Lowest priority first. Never empty.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct DrainBands(pub Vec<DrainBand>);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct DrainBand {
    pub priority: i32,
    pub grace_seconds: u32,
}

value!(DrainBands, "PRIORITY:SECONDS,...", Chain, |text| {
    let band = |part: &str| {
        let (priority, seconds) = part.trim().split_once(':')?;
        Some(DrainBand { priority: priority.parse().ok()?, grace_seconds: seconds.parse().ok()? })
    };
    let bands: Option<Vec<DrainBand>> = text.split(',').map(band).collect();
    let mut bands = bands.ok_or_else(|| format!("{text:?} is not a list like 10000:20,0:60"))?;
    bands.sort_unstable();
    Ok(Self(bands))
});
