//! The deletions that a group's provider has been asked for.
//!
//! ```text
//! idle ──request──▶ requested ──confirm──▶ idle
//!                      ├──abandon──▶ idle (the request was lost)
//!                      └──wrong_victim──▶ backed off ──expire_backoff, lift_backoff──▶ idle
//! ```

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Backoff, BackoffPolicy, MOST_INSTANCES_NAMED};
use crate::model::{InstancePhase, NodeGroup, Reason, Timestamp, is_default};

/// Beyond this the names would crowd the annotation, and a wrong victim goes unnamed.
const MOST_BYSTANDERS: usize = 200;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Deletion {
    #[serde(skip_serializing_if = "is_default")]
    removing: BTreeMap<String, Timestamp>,
    #[serde(skip_serializing_if = "is_default")]
    bystanders: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    passed_over: BTreeSet<String>,
    #[serde(skip_serializing_if = "is_default")]
    removal_backoff: Option<Backoff>,
}

impl Deletion {
    /// The instances that the provider was asked to delete and has not begun to, each with the time
    /// of the request.
    pub fn requested(&self) -> &BTreeMap<String, Timestamp> {
        &self.removing
    }

    pub fn is_requested(&self, instance: &str) -> bool {
        self.removing.contains_key(instance)
    }

    /// The group's other nodes when the provider was left to pick a victim.
    pub fn bystanders(&self) -> &[String] {
        &self.bystanders
    }

    /// Whether the instance was meant to go when the provider picked another.
    pub fn was_passed_over(&self, instance: &str) -> bool {
        self.passed_over.contains(instance)
    }

    pub fn backoff(&self) -> Option<&Backoff> {
        self.removal_backoff.as_ref()
    }

    pub fn request(&mut self, instances: &[String], group: &NodeGroup, now: Timestamp) {
        self.removing.extend(instances.iter().map(|id| (id.clone(), now)));
        let provider_picks =
            group.live().any(|instance| instance.anonymous && instances.contains(&instance.id));
        if provider_picks && group.instances.len() <= MOST_BYSTANDERS {
            let others = group.live().filter(|instance| !instances.contains(&instance.id));
            self.bystanders = others.filter_map(|instance| instance.node.clone()).collect();
        }
    }

    /// Closes the requests for instances that are gone or going.
    pub fn confirm(&mut self, group: &NodeGroup) {
        let is_live = |id: &str| {
            group.instance(id).is_some_and(|instance| instance.phase != InstancePhase::Deleting)
        };
        self.removing.retain(|id, _| is_live(id));
        self.passed_over.retain(|id| is_live(id));
        if self.removing.is_empty() {
            self.forget_bystanders();
        }
    }

    /// Closes every request, since the provider will not carry it out.
    pub fn abandon(&mut self) {
        self.removing.clear();
        self.forget_bystanders();
    }

    /// Closes every request after the provider deleted other instances, and backs off.
    pub fn wrong_victim(
        &mut self,
        group: &NodeGroup,
        message: &str,
        now: Timestamp,
        policy: BackoffPolicy,
    ) {
        let is_anonymous =
            |id: &&String| group.instance(id).is_some_and(|instance| instance.anonymous);
        let room = MOST_INSTANCES_NAMED.saturating_sub(self.passed_over.len());
        self.passed_over.extend(self.removing.keys().filter(is_anonymous).take(room).cloned());
        let code = Reason::WrongNodeRemoved.to_string();
        self.removal_backoff = Some(Backoff::after(self.backoff(), &code, message, now, policy));
        self.abandon();
    }

    pub fn lift_backoff(&mut self) {
        self.removal_backoff = None;
    }

    pub fn expire_backoff(&mut self, now: Timestamp, policy: BackoffPolicy) {
        if let Some(backoff) = &mut self.removal_backoff {
            backoff.cap(policy);
        }
        self.removal_backoff.take_if(|backoff| !backoff.is_recent(now, policy));
    }

    pub(super) fn forget_bystanders(&mut self) {
        self.bystanders.clear();
    }

    pub(super) fn dates(&mut self) -> impl Iterator<Item = &mut Timestamp> {
        self.removing
            .values_mut()
            .chain(self.removal_backoff.as_mut().map(|backoff| &mut backoff.failed_at))
    }
}
