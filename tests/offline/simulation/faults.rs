//! What goes wrong, how often, and what other people do meanwhile.

use autoscale::model::{DELETION_TAINT, DeletionMark, Effect, NodeCondition, Span, Stored, Taint};
use fastrand::Rng;

use super::setup::{one_in, pick};
use super::world::{Kind, Phase, World, tell};

macro_rules! faults {
    ($($fault:ident $per_mille:literal,)*) => {
        #[derive(Debug, Clone, Copy, PartialEq)]
        pub enum Fault { $($fault,)* }

        impl Fault {
            pub const ALL: &[Self] = &[$(Self::$fault,)*];

            pub fn name(self) -> &'static str {
                [$(stringify!($fault),)*][self as usize]
            }

            fn usual_chance(self) -> u32 {
                [$($per_mille,)*][self as usize]
            }
        }
    };
}

// Chances are per thousand opportunities: requests, writes, machines or passes.
faults! {
    FailedRead 15,
    ThrottledRead 15,
    SlowRequest 15,
    StaleRead 150,
    IncompleteList 40,
    Interleaving 60,
    Conflict 80,
    Throttled 30,
    LostRequest 30,
    LostReply 40,
    LateWrite 40,
    Crash 40,
    LateBinding 200,
    SlowController 300,
    SlowDeletion 300,
    BadMachine 150,
    DroppedGrowth 200,
    MissedPasses 15,
    Unreadable 15,
    RefusesWrites 15,
    OutOfStock 20,
    Pause 10,
    Busy 15,
    Resize 25,
    EraseGroupState 40,
    EraseNodeState 40,
    EraseLastPass 15,
    Garble 20,
    FutureDate 20,
    NewerFormat 8,
    Cordon 30,
    ForeignTaint 40,
    Untaint 60,
    Protect 40,
    DelayDeletion 20,
    ForeignMark 15,
    PodLands 150,
    NodeDown 25,
    NodeLost 12,
    MachineLost 12,
    MachineStops 20,
}

const NEWER_VERSION: u64 = 99;

/// Each seed has only some of the faults, so that no fault always hides another.
#[derive(Default)]
pub struct FaultRates {
    /// By fault. Empty once the storm is over.
    chances: Vec<u32>,
    pub runs_in_cluster: bool,
}

impl FaultRates {
    pub fn draw(rng: &mut Rng) -> Self {
        let rarity = rng.u32(2..=5);
        let mut chance = |fault: &Fault| {
            if one_in(rng, rarity) { fault.usual_chance() * pick(rng, &[1, 1, 3]) } else { 0 }
        };
        Self { chances: Fault::ALL.iter().map(&mut chance).collect(), runs_in_cluster: rng.bool() }
    }
}

impl World {
    pub fn strikes(&mut self, fault: Fault) -> bool {
        let strikes = self.rolls(fault, 1);
        if strikes {
            self.count(fault.name(), 1);
            tell!(self, "! {fault:?}");
        }
        strikes
    }

    fn rolls(&mut self, fault: Fault, boost: u32) -> bool {
        let chance = self.fault_rates.chances.get(fault as usize).copied().unwrap_or(0);
        chance > 0 && self.rng.u32(..1000) < chance * boost
    }

    pub fn change_demand(&mut self) {
        let a = self.rng.usize(..self.apps.len());
        self.apps[a].replicas = pick(&mut self.rng, &[0, 0, 1, 2, 3, 5, 8]);
        tell!(self, "{} wants {}", self.apps[a].name, self.apps[a].replicas);
    }

    /// What others do between two passes or, `boost` times as eagerly, between two requests.
    pub fn inject_faults(&mut self, boost: u32) {
        self.use_levers();
        for &fault in &Fault::ALL[Fault::Unreadable as usize..] {
            if !self.rolls(fault, boost) {
                continue;
            }
            let g = self.rng.usize(..self.groups.len());
            if self.inject_into_group(fault, g) {
                self.count(fault.name(), 1);
                tell!(
                    self,
                    "! {fault:?} of {}, size {}",
                    self.groups[g].name,
                    self.groups[g].target_size
                );
            } else if let Some(m) = self.choose_machine()
                && self.inject_into_machine(fault, m)
            {
                self.count(fault.name(), 1);
                tell!(self, "! {fault:?} of {}", self.machines[m].name);
            }
        }
    }

    /// Faults end and people undo what would block a group. Cordons, protection and dead machines
    /// stay.
    pub fn calm_down(&mut self) {
        tell!(self, "the storm is over");
        self.fault_rates.chances.clear();
        self.lift_all_levers();
        for group in &mut self.groups {
            group.unreadable_until = self.now;
            group.refuses_until = self.now;
            group.out_of_stock_until = self.now;
            group.paused_until = self.now;
            group.busy_until = self.now;
            if matches!(group.state, Stored::Newer(_)) {
                group.state = Stored::Absent;
                group.revision += 1;
            }
        }
        for machine in &mut self.machines {
            machine.heals_at = machine.heals_at.map(|_| self.now);
            if machine.mark.take_if(|mark| *mark == DeletionMark::Foreign).is_some() {
                (self.groups[machine.group].is_meddled_with, machine.revision) =
                    (true, machine.revision + 1);
            }
            if machine.node.as_ref().is_some_and(|node| matches!(node.state, Stored::Newer(_))) {
                machine.edit_node(|node| node.state = Stored::Absent);
            }
        }
    }

    /// A node that carries our marks is where the races are.
    fn choose_machine(&mut self) -> Option<usize> {
        let running =
            || (0..self.machines.len()).filter(|m| self.machines[*m].life == Phase::Running);
        let is_marked = |m: &usize| {
            self.machines[*m].node.as_ref().is_some_and(|node| node.state != Stored::Absent)
        };
        let marked: Vec<usize> = running().filter(is_marked).collect();
        let choices = if marked.is_empty() || one_in(&mut self.rng, 3) {
            running().collect()
        } else {
            marked
        };
        self.rng.choice(choices)
    }

    fn inject_into_group(&mut self, fault: Fault, g: usize) -> bool {
        let longest = pick(&mut self.rng, &[1500, 1500, 4000]);
        let (until, is_groups_turn) = (self.within(longest), self.rng.bool());
        let group = &mut self.groups[g];
        match fault {
            Fault::Unreadable => group.unreadable_until = until,
            Fault::RefusesWrites => group.refuses_until = until,
            Fault::OutOfStock => group.out_of_stock_until = until + Span::minutes(5),
            Fault::Pause if group.kind != Kind::ScaleSet => {
                group.paused_until = until;
                group.revision += 1;
            }
            Fault::Busy => {
                group.busy_until = until;
                group.revision += 1;
            }
            Fault::Resize => {
                group.resize(self.rng.u32(..=group.max + 1));
                group.scale_set.note_resize();
                group.is_meddled_with = true;
            }
            // A pass is judged by the record that it has left.
            Fault::EraseLastPass if self.pass.has_left_record_and_goes_on() => {}
            Fault::EraseLastPass => self.last_pass = None,
            Fault::EraseGroupState => {
                group.state = Stored::Absent;
                group.revision += 1;
            }
            Fault::Garble | Fault::FutureDate | Fault::NewerFormat if is_groups_turn => {
                group.state = match (fault, group.state.valid().cloned()) {
                    (Fault::NewerFormat, _) => Stored::Newer(NEWER_VERSION),
                    (Fault::FutureDate, Some(mut state)) => {
                        let future = until + Span::minutes(100_000);
                        state.cooldowns.scaled_up(future);
                        state.cooldowns.scale_down_failed(future);
                        let mut stored = serde_json::json!(state);
                        let requested =
                            state.deletion.requested().keys().map(|id| format!("/removing/{id}"));
                        for path in ["/scaleUp/at".into(), "/backoff/failedAt".into()]
                            .into_iter()
                            .chain(requested)
                        {
                            if let Some(time) = stored.pointer_mut(&path) {
                                *time = serde_json::json!(future);
                            }
                        }
                        Stored::Valid(serde_json::from_value(stored).unwrap())
                    }
                    _ => Stored::Garbled("noise".into()),
                };
                group.revision += 1;
            }
            _ => return false,
        }
        true
    }

    fn inject_into_machine(&mut self, fault: Fault, m: usize) -> bool {
        let (until, step) = (self.within(2000), self.step);
        let keeps_unready = !self.settings.scale_down_unready_enabled;
        let (id, g) = (self.machines[m].id, self.machines[m].group);
        let has_write_in_flight = self.in_flight.iter().any(|(_, write)| write.group() == Some(g));
        let machine = &mut self.machines[m];
        let Some(node) = &machine.node else { return false };
        let is_cordoned_by_us = node.removal().is_some_and(|removal| removal.cordoned);
        let is_past_recall = machine.deletion.is_some() || has_write_in_flight;
        match fault {
            Fault::EraseNodeState | Fault::Garble | Fault::NewerFormat => {
                // With the record goes the knowledge of who cordoned it.
                machine.has_foreign_cordon = node.cordoned;
                // Nor does anything else tell of a request that has yet to show.
                self.groups[g].is_meddled_with |= has_write_in_flight
                    || machine.deletion.is_some_and(|deletion| deletion.shows_at.is_some());
                machine.edit_node(|node| {
                    node.state = match fault {
                        Fault::EraseNodeState => Stored::Absent,
                        Fault::Garble => Stored::Garbled("noise".into()),
                        _ => Stored::Newer(NEWER_VERSION),
                    }
                });
            }
            Fault::FutureDate => machine.edit_node(|node| {
                if let Stored::Valid(state) = &mut node.state {
                    state.unneeded_since = Some(until + Span::minutes(100_000));
                }
            }),
            Fault::Cordon if !is_cordoned_by_us => {
                machine.has_foreign_cordon = !node.cordoned;
                machine.edit_node(|node| node.cordoned = !node.cordoned);
            }
            Fault::ForeignTaint => machine.edit_node(|node| {
                node.taints.retain(|taint| taint.key != "note");
                node.taints.push(Taint::new("note", step.to_string(), Effect::PreferNoSchedule));
            }),
            Fault::Untaint
                if node.has_taint(DELETION_TAINT) && !is_past_recall && !self.pass.is_running =>
            {
                machine.edit_node(|node| node.taints.retain(|taint| taint.key != DELETION_TAINT));
            }
            Fault::Protect => {
                let is_kept_unready = keeps_unready && !machine.is_ready();
                let is_protected = !node.scale_down_disabled || is_kept_unready;
                machine.protected_since =
                    is_protected.then(|| machine.protected_since.unwrap_or(step));
                machine.edit_node(|node| node.scale_down_disabled = !node.scale_down_disabled);
            }
            Fault::DelayDeletion => {
                machine.edit_node(|node| node.deletion_delayed_by = Some("backup".into()))
            }
            Fault::ForeignMark
                if self.groups[g].kind == Kind::Deployment && machine.mark.is_none() =>
            {
                machine.mark = Some(DeletionMark::Foreign);
                machine.revision += 1;
                self.groups[g].is_meddled_with = true;
            }
            // Nothing can stop a pod that names its node after the last look.
            Fault::PodLands if !is_past_recall && !self.pass.is_running => self.force_pod_onto(id),
            Fault::NodeDown => {
                machine.heals_at = Some(until);
                machine.protected_since = machine.protected_since.or(keeps_unready.then_some(step));
                machine.edit_node(|node| node.condition = NodeCondition::Unready);
            }
            Fault::NodeLost => {
                machine.node = None;
                machine.heals_at = Some(until);
                machine.has_foreign_cordon = false;
                // A scale set does not say whether a machine ever joined, so a new one counts as
                // never having.
                let group = &self.groups[g];
                let is_new = self.now - machine.created < self.settings.max_node_provision_time
                    || group
                        .state
                        .valid()
                        .is_some_and(|state| state.provisioning.request().is_some());
                machine.protected_since =
                    (keeps_unready && !(is_new && group.kind == Kind::ScaleSet)).then_some(step);
                if let Some(deletion) = &mut machine.deletion {
                    deletion.must_stay_empty = false;
                }
                self.groups[g].is_meddled_with = true;
                self.tasks.retain(|task| task.host != Some(id));
            }
            // As a spot machine does when the cloud wants it back.
            Fault::MachineStops if self.groups[g].kind == Kind::ScaleSet => {
                machine.life = Phase::Failed;
                machine.heals_at = None;
                machine.was_stopped = true;
                machine.protected_since = machine.protected_since.or(keeps_unready.then_some(step));
                machine.edit_node(|node| node.condition = NodeCondition::Unready);
                self.tasks.retain(|task| task.host != Some(id));
            }
            Fault::MachineLost => {
                self.begin_deletion(m);
                let group = &mut self.groups[g];
                group.is_meddled_with = true;
                if group.kind == Kind::ScaleSet {
                    group.resize(group.target_size.saturating_sub(1));
                }
            }
            _ => return false,
        }
        true
    }
}
