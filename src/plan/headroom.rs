//! Measures a group's spare room, in places for pods of one size.
//!
//! Free cores alone would not do: twenty nodes with a little left on each have no room for any pod.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::HeadroomFinding;
use super::seating::{are_alike, depends_on_neighbours, is_solitary};
use super::template::Template;
use crate::model::{Node, Pod, Reason, Resources, Role, Why, counted};
use crate::scheduling::{self, ClusterSnapshot, Slot};
use crate::settings::{Headroom, describe_requests};

/// Keeps an exact share from being rounded up to one place more.
const ROUNDING_ERROR: f64 = 1e-9;

#[derive(Clone)]
pub(crate) struct Reserve<'a> {
    setting: Headroom,
    pub new_node: &'a Node,
    /// What a new node has for workloads.
    empty: Resources,
    /// What one place holds.
    unit: Resources,
    /// The places on a new node.
    per_node: u32,
    /// What the group's workload pods request.
    used: Resources,
    /// Spare nodes that are given up so that pending pods fit a limit.
    pub yielded_nodes: u32,
    /// On nodes that exist.
    spare: u32,
    /// On nodes that are on their way.
    pub awaited: u32,
    /// Why less than is wanted must do.
    pub obstacle: Option<Why>,
    rooms: FxHashMap<Slot, Room<'a>>,
    by_emptiness: BTreeSet<(u64, Slot)>,
}

#[derive(Clone)]
pub(crate) struct Room<'a> {
    free: Resources,
    /// Its workload pods.
    guests: Vec<&'a Pod>,
    /// In places of the reserve's unit, as of when it was last counted in.
    emptiness: f64,
}

/// What a trial has done to the rooms, to undo in reverse.
pub(crate) type Journal<'a> = Vec<(Slot, Step<'a>)>;

#[derive(Clone)]
pub(crate) enum Step<'a> {
    Closed(Box<Room<'a>>),
    /// With what was free before.
    TookIn(Resources),
}

impl<'a> Reserve<'a> {
    /// `planned` are the group's nodes to come that pending pods have been seated on.
    pub fn measure(
        setting: &Headroom,
        template: &'a Template,
        real: &[Slot],
        planned: &[Slot],
        layout: &ClusterSnapshot<'a>,
    ) -> Self {
        let rooms: Vec<Room> = real.iter().chain(planned).map(|slot| Room::at(*slot, layout)).collect();
        let empty = template.free();
        let unit = match setting {
            Headroom::Pods { requests, .. } => requests.clone(),
            _ => typical(rooms.iter().flat_map(|room| &room.guests).map(|pod| &pod.shape.requests), &empty),
        };
        let mut reserve = Self {
            setting: setting.clone(),
            new_node: &template.node,
            per_node: places(&empty, &unit),
            empty,
            unit,
            used: Resources::default(),
            yielded_nodes: 0,
            spare: 0,
            awaited: 0,
            obstacle: None,
            rooms: FxHashMap::default(),
            by_emptiness: BTreeSet::new(),
        };
        rooms.iter().flat_map(|room| &room.guests).for_each(|pod| reserve.used.add(&pod.shape.requests));
        let mut rooms = rooms.into_iter();
        real.iter().zip(&mut rooms).for_each(|(slot, room)| reserve.count_in(*slot, room));
        for room in rooms {
            reserve.awaited +=
                reserve.places_in(&Room { emptiness: fractional_places(&room.free, &reserve.unit), ..room });
        }
        reserve
    }

    fn wanted(&self) -> u32 {
        match self.setting {
            Headroom::Pods { count, .. } => count,
            Headroom::Nodes(count) => self.places_on(count),
            Headroom::Percent(percent) => {
                // In nodes first: a unit that is lopsided must not multiply the share.
                let shares = self.empty.iter().map(|(name, amount)| self.used.get(name) as f64 / amount as f64);
                let places = shares.fold(0.0, f64::max) * f64::from(self.per_node) * percent / 100.0;
                (places - ROUNDING_ERROR).ceil() as u32
            }
        }
    }

    /// The places that nodes which exist must still come up with.
    pub fn shortfall(&self) -> u32 {
        self.wanted().saturating_sub(self.places_on(self.yielded_nodes)).saturating_sub(self.spare)
    }

    pub fn has_a_node_over(&self) -> bool {
        self.spare >= self.wanted().saturating_add(self.per_node)
    }

    /// How many nodes' worth of room there is.
    pub fn whole_nodes(&self) -> u32 {
        self.spare.checked_div(self.per_node).unwrap_or(0)
    }

    pub fn awaits_a_node_over(&self) -> bool {
        self.awaited >= self.shortfall().saturating_add(self.per_node)
    }

    pub fn places_on(&self, new_nodes: u32) -> u32 {
        new_nodes.saturating_mul(self.per_node)
    }

    pub fn expect_nodes(&mut self, count: u32) {
        self.awaited = self.awaited.saturating_add(self.places_on(count));
    }

    /// Whether the pod could land on one of the emptiest nodes.
    pub fn attracts(&self, pod: &Pod) -> bool {
        let rooms = self.by_emptiness.iter().rev().map(|(_, slot)| &self.rooms[slot]);
        let is_taken = |room: &Room| is_solitary(pod) && room.guests.iter().any(|guest| are_alike(guest, pod));
        scheduling::admits(self.new_node, &pod.shape.rules).is_ok()
            && rooms.take_while(|room| places(&room.free, &pod.shape.requests) > 0).any(|room| !is_taken(room))
    }

    pub fn covers(&self, slot: Slot) -> bool {
        self.rooms.contains_key(&slot)
    }

    /// Counts the node out. Its pods are taken to stay in the group, whose spare room attracts them.
    pub fn close(&mut self, slot: Slot, journal: &mut Journal<'a>) {
        let Some(room) = self.count_out(slot) else { return };
        room.guests.iter().for_each(|pod| self.used.subtract(&pod.shape.requests));
        room.guests.iter().for_each(|pod| self.take_in(pod, journal));
        journal.push((slot, Step::Closed(Box::new(room))));
    }

    /// Onto the emptiest node, as the scheduler would. A tighter packing would promise room that the
    /// drain then uses up, and the node would be bought back.
    pub fn take_in(&mut self, pod: &'a Pod, journal: &mut Journal<'a>) {
        let Some(&(_, slot)) = self.by_emptiness.last() else { return };
        let Some(mut room) = self.count_out(slot) else { return };
        journal.push((slot, Step::TookIn(room.free.clone())));
        room.host(pod);
        self.used.add(&pod.shape.requests);
        // Its rules may send it to another node, so it is charged every place that it could spoil there.
        if is_choosy(pod) {
            let requests = &pod.shape.requests;
            let spoiled =
                self.unit.iter().map(|(name, size)| (requests.get(name) + size - 1) / size).max().unwrap_or(0);
            for (name, size) in self.unit.iter() {
                room.free
                    .set(name, room.free.get(name).saturating_sub(size.saturating_mul(spoiled) - requests.get(name)));
            }
        }
        self.count_in(slot, room);
    }

    pub fn roll_back(&mut self, journal: Journal<'a>) {
        for (slot, step) in journal.into_iter().rev() {
            match step {
                Step::Closed(room) => {
                    room.guests.iter().for_each(|pod| self.used.add(&pod.shape.requests));
                    self.count_in(slot, *room);
                }
                Step::TookIn(free) => {
                    let Some(mut room) = self.count_out(slot) else { continue };
                    room.guests.pop().into_iter().for_each(|pod| self.used.subtract(&pod.shape.requests));
                    self.count_in(slot, Room { free, ..room });
                }
            }
        }
    }

    /// Like `room for 6 pods of cpu 1 (headroom 2 nodes)`.
    pub fn describe(&self) -> String {
        let places = format!("room for {} of {}", counted(self.wanted(), "pod"), describe_requests(&self.unit));
        match &self.setting {
            Headroom::Pods { .. } => format!("its headroom of {}", self.setting),
            setting => format!("its headroom of {setting} ({places})"),
        }
    }

    pub fn finding(&self) -> HeadroomFinding {
        HeadroomFinding {
            setting: self.setting.to_string(),
            pod_size: describe_requests(&self.unit),
            wanted: self.wanted(),
            spare: self.spare,
            awaited: self.awaited,
            blocked: self.obstacle.clone(),
        }
    }

    pub fn why_too_big(&self) -> Option<Why> {
        let message = || {
            let (pod, free) = (describe_requests(&self.unit), describe_requests(&self.empty));
            format!(
                "its headroom cannot be bought: a pod of {pod} fits no new node, which has {free} left after its DaemonSets"
            )
        };
        (self.per_node == 0).then(|| Why::new(Reason::InvalidConfiguration, message()))
    }

    fn count_in(&mut self, slot: Slot, mut room: Room<'a>) {
        room.emptiness = fractional_places(&room.free, &self.unit);
        self.spare += self.places_in(&room);
        self.by_emptiness.insert((room.emptiness.to_bits(), slot));
        self.rooms.insert(slot, room);
    }

    fn count_out(&mut self, slot: Slot) -> Option<Room<'a>> {
        let room = self.rooms.remove(&slot)?;
        self.spare -= self.places_in(&room);
        self.by_emptiness.remove(&(room.emptiness.to_bits(), slot));
        Some(room)
    }

    /// Nodes of one group differ by a few MiB, which must not make an empty one count as less than a node.
    fn places_in(&self, room: &Room) -> u32 {
        let is_whole = room.guests.is_empty() && !matches!(self.setting, Headroom::Pods { .. });
        whole(room.emptiness).max(if is_whole { self.per_node } else { 0 })
    }
}

impl<'a> Room<'a> {
    /// Pods that are stopping count as gone, so that a rolling update buys nothing.
    fn at(slot: Slot, layout: &ClusterSnapshot<'a>) -> Self {
        let mut room = Self { free: layout.node(slot).allocatable.clone(), guests: Vec::new(), emptiness: 0.0 };
        for pod in layout.pods(slot).iter().filter(|pod| pod.deletion_timestamp.is_none()) {
            match pod.shape.role {
                Role::Workload => room.host(pod),
                Role::Daemon | Role::Mirror => room.occupy(&pod.shape.requests),
            }
        }
        room
    }

    fn host(&mut self, pod: &'a Pod) {
        self.occupy(&pod.shape.requests);
        self.guests.push(pod);
    }

    fn occupy(&mut self, requests: &Resources) {
        self.free.subtract(requests);
        self.free.pods = (self.free.pods - 1).max(0);
    }
}

/// Whether one node of a group may take it and another not.
fn is_choosy(pod: &Pod) -> bool {
    let rules = &pod.shape.rules;
    depends_on_neighbours(pod)
        || !rules.anti_affinity.is_empty()
        || !rules.host_ports.is_empty()
        || !pod.claims.is_empty()
}

fn fractional_places(free: &Resources, unit: &Resources) -> f64 {
    unit.iter().map(|(name, size)| free.get(name) as f64 / size as f64).fold(free.pods as f64, f64::min)
}

pub(crate) fn places(free: &Resources, unit: &Resources) -> u32 {
    whole(fractional_places(free, unit))
}

fn whole(places: f64) -> u32 {
    // Keeps sums over any number of nodes from overflowing.
    const MOST: u32 = 10_000;
    (places as u32).min(MOST)
}

/// The size at which half of all that is requested goes to pods at least as large, so that neither a
/// crowd of tiny pods nor one large one decides. With no requests to go by, a whole node.
fn typical<'a>(pods: impl Iterator<Item = &'a Resources>, empty: &Resources) -> Resources {
    let fitting = pods.filter(|requests| places(empty, requests) > 0);
    let mut sized: Vec<(f64, &Resources)> = fitting.map(|requests| (bulk(requests, empty), requests)).collect();
    sized.sort_by(|a, b| b.0.total_cmp(&a.0).then(b.1.milli_cpu.cmp(&a.1.milli_cpu)));
    let mut half_left = sized.iter().map(|(bulk, _)| bulk).sum::<f64>() / 2.0;
    let median = sized.into_iter().find(|(bulk, _)| {
        half_left -= bulk;
        *bulk > 0.0 && half_left <= 0.0
    });
    let whole_node = || Resources { milli_cpu: empty.milli_cpu, memory: empty.memory, ..Resources::default() };
    median.map_or_else(whole_node, |(_, requests)| requests.clone())
}

/// How much of a node the pod fills.
pub(crate) fn bulk(requests: &Resources, allocatable: &Resources) -> f64 {
    requests.iter().map(|(name, amount)| amount as f64 / allocatable.get(name).max(1) as f64).sum()
}
