//! Single writes, each of which can be refused, lost, late or the last of its pass.

use std::ops::Range;

use autoscale::model::{
    DELETION_TAINT, DeletionMark, Format, GroupState, Node, Span, Stored, Timestamp,
};
use autoscale::runtime::failure::{Failure, FailureKind, Fallible};

use super::faults::Fault;
use super::scale_set::Notes;
use super::world::{Deletion, Kind, Phase, World, tell};

/// As long as an API server works on a request whose client has gone.
const LATEST_LANDING_SECONDS: i64 = 60;
/// From the start of the pass: after Resource Manager's minute, so that the next pass usually comes
/// first.
const AZURE_LANDING_SECONDS: Range<i64> = 60..115;
const LATEST_SHOWING_SECONDS: i64 = 25;

#[derive(Debug, Clone)]
pub enum Write {
    Marks(Box<Node>),
    Evict {
        task: u32,
        grace: Span,
    },
    /// With no date, the pod is put back.
    Release {
        task: u32,
        since: Option<Timestamp>,
    },
    MarkMachine {
        group: usize,
        name: String,
        revision: u32,
        mark: Option<DeletionMark>,
    },
    /// For Cluster API the size travels with the state.
    Store {
        group: usize,
        revision: u32,
        state: String,
        size: Option<u32>,
        victims: Vec<String>,
        notes: Notes,
    },
    Grow {
        group: usize,
        etag: u32,
        size: u32,
        asked_at: Timestamp,
    },
    DeleteById {
        group: usize,
        victims: Vec<String>,
    },
    DeleteMachine {
        group: usize,
        name: String,
        revision: u32,
    },
}

impl Write {
    pub fn group(&self) -> Option<usize> {
        match self {
            Self::Marks(_) | Self::Evict { .. } | Self::Release { .. } => None,
            Self::MarkMachine { group, .. }
            | Self::Store { group, .. }
            | Self::Grow { group, .. }
            | Self::DeleteById { group, .. }
            | Self::DeleteMachine { group, .. } => Some(*group),
        }
    }

    fn describe(&self) -> String {
        match self {
            Self::Marks(node) => {
                let (state, taints) = (node.state.valid().map(Format::encode), node.taints.len());
                format!(
                    "node {}: cordoned {}, {taints} taints, {}",
                    node.name,
                    node.cordoned,
                    state.unwrap_or_default()
                )
            }
            other => format!("{other:?}").replace("\\\"", ""),
        }
    }
}

pub fn failure<T>(kind: FailureKind) -> Fallible<T> {
    Err(Failure::new(kind, "injected fault"))
}

impl World {
    pub fn submit(&mut self, write: Write) -> Fallible<()> {
        self.begin_request()?;
        if self.strikes_at(&write, Fault::Conflict) {
            self.touch(&write);
        }
        let answer = self.try_to_land(&write);
        tell!(
            self,
            "> {} => {:?}",
            write.describe(),
            answer.as_ref().map_err(|failure| failure.kind)
        );
        self.pass.is_dead = self.strikes_at(&write, Fault::Crash);
        answer
    }

    pub fn land_late_writes(&mut self) {
        let now = self.now;
        for (_, write) in
            self.in_flight.extract_if(.., |(time, _)| *time <= now).collect::<Vec<_>>()
        {
            if self.check_preconditions(&write).is_ok() {
                tell!(self, "> lands late: {}", write.describe());
                let before = write.group().map(|g| (g, self.groups[g].target_size));
                self.land(&write);
                if matches!(write, Write::Grow { .. }) {
                    // Its intent was stored, so no pass may be surprised by it.
                    self.count("scale-up landed late", 1);
                } else if let Some((g, before)) = before {
                    self.groups[g].unseen_rise += self.groups[g].target_size.saturating_sub(before);
                }
            }
        }
    }

    /// Most writes are bookkeeping, so the few that change a size get more than their share of
    /// faults.
    fn strikes_at(&mut self, write: &Write, fault: Fault) -> bool {
        let is_decisive =
            write.group().is_some() && !matches!(write, Write::Store { size: None, .. });
        (0..if is_decisive { 5 } else { 1 }).any(|_| self.strikes(fault))
    }

    fn try_to_land(&mut self, write: &Write) -> Fallible<()> {
        self.check_preconditions(write)?;
        self.judge_write(write);
        if write.group().is_some_and(|g| self.now < self.groups[g].refuses_until) {
            return failure(FailureKind::Refused);
        } else if self.strikes_at(write, Fault::Throttled) {
            return failure(FailureKind::Throttled);
        } else if self.strikes_at(write, Fault::LostRequest) {
            if matches!(write, Write::Grow { .. }) {
                self.count("scale-up never landed", 1);
            }
            return failure(FailureKind::OutcomeUnknown);
        } else if self.strikes_at(write, Fault::LateWrite) {
            let time = match write {
                Write::Grow { asked_at, .. } => {
                    *asked_at + Span::seconds(self.rng.i64(AZURE_LANDING_SECONDS))
                }
                _ => self.within(LATEST_LANDING_SECONDS),
            };
            self.in_flight.push((time, write.clone()));
            return failure(FailureKind::OutcomeUnknown);
        }
        self.land(write);
        self.run_cloud();
        if self.strikes_at(write, Fault::LostReply) {
            failure(FailureKind::OutcomeUnknown)
        } else {
            Ok(())
        }
    }

    /// A controller has written to the same object.
    fn touch(&mut self, write: &Write) {
        match write {
            Write::Marks(node) => {
                if let Some(m) = self.position(&node.name) {
                    self.machines[m].edit_node(|_| {});
                }
            }
            Write::MarkMachine { name, .. } | Write::DeleteMachine { name, .. } => {
                if let Some(m) = self.position(name) {
                    self.machines[m].revision += 1;
                }
            }
            other => {
                if let Some(g) = other.group() {
                    self.groups[g].touch();
                }
            }
        }
    }

    fn check_preconditions(&self, write: &Write) -> Fallible<()> {
        let machine = |name: &str| self.position(name).map(|m| &self.machines[m]);
        let is_current = match write {
            Write::Marks(node) => machine(&node.name).and_then(|machine| {
                Some(machine.node.as_ref()?.resource_version == node.resource_version)
            }),
            Write::Evict { task, .. } => match self.tasks.iter().find(|found| found.id == *task) {
                Some(task)
                    if task.deletion_timestamp.is_none()
                        && self.disruptions_allowed(task.app) == Some(0) =>
                {
                    return Err(Failure::new(FailureKind::BudgetSpent, "its budget is spent"));
                }
                found => found.map(|_| true),
            },
            Write::Release { task, .. } => {
                self.tasks.iter().any(|it| it.id == *task).then_some(true)
            }
            Write::MarkMachine { name, revision, .. }
            | Write::DeleteMachine { name, revision, .. } => {
                machine(name).map(|machine| machine.revision == *revision)
            }
            Write::Store { group, revision, .. } => Some(self.groups[*group].revision == *revision),
            Write::Grow { group, etag, .. } => Some(self.groups[*group].etag == *etag),
            Write::DeleteById { .. } => Some(true),
        };
        match is_current {
            Some(true) => Ok(()),
            Some(false) => failure(FailureKind::Conflict),
            None => failure(FailureKind::NotFound),
        }
    }

    fn land(&mut self, write: &Write) {
        if !matches!(write, Write::Store { size: None, .. }) {
            self.last_change = self.now;
        }
        match write {
            Write::Marks(node) => self.land_marks(node),
            Write::Evict { task, grace } => {
                let task = self.tasks.iter_mut().find(|found| found.id == *task).unwrap();
                task.deletion_timestamp
                    .get_or_insert(self.now + self.apps[task.app].stop_time.min(*grace));
                self.count("evicted", 1);
            }
            Write::Release { task, since } => {
                self.tasks.iter_mut().find(|found| found.id == *task).unwrap().released = *since;
                self.count(if since.is_some() { "released" } else { "restored" }, 1);
            }
            Write::MarkMachine { name, mark, .. } => {
                let m = self.position(name).unwrap();
                (self.machines[m].mark, self.machines[m].revision) =
                    (*mark, self.machines[m].revision + 1);
            }
            Write::Store { group: g, state, size, victims, notes, .. } => {
                let group = &mut self.groups[*g];
                let state = Stored::<GroupState>::decode(Some(state));
                // The API server skips a write that changes nothing.
                group.revision += u32::from(
                    group.state != state || group.scale_set.notes != *notes || size.is_some(),
                );
                group.scale_set.notes = *notes;
                group.state = state;
                self.note_moves(*g);
                if let Some(size) = size {
                    self.set_size(*g, *size, self.pass.began);
                }
                self.deletion(victims);
            }
            Write::Grow { group, size, asked_at, .. } => {
                if self.accept_growth(*group, *size) {
                    self.set_size(*group, *size, *asked_at);
                }
            }
            Write::DeleteById { group, victims } => {
                self.groups[*group].scale_set.note_deletion();
                self.deletion(victims);
            }
            Write::DeleteMachine { group, name, .. } => {
                // Its replacement is there for the minimum, not for a pod.
                self.groups[*group].purchases.pop();
                self.count("replaced", 1);
                self.begin_deletion(self.position(name).unwrap());
            }
        }
    }

    fn land_marks(&mut self, wanted: &Node) {
        let m = self.position(&wanted.name).unwrap();
        let machine = &mut self.machines[m];
        let before = machine.node.as_ref().unwrap();
        let is_newly_tainted =
            wanted.has_taint(DELETION_TAINT) && !before.has_taint(DELETION_TAINT);
        let timer = |node: &Node| node.state.valid().and_then(|state| state.unneeded_since);
        if timer(wanted) != timer(before) {
            // A write that lands late belongs to an earlier pass.
            let earliest = self.pass.began + Span::seconds(-2 * LATEST_LANDING_SECONDS);
            machine.timer_started =
                timer(wanted).map(|since| since.clamp(earliest, self.pass.began));
        }
        let state = Stored::decode(wanted.state.valid().map(Format::encode).as_deref());
        machine.edit_node(|node| {
            node.taints = wanted.taints.clone();
            node.cordoned = wanted.cordoned;
            node.state = state;
        });
        machine.written = self.step;
        if is_newly_tainted {
            self.race_the_taint(self.machines[m].id);
            if wanted.removal().is_some_and(|removal| removal.cause.is_requested()) {
                self.count("drained on request", 1);
            } else if wanted.removal().is_some_and(|removal| removal.cause.is_replacement()) {
                self.note_move_drain(self.machines[m].id);
            }
        }
    }

    fn set_size(&mut self, g: usize, size: u32, asked_at: Timestamp) {
        let added = size.saturating_sub(self.size_as_seen(g));
        // A node that makes up for one which a health check is deleting has no time of its own.
        let is_replacement = self.machines.iter().any(|machine| {
            machine.group == g
                && machine.joined.is_none()
                && matches!(machine.life, Phase::Deleting { .. })
        });
        let group = &mut self.groups[g];
        let is_running = |since: &Timestamp| {
            is_replacement && asked_at - *since < self.settings.max_node_provision_time
        };
        let earlier = group.short_since.into_iter().chain(group.purchases.iter().copied());
        let asked_at = earlier.filter(is_running).fold(asked_at, Timestamp::min);
        group.target_size = size;
        // Nobody counts on a trial node.
        if group.state.valid().is_some_and(|state| state.provisioning.is_trial()) {
            self.count("trials", added.into());
        } else {
            group.purchases.extend((0..added).map(|_| asked_at));
            group.seen_coming += added;
        }
        self.count("bought", added.into());
    }

    fn deletion(&mut self, victims: &[String]) {
        for m in victims.iter().filter_map(|name| self.position(name)).collect::<Vec<_>>() {
            let kind = self.groups[self.machines[m].group].kind;
            let shows_at = (kind == Kind::ScaleSet).then(|| {
                if self.strikes(Fault::SlowController) {
                    self.within(LATEST_SHOWING_SECONDS)
                } else {
                    self.now
                }
            });
            let machine = &mut self.machines[m];
            let was_drained = machine.was_drained();
            machine.deletion.get_or_insert(Deletion { must_stay_empty: was_drained, shows_at });
            let deed = match kind {
                _ if !was_drained => "taken back",
                Kind::Deployment => "removed by mark",
                Kind::Pool => "removed by size",
                Kind::ScaleSet => "removed by id",
            };
            self.count(deed, 1);
        }
    }
}
