//! The truth, which a pass only ever sees through [`super::requests`].
//!
//! It shares no rule with the planner or with `autoscale simulate`, so that it cannot share a
//! mistake.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::levers::Levers;
use super::moves::Moves;
use super::surge::Rollout;
use autoscale::model::{
    DeletionMark, GroupState, Node, NodeCondition, PassRecord, PodShape, Span, Stored, Taint,
    Timestamp,
};
use autoscale::settings::Settings;
use fastrand::Rng;

use super::capacity::Capacity;
use super::faults::FaultRates;
use super::invariants::{Rule, Violation};
use super::parallelism::Round;
use super::scale_set::ScaleSet;
use super::writes::Write;

pub const START: i64 = 1_767_571_200;

pub struct World {
    pub rng: Rng,
    pub settings: Settings,
    pub fault_rates: FaultRates,
    pub now: Timestamp,
    /// Counts requests and waits, to order what happens within one second.
    pub step: u64,
    pub groups: Vec<Group>,
    pub machines: Vec<Machine>,
    pub apps: Vec<App>,
    pub tasks: Vec<Task>,
    /// What a cache that is behind would show.
    pub old_tasks: Vec<Task>,
    /// Writes that were given up on and are still on their way.
    pub in_flight: Vec<(Timestamp, Write)>,
    /// Machines that the scheduler chose just before it saw their taint.
    pub bindings: Vec<(Timestamp, u32)>,
    pub last_pass: Option<PassRecord>,
    /// When the lock lapses, unless it is free.
    pub locked_until: Option<Timestamp>,
    pub moves: Moves,
    pub levers: Levers,
    pub pass: Pass,
    /// Passes have followed each other without a long gap since then.
    pub watched_since: Timestamp,
    /// Some group has been silent, which allows trial nodes.
    pub has_seen_silence: bool,
    /// Our last write that changed a size, a node or a pod.
    pub last_change: Timestamp,
    pub serial: u32,
    pub violation: Option<Violation>,
    pub tally: BTreeMap<&'static str, u64>,
    pub log: Option<Vec<String>>,
}

/// The pass that is running, and what it has been shown.
#[derive(Default)]
pub struct Pass {
    pub began: Timestamp,
    pub previous_began: Timestamp,
    /// The step at which it began or last woke. It has no excuse for missing anything older.
    pub woke: u64,
    /// False between passes, and while it waits.
    pub is_running: bool,
    pub is_waiting: bool,
    pub has_left_record: bool,
    pub is_dead: bool,
    pub has_lock: bool,
    /// How often it has taken the lock, and when it last did.
    pub rounds: u32,
    pub round_began: Timestamp,
    pub round: Round,
    pub host: Option<u32>,
    /// The app of the pod that it preempted to get its node.
    pub victim: Option<usize>,
    /// The pending pods may leave its own pod no room.
    pub lacks_room: bool,
    pub has_gap: bool,
    /// By app.
    pub pending: Vec<u32>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    Deployment,
    /// Has no Machines, so the provider picks the victim.
    Pool,
    ScaleSet,
}

pub struct Group {
    pub name: String,
    pub kind: Kind,
    pub min: u32,
    pub max: u32,
    pub target_size: u32,
    pub milli_cpu: i64,
    pub taint: Option<Taint>,
    pub boot_time: Span,
    pub deletes_newest: bool,
    /// A MachineHealthCheck replaces its machines that have not joined after this long.
    pub health_check: Option<Span>,
    /// Since when it has had fewer nodes than its size, without a break.
    pub short_since: Option<Timestamp>,
    /// A node of it has been overdue, and none has joined since.
    pub is_silent: bool,
    /// The machines being deleted that counted toward its size when the pass read it.
    pub seen_deleting: u32,
    pub capacity: Capacity,
    pub revision: u32,
    /// A scale set's size is guarded apart from its state.
    pub etag: u32,
    pub state: Stored<GroupState>,
    /// When its controller next brings the machines in line with the size.
    pub acts_at: Option<Timestamp>,
    pub unreadable_until: Timestamp,
    pub refuses_until: Timestamp,
    pub out_of_stock_until: Timestamp,
    pub paused_until: Timestamp,
    /// A rollout, or an operation of the cloud's, during which it must not shrink.
    pub busy_until: Timestamp,
    pub scale_set: ScaleSet,
    pub was_read: bool,
    /// Someone else has had a hand in its unsettled size, so a victim is not ours to answer for.
    pub is_meddled_with: bool,
    /// What others have added since the pass read it.
    pub unseen_rise: u32,
    /// Nodes that were on their way when the pass read it, or that the pass has bought since.
    pub seen_coming: u32,
    /// When we asked for each node.
    pub purchases: Vec<Timestamp>,
}

pub struct Machine {
    pub id: u32,
    pub name: String,
    pub group: usize,
    pub created: Timestamp,
    pub life: Phase,
    pub revision: u32,
    pub mark: Option<DeletionMark>,
    pub node: Option<Node>,
    /// The step at which its Node last registered.
    pub joined: Option<u64>,
    /// When a Node that is unready or lost comes back.
    pub heals_at: Option<Timestamp>,
    /// The step since which we may not remove it.
    pub protected_since: Option<u64>,
    pub has_foreign_cordon: bool,
    /// The cloud has stopped it after it joined.
    pub was_stopped: bool,
    /// The step of our last write to its Node.
    pub written: u64,
    /// When its unneeded timer was really started.
    pub timer_started: Option<Timestamp>,
    /// Since when it has plainly been needed, without a break.
    pub needed_since: Option<Timestamp>,
    /// When it had last been needed for longer than passes may overlook.
    pub long_needed_at: Timestamp,
    /// A PersistentVolume keeps its data on it.
    pub has_data: bool,
    pub deletion: Option<Deletion>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Phase {
    Booting,
    /// Will never join, and does not say so.
    NeverJoins,
    Failed,
    Running,
    Deleting {
        until: Timestamp,
    },
    /// Only its Node object is left.
    Gone {
        until: Timestamp,
    },
}

/// We have asked for this machine's removal, and the provider has yet to act.
#[derive(Clone, Copy)]
pub struct Deletion {
    /// It was drained, and nobody else has opened it to pods since.
    pub must_stay_empty: bool,
    /// For a deletion by id.
    pub shows_at: Option<Timestamp>,
}

pub struct App {
    pub name: String,
    pub shape: Arc<PodShape>,
    pub replicas: u32,
    pub only_in: Option<usize>,
    /// The machine that its volume is on.
    pub only_on: Option<String>,
    pub one_per_node: bool,
    pub is_daemon: bool,
    pub is_pinned: bool,
    pub max_unavailable: Option<u32>,
    pub stop_time: Span,
    pub rollout: Rollout,
}

/// A pod.
#[derive(Clone, Copy)]
pub struct Task {
    pub id: u32,
    pub app: usize,
    pub created: Timestamp,
    pub host: Option<u32>,
    pub deletion_timestamp: Option<Timestamp>,
    /// Since when it has been out of its ReplicaSet.
    pub released: Option<Timestamp>,
}

impl Pass {
    pub fn has_left_record_and_goes_on(&self) -> bool {
        self.has_left_record && (self.is_running || self.is_waiting)
    }
}

impl Machine {
    pub fn is_live(&self) -> bool {
        !matches!(self.life, Phase::Deleting { .. } | Phase::Gone { .. })
    }

    pub fn is_ready(&self) -> bool {
        self.node.as_ref().is_some_and(|node| node.condition == NodeCondition::Ready)
    }

    /// Only a node that we have written to can have been drained.
    pub fn was_drained(&self) -> bool {
        self.node.is_some() && self.joined < Some(self.written)
    }

    /// Changes its Node as any other client of the API server would.
    pub fn edit_node(&mut self, edit: impl FnOnce(&mut Node)) {
        if let Some(node) = &mut self.node {
            edit(node);
            node.resource_version = (node.resource_version.parse::<u32>().unwrap() + 1).to_string();
        }
    }
}

/// Adds a line to the log, and costs nothing when none is being told.
macro_rules! tell {
    ($world:expr, $($line:tt)*) => {
        if $world.log.is_some() {
            let line = format!($($line)*);
            $world.add_to_log(line);
        }
    };
}
pub(super) use tell;

impl World {
    pub fn add_to_log(&mut self, line: String) {
        let seconds = self.now.unix() - START;
        let time = format!("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
        self.log.get_or_insert_default().push(format!("{time} {line}"));
    }

    pub fn count(&mut self, event: &'static str, times: u64) {
        if times > 0 {
            *self.tally.entry(event).or_default() += times;
        }
    }

    pub fn report(&mut self, rule: Rule, facts: String) {
        tell!(self, "VIOLATION {rule:?}: {facts}");
        self.violation.get_or_insert(Violation { rule, facts });
    }

    pub fn next_id(&mut self) -> u32 {
        self.serial += 1;
        self.serial
    }

    /// A time up to so many seconds ahead.
    pub fn within(&mut self, seconds: i64) -> Timestamp {
        self.now + Span::seconds(self.rng.i64(1..=seconds))
    }

    pub fn machine(&self, id: u32) -> Option<&Machine> {
        self.machines.iter().find(|machine| machine.id == id)
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.machines.iter().position(|machine| machine.name == name)
    }

    pub fn live(&self, group: usize) -> impl Iterator<Item = &Machine> {
        self.machines.iter().filter(move |machine| machine.group == group && machine.is_live())
    }

    /// A MachineSet counts these toward its size.
    pub fn deleting(&self, group: usize) -> u32 {
        if self.groups[group].kind != Kind::Deployment {
            return 0;
        }
        let is_deleting = |machine: &&Machine| {
            machine.group == group && matches!(machine.life, Phase::Deleting { .. })
        };
        self.machines.iter().filter(is_deleting).count() as u32
    }

    /// The size beyond which the controller makes a machine.
    pub fn filled_size(&self, group: usize) -> u32 {
        let (target, deleting) = (self.groups[group].target_size, self.deleting(group));
        target.max((self.live(group).count() as u32).min(target) + deleting)
    }

    /// The pods that would be killed if the machine went now.
    pub fn residents(&self, machine: u32) -> impl Iterator<Item = &Task> {
        let is_resident =
            move |task: &&Task| task.host == Some(machine) && task.deletion_timestamp.is_none();
        self.tasks.iter().filter(is_resident).filter(|task| !self.apps[task.app].is_daemon)
    }

    pub fn advance_to(&mut self, time: Timestamp) {
        self.now = self.now.max(time);
        self.land_late_writes();
        self.run_cloud();
        self.run_workloads();
        self.note_needed_machines();
    }
}
