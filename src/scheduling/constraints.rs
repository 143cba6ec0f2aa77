//! What the filters read of a pod, apart from its CPU, memory and ephemeral storage.

use std::collections::BTreeMap;

use super::devices::ClaimTrait;
use super::topology::ProfileId;
use super::volumes::ClaimTraits;
use super::{ClusterSnapshot, PreFilterState, Room};
use crate::model::Pod;

/// Every node gives the same answer to pods of one size that have the same constraints. A label
/// counts only by the rules that select it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Constraints<'a> {
    profile: ProfileId,
    extended: &'a BTreeMap<String, i64>,
    never_preempts: bool,
    claims: Vec<ClaimTraits<'a>>,
    resource_claims: Vec<ClaimTrait>,
}

impl<'a> ClusterSnapshot<'a> {
    /// The pod must be among those that the cluster was made for.
    pub fn constraints_of(&self, pod: &'a Pod) -> Constraints<'a> {
        Constraints {
            profile: self.topology.profile_id(&pod.shape),
            extended: &pod.shape.requests.extended,
            never_preempts: pod.shape.never_preempts,
            claims: self.volumes.traits(pod),
            resource_claims: self.claim_traits(&self.device_needs(pod)),
        }
    }
}

impl PreFilterState<'_> {
    /// For asking about the pod's constraints alone.
    pub fn without_size(self) -> Self {
        Self { demand: Room::default(), ..self }
    }
}
