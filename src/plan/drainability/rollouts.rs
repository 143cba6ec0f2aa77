//! Which Deployments and StatefulSets are being rolled out.

use rustc_hash::{FxHashMap, FxHashSet};

use super::DrainRules;
use crate::model::{EvictionBlocker, Pod, Why, Workloads};

const REVISION_LABEL: &str = "controller-revision-hash";

/// By namespace.
type Names = FxHashMap<String, FxHashSet<String>>;

pub(super) struct Rollouts {
    /// Those with replicas in more than one ReplicaSet.
    deployments: Names,
    /// Those with pods of more than one revision.
    stateful_sets: Names,
}

impl Rollouts {
    fn find(workloads: &Workloads) -> Self {
        let replica_sets = workloads.controllers.iter().filter(|set| set.replicas > Some(0));
        let deployments = replica_sets.filter_map(|set| {
            Some(((set.namespace.as_str(), set.deployment.as_deref()?), set.owner.name.as_str()))
        });
        let stateful_sets = workloads.pods.iter().filter_map(|pod| {
            let owner = pod.shape.owner.as_ref().filter(|owner| owner.kind == "StatefulSet")?;
            let revision = pod.shape.labels.get(REVISION_LABEL)?;
            Some(((pod.shape.namespace.as_str(), owner.name.as_str()), revision.as_str()))
        });
        Self {
            deployments: with_several_revisions(deployments),
            stateful_sets: with_several_revisions(stateful_sets),
        }
    }
}

fn with_several_revisions<'a>(
    revisions: impl Iterator<Item = ((&'a str, &'a str), &'a str)>,
) -> Names {
    let mut first = FxHashMap::default();
    let mut several = Names::default();
    for ((namespace, name), revision) in revisions {
        if *first.entry((namespace, name)).or_insert(revision) != revision {
            several.entry(namespace.to_owned()).or_default().insert(name.to_owned());
        }
    }
    several
}

impl DrainRules<'_> {
    /// Says so if the pod's workload is being rolled out.
    pub fn rollout(&self, pod: &Pod) -> Option<Why> {
        let (namespace, owner) = (pod.shape.namespace.as_str(), pod.shape.owner.as_ref()?);
        let workload = if owner.kind == "StatefulSet" {
            let is_rolling = self
                .rollouts()
                .stateful_sets
                .get(namespace)
                .is_some_and(|names| names.contains(&owner.name));
            is_rolling.then(|| format!("StatefulSet {}", owner.name))?
        } else {
            let deployment = self.controller_of(pod)?.deployment.as_deref()?;
            self.is_rolled_out(namespace, deployment).then(|| format!("Deployment {deployment}"))?
        };
        Some(EvictionBlocker::Rollout { workload }.of(pod))
    }

    pub(super) fn is_rolled_out(&self, namespace: &str, deployment: &str) -> bool {
        self.rollouts().deployments.get(namespace).is_some_and(|names| names.contains(deployment))
    }

    fn rollouts(&self) -> &Rollouts {
        self.rollouts.get_or_init(|| Rollouts::find(self.workloads))
    }
}
