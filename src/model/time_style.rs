//! How a sentence states a time: as a timestamp for programs, and as "in 4m" for people.

use super::{Span, Timestamp};

#[derive(Debug, Clone, Copy)]
pub enum TimeStyle {
    Absolute,
    RelativeTo(Timestamp),
}

impl TimeStyle {
    /// Like `at 2026-01-05T12:00:00Z`, `in 4m` or `4m ago`.
    pub fn at(self, time: Timestamp) -> String {
        match self {
            Self::Absolute => format!("at {time}"),
            Self::RelativeTo(now) if time > now => format!("in {}", rounded(time - now)),
            Self::RelativeTo(now) => format!("{} ago", rounded(now - time)),
        }
    }

    /// Like `until 2026-01-05T12:00:00Z` or `for another 4m`.
    pub fn until(self, time: Timestamp) -> String {
        match self {
            Self::RelativeTo(now) if time > now => format!("for another {}", rounded(time - now)),
            _ => format!("until {time}"),
        }
    }

    /// Like `since 2026-01-05T12:00:00Z` or `for 4m`.
    pub fn since(self, time: Timestamp) -> String {
        match self {
            Self::RelativeTo(now) if time <= now => format!("for {}", rounded(now - time)),
            _ => format!("since {time}"),
        }
    }
}

/// From a minute on, the seconds are left out.
fn rounded(span: Span) -> Span {
    if span < Span::minutes(1) { span } else { Span::minutes(span.as_seconds() / 60) }
}
