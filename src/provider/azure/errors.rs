//! Reads Azure's errors. One code can mean several things, so some are told apart by Azure's own
//! sentence.

use http::StatusCode;
use serde_json::Value;

use super::objects::{self, ErrorDetail};

const BUSY_CODES: [&str; 6] = [
    "AnotherOperationInProgress",
    "ConcurrentRequestConflict",
    "EtagMismatch",
    "OperationPreempted",
    "AKSOperationPreempted",
    "RetryableError",
];
const BUSY_PHRASES: [&str; 5] =
    ["in progress", "in-progress", "another operation", "concurrent request", "please wait"];

impl ErrorDetail {
    /// AKS leaves the envelope off.
    pub fn of_reply(body: &[u8]) -> Self {
        let body: Value = serde_json::from_slice(body).unwrap_or_default();
        let error = body.get("error").unwrap_or(&body);
        // Details that cannot be read must not cost the code and the message.
        objects::parse(error).unwrap_or_else(|_| {
            let text = |key: &str| error[key].as_str().unwrap_or_default().to_owned();
            Self { code: text("code"), message: text("message"), details: Vec::new() }
        })
    }

    /// The message with those of its details, where the cause often is.
    pub fn full_message(&self) -> String {
        let mut text = self.message.clone();
        for detail in &self.details {
            let more = detail.full_message();
            if !text.contains(&more) {
                text = format!("{text} ({}: {more})", detail.code);
            }
        }
        text
    }

    /// Another operation is running, and the same request will do once it has ended.
    pub fn means_busy(&self, status: StatusCode) -> bool {
        if status != StatusCode::CONFLICT && status != StatusCode::BAD_REQUEST {
            return false;
        }
        let message = self.message.to_lowercase();
        let is_vague = ["OperationNotAllowed", "Conflict"].contains(&self.code.as_str());
        BUSY_CODES.contains(&self.code.as_str())
            || (is_vague
                && !message.contains("quota")
                && BUSY_PHRASES.iter().any(|phrase| message.contains(phrase)))
    }

    /// Of a 429: the limit is not one resource's alone.
    pub fn covers_the_subscription(&self) -> bool {
        self.code.starts_with("Subscription")
            || self.code.starts_with("Tenant")
            || self.message.to_lowercase().contains("for this subscription")
    }
}
