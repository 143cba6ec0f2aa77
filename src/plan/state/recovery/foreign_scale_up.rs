//! Dates a scale-up that someone else made by the evidence that the overrides give, so that
//! `unstick` need not wait out a whole timeout for it.

use std::collections::BTreeSet;

use super::Recovery;
use crate::model::{Joined, NodeGroup, Pod, Span, Stored, Timestamp};
use crate::plan::ForeignScaleUp;

/// Machines that were created this close together belong to one scale-up.
const ONE_BATCH: Span = Span::minutes(2);

impl Recovery<'_, '_> {
    pub(super) fn date_foreign_scale_up(&mut self) {
        let overrides = self.overrides.groups.get(self.status.id());
        let Some(evidence) = overrides.and_then(|overrides| overrides.foreign_scale_up) else {
            return;
        };
        if self.status.settings.removes_unready
            && let Some(open_since) = evidence.announced.or(evidence.oldest_pod)
        {
            self.presume_never_joined(open_since);
        }
        self.date_placeholders(evidence);
    }

    /// Placeholders count as timed out if every sign says that they are old.
    fn date_placeholders(&mut self, evidence: ForeignScaleUp) {
        let (group, limit) = (self.status.group, self.status.settings.provision_time);
        let is_ours = self.status.stored.state.provisioning.request().is_some();
        if is_ours || group.placeholders() == 0 || matches!(group.state, Stored::Garbled(_)) {
            return;
        }
        let newest_machine = group.live().filter_map(|instance| instance.created).max();
        let newest =
            newest_machine.or_else(|| self.members().map(|member| member.node.created).max());
        let latest_sign =
            [evidence.announced, evidence.oldest_pod, newest].into_iter().flatten().max();
        if latest_sign.is_some_and(|time| self.now - time >= limit) || limit <= Span::ZERO {
            let since = Timestamp::from_unix(self.now.unix() - limit.as_seconds() - 1);
            self.status.stored.state.provisioning.date_placeholders(group.placeholders(), since);
        }
    }

    /// Where the provider does not say whether a machine has had a Node, one is taken for never
    /// joined only if it was created for a scale-up that is still open, well after every machine
    /// that has a Node.
    fn presume_never_joined(&mut self, open_since: Timestamp) {
        let snapshot = self.snapshot;
        let nodes: BTreeSet<&str> = snapshot.nodes.iter().map(|node| node.name.as_str()).collect();
        let a_node_is_lost =
            snapshot.workloads.pods.iter().filter_map(Pod::node).any(|node| !nodes.contains(node));
        // With no machine matched at all, the nodes are more likely another cluster's.
        let mut instances = snapshot.inventory.groups.iter().flat_map(NodeGroup::live);
        if a_node_is_lost || !instances.any(|instance| instance.node.is_some()) {
            return;
        }
        let joined = self.status.group.live().filter(|instance| instance.node.is_some());
        let newest_joined = joined.filter_map(|instance| instance.created).max();
        let is_part_of_it = |created: Timestamp| {
            open_since - created < ONE_BATCH
                && newest_joined.is_none_or(|joined| created - joined > ONE_BATCH)
        };
        for machine in &mut self.machines {
            // One that a pass has begun to miss may have had a Node until then.
            let is_missed =
                self.status.stored.state.unregistered.missing_since(machine.id()).is_some();
            let is_in_doubt = machine.instance.node.is_none() && machine.joined == Joined::Unknown;
            if is_in_doubt && !is_missed && machine.instance.created.is_some_and(is_part_of_it) {
                machine.joined = Joined::Never;
            }
        }
    }
}
