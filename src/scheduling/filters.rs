//! Runs the scheduler's filters for one pod on one node.

use super::devices::{ClaimTrait, DeviceNeeds};
use super::topology::Neighbours;
use super::volumes::VolumeNeeds;
use super::{ClusterSnapshot, FilterFailure, Room, Slot, admits, node_rules, room};
use crate::model::{Pod, UNREAD_CLAIM, digest};

/// What is worked out once for a pod and then checked against many nodes. Changing the cluster
/// outdates it.
pub struct PreFilterState<'a> {
    pub pod: &'a Pod,
    pub(super) demand: Room,
    pub(super) neighbours: Neighbours,
    pub(super) volumes: Result<VolumeNeeds<'a>, FilterFailure<'a>>,
    pub(super) devices: Result<DeviceNeeds<'a>, FilterFailure<'a>>,
}

impl<'a> ClusterSnapshot<'a> {
    pub fn pre_filter(&self, pod: &'a Pod) -> PreFilterState<'a> {
        self.steps.take(1);
        // Rules that were not indexed would otherwise be passed over.
        let volumes = if self.topology.knows(&pod.shape) {
            self.volumes.needs(pod)
        } else {
            Err(FilterFailure::NotSimulated(
                "a rule about other pods that the simulation was not set up for",
            ))
        };
        PreFilterState {
            pod,
            demand: Room::needed_by(pod),
            neighbours: self.topology.neighbours(&pod.shape),
            volumes,
            devices: self.device_needs(pod),
        }
    }

    /// How many such pods the node's free resources hold, with the fraction. The scheduler prefers
    /// a higher number.
    pub fn room_for(&self, pod: &Pod, slot: Slot) -> f64 {
        let info = &self.nodes[slot];
        let by_extended = self
            .plain_extended(pod, slot)
            .map(|(name, size)| room::free(&info.node, &info.pods, name) as f64 / size as f64);
        by_extended.fold(self.free[slot].times(&Room::needed_by(pod)), f64::min).max(0.0)
    }

    /// How many copies of the pod the node takes. The copies must have no rules about each other.
    pub fn count_fitting(&self, pod: &'a Pod, slot: Slot) -> u32 {
        let state = self.pre_filter(pod);
        let most = if self.fits(&state, slot) { self.room_for(pod, slot) as u32 } else { 0 };
        match (&self.devices, state.devices) {
            (Some(devices), Ok(needs)) if !needs.is_empty() => {
                devices.count_fitting(needs, self.node(slot), slot, most, &self.steps)
            }
            _ => most,
        }
    }

    /// The same for a pod without volumes or devices, which need not live as long as the cluster.
    pub fn count_fitting_plain(&self, pod: &Pod, slot: Slot) -> u32 {
        self.steps.take(2);
        let fits = self.topology.knows(&pod.shape)
            && self.plain_extended(pod, slot).count() == pod.shape.requests.extended.len()
            && self.check_node(pod, &Room::needed_by(pod), slot).is_ok()
            && self.topology.check(&self.topology.neighbours(&pod.shape), slot).is_ok();
        if fits { self.room_for(pod, slot) as u32 } else { 0 }
    }

    /// The same answer as [`Self::check`], found faster where the answer is no.
    pub fn fits(&self, state: &PreFilterState<'a>, slot: Slot) -> bool {
        self.steps.take(1);
        self.free[slot].covers(&state.demand)
            && self.check_neighbours(state, slot).is_ok()
            && self.check_node(state.pod, &state.demand, slot).is_ok()
            && self.check_volumes(state, slot).is_ok()
            && self.check_devices(state, slot).is_ok()
    }

    pub fn check(&self, state: &PreFilterState<'a>, slot: Slot) -> Result<(), FilterFailure<'a>> {
        self.steps.take(1);
        // A claim that no node could serve is the first thing to mend.
        state.devices.as_ref().map_err(FilterFailure::clone)?;
        self.check_node(state.pod, &state.demand, slot)?;
        self.check_neighbours(state, slot)?;
        self.check_volumes(state, slot)?;
        self.check_devices(state, slot)
    }

    /// Whether a spread rule keeps the pod off this node and off every other that differs only in
    /// its name.
    pub fn is_crowded_around(&self, state: &PreFilterState<'a>, slot: Slot) -> bool {
        matches!(self.check_neighbours(state, slot), Err(FilterFailure::Skew { rule, .. }) if rule.is_wider_than_a_host())
    }

    fn check_neighbours(
        &self,
        state: &PreFilterState<'a>,
        slot: Slot,
    ) -> Result<(), FilterFailure<'a>> {
        self.topology.check(&state.neighbours, slot)
    }

    fn check_node<'p>(
        &self,
        pod: &'p Pod,
        demand: &Room,
        slot: Slot,
    ) -> Result<(), FilterFailure<'p>>
    where
        'a: 'p,
    {
        let (info, shape) = (&self.nodes[slot], &*pod.shape);
        if let Some(rule) = &shape.rules.unmodelled {
            return Err(FilterFailure::NotSimulated(rule));
        }
        admits(&info.node, &shape.rules)?;
        self.room_open_to(pod, slot).check(demand)?;
        self.check_extended(pod, slot)?;
        node_rules::check_ports(&info.pods, &shape.rules)?;
        node_rules::check_disks(&info.pods, &shape.rules)
    }

    /// What the node has free, without the room of the expendable pods that this one leaves in
    /// place.
    pub fn room_open_to(&self, pod: &Pod, slot: Slot) -> Room {
        let (shape, mut free) = (&pod.shape, self.free[slot]);
        if shape.never_preempts || !shape.rules.affinity.is_empty() {
            for other in &self.nodes[slot].expendable {
                if shape.never_preempts || self.attracts(other, pod) {
                    free.adjust(&Room::needed_by(other), -1);
                }
            }
        }
        free
    }

    pub fn check_volumes(
        &self,
        state: &PreFilterState<'a>,
        slot: Slot,
    ) -> Result<(), FilterFailure<'a>> {
        let (info, needs) =
            (&self.nodes[slot], state.volumes.as_ref().map_err(FilterFailure::clone)?);
        self.volumes.check(needs, &info.node, info.origin, &info.pods)
    }

    pub(super) fn device_needs(&self, pod: &'a Pod) -> Result<DeviceNeeds<'a>, FilterFailure<'a>> {
        let Some(devices) = &self.devices else {
            if !pod.shape.resource_claims.is_empty() {
                return Err(FilterFailure::NotSimulated(UNREAD_CLAIM));
            }
            return Ok(DeviceNeeds::default());
        };
        let needs = devices.needs(pod, &self.steps).map_err(FilterFailure::Devices)?;
        // A pending pod has been through the scheduler, which would have said so.
        if pod.node().is_some() {
            let would_try = |slot| admits(self.node(slot), &pod.shape.rules).is_ok();
            devices
                .check_selectors(&needs, would_try, &self.steps)
                .map_err(FilterFailure::Devices)?;
        }
        Ok(needs)
    }

    /// The same for pods whose claims every node answers alike.
    pub(super) fn claim_traits(
        &self,
        needs: &Result<DeviceNeeds<'a>, FilterFailure<'a>>,
    ) -> Vec<ClaimTrait> {
        match (needs, &self.devices) {
            (Ok(needs), Some(devices)) => devices.traits(needs),
            (Ok(_), None) => Vec::new(),
            (Err(failure), _) => vec![ClaimTrait::Broken(digest(&failure.to_string()))],
        }
    }

    pub(super) fn check_devices(
        &self,
        state: &PreFilterState<'a>,
        slot: Slot,
    ) -> Result<(), FilterFailure<'a>> {
        let needs = state.devices.as_ref().map_err(FilterFailure::clone)?;
        match &self.devices {
            Some(devices) if !needs.is_empty() => devices
                .check(needs, self.node(slot), slot, &self.steps)
                .map_err(FilterFailure::Devices),
            _ => Ok(()),
        }
    }

    /// Few pods ask for extended resources, so their use is summed on demand.
    pub(super) fn check_extended<'p>(
        &self,
        pod: &'p Pod,
        slot: Slot,
    ) -> Result<(), FilterFailure<'p>> {
        let info = &self.nodes[slot];
        for (resource, requested) in self.plain_extended(pod, slot) {
            let free = room::free(&info.node, &info.pods, resource);
            if requested > free {
                return Err(FilterFailure::Insufficient { resource, requested, free });
            }
        }
        Ok(())
    }

    /// The pod's extended resources that the node does not give out of its devices.
    fn plain_extended<'p>(&self, pod: &'p Pod, slot: Slot) -> impl Iterator<Item = (&'p str, i64)> {
        let all = pod.shape.requests.extended.iter().map(|(name, size)| (name.as_str(), *size));
        all.filter(move |(name, _)| {
            !self.devices.as_ref().is_some_and(|it| it.serves(name, self.node(slot), slot))
        })
    }
}
