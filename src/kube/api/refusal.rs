//! Reads what the API server says when it does not do as asked.

use std::time::SystemTime;

use http::StatusCode;
use http::header::{DATE, HeaderMap, RETRY_AFTER};
use serde::Deserialize;

use crate::kube::framing::decode_object;
use crate::model::Span;
use crate::runtime::failure::{Failure, FailureKind};

#[derive(Deserialize, prost::Message)]
#[serde(default)]
struct Status {
    #[prost(string, tag = "3")]
    message: String,
    #[prost(string, tag = "4")]
    reason: String,
    #[prost(message, optional, tag = "5")]
    details: Option<Details>,
}

#[derive(Deserialize, prost::Message)]
#[serde(default)]
struct Details {
    #[prost(string, tag = "3")]
    kind: String,
    #[prost(message, repeated, tag = "4")]
    causes: Vec<Cause>,
}

#[derive(Deserialize, prost::Message)]
#[serde(default)]
struct Cause {
    #[prost(string, tag = "1")]
    reason: String,
}

pub(super) fn describe(
    what: &str,
    status: StatusCode,
    headers: &HeaderMap,
    body: &[u8],
) -> Failure {
    let Status { message, reason, details } =
        serde_json::from_slice(body).ok().or_else(|| decode_object(body)).unwrap_or_default();
    let message = if message.is_empty() { format!("HTTP {status}") } else { message };
    let remedy = match status {
        StatusCode::UNAUTHORIZED => "; the credentials are wrong or have expired",
        StatusCode::FORBIDDEN if message.contains(" cannot ") => {
            "; grant that permission, as the shipped RBAC rules do"
        }
        _ => "",
    };
    let mut failure =
        Failure::from_status(status.as_u16(), &reason, format!("cannot {what}: {message}{remedy}"));
    failure.is_from_api_server = true;

    let details = details.unwrap_or_default();
    let has_cause = |reason: &str| details.causes.iter().any(|cause| cause.reason == reason);
    // A budget that is overdrawn, or has too many evictions to confirm, answers 403 under this
    // singular name.
    let is_overdrawn = status == StatusCode::FORBIDDEN && details.kind == "poddisruptionbudget";
    if has_cause("DisruptionBudget") || is_overdrawn {
        failure.kind = FailureKind::BudgetSpent;
    } else if has_cause("NamespaceTerminating") {
        failure.kind = FailureKind::NamespaceTerminating;
    } else if failure.is_transient() {
        failure.retry_after = retry_after(headers);
    }
    failure
}

/// Seconds, or a date, which is measured against the same reply's `Date`.
fn retry_after(headers: &HeaderMap) -> Option<Span> {
    let text = |name| headers.get(name)?.to_str().ok();
    let stated = text(RETRY_AFTER)?.trim();
    if let Ok(seconds) = stated.parse::<u32>() {
        return Some(Span::seconds(seconds.into()));
    }
    let now = text(DATE)
        .and_then(|date| httpdate::parse_http_date(date).ok())
        .unwrap_or_else(SystemTime::now);
    let wait = httpdate::parse_http_date(stated).ok()?.duration_since(now).ok()?;
    Some(Span::millis(wait.as_millis() as i64))
}
