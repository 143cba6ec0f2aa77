//! Which Machines were made from an older template than their group has now.

use super::groups::{Found, Source};
use super::objects::{Kind, Machine, MachineSpec, Scalable};
use super::read::concurrently;
use super::{ClusterApi, conditions};
use crate::model::NodeGroup;

const REVISION: &str = "machinedeployment.clusters.x-k8s.io/revision";

pub(super) fn revision(set: &Scalable) -> Option<u64> {
    set.metadata.annotation(REVISION)?.parse().ok()
}

/// `sets` are those of a MachineDeployment. The templates are compared too, as its controller may
/// be behind.
pub(super) fn is_outdated(machine: &Machine, group: &Scalable, sets: &[&Scalable]) -> bool {
    if conditions::says_outdated(machine.status.conditions()) {
        return true;
    }
    let owner = machine.metadata.owner(Kind::Set.name());
    let Some(set) = sets.iter().find(|set| Some(set.metadata.name.as_str()) == owner) else {
        return false;
    };
    let is_superseded =
        revision(set).is_some_and(|own| sets.iter().any(|other| revision(other) > Some(own)));
    is_superseded || needs_rollout(&set.spec.template.spec, &group.spec.template.spec)
}

/// By the fields for which Cluster API replaces Machines. The others reach running Machines in
/// place.
fn needs_rollout(old: &MachineSpec, new: &MachineSpec) -> bool {
    let is_stated = !old.infrastructure_ref.name.is_empty();
    is_stated
        && (old.infrastructure_ref.name != new.infrastructure_ref.name
            || old.infrastructure_ref.kind != new.infrastructure_ref.kind
            || old.bootstrap.source() != new.bootstrap.source()
            || old.version != new.version
            || old.failure_domain != new.failure_domain)
}

impl ClusterApi {
    /// A MachineSet of its own keeps no revisions. Only each infrastructure machine names its
    /// template.
    pub(super) async fn find_outdated_in_sets(&self, found: &mut Found<'_>) {
        let sets = found.groups.iter_mut().filter(|(_, source)| source.kind == Kind::Set);
        concurrently(sets.map(|(group, source)| self.find_outdated_in_set(group, source))).await;
    }

    /// The outdated Machines are the oldest, so one read shows that there are none, and a few find
    /// the last.
    async fn find_outdated_in_set(&self, group: &mut NodeGroup, source: &Source<'_>) {
        let mut by_age: Vec<usize> = (0..source.machines.len()).collect();
        by_age.sort_by_key(|position| source.machines[*position].metadata.created());
        let (mut outdated, mut first_current, mut probe) = (0, by_age.len(), 0);
        while outdated < first_current {
            if self.has_other_template(source.machines[by_age[probe]], source.object).await {
                outdated = probe + 1;
            } else {
                first_current = probe;
            }
            probe = outdated.midpoint(first_current);
        }
        for position in &by_age[..outdated] {
            group.instances[*position].outdated = true;
        }
    }

    async fn has_other_template(&self, machine: &Machine, set: &Scalable) -> bool {
        let read = self
            .read_infrastructure(&machine.metadata.namespace, &machine.spec.infrastructure_ref)
            .await;
        let Ok(infrastructure) = read else { return false };
        let cloned_from = infrastructure.metadata.annotation(&self.options.key("cloned-from-name"));
        cloned_from.is_some_and(|name| name != set.spec.template.spec.infrastructure_ref.name)
    }
}
