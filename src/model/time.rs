//! Instants and lengths of time. Neither can read a clock.

use std::borrow::Cow;
use std::fmt;
use std::ops::{Add, Sub};
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// Whole seconds since the Unix epoch, which is as fine as the API server tells the time.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp(i64);

impl Timestamp {
    /// Early in the year 9999: every value stays printable as RFC 3339.
    const LAST: i64 = 253_370_764_800;

    pub fn from_unix(seconds: i64) -> Self {
        Self(seconds.clamp(0, Self::LAST))
    }

    pub fn unix(self) -> i64 {
        self.0
    }

    pub fn to_jiff(self) -> jiff::Timestamp {
        jiff::Timestamp::from_second(self.0).unwrap_or(jiff::Timestamp::UNIX_EPOCH)
    }
}

impl Add<Span> for Timestamp {
    type Output = Self;

    /// Rounds up, so that a wait is never cut short.
    fn add(self, span: Span) -> Self {
        Self::from_unix(self.0.saturating_add(span.0.saturating_add(999).div_euclid(1000)))
    }
}

impl Sub for Timestamp {
    type Output = Span;

    fn sub(self, earlier: Self) -> Span {
        Span::seconds(self.0 - earlier.0)
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_jiff().fmt(f)
    }
}

impl FromStr for Timestamp {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.parse::<jiff::Timestamp>()
            .map(|time| Self::from_unix(time.as_second()))
            .map_err(|_| format!("{text:?} is not a time like 2026-01-31T08:00:00Z"))
    }
}

/// A signed length of time in milliseconds, spelt as Go spells it: `10m0s`, `1.5h`, `-1s`, `0`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span(i64);

impl std::ops::Add for Span {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl Span {
    pub const ZERO: Self = Self(0);

    pub const fn millis(millis: i64) -> Self {
        Self(millis)
    }

    pub const fn seconds(seconds: i64) -> Self {
        Self(seconds.saturating_mul(1000))
    }

    pub const fn minutes(minutes: i64) -> Self {
        Self(minutes.saturating_mul(60_000))
    }

    pub fn as_seconds(self) -> i64 {
        self.0 / 1000
    }

    pub fn doubled(self) -> Self {
        Self(self.0.saturating_mul(2))
    }

    /// Negative spans become zero.
    pub fn to_duration(self) -> Duration {
        Duration::from_millis(self.0.max(0).unsigned_abs())
    }
}

impl FromStr for Span {
    type Err = String;

    // humantime parses neither signs nor Go's exact set of units, and pasted arguments use both.
    fn from_str(text: &str) -> Result<Self, String> {
        let invalid = || format!("{text:?} is not a duration; write it like 90s, 10m or 1h30m");
        let (sign, mut rest) = match text.strip_prefix('-') {
            Some(rest) => (-1.0, rest),
            None => (1.0, text.strip_prefix('+').unwrap_or(text)),
        };
        if rest == "0" {
            return Ok(Self::ZERO);
        }
        let is_numeral = |c: char| c.is_ascii_digit() || c == '.';
        let mut millis = 0.0;
        loop {
            let (number, tail) = rest.split_at(rest.find(|c| !is_numeral(c)).ok_or_else(invalid)?);
            let (unit, tail) = tail.split_at(tail.find(is_numeral).unwrap_or(tail.len()));
            let scale = match unit {
                "ns" => 1e-6,
                "us" | "µs" | "μs" => 1e-3,
                "ms" => 1.0,
                "s" => 1e3,
                "m" => 60e3,
                "h" => 3600e3,
                _ => return Err(invalid()),
            };
            millis += number.parse::<f64>().map_err(|_| invalid())? * scale;
            rest = tail;
            if rest.is_empty() {
                break;
            }
        }
        const GO_LIMIT_MILLIS: f64 = i64::MAX as f64 / 1e6;
        if millis > GO_LIMIT_MILLIS {
            return Err(format!("{text:?} is longer than the limit of 292 years"));
        }
        Ok(Self((sign * millis).round() as i64))
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const HOUR: u64 = 3_600_000;
        let millis = self.0.unsigned_abs();
        if self.0 < 0 {
            f.write_str("-")?;
        }
        // Hours are the largest unit, so that what we print can be given back as a flag.
        if millis >= HOUR {
            write!(f, "{}h", millis / HOUR)?;
            if millis.is_multiple_of(HOUR) {
                return Ok(());
            }
        }
        let rest = humantime::format_duration(Duration::from_millis(millis % HOUR));
        f.write_str(&rest.to_string().replace(' ', ""))
    }
}

macro_rules! serde_as_text {
    ($type:ident, $schema:tt) => {
        impl Serialize for $type {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> Deserialize<'de> for $type {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
            }
        }

        impl schemars::JsonSchema for $type {
            fn schema_name() -> Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!($schema)
            }
        }
    };
}

serde_as_text!(Timestamp, { "type": "string", "format": "date-time" });
serde_as_text!(Span, { "type": "string", "description": "A Go duration, such as 1h30m." });
