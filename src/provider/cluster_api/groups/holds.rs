//! Why a group must be left alone, or may not scale down.

use super::{Assembler, readable};
use crate::kube::wire::Metadata;
use crate::model::{Fact, Reason, Why, listed};
use crate::provider::cluster_api::objects::{Cluster, Kind, Scalable};
use crate::provider::cluster_api::revisions::revision;

impl Assembler<'_, '_> {
    pub(super) fn hold(&self, kind: Kind, object: &Scalable) -> Option<Why> {
        let (metadata, paused, managed_by) =
            (&object.metadata, self.options.key("paused"), self.options.key("replicas-managed-by"));
        let is_own = |cluster: &&Cluster| {
            (cluster.metadata.namespace.as_str(), cluster.metadata.name.as_str())
                == (&metadata.namespace, object.cluster_name())
        };
        let cluster = readable(&self.scope.clusters).find(is_own);
        let pause = |message: String, cluster: Option<&str>, annotation: Option<&String>| {
            let fact = Fact::PausedBy {
                cluster: cluster.map(str::to_owned),
                annotation: annotation.cloned(),
            };
            Some(Why::new(Reason::Paused, message).with(fact))
        };
        let name = object.cluster_name();
        if metadata.annotation(&paused).is_some() {
            pause(format!("the group is annotated {paused}"), None, Some(&paused))
        } else if object.spec.paused {
            pause("the group's spec.paused is true".into(), None, None)
        } else if cluster.is_some_and(|cluster| cluster.spec.paused) {
            pause(format!("the group's Cluster {name} is paused"), Some(name), None)
        } else if cluster.is_some_and(|cluster| cluster.metadata.annotation(&paused).is_some()) {
            pause(
                format!("the group's Cluster {name} is annotated {paused}"),
                Some(name),
                Some(&paused),
            )
        } else if kind == Kind::Pool
            && metadata.annotation(&managed_by).is_some_and(|owner| owner != "false")
        {
            Some(Why::new(
                Reason::OtherOwner,
                format!(
                    "the group's size is managed outside Cluster API; remove the annotation {managed_by}"
                ),
            ))
        } else {
            self.topology_owner(kind, metadata, cluster?)
        }
    }

    fn topology_owner(&self, kind: Kind, metadata: &Metadata, cluster: &Cluster) -> Option<Why> {
        let workers = &cluster.spec.topology.workers;
        let (label, field, workers) = match kind {
            Kind::Deployment => {
                ("deployment-name", "machineDeployments", &workers.machine_deployments)
            }
            Kind::Pool => ("pool-name", "machinePools", &workers.machine_pools),
            Kind::Set => return None,
        };
        let name = metadata.labels.get(&format!("topology.{}", self.options.key(label)))?;
        workers.iter().find(|worker| worker.name == *name)?.replicas?;
        let message = format!(
            "the topology controller owns the group's size; unset spec.topology.workers.{field}[{name}].replicas on Cluster {}",
            cluster.metadata.name
        );
        Some(Why::new(Reason::OtherOwner, message))
    }

    /// A MachineDeployment shares a reduction among its MachineSets, whichever Machine is marked.
    pub(super) fn rollout(&self, sets: &[&Scalable]) -> Option<Why> {
        let newest = sets.iter().filter_map(|set| revision(set)).max();
        let has_machines = |set: &&&Scalable| {
            let key =
                (set.metadata.namespace.as_str(), Kind::Set.name(), set.metadata.name.as_str());
            set.spec.replicas.unwrap_or(0) > 0
                || set.status.replicas > 0
                || self.owned.contains_key(&key)
        };
        let active: Vec<&&Scalable> = sets.iter().filter(has_machines).collect();
        (active.len() > 1 || active.iter().any(|set| revision(set) < newest)).then(|| {
            Why::new(
                Reason::Rollout,
                format!(
                    "a rollout is under way (MachineSets {})",
                    listed(active.iter().map(|set| &set.metadata.name))
                ),
            )
        })
    }
}
