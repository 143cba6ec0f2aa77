//! Tells a server's passing trouble from a group whose writes never work, by how long its scale-ups
//! have failed.

use std::collections::BTreeMap;

use super::{Applied, Applier, Outcome, PlannedAction, is_scale_up};
use crate::model::{Span, Timestamp};
use crate::runtime::failure::{Failure, FailureKind};

/// With a pass every minute, the third to fail gives up on the group.
const LASTING_AFTER: Span = Span::seconds(90);
/// A group that nobody has tried to scale up again starts afresh after this long.
const FORGOTTEN_AFTER: Span = Span::minutes(30);

/// A conflict that outlasts every attempt comes of busy controllers.
pub(super) fn may_pass(failure: &Failure) -> bool {
    failure.is_transient() || failure.kind == FailureKind::Conflict
}

impl Applier<'_> {
    pub(super) fn is_long_unanswered(&self, group: &str) -> bool {
        let since = self.snapshot.last_pass.as_ref().and_then(|last| last.unanswered.get(group));
        since.is_some_and(|since| self.snapshot.now - *since >= LASTING_AFTER)
    }
}

/// Brings the last pass's list of groups with unanswered scale-ups up to date.
pub fn still_unanswered(
    earlier: &BTreeMap<String, Timestamp>,
    actions: &[Applied],
    now: Timestamp,
) -> BTreeMap<String, Timestamp> {
    let mut unanswered = earlier.clone();
    unanswered.retain(|_, since| *since <= now && now - *since < FORGOTTEN_AFTER);
    for applied in actions {
        let group = match &applied.action {
            PlannedAction::Group(action) if is_scale_up(action) => &action.group,
            _ => continue,
        };
        if applied.outcome == Outcome::Done {
            unanswered.remove(group);
        } else if applied.failure.as_ref().is_some_and(may_pass) {
            unanswered
                .insert(group.clone(), earlier.get(group).map_or(now, |since| now.min(*since)));
        }
    }
    unanswered
}
