//! How a request to Kubernetes or a cloud went wrong, in the terms that callers branch on.

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub kind: FailureKind,
    /// The server's own code, such as `Forbidden`.
    pub code: String,
    /// Names the request and, where there is one, the remedy. Never holds a secret.
    pub message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FailureKind {
    NotFound,
    /// The object changed since it was read.
    Conflict,
    /// Not now: the server is busy, or a disruption budget is spent.
    Throttled,
    Refused,
    /// No clear answer came, so a write may or may not have landed.
    Doubtful,
    /// Never sent: the pass is out of time, was told to stop, or lost its lock.
    Halted,
}

pub type Fallible<T> = Result<T, Failure>;

impl Failure {
    pub fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Self { kind, code: format!("{kind:?}"), message: message.into() }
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
            408 | 500.. => FailureKind::Doubtful,
            _ => FailureKind::Refused,
        };
        Self { kind, code: if code.is_empty() { status.to_string() } else { code.to_owned() }, message }
    }
}

/// Turns "not found" into `None`.
pub fn optional<T>(result: Fallible<T>) -> Fallible<Option<T>> {
    match result {
        Err(failure) if failure.kind == FailureKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
