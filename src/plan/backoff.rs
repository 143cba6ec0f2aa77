//! How long a group rests after a failure.

use crate::model::{Backoff, Reason, TemplateMismatch, Timestamp, Why};
use crate::settings::Settings;

/// The provider's messages can be pages long, and this one is stored.
const MESSAGE_CHARS: usize = 500;

/// A failure during a rest starts it again; one after it doubles it.
pub fn after_failure(
    previous: Option<&Backoff>,
    code: &str,
    message: &str,
    now: Timestamp,
    settings: &Settings,
) -> Backoff {
    let length = match previous.filter(|previous| is_remembered(previous, now, settings)) {
        Some(previous) if now < previous.until() => previous.length,
        Some(previous) => previous.length.doubled().min(settings.max_node_group_backoff_duration),
        None => settings.initial_node_group_backoff_duration,
    };
    Backoff { failed_at: now, length, code: code.to_owned(), message: message.chars().take(MESSAGE_CHARS).collect() }
}

pub fn is_remembered(backoff: &Backoff, now: Timestamp, settings: &Settings) -> bool {
    now < backoff.until() || now - backoff.failed_at < settings.node_group_backoff_reset_timeout
}

/// Why to wait, while the rest lasts.
pub fn in_force(backoff: Option<&Backoff>, now: Timestamp) -> Option<Why> {
    let backoff = backoff.filter(|backoff| now < backoff.until())?;
    Some(Why::new(Reason::Backoff, format!("backed off until {}: {}", backoff.until(), backoff.message)))
}

/// Why the pods that a new node refused buy no other yet.
pub fn after_letdown(letdown: Option<&TemplateMismatch>, now: Timestamp) -> Option<Why> {
    let letdown = letdown.filter(|letdown| now < letdown.until())?;
    Some(Why::new(Reason::NewNodeRefused, format!("{}; it tries again at {}", letdown.message, letdown.until())))
}
