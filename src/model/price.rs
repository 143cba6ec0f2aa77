//! What a node costs to run for an hour, in whatever one currency the user counts in.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// Kept in millionths, so that sums are exact and equal costs compare as equal.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Price(i64);

const PARTS: f64 = 1e6;
const HIGHEST: f64 = 1e9;

impl Price {
    pub fn times(self, count: i64) -> Self {
        Self(self.0.saturating_mul(count))
    }

    pub fn as_f64(self) -> f64 {
        self.0 as f64 / PARTS
    }

    /// Returns so much of it, such as a share or a month's worth.
    pub fn scaled(self, factor: f64) -> Self {
        Self::rounded(self.as_f64() * factor)
    }

    pub fn rounded(amount: f64) -> Self {
        Self((amount * PARTS).round() as i64)
    }
}

impl std::ops::Sub for Price {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl std::iter::Sum for Price {
    fn sum<I: Iterator<Item = Self>>(prices: I) -> Self {
        Self(prices.fold(0, |sum, price| sum.saturating_add(price.0)))
    }
}

impl FromStr for Price {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let amount = text.parse().ok().filter(|amount| (0.0..=HIGHEST).contains(amount));
        amount.map(Self::rounded).ok_or_else(|| {
            format!(
                "{text:?} is not a price; write a number of 0 or more, like 0.19, with no currency"
            )
        })
    }
}

/// At least two decimals. `{:+}` shows the sign of a change.
impl fmt::Display for Price {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = if f.sign_plus() && self.0 >= 0 { "+" } else { "" };
        match self.0 % 10_000 {
            0 => write!(f, "{sign}{:.2}", self.as_f64()),
            _ => write!(f, "{sign}{}", self.as_f64()),
        }
    }
}

impl Serialize for Price {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_f64(self.as_f64())
    }
}

/// Takes any amount, since a change in cost may be negative. What people write goes through
/// `from_str`.
impl<'de> Deserialize<'de> for Price {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Some(f64::deserialize(deserializer)?)
            .filter(|amount| amount.is_finite())
            .map(Self::rounded)
            .ok_or_else(|| de::Error::custom("a price must be a finite number"))
    }
}

impl schemars::JsonSchema for Price {
    fn schema_name() -> Cow<'static, str> {
        "Price".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({ "type": "number", "description": "An amount per hour, in the currency of the settings." })
    }
}
