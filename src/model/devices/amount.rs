//! The quantities of devices' capacities and counters.

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, Sub};
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::model::quantity;

/// In thousandths. Sums stop at the ends of the range.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Amount(i64);

impl Amount {
    pub const ZERO: Self = Self(0);

    pub fn whole(units: i64) -> Self {
        Self(units.saturating_mul(1000))
    }

    pub fn as_whole(self) -> Option<i64> {
        (self.0 % 1000 == 0).then_some(self.0 / 1000)
    }

    pub fn rounded_up(self) -> i64 {
        self.0 / 1000 + i64::from(self.0 % 1000 > 0)
    }

    pub fn as_f64(self) -> f64 {
        self.0 as f64 / 1000.0
    }

    /// From 0 to 1.
    pub fn share_of(self, all: Self) -> f64 {
        if all.0 > 0 { (self.0 as f64 / all.0 as f64).clamp(0.0, 1.0) } else { 0.0 }
    }
}

impl Add for Amount {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl Sub for Amount {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl Sum for Amount {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::ZERO, Add::add)
    }
}

impl FromStr for Amount {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.strip_prefix('-').filter(|rest| !rest.starts_with(['+', '-'])) {
            Some(rest) => Ok(Self(-quantity::parse_thousandths(rest)?)),
            None => quantity::parse_thousandths(text).map(Self),
        }
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(whole) = self.as_whole() else { return write!(f, "{}m", self.0) };
        let units = [(40, "Ti"), (30, "Gi"), (20, "Mi")];
        match units.into_iter().find(|(shift, _)| whole != 0 && whole % (1 << shift) == 0) {
            Some((shift, unit)) => write!(f, "{}{unit}", whole >> shift),
            None => write!(f, "{whole}"),
        }
    }
}

impl Serialize for Amount {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Amount {
    /// People write a quantity as a bare number too.
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match serde_json::Value::deserialize(deserializer)? {
            serde_json::Value::String(text) => text.parse(),
            other => other.to_string().parse(),
        }
        .map_err(de::Error::custom)
    }
}
