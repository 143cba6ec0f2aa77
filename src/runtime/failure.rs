//! How a request to Kubernetes or a cloud went wrong, in the terms that callers branch on.

use crate::model::Span;

const CUT_OFF: &str = "CutOff";

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub kind: FailureKind,
    /// The server's own code, such as `Forbidden`.
    pub code: String,
    /// Names the request and, where there is one, the remedy. Never holds a secret.
    pub message: String,
    /// How long the server asked us to wait before we repeat the request.
    pub retry_after: Option<Span>,
    /// A Kubernetes API server answered so, and not a cloud.
    pub is_from_api_server: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FailureKind {
    NotFound,
    /// The object changed since it was read.
    Conflict,
    /// The server is busy, and did not act.
    Throttled,
    /// A disruption budget allows no eviction now.
    BudgetSpent,
    /// The namespace is being deleted with all that is in it, and takes no new object or eviction.
    NamespaceTerminating,
    Refused,
    /// No clear answer came, so a write may or may not have landed.
    OutcomeUnknown,
    /// Never sent: the pass is out of time, was told to stop, or lost its lock.
    NotSent,
}

impl FailureKind {
    /// Backoffs store this code and reports show it, so it does not follow the variant's name.
    fn code(self) -> &'static str {
        match self {
            Self::NotFound => "NotFound",
            Self::Conflict => "Conflict",
            Self::Throttled => "Throttled",
            Self::BudgetSpent => "BudgetSpent",
            Self::NamespaceTerminating => "NamespaceTerminating",
            Self::Refused => "Refused",
            Self::OutcomeUnknown => "Doubtful",
            Self::NotSent => "Halted",
        }
    }
}

pub type Fallible<T> = Result<T, Failure>;

impl Failure {
    pub fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            code: kind.code().into(),
            message: message.into(),
            retry_after: None,
            is_from_api_server: false,
        }
    }

    /// The request was on its way when the pass had to end.
    pub fn cut_off(message: String) -> Self {
        Self { code: CUT_OFF.into(), ..Self::new(FailureKind::OutcomeUnknown, message) }
    }

    /// The pass ended before the request was sent or answered.
    pub fn is_cut_off(&self) -> bool {
        self.kind == FailureKind::NotSent || self.code == CUT_OFF
    }

    /// It says nothing against the request itself, which may well succeed later.
    pub fn is_transient(&self) -> bool {
        matches!(self.kind, FailureKind::Throttled | FailureKind::OutcomeUnknown)
    }

    /// Kubernetes refused it for want of a permission.
    pub fn is_forbidden(&self) -> bool {
        matches!(self.code.as_str(), "Forbidden" | "403")
    }

    pub fn from_status(status: u16, code: &str, message: String) -> Self {
        let kind = match status {
            404 => FailureKind::NotFound,
            409 | 412 => FailureKind::Conflict,
            429 => FailureKind::Throttled,
            408 | 500.. => FailureKind::OutcomeUnknown,
            _ => FailureKind::Refused,
        };
        let code = if code.is_empty() { status.to_string() } else { code.to_owned() };
        Self { kind, code, message, retry_after: None, is_from_api_server: false }
    }
}

/// Turns "not found" into `None`.
pub fn optional<T>(result: Fallible<T>) -> Fallible<Option<T>> {
    match result {
        Err(failure) if failure.kind == FailureKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
