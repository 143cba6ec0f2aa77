//! `--drain-surge`: which pods get a successor before they are evicted, and which cannot.
//!
//! The pod is released from its ReplicaSet, which then starts another. The Deployment itself is
//! never written, so neither an HPA nor a GitOps tool has anything to undo.

use super::{DrainRules, is_expendable};
use crate::model::{
    ClaimSource, Deployment, EvictionBlocker, Pod, Release, Strategy, SurgeObstacle,
    TEMPLATE_HASH_LABEL, Timestamp,
};

impl<'a> DrainRules<'a> {
    /// Whether the pod is evicted only once a successor is ready.
    pub fn gets_successor(&self, pod: &Pod) -> bool {
        match &pod.shape.eviction.release {
            Some(_) => pod.deletion_timestamp.is_none(),
            None => {
                self.only_replica_of(pod).is_some_and(|name| self.check_surge(pod, name).is_ok())
            }
        }
    }

    /// What to store on a pod that is to get a successor, and has not been released yet.
    pub fn release_of(&self, pod: &Pod, now: Timestamp) -> Option<Release> {
        let (deployment, hash) = self.check_surge(pod, self.only_replica_of(pod)?).ok()?;
        Some(Release {
            since: now,
            deployment: deployment.name.clone(),
            deployment_uid: deployment.uid.clone(),
            replica_set: pod.shape.owner.as_ref()?.name.clone(),
            template_hash: hash.to_owned(),
        })
    }

    /// A serving pod of the ReplicaSet that this one was released from.
    pub fn successor_of(&self, pod: &Pod) -> Option<&'a Pod> {
        self.workloads.pods.iter().find(|other| {
            other.shape.owner == pod.shape.owner
                && other.shape.namespace == pod.shape.namespace
                && other.shape.eviction.release.is_none()
                && other.is_serving()
                && other.node() != pod.node()
                && !self.is_on_unready_node(other)
        })
    }

    /// The replicas that the pod's ReplicaSet wants, or nothing if that has been deleted.
    pub fn replicas_wanted(&self, pod: &Pod) -> Option<i32> {
        Some(self.controller_of(pod)?.replicas.unwrap_or(1))
    }

    pub(super) fn surge_blocker(&self, pod: &Pod) -> Option<EvictionBlocker> {
        let name = self.only_replica_of(pod)?;
        let obstacle = self.check_surge(pod, name).err()?;
        Some(EvictionBlocker::CannotSurge { deployment: name.to_owned(), obstacle })
    }

    /// The Deployment that would be down without the pod. One that is down already has no pod to
    /// spare.
    fn only_replica_of(&self, pod: &Pod) -> Option<&'a str> {
        if !self.settings.drain_surge
            || pod.shape.eviction.release.is_some()
            || !pod.is_serving()
            || is_expendable(pod, self.settings)
        {
            return None;
        }
        let set = self.controller_of(pod).filter(|set| set.replicas == Some(1))?;
        let name = set.deployment.as_deref()?;
        let deployment = self.deployments.get(&(set.namespace.as_str(), name));
        let is_only = deployment.is_none_or(|deployment| deployment.replicas == 1);
        (is_only && !self.is_on_unready_node(pod)).then_some(name)
    }

    /// Returns the Deployment and the pod's template hash.
    fn check_surge<'p>(
        &self,
        pod: &'p Pod,
        name: &str,
    ) -> Result<(&'a Deployment, &'p str), SurgeObstacle> {
        let namespace = pod.shape.namespace.as_str();
        let deployment =
            *self.deployments.get(&(namespace, name)).ok_or(SurgeObstacle::DeploymentNotRead)?;
        match deployment.strategy {
            Strategy::Recreate => return Err(SurgeObstacle::Recreate),
            Strategy::NoSurge => return Err(SurgeObstacle::NoSurge),
            Strategy::Surges => {}
        }
        if let Some(volume) = self.unshared_volume(pod) {
            return Err(SurgeObstacle::Volume(volume.to_owned()));
        }
        if let Some(claim) = self.tied_claim(pod) {
            return Err(SurgeObstacle::ResourceClaim(claim.to_owned()));
        }
        if self.is_rolled_out(namespace, name) {
            return Err(SurgeObstacle::Rollout);
        }
        let hash =
            pod.shape.labels.get(TEMPLATE_HASH_LABEL).ok_or(SurgeObstacle::NoTemplateHash)?;
        Ok((deployment, hash))
    }

    /// A volume that a successor on another node could not mount. It gets ephemeral ones of its own.
    fn unshared_volume<'p>(&self, pod: &'p Pod) -> Option<&'p str> {
        let rules = &pod.shape.rules;
        let is_ephemeral = |claim: &str| {
            rules.ephemeral_volumes.iter().any(|volume| claim == format!("{}-{volume}", pod.name))
        };
        let is_shared = |claim: &str| {
            let claim = self.workloads.storage.claim(&pod.shape.namespace, claim);
            claim.is_some_and(|claim| claim.access_modes.iter().any(|mode| mode.ends_with("Many")))
        };
        let mut claims = pod.claims.iter().map(String::as_str);
        claims
            .find(|claim| !is_ephemeral(claim) && !is_shared(claim))
            .or(rules.inline_disks.first().map(|disk| disk.handle.as_str()))
    }

    /// A claim that a successor would share, and whose devices only this node reaches.
    fn tied_claim<'p>(&self, pod: &'p Pod) -> Option<&'p str> {
        let objects = self.workloads.devices.as_ref()?;
        pod.shape.resource_claims.iter().find_map(|claim| {
            let ClaimSource::Claim(name) = &claim.source else { return None };
            let allocation = objects.claim(&pod.shape.namespace, name)?.allocation.as_ref()?;
            allocation
                .nodes
                .as_ref()?
                .0
                .iter()
                .all(|term| !term.name.is_empty())
                .then_some(name.as_str())
        })
    }

    pub(super) fn is_on_unready_node(&self, pod: &Pod) -> bool {
        pod.node().is_some_and(|node| self.unready_nodes.contains(node))
    }
}
