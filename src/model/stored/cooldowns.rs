//! The events that start the three `--scale-down-delay-after-*` delays.

use serde::{Deserialize, Serialize};

use crate::model::{Timestamp, is_default};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Cooldowns {
    #[serde(skip_serializing_if = "is_default")]
    last_scale_up: Option<Timestamp>,
    #[serde(skip_serializing_if = "is_default")]
    last_deletion: Option<Timestamp>,
    #[serde(skip_serializing_if = "is_default")]
    last_failure: Option<Timestamp>,
}

impl Cooldowns {
    pub fn last_scale_up(&self) -> Option<Timestamp> {
        self.last_scale_up
    }

    pub fn last_deletion(&self) -> Option<Timestamp> {
        self.last_deletion
    }

    /// The last drain or deletion that failed.
    pub fn last_failure(&self) -> Option<Timestamp> {
        self.last_failure
    }

    pub fn scaled_up(&mut self, at: Timestamp) {
        self.last_scale_up = Some(at);
    }

    /// A scale-up that brought no node must not delay scale-down.
    pub fn scale_up_brought_nothing(&mut self) {
        self.last_scale_up = None;
    }

    pub fn deleted_nodes(&mut self, at: Timestamp) {
        self.last_deletion = Some(at);
    }

    pub fn scale_down_failed(&mut self, at: Timestamp) {
        self.last_failure = Some(at);
    }

    pub(super) fn dates(&mut self) -> impl Iterator<Item = &mut Timestamp> {
        [&mut self.last_scale_up, &mut self.last_deletion, &mut self.last_failure]
            .into_iter()
            .flatten()
    }
}
