//! The simulated provider: machines are made, boot, join and are deleted.

use super::scenario::{FaultKind, GroupKind, GroupSpec};
use super::world::World;
use crate::model::{
    Change, DEFAULT_POD_LIMIT, DeletionMark, GroupState, HOSTNAME_LABEL, Instance, InstancePhase,
    Joined, Labels, Node, NodeCondition, NodeGroup, NodeTemplateSpec, Reason, RemovalMethod, Span,
    Stored, Timestamp, Why, ZONE_LABEL, listed,
};

const GROUP_LABEL: &str = "group";
const DELETION_TIME: Span = Span::seconds(20);

pub(super) struct CloudGroup<'a> {
    pub spec: &'a GroupSpec,
    pub target: u32,
    pub revision: u64,
    pub state: Stored<GroupState>,
    /// Oldest first.
    pub machines: Vec<Machine>,
    pub machine_seconds: i64,
    made: u32,
}

pub(super) struct Machine {
    pub name: String,
    created: Timestamp,
    zone: Option<String>,
    has_joined: bool,
    is_marked: bool,
    gone_at: Option<Timestamp>,
}

impl<'a> CloudGroup<'a> {
    pub fn new(spec: &'a GroupSpec) -> Self {
        Self {
            spec,
            target: spec.size.unwrap_or(spec.min),
            revision: 0,
            state: Stored::Absent,
            machines: Vec::new(),
            machine_seconds: 0,
            made: 0,
        }
    }

    fn live(&self) -> impl Iterator<Item = &Machine> {
        self.machines.iter().filter(|machine| machine.gone_at.is_none())
    }

    /// A MachineSet makes no successor while a Machine is still being deleted.
    fn counts_deleting(&self) -> bool {
        self.spec.kind == GroupKind::MachineDeployment
    }

    /// A scale set takes one deletion at a time, as on Azure.
    fn deletion_wait(&self) -> Option<Why> {
        let is_deleting = self.machines.iter().any(|machine| machine.gone_at.is_some());
        (self.spec.kind == GroupKind::ScaleSet && is_deleting)
            .then(|| Why::new(Reason::Settling, "the cloud is still deleting machines"))
    }

    /// A machine for which the cloud has no stock costs nothing once it is overdue.
    pub fn running(&self, now: Timestamp) -> usize {
        self.machines
            .iter()
            .filter(|machine| machine.has_joined || now - machine.created < self.spec.boot_time)
            .count()
    }

    fn labels(&self) -> Labels {
        let only_zone = match self.spec.zones.as_slice() {
            [zone] => Some((ZONE_LABEL.to_owned(), zone.clone())),
            _ => None,
        };
        [(GROUP_LABEL.to_owned(), self.spec.name.clone())]
            .into_iter()
            .chain(only_zone)
            .chain(self.spec.labels.clone())
            .collect()
    }

    pub fn describe(&self) -> NodeGroup {
        let spec = self.spec;
        let instances = self.machines.iter().map(|machine| Instance {
            id: machine.name.clone(),
            node: machine.has_joined.then(|| machine.name.clone()),
            created: (spec.kind != GroupKind::MachinePool).then_some(machine.created),
            phase: if machine.gone_at.is_some() {
                InstancePhase::Deleting
            } else {
                InstancePhase::Live
            },
            joined: match (spec.kind, machine.has_joined) {
                (GroupKind::MachineDeployment, true) => Joined::Yes,
                (GroupKind::MachineDeployment, false) => Joined::Never,
                _ => Joined::Unknown,
            },
            anonymous: spec.kind == GroupKind::MachinePool,
            mark: machine.is_marked.then_some(DeletionMark::Ours),
            ..Instance::default()
        });
        NodeGroup {
            id: spec.name.clone(),
            revision: self.revision.to_string(),
            min: spec.min,
            max: spec.max,
            target_size: self.target,
            // A pool lists a machine only once it runs.
            instances: instances
                .filter(|instance| !instance.anonymous || instance.node.is_some())
                .collect(),
            removal_method: if spec.kind == GroupKind::ScaleSet {
                RemovalMethod::DeleteById
            } else {
                RemovalMethod::MarkAndLower
            },
            deletion_wait: self.deletion_wait(),
            deleting_holds_replica: self.counts_deleting(),
            deleting_outlasts_size: self.counts_deleting(),
            template_spec: NodeTemplateSpec {
                capacity: spec.node.clone(),
                labels: self.labels(),
                taints: Some(spec.taints.clone()),
                zones: spec.zones.clone(),
                devices: spec.devices.clone(),
                ..NodeTemplateSpec::default()
            },
            options: spec.options.clone(),
            state: self.state.clone(),
            ..NodeGroup::default()
        }
    }

    pub fn apply(&mut self, change: &Change, state: &GroupState, now: Timestamp) {
        let kind = self.spec.kind;
        let named = self.machines.iter_mut().filter(|machine| {
            change.instances().contains(&machine.name) && machine.gone_at.is_none()
        });
        match change {
            Change::Remember => {}
            Change::Increase { to } => self.target = *to,
            Change::Unmark { .. } => {
                for machine in named {
                    machine.is_marked = false;
                }
                return;
            }
            Change::Decrease { to, .. } if kind != GroupKind::ScaleSet => {
                for machine in named {
                    machine.is_marked = kind == GroupKind::MachineDeployment;
                }
                self.target = *to;
            }
            Change::Decrease { .. } | Change::Replace { .. } => {
                for machine in named {
                    machine.gone_at = Some(now + DELETION_TIME);
                    if kind == GroupKind::ScaleSet {
                        self.target -= 1;
                    }
                }
            }
        }
        self.state = Stored::Valid(state.clone());
        self.revision += 1;
    }

    /// Deletes marked machines first, then those that never joined, then the newest.
    fn converge(&mut self, now: Timestamp) {
        for _ in self.target as usize..self.live().count() {
            let live = self.machines.iter_mut().filter(|machine| machine.gone_at.is_none());
            if let Some(victim) =
                live.max_by_key(|machine| (machine.is_marked, !machine.has_joined))
            {
                victim.gone_at = Some(now + DELETION_TIME);
            }
        }
        let counted =
            if self.counts_deleting() { self.machines.len() } else { self.live().count() };
        for _ in counted..self.target as usize {
            self.made += 1;
            let zone = self.spec.zones.iter().min_by_key(|zone| {
                self.live().filter(|machine| machine.zone.as_ref() == Some(zone)).count()
            });
            let name = format!("{}-{}", self.spec.name, self.made);
            self.machines.push(Machine {
                name,
                created: now,
                zone: zone.cloned(),
                has_joined: false,
                is_marked: false,
                gone_at: None,
            });
        }
    }

    fn node_of(&self, machine: &Machine, uid: String, now: Timestamp) -> Node {
        let mut labels = self.labels();
        labels.insert(HOSTNAME_LABEL.to_owned(), machine.name.clone());
        labels.extend(machine.zone.clone().map(|zone| (ZONE_LABEL.to_owned(), zone)));
        let mut capacity = self.spec.node.clone();
        if capacity.pods == 0 {
            capacity.pods = DEFAULT_POD_LIMIT.into();
        }
        let (name, taints) = (machine.name.clone(), self.spec.taints.clone());
        Node {
            name,
            uid,
            created: now,
            labels,
            taints,
            allocatable: capacity.clone(),
            capacity,
            ..Node::default()
        }
    }
}

impl World<'_> {
    pub fn run_cloud(&mut self) {
        let (now, is_prelude) = (self.now, self.elapsed() < Span::ZERO);
        for g in 0..self.groups.len() {
            let spec = self.groups[g].spec;
            let is_out = self.fault(FaultKind::Outage, &spec.name).is_some();
            if is_out {
                for machine in
                    self.groups[g].machines.iter_mut().filter(|machine| machine.has_joined)
                {
                    machine.gone_at = Some(now);
                }
            }
            let gone: Vec<Machine> = self.groups[g]
                .machines
                .extract_if(.., |machine| machine.gone_at.is_some_and(|time| time <= now))
                .collect();
            self.groups[g].converge(now);
            let left = listed(
                gone.iter()
                    .filter_map(|machine| self.nodes.remove(&machine.name))
                    .map(|node| node.name)
                    .collect::<Vec<_>>(),
            );

            let stock = self
                .fault(FaultKind::OutOfStock, &spec.name)
                .map_or(usize::MAX, |fault| fault.nodes.unwrap_or(0) as usize);
            let mut joined = Vec::new();
            let mut running =
                self.groups[g].machines.iter().filter(|machine| machine.has_joined).count();
            for m in 0..self.groups[g].machines.len() {
                let machine = &self.groups[g].machines[m];
                let has_booted = is_prelude || now - machine.created >= spec.boot_time;
                if !machine.has_joined
                    && machine.gone_at.is_none()
                    && has_booted
                    && running < stock
                    && !is_out
                {
                    let uid = self.next_serial();
                    let node = self.groups[g].node_of(&self.groups[g].machines[m], uid, now);
                    (self.groups[g].machines[m].has_joined, running) = (true, running + 1);
                    joined.push(node.name.clone());
                    self.nodes.insert(node.name.clone(), node);
                }
            }
            self.set_conditions(g);
            for (names, verb) in [(listed(joined), "joined"), (left, "left")] {
                if !names.is_empty() {
                    self.happenings.push(format!("{names} {verb}"));
                }
            }
        }
    }

    /// The nodes that go down are the first that the group ever made.
    fn set_conditions(&mut self, g: usize) {
        let name = &self.groups[g].spec.name;
        let down =
            self.fault(FaultKind::NodesDown, name).map_or(0, |fault| fault.nodes.unwrap_or(1));
        for machine in &self.groups[g].machines {
            let number =
                machine.name.rsplit('-').next().and_then(|number| number.parse::<u32>().ok());
            if let Some(node) = self.nodes.get_mut(&machine.name) {
                node.condition = if number.is_some_and(|number| number <= down) {
                    NodeCondition::Unready
                } else {
                    NodeCondition::Ready
                };
            }
        }
    }
}
