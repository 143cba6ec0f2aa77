//! What must hold at every write, and whenever a machine goes. Judged on the truth alone.

use std::fmt;

use autoscale::model::{
    CANDIDATE_TAINT, CLOSED_TAINT, DELETION_TAINT, DeletionMark, GroupState, Node, RemovalCause,
    Span, Stored, Taint,
};
use autoscale::settings::Settings;

use super::world::{Kind, Machine, Phase, World};
use super::writes::Write;

/// A machine that joins between the last read and the write cannot be known to have joined.
const STEPS_FROM_READ_TO_WRITE: u64 = 4;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Rule {
    SizeLimit,
    BoughtTwice,
    RemovedTwice,
    PodKilled,
    WrongEviction,
    ProtectedNodeRemoved,
    DataLost,
    RemovedEarly,
    TooManyAtOnce,
    BlamedForThrottling,
    PodsKeptWaiting,
    ScheduleBroken,
    ForeignMarkChanged,
    ActedBlind,
    NewerStateTouched,
    KilledItself,
    LockMisused,
    WrongMove,
    MoveRepeated,
    PauseIgnored,
    Outage,
    NoRest,
    Panic,
}

pub struct Violation {
    pub rule: Rule,
    pub facts: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:?}: {}", self.rule, self.facts)
    }
}

pub type Verdict = Result<(), Violation>;

macro_rules! require {
    ($holds:expr, $rule:ident, $($facts:tt)*) => {
        if !$holds {
            return Err(Violation { rule: Rule::$rule, facts: format!($($facts)*) });
        }
    };
}
pub(super) use require;

impl World {
    /// Asked of every write that the server would accept, even one that then gets lost.
    pub fn judge_write(&mut self, write: &Write) {
        if let Err(Violation { rule, facts }) = self.check_write(write) {
            self.report(rule, facts);
        }
    }

    /// Asked when the provider begins to delete a machine.
    pub fn judge_deletion(&mut self, m: usize) {
        if let Err(Violation { rule, facts }) = self.check_deletion(&self.machines[m]) {
            self.report(rule, facts);
        }
    }

    fn check_write(&self, write: &Write) -> Verdict {
        if let Some(group) = write.group().map(|g| &self.groups[g]) {
            require!(group.was_read, ActedBlind, "{} was not read, and is written to", group.name);
        }
        self.check_pauses(write)?;
        match write {
            Write::Marks(node) => self.check_marks(node),
            Write::Evict { task, .. } => self.check_eviction(*task),
            Write::Release { task, since: Some(_) } => self.check_release(*task),
            Write::Release { since: None, .. } => Ok(()),
            Write::MarkMachine { name, .. } => {
                let is_foreign =
                    self.machines[self.position(name).unwrap()].mark == Some(DeletionMark::Foreign);
                require!(!is_foreign, ForeignMarkChanged, "someone else marked machine {name}");
                Ok(())
            }
            Write::Store { group: g, size, victims, state, .. } => {
                let (group, state) = (&self.groups[*g], Stored::<GroupState>::decode(Some(state)));
                let code = state
                    .valid()
                    .and_then(|state| state.provisioning.backoff())
                    .map(|backoff| backoff.code.as_str());
                require!(
                    code != Some("Throttled"),
                    BlamedForThrottling,
                    "{} backs off",
                    group.name
                );
                require!(
                    !matches!(group.state, Stored::Newer(_)),
                    NewerStateTouched,
                    "on group {}",
                    group.name
                );
                require!(
                    group.paused_until <= self.now,
                    ForeignMarkChanged,
                    "{} is paused",
                    group.name
                );
                self.check_begun_moves(*g, &state)?;
                match *size {
                    Some(size) if size > group.target_size => self.check_growth(*g, size, &state),
                    Some(size) => self.check_lowering(*g, size, victims),
                    None => Ok(()),
                }
            }
            Write::Grow { group, size, .. } => {
                self.check_growth(*group, *size, &self.groups[*group].state)
            }
            Write::DeleteById { group, victims } => self.check_deletion_by_id(*group, victims),
            Write::DeleteMachine { name, .. } => self.check_victims(std::slice::from_ref(name)),
        }
    }

    fn check_marks(&self, wanted: &Node) -> Verdict {
        let (name, machine) = (&wanted.name, &self.machines[self.position(&wanted.name).unwrap()]);
        let node = machine.node.as_ref().unwrap();
        require!(!matches!(node.state, Stored::Newer(_)), NewerStateTouched, "on node {name}");
        require!(
            wanted.cordoned || !machine.has_foreign_cordon,
            ForeignMarkChanged,
            "the cordon of {name}"
        );
        let is_foreign = |taint: &&Taint| {
            ![DELETION_TAINT, CANDIDATE_TAINT, CLOSED_TAINT].contains(&taint.key.as_str())
        };
        let (before, after) =
            (node.taints.iter().filter(is_foreign), wanted.taints.iter().filter(is_foreign));
        require!(before.eq(after), ForeignMarkChanged, "a taint of {name}");
        if node.has_taint(DELETION_TAINT) || !wanted.has_taint(DELETION_TAINT) {
            return Ok(());
        }

        require!(
            self.groups[machine.group].was_read && !self.pass.has_gap,
            ActedBlind,
            "{name} is drained"
        );
        require!(!node.scale_down_disabled, ProtectedNodeRemoved, "{name} is drained");
        require!(!machine.has_data, DataLost, "{name} is drained");
        if wanted.removal().is_some_and(|removal| removal.cause.is_requested()) {
            return self.check_requested(machine);
        }
        if wanted.removal().is_some_and(|removal| removal.cause.is_replacement()) {
            return self.check_move_drain(machine);
        }
        let wait =
            self.settings.scale_down_unneeded_time.min(self.settings.scale_down_unready_time);
        let watched = machine.timer_started.map_or(Span::ZERO, |since| {
            self.now - since.max(self.watched_since).max(machine.long_needed_at)
        });
        // An empty spare node gives way at once to pods that wait for a limit.
        let is_limited = self.settings.max_nodes_total > 0
            || self.settings.cores_total.max < Settings::default().cores_total.max;
        let gives_way = is_limited
            && self.pass.pending.iter().any(|pods| *pods > 0)
            && [self.pass.began, self.now]
                .iter()
                .any(|time| self.terms(machine.group, *time).has_headroom())
            && wanted.removal().is_some_and(|removal| removal.cause == RemovalCause::Empty);
        let is_due = watched >= wait || gives_way || machine.was_stopped;
        require!(is_due, RemovedEarly, "{name} is drained after {watched} of {wait}");
        Ok(())
    }

    /// Budgets are kept by the eviction API, so only a pod that goes without it can break one.
    fn check_eviction(&self, id: u32) -> Verdict {
        let task = self.tasks.iter().find(|task| task.id == id).unwrap();
        let (app, host) =
            (&self.apps[task.app], task.host.and_then(|host| self.machine(host)).unwrap());
        require!(!app.is_pinned, WrongEviction, "{}-{id} is not safe to evict", app.name);
        require!(!self.pass.has_gap, ActedBlind, "{}-{id} is evicted", app.name);
        let removal = host.node.as_ref().and_then(Node::removal);
        let is_protected = app.shape.eviction.do_not_disrupt.is_some()
            && removal.is_some_and(|it| it.cause.is_replacement());
        require!(!is_protected, WrongEviction, "{}-{id} is not to be disrupted", app.name);
        self.check_no_outage(task)?;
        require!(
            !self.is_known_as_protected(host),
            ProtectedNodeRemoved,
            "a pod is evicted from {}",
            host.name
        );
        let is_tainted = host.node.as_ref().is_some_and(|node| node.has_taint(DELETION_TAINT));
        let may_drain = |time| self.terms(host.group, time).allows_drains;
        let is_in_time = app.is_daemon || may_drain(self.pass.began) || may_drain(self.now);
        require!(is_in_time, ScheduleBroken, "{} is drained", host.name);
        require!(
            is_tainted,
            WrongEviction,
            "{}-{id} is on {}, which is in service",
            app.name,
            host.name
        );
        Ok(())
    }

    fn check_lowering(&self, g: usize, size: u32, victims: &[String]) -> Verdict {
        let group = &self.groups[g];
        let floor = self.floor(g, victims);
        require!(size >= floor, SizeLimit, "{} falls to {size}, below {floor}", group.name);
        require!(
            group.busy_until <= self.now,
            ForeignMarkChanged,
            "{} shrinks in a rollout",
            group.name
        );
        let repeated = self
            .live(g)
            .find(|machine| machine.deletion.is_some() && victims.contains(&machine.name));
        require!(repeated.is_none(), RemovedTwice, "{} is paid for twice", repeated.unwrap().name);
        if group.kind == Kind::Pool && !victims.is_empty() {
            let protected = self
                .live(g)
                .find(|peer| peer.protected_since.is_some_and(|since| since < self.pass.woke));
            require!(
                protected.is_none(),
                ProtectedNodeRemoved,
                "the pool could pick {}",
                protected.unwrap().name
            );
            let with_data = self.live(g).find(|peer| {
                peer.has_data && peer.node.is_some() && peer.joined < Some(self.pass.woke)
            });
            require!(
                with_data.is_none(),
                DataLost,
                "the pool could pick {}",
                with_data.unwrap().name
            );
        }
        self.check_victims(victims)
    }

    fn check_deletion_by_id(&self, g: usize, victims: &[String]) -> Verdict {
        let group = &self.groups[g];
        let going = self
            .live(g)
            .filter(|machine| machine.deletion.is_some() || victims.contains(&machine.name));
        let nodes_going =
            going.filter(|machine| machine.life == Phase::Running && machine.was_drained()).count();
        let left = group.target_size.saturating_sub(nodes_going as u32);
        let is_allowed =
            left >= self.floor(g, victims) || nodes_going == 0 || group.is_meddled_with;
        require!(is_allowed, SizeLimit, "{} falls to {left}, below its minimum", group.name);
        self.check_victims(victims)
    }

    fn check_victims(&self, victims: &[String]) -> Verdict {
        require!(!self.pass.has_gap, ActedBlind, "{victims:?} are removed");
        for machine in self
            .machines
            .iter()
            .filter(|machine| machine.is_live() && victims.contains(&machine.name))
        {
            let name = &machine.name;
            require!(
                !self.is_known_as_protected(machine),
                ProtectedNodeRemoved,
                "{name} is removed"
            );
            let Some(node) = &machine.node else { continue };
            if machine.joined.is_some_and(|step| {
                step + STEPS_FROM_READ_TO_WRITE + victims.len() as u64 > self.step
            }) {
                continue;
            }
            let was_drained = node.has_taint(DELETION_TAINT)
                || machine.joined > Some(self.pass.woke) && machine.written > 0;
            require!(was_drained, PodKilled, "{name} has joined, and is removed undrained");
            require!(
                self.residents(machine.id).count() == 0,
                PodKilled,
                "{name} is removed with its pods"
            );
            require!(self.pass.host != Some(machine.id), KilledItself, "the pass runs on {name}");
        }
        Ok(())
    }

    /// Machines that never arrived are taken back whatever a schedule says.
    fn floor(&self, g: usize, victims: &[String]) -> u32 {
        let is_drained = |machine: &Machine| {
            machine.node.as_ref().is_some_and(|node| node.has_taint(DELETION_TAINT))
        };
        if self.live(g).any(|machine| victims.contains(&machine.name) && is_drained(machine)) {
            self.terms(g, self.pass.began).min.min(self.terms(g, self.now).min)
        } else {
            self.groups[g].min
        }
    }

    fn is_known_as_protected(&self, machine: &Machine) -> bool {
        machine.protected_since.is_some_and(|since| since < self.pass.woke.max(machine.written))
    }

    fn check_deletion(&self, machine: &Machine) -> Verdict {
        let (name, group) = (&machine.name, &self.groups[machine.group]);
        match machine.deletion {
            Some(deletion) if deletion.must_stay_empty && !group.is_meddled_with => {
                require!(
                    self.residents(machine.id).count() == 0,
                    PodKilled,
                    "{name} took pods after it was handed over"
                )
            }
            None if group.kind != Kind::Pool && !group.is_meddled_with => {
                require!(machine.node.is_none(), RemovedTwice, "{name} goes, and nobody named it")
            }
            _ => {}
        }
        Ok(())
    }
}
