//! Which claims a pod has, and which of them still need devices.

use std::rc::Rc;

use super::Devices;
use super::catalogue::Spec;
use super::claims::{Allocation, ClaimId};
use super::failure::{DeviceFailure, Fault};
use crate::model::{ClaimSource, Node, Pod, PodClaim};
use crate::scheduling::{Slot, Steps};

/// Kubernetes' limit for one claim.
const MOST_USERS: usize = 256;
/// Bounds the depth of the search.
const MOST_CLAIMS: usize = 32;

#[derive(Default)]
pub(in crate::scheduling) struct DeviceNeeds<'a> {
    pub(super) allocated: Vec<AllocatedClaim<'a>>,
    pub(super) open: Vec<OpenClaim<'a>>,
    /// For the extended resources that a class serves where a node does not offer them.
    extended: Vec<(&'a str, &'a str, i64)>,
}

pub(super) struct AllocatedClaim<'a> {
    pub name: &'a str,
    pub id: ClaimId,
    pub allocation: Rc<Allocation<'a>>,
}

#[derive(Clone)]
pub(super) struct OpenClaim<'a> {
    pub name: &'a str,
    /// Absent for a claim that is still to be made for this pod.
    pub id: Option<ClaimId>,
    pub spec: Rc<Spec<'a>>,
}

/// What the filter reads of one of a pod's claims.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(in crate::scheduling) enum ClaimTrait {
    /// It is allocated, or other pods use it too.
    Named(ClaimId),
    /// The address of its prepared spec, which equal specs share.
    Open(usize),
    /// A digest of why it cannot be used.
    Broken(u64),
}

/// Which pod is meant, for one that is bound to a node.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Incarnation {
    /// It has the claims that its status names.
    Running,
    /// The pod that would be made in its place. It gets new claims from the templates.
    Successor,
}

impl DeviceNeeds<'_> {
    pub fn is_empty(&self) -> bool {
        self.allocated.is_empty() && self.open.is_empty() && self.extended.is_empty()
    }

    /// What a node must have for the pod, where no pod has it yet.
    pub fn fewest_devices(&self) -> u64 {
        self.open.iter().map(|claim| claim.spec.fewest_devices()).sum()
    }
}

impl<'a> Devices<'a> {
    pub fn needs(&self, pod: &'a Pod, steps: &Steps) -> Result<DeviceNeeds<'a>, DeviceFailure<'a>> {
        let mut needs = DeviceNeeds::default();
        if let Some(extra) = pod.shape.resource_claims.get(MOST_CLAIMS) {
            return Err(Fault::TooManyClaims.of(&extra.name));
        }
        for claim in &pod.shape.resource_claims {
            self.add_claim(pod, claim, Incarnation::Successor, &mut needs, steps)
                .map_err(|fault| fault.of(&claim.name))?;
        }
        self.add_extended(pod, &mut needs);
        Ok(needs)
    }

    /// For a pod that is put on a node whatever is wrong with its claims.
    pub(super) fn needs_as_far_as_known(
        &self,
        pod: &'a Pod,
        incarnation: Incarnation,
        steps: &Steps,
    ) -> DeviceNeeds<'a> {
        let mut needs = DeviceNeeds::default();
        for claim in pod.shape.resource_claims.iter().take(MOST_CLAIMS) {
            _ = self.add_claim(pod, claim, incarnation, &mut needs, steps);
        }
        let name = pod.generated_claims.as_ref().and_then(|it| it.for_extended_resources.as_ref());
        let id = name.and_then(|name| self.claims.id(&pod.shape.namespace, name));
        match id.and_then(|id| Some((id, self.claims.allocation(id)?.clone()))) {
            Some((id, allocation)) if incarnation == Incarnation::Running => {
                needs.allocated.push(AllocatedClaim { name: "", id, allocation });
            }
            _ => self.add_extended(pod, &mut needs),
        }
        needs
    }

    pub fn traits(&self, needs: &DeviceNeeds<'a>) -> Vec<ClaimTrait> {
        let allocated = needs.allocated.iter().map(|claim| ClaimTrait::Named(claim.id));
        let open = needs.open.iter().map(|claim| match claim.id {
            Some(id) if self.claims.is_shared(id) => ClaimTrait::Named(id),
            _ => ClaimTrait::Open(Rc::as_ptr(&claim.spec).addr()),
        });
        allocated.chain(open).collect()
    }

    /// Whether the node gives this extended resource out of its devices.
    pub fn serves(&self, resource: &str, node: &Node, slot: Slot) -> bool {
        self.reaches_pools(slot)
            && node.allocatable.get(resource) == 0
            && self.catalogue.class_serving(resource).is_some()
    }

    /// The claims that the scheduler would make for the pod's extended resources on this node.
    pub(super) fn extended_claims(
        &self,
        needs: &DeviceNeeds<'a>,
        node: &Node,
        slot: Slot,
        steps: &Steps,
    ) -> Result<Vec<OpenClaim<'a>>, DeviceFailure<'a>> {
        let served = needs.extended.iter().filter(|(name, ..)| self.serves(name, node, slot));
        let claims = served.map(|&(name, class, count)| {
            let spec = self.catalogue.extended_spec(class, count, steps);
            Ok(OpenClaim { name, id: None, spec: spec.map_err(|fault| fault.of(name))? })
        });
        claims.collect()
    }

    fn add_extended(&self, pod: &'a Pod, needs: &mut DeviceNeeds<'a>) {
        for (name, count) in pod.shape.requests.extended.iter().take(MOST_CLAIMS) {
            let class = self.catalogue.class_serving(name);
            needs.extended.extend(class.map(|class| (name.as_str(), class, *count)));
        }
    }

    fn add_claim(
        &self,
        pod: &'a Pod,
        claim: &'a PodClaim,
        incarnation: Incarnation,
        needs: &mut DeviceNeeds<'a>,
        steps: &Steps,
    ) -> Result<(), Fault<'a>> {
        let (name, namespace) = (claim.name.as_str(), pod.shape.namespace.as_str());
        let id = match &claim.source {
            ClaimSource::Claim(it) => self.claims.id(namespace, it).ok_or(Fault::NoClaim(it))?,
            ClaimSource::Template(template) => {
                let is_replaced = pod.node().is_some() && incarnation == Incarnation::Successor;
                let generated = pod.generated_claims.as_ref().filter(|_| !is_replaced);
                let existing = match generated.and_then(|it| it.from_templates.get(name)) {
                    Some(None) => return Ok(()),
                    Some(Some(generated)) => self.claims.id(namespace, generated),
                    None => None,
                };
                // The list of claims may be a moment older than that of pods.
                let Some(id) = existing else {
                    let spec = self.catalogue.objects.template(namespace, template);
                    let spec =
                        self.catalogue.spec(spec.ok_or(Fault::NoTemplate(template))?, steps)?;
                    needs.open.push(OpenClaim { name, id: None, spec });
                    return Ok(());
                };
                id
            }
        };
        if needs.open.iter().any(|other| other.id == Some(id)) {
            return Ok(());
        }
        let (object, users) = (self.claims.object(id), self.claims.users(id));
        if incarnation == Incarnation::Successor {
            if object.is_deleting {
                return Err(Fault::Deleting);
            }
            if users.len() >= MOST_USERS && !users.contains(&pod.uid.as_str()) {
                return Err(Fault::TooManyUsers);
            }
        }
        if let Some(allocation) = self.claims.allocation(id) {
            needs.allocated.push(AllocatedClaim { name, id, allocation: allocation.clone() });
        } else {
            let spec = self.catalogue.spec(&object.spec, steps)?;
            needs.open.push(OpenClaim { name, id: Some(id), spec });
        }
        Ok(())
    }
}
