//! The scheduler's four volume filters: binding, zone, single-pod access and attachment limits.

use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{FilterFailure, Origin};
use crate::model::{
    Binding, LEGACY_REGION_LABEL, LEGACY_ZONE_LABEL, Node, NodeAffinity, Pod, Pvc, REGION_LABEL,
    Storage, StorageClass, Volume, Workloads, ZONE_LABEL,
};

/// Each zone label of a volume, and the node label that may stand in for it.
const ZONE_LABELS: [(&str, &str); 4] = [
    (ZONE_LABEL, ZONE_LABEL),
    (REGION_LABEL, REGION_LABEL),
    (LEGACY_ZONE_LABEL, ZONE_LABEL),
    (LEGACY_REGION_LABEL, REGION_LABEL),
];

#[derive(Clone)]
pub(super) struct Volumes<'a> {
    storage: &'a Storage,
    /// By class, smallest first: the volumes that any claim may take.
    free: FxHashMap<&'a str, Vec<&'a Volume>>,
    /// By the `namespace/name` of the claim that they name.
    reserved: FxHashMap<&'a str, Vec<&'a Volume>>,
    /// How many placed pods use each claim, by namespace and name.
    users: FxHashMap<(&'a str, &'a str), i32>,
    /// The claims that several pods mount.
    shared: Rc<FxHashSet<(&'a str, &'a str)>>,
}

/// What the filters read of one of a pod's claims.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum ClaimTraits<'a> {
    /// Nothing is like it but itself.
    Named(&'a str, &'a str),
    Bound {
        affinity: &'a Option<NodeAffinity>,
        zones: [Option<&'a String>; 4],
        driver: Option<&'a str>,
    },
    /// Its volume is still to be made, on any node.
    Unbound { class: &'a str, size: i64 },
}

/// A driver and a volume's identity within it.
type Attachment<'a> = (&'a str, &'a str);

#[derive(Default)]
pub(super) struct VolumeNeeds<'a> {
    bound: Vec<(&'a str, &'a Volume)>,
    /// Smallest first, as the scheduler matches them.
    waiting: Vec<WaitingClaim<'a>>,
    attachments: Vec<Attachment<'a>>,
}

struct WaitingClaim<'a> {
    name: &'a str,
    claim: &'a Pvc,
    class: &'a StorageClass,
    /// Existing volumes that could serve it, smallest first.
    candidates: Vec<&'a Volume>,
}

impl<'a> Volumes<'a> {
    pub fn new(workloads: &'a Workloads) -> Self {
        let (storage, mut seen) = (&workloads.storage, FxHashSet::default());
        let mounts = workloads.pods.iter().flat_map(|pod| {
            pod.claims.iter().map(|name| (pod.shape.namespace.as_str(), name.as_str()))
        });
        let mut volumes = Self {
            storage,
            free: <_>::default(),
            reserved: <_>::default(),
            users: <_>::default(),
            shared: Rc::new(mounts.filter(|claim| !seen.insert(*claim)).collect()),
        };
        for volume in storage.volumes.values() {
            match &volume.claim {
                Some(claim) => volumes.reserved.entry(claim).or_default().push(volume),
                None if volume.available => {
                    volumes.free.entry(&volume.class).or_default().push(volume)
                }
                None => {}
            }
        }
        for free in volumes.free.values_mut() {
            free.sort_by_key(|volume| volume.size);
        }
        volumes
    }

    pub fn count(&mut self, pod: &'a Pod, sign: i32) {
        for name in &pod.claims {
            *self.users.entry((&pod.shape.namespace, name)).or_default() += sign;
        }
    }

    pub fn needs(&self, pod: &'a Pod) -> Result<VolumeNeeds<'a>, FilterFailure<'a>> {
        let mut needs = VolumeNeeds::default();
        let namespace = pod.shape.namespace.as_str();
        for name in &pod.claims {
            let refuse = |fault| FilterFailure::Claim { name, fault };
            let claim = self.storage.claim(namespace, name).ok_or(refuse("does not exist"))?;
            if is_ephemeral(pod, name) && claim.owner.as_ref() != Some(&pod.uid) {
                return Err(refuse("was not made for this pod"));
            }
            if claim.is_single_pod()
                && self.users.get(&(namespace, name.as_str())).is_some_and(|users| *users > 0)
            {
                return Err(refuse("is ReadWriteOncePod and 1 other pod uses it"));
            }
            match &claim.binding {
                Binding::Unusable => {
                    return Err(refuse("is being deleted, is lost or is still binding"));
                }
                Binding::Bound(volume) => {
                    let volume = self
                        .storage
                        .volumes
                        .get(volume)
                        .ok_or(refuse("is bound to a missing volume"))?;
                    needs.bound.push((name, volume));
                }
                Binding::Unbound => {
                    let class =
                        self.storage.classes.get(&claim.class).filter(|class| class.waits_for_pod);
                    let class = class
                        .ok_or(refuse("is not bound, and its class does not wait for a pod"))?;
                    let candidates = self.candidates(&format!("{namespace}/{name}"), claim);
                    needs.waiting.push(WaitingClaim { name, claim, class, candidates });
                }
            }
        }
        needs.waiting.sort_by_key(|waiting| waiting.claim.size);
        if !pod.claims.is_empty() || !pod.shape.rules.inline_disks.is_empty() {
            needs.attachments.extend(self.attachments(pod));
            needs.attachments.sort_unstable();
            needs.attachments.dedup();
        }
        Ok(needs)
    }

    /// The same for pods that every node answers alike, such as the replicas of a StatefulSet.
    pub fn traits(&self, pod: &'a Pod) -> Vec<ClaimTraits<'a>> {
        let namespace = pod.shape.namespace.as_str();
        let named = |name: &'a String| ClaimTraits::Named(namespace, name);
        let depends_on_users = |name: &String| {
            self.shared.contains(&(namespace, name.as_str()))
                || self.storage.claim(namespace, name).is_none_or(Pvc::is_single_pod)
        };
        let needs = match self.needs(pod) {
            Ok(needs) if !pod.claims.iter().any(depends_on_users) => needs,
            _ => return pod.claims.iter().map(named).collect(),
        };
        let bound = needs.bound.iter().map(|&(_, volume)| ClaimTraits::Bound {
            affinity: &volume.node_affinity,
            zones: ZONE_LABELS.map(|(label, _)| volume.labels.get(label)),
            driver: attachment_of(volume).map(|(driver, _)| driver),
        });
        let waiting =
            needs.waiting.iter().map(|&WaitingClaim { name, claim, ref candidates, .. }| {
                if candidates.is_empty() && claim.selected_node.is_none() {
                    ClaimTraits::Unbound { class: &claim.class, size: claim.size }
                } else {
                    ClaimTraits::Named(namespace, name)
                }
            });
        bound.chain(waiting).collect()
    }

    pub fn check(
        &self,
        needs: &VolumeNeeds<'a>,
        node: &Node,
        origin: Origin,
        present: &[&'a Pod],
    ) -> Result<(), FilterFailure<'a>> {
        for &(claim, volume) in &needs.bound {
            if let Some(affinity) = volume
                .node_affinity
                .as_ref()
                .filter(|affinity| !affinity.matches_labels(&node.labels))
            {
                return Err(FilterFailure::VolumeAffinity { claim, affinity });
            }
            if let Some(zone) = other_zone(volume, node) {
                return Err(FilterFailure::VolumeZone { claim, zone });
            }
        }
        let mut taken: Vec<&Volume> = Vec::new();
        for waiting in &needs.waiting {
            let is_usable = |volume: &&&Volume| {
                volume
                    .node_affinity
                    .as_ref()
                    .is_none_or(|affinity| affinity.matches_labels(&node.labels))
                    && !taken.iter().any(|taken| std::ptr::eq(*taken, **volume))
            };
            match waiting.candidates.iter().find(is_usable) {
                Some(volume) => taken.push(volume),
                None => self.check_provisioning(waiting, node, origin)?,
            }
        }
        self.check_limits(&needs.attachments, node, present)
    }

    fn candidates(&self, claim_id: &str, claim: &Pvc) -> Vec<&'a Volume> {
        if claim.selected_node.is_some() {
            return Vec::new();
        }
        let is_suitable = |volume: &&Volume| {
            (&volume.class, &volume.attributes_class, volume.block)
                == (&claim.class, &claim.attributes_class, claim.block)
                && volume.size >= claim.size
        };
        let suitable = |volumes: Option<&Vec<&'a Volume>>| -> Vec<&'a Volume> {
            volumes.into_iter().flatten().copied().filter(is_suitable).collect()
        };
        let mut reserved = suitable(self.reserved.get(claim_id));
        reserved.retain(|volume| volume.claim_uid.as_ref().is_none_or(|uid| *uid == claim.uid));
        if !reserved.is_empty() {
            return reserved;
        }
        let mut free = suitable(self.free.get(claim.class.as_str()));
        free.retain(|volume| {
            claim.selector.matches(&volume.labels)
                && claim.access_modes.iter().all(|mode| volume.access_modes.contains(mode))
        });
        free
    }

    fn check_provisioning(
        &self,
        waiting: &WaitingClaim<'a>,
        node: &Node,
        origin: Origin,
    ) -> Result<(), FilterFailure<'a>> {
        let WaitingClaim { name, claim, class, .. } = *waiting;
        if claim.selected_node.as_ref().is_some_and(|selected| *selected != node.name) {
            return Err(FilterFailure::Claim {
                name,
                fault: "is being provisioned for another node",
            });
        }
        let no_space = FilterFailure::NoVolumeSpace { claim: name, size: claim.size };
        let Some(driver) = &class.driver else { return Err(no_space) };
        if let Some(affinity) = class
            .allowed_topologies
            .as_ref()
            .filter(|allowed| !allowed.matches_labels(&node.labels))
        {
            return Err(FilterFailure::VolumeAffinity { claim: name, affinity });
        }
        let mut records = self.storage.capacities.iter().filter(|capacity| {
            capacity.class == claim.class
                && capacity.nodes.as_ref().is_some_and(|nodes| nodes.matches(&node.labels))
        });
        // A node that does not exist yet cannot have a record of its own, but its zone can.
        let unknowable = origin == Origin::Template && records.clone().next().is_none();
        let has_space = !self.storage.capacity_drivers.contains(driver)
            || unknowable
            || records.any(|capacity| capacity.largest_volume >= claim.size);
        if has_space { Ok(()) } else { Err(no_space) }
    }

    fn check_limits(
        &self,
        wanted: &[Attachment<'a>],
        node: &Node,
        present: &[&'a Pod],
    ) -> Result<(), FilterFailure<'a>> {
        if !wanted.iter().any(|(driver, _)| node.volume_limits.contains_key(*driver)) {
            return Ok(());
        }
        let mut in_use: FxHashSet<Attachment<'a>> =
            present.iter().flat_map(|pod| self.attachments(pod)).collect();
        let lingering = self.storage.attachments.get(&node.name).into_iter().flatten();
        // The scheduler counts an in-tree volume only while a pod uses it.
        let lingering = lingering
            .filter_map(|name| self.storage.volumes.get(name))
            .filter(|volume| !volume.migrated);
        let new: Vec<&Attachment<'a>> =
            wanted.iter().filter(|attachment| !in_use.contains(attachment)).collect();
        in_use.extend(lingering.filter_map(attachment_of));
        for &&(driver, _) in &new {
            let attached = in_use.iter().filter(|(other, _)| *other == driver).count();
            let wanted = new.iter().filter(|(other, _)| *other == driver).count();
            match node.volume_limits.get(driver) {
                Some(&limit) if attached + wanted > limit as usize => {
                    return Err(FilterFailure::VolumeLimit { driver, attached, wanted, limit });
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn attachments(&self, pod: &'a Pod) -> impl Iterator<Item = Attachment<'a>> {
        let claimed = pod.claims.iter().filter_map(|name| {
            let claim = self.storage.claim(&pod.shape.namespace, name)?;
            match &claim.binding {
                Binding::Bound(volume) if self.storage.volumes.contains_key(volume) => {
                    attachment_of(&self.storage.volumes[volume])
                }
                _ => Some((
                    self.storage.classes.get(&claim.class)?.driver.as_deref()?,
                    claim.uid.as_str(),
                )),
            }
        });
        claimed.chain(
            pod.shape
                .rules
                .inline_disks
                .iter()
                .map(|disk| (disk.driver.as_str(), disk.handle.as_str())),
        )
    }
}

fn attachment_of(volume: &Volume) -> Option<Attachment<'_>> {
    volume.disk.as_ref().map(|disk| (disk.driver.as_str(), disk.handle.as_str()))
}

fn is_ephemeral(pod: &Pod, claim: &str) -> bool {
    let volume = claim.strip_prefix(&pod.name).and_then(|rest| rest.strip_prefix('-'));
    pod.shape.rules.ephemeral_volumes.iter().any(|name| Some(name.as_str()) == volume)
}

/// The zone or region of a volume that the node is not in. A node with no such labels is in all.
fn other_zone<'a>(volume: &'a Volume, node: &Node) -> Option<&'a str> {
    if !ZONE_LABELS.iter().any(|(label, _)| node.labels.contains_key(*label)) {
        return None;
    }
    ZONE_LABELS.iter().find_map(|(label, stand_in)| {
        // The scheduler passes over a list with an empty entry.
        let zones =
            volume.labels.get(*label).filter(|zones| !zones.split("__").any(str::is_empty))?;
        let here = node.labels.get(*label).or_else(|| node.labels.get(*stand_in));
        (!here.is_some_and(|here| zones.split("__").any(|zone| zone == here)))
            .then_some(zones.as_str())
    })
}
