//! `--replace-nodes`: which seeds have it, and what must hold of every move.

use std::sync::Arc;

use autoscale::model::{DoNotDisrupt, GroupState, Move, ReplaceReason, Span, Stored, Timestamp};
use autoscale::settings::{Expander, NodeBudget};
use fastrand::Rng;

use super::invariants::{Rule, Verdict, Violation, require};
use super::setup::{one_in, pick};
use super::world::{Group, Kind, Machine, World, tell};

const EVERY: u64 = 3;
const OLD: Span = Span::minutes(60 * 24 * 60);
/// Without faults, a second drain of one node is bad luck, and a third is a loop.
const MOST_CALM_DRAINS: u32 = 2;

/// What the judge keeps of moves.
#[derive(Default)]
pub struct Moves {
    /// Each one that was ever stored, with its group.
    stored: Vec<(usize, Move)>,
    /// When each Node registered, with its group.
    pub joins: Vec<(usize, Timestamp)>,
    /// By group.
    pub priorities: Vec<i64>,
    pub is_calm: bool,
    /// The machines that a move began to drain since the faults stopped.
    calm_drains: Vec<u32>,
}

impl World {
    /// Draws from a generator of its own, so that the rest of the world is the same with and without.
    pub fn draw_moves(&mut self, seed: u64) {
        if seed % EVERY != 1 {
            return;
        }
        let rng = &mut Rng::with_seed(!seed);
        let settings = &mut self.settings;
        while settings.replace_nodes.0.is_empty() {
            settings.replace_nodes.0 =
                ReplaceReason::ALL.into_iter().filter(|_| rng.bool()).collect();
        }
        settings.replace_min_saving.0 = pick(rng, &[0.0, 0.1, 0.1, 0.3]);
        settings.replace_min_node_age = Span::minutes(pick(rng, &[0, 3, 15]));
        settings.replace_budget =
            pick(rng, &[NodeBudget::Share(0.1), NodeBudget::Count(2), NodeBudget::Share(1.0)]);
        if settings.replace_nodes.has(ReplaceReason::Preferred) || one_in(rng, 4) {
            settings.expander.0.insert(0, Expander::Priority);
            self.moves.priorities = self.groups.iter().map(|_| rng.i64(1..=3)).collect();
        }
        for group in &mut self.groups {
            group.capacity.price =
                (!one_in(rng, 8)).then(|| pick(rng, &[0.1, 0.15, 0.2, 0.3, 0.5]));
        }
        settings.groups =
            self.groups.iter().map(|group| group.capacity.rule(&group.name)).collect();
        for app in self.apps.iter_mut().filter(|_| one_in(rng, 10)) {
            Arc::make_mut(&mut app.shape).eviction.do_not_disrupt = Some(DoNotDisrupt::Always);
        }
        for machine in self.machines.iter_mut().filter(|_| rng.bool()) {
            machine
                .edit_node(|node| node.created = node.created + Span::seconds(-OLD.as_seconds()));
        }
    }

    pub fn replaces_nodes(&self) -> bool {
        !self.settings.replace_nodes.0.is_empty()
    }

    /// The text of the priority expander's ConfigMap.
    pub fn show_priorities(&self) -> Option<String> {
        let entries = self.groups.iter().zip(&self.moves.priorities);
        let lines: String =
            entries.map(|(group, priority)| format!("{priority}: [^{}$]\n", group.name)).collect();
        (!lines.is_empty()).then_some(lines)
    }

    /// The moves in this state that the running round begins.
    pub fn begun_moves<'s>(&self, g: usize, state: &'s Stored<GroupState>) -> Vec<&'s Move> {
        let open = state.valid().map_or(&[][..], |state| state.moves.open());
        // A scale set's state is stored before its size is raised.
        let is_known = |it: &Move| {
            self.groups[g].kind != Kind::ScaleSet
                && self.moves.stored.iter().any(|(_, known)| is_same(known, it))
        };
        open.iter().filter(|it| it.since >= self.pass.round_began && !is_known(it)).collect()
    }

    pub fn note_moves(&mut self, g: usize) {
        let open = self.groups[g].state.valid().map(|state| state.moves.open().to_vec());
        for it in open.unwrap_or_default() {
            if !self.moves.stored.iter().any(|(_, known)| is_same(known, &it)) {
                tell!(self, "a move begins: {it:?}");
                let reason = match it.reason {
                    ReplaceReason::Cheaper => "cheaper",
                    ReplaceReason::Preferred => "preferred",
                    ReplaceReason::Expired => "expired",
                    ReplaceReason::Requested => "requested",
                };
                self.count(reason, 1);
                self.moves.stored.push((g, it));
            }
        }
    }

    /// Asked of the write that stores them.
    pub fn check_begun_moves(&self, g: usize, state: &Stored<GroupState>) -> Verdict {
        let is_new = |it: &&Move| !self.moves.stored.iter().any(|(_, known)| is_same(known, it));
        for it in self.begun_moves(g, state).into_iter().filter(is_new) {
            if it.reason == ReplaceReason::Requested {
                self.check_requested_move(it)?;
                continue;
            }
            require!(
                self.settings.replace_nodes.has(it.reason),
                WrongMove,
                "{it:?} is not asked for"
            );
            require!(!self.pass.has_gap, ActedBlind, "{it:?} begins");
            let old: Vec<&Machine> = it
                .nodes
                .iter()
                .filter_map(|node| Some(&self.machines[self.position(&node.name)?]))
                .collect();
            for machine in &old {
                self.check_old_node(g, it, machine)?;
            }
            if it.reason == ReplaceReason::Cheaper && old.len() == it.nodes.len() {
                let price = |g: usize| self.groups[g].capacity.price.unwrap_or(f64::NAN);
                let before: f64 = old.iter().map(|machine| price(machine.group)).sum();
                let after =
                    if it.new_nodes == 0 { 0.0 } else { price(g) * f64::from(it.new_nodes) };
                let least = (before * self.settings.replace_min_saving.0).max(0.001);
                let saves_enough = before - after >= least - 1e-9;
                require!(saves_enough, WrongMove, "{it:?} goes from {before} to {after}");
            }
        }
        Ok(())
    }

    fn check_old_node(&self, g: usize, it: &Move, machine: &Machine) -> Verdict {
        let name = &machine.name;
        require!(
            self.groups[machine.group].kind != Kind::Pool,
            WrongMove,
            "the pool could pick another than {name}"
        );
        let priority = |g: usize| self.moves.priorities.get(g);
        if it.new_nodes > 0 {
            require!(
                priority(g) >= priority(machine.group),
                WrongMove,
                "{name} moves to a lower priority"
            );
            let moves_up = priority(g) > priority(machine.group);
            require!(
                moves_up || it.reason != ReplaceReason::Preferred,
                WrongMove,
                "{name} moves to no higher priority"
            );
        }
        let node =
            machine.node.as_ref().filter(|node| it.nodes.iter().any(|old| old.uid == node.uid));
        let Some(age) = node.map(|node| self.now - node.created) else { return Ok(()) };
        require!(age >= self.settings.replace_min_node_age, WrongMove, "{name} is only {age} old");
        require!(
            it.reason != ReplaceReason::Expired || age >= OLD,
            WrongMove,
            "{name} has not expired"
        );
        let has_it = |h: &usize| {
            let open = self.groups[*h].state.valid().map_or(&[][..], |state| state.moves.open());
            // One that has ended in this pass may not be stored as such yet, but then its node rests.
            self.groups[*h].was_read
                && open.iter().any(|other| {
                    other.nodes.iter().any(|old| old.name == *name)
                        && other.since < self.pass.began + Span::minutes(-3)
                })
        };
        require!(
            !(0..self.groups.len()).any(|h| has_it(&h)),
            BoughtTwice,
            "{name} is in two moves"
        );
        Ok(())
    }

    /// The group grows by the new nodes of the moves that begin, and by no more.
    pub fn check_move_purchase(&self, g: usize, size: u32, moves: &[&Move]) -> Verdict {
        let group = &self.groups[g];
        let most = self.terms(g, self.pass.began).max.max(self.terms(g, self.now).max);
        require!(size <= most, SizeLimit, "{} grows to {size}, above {most}", group.name);
        let wanted: u32 = moves.iter().map(|it| it.new_nodes).sum();
        require!(
            size <= group.target_size + wanted,
            BoughtTwice,
            "{} grows to {size} for {moves:?}",
            group.name
        );
        Ok(())
    }

    /// New first: the node is in a stored move, and that move's nodes have registered.
    pub fn check_move_drain(&self, machine: &Machine) -> Verdict {
        let name = &machine.name;
        let is_served = |(g, it): &(usize, Move)| {
            let joins = self.moves.joins.iter().filter(|(group, at)| group == g && *at >= it.since);
            it.nodes.iter().any(|old| old.name == *name) && joins.count() as u32 >= it.new_nodes
        };
        require!(
            self.moves.stored.iter().any(is_served),
            RemovedEarly,
            "{name} is drained before its replacement is there"
        );
        let drains = self.moves.calm_drains.iter().filter(|id| **id == machine.id).count() as u32;
        require!(drains < MOST_CALM_DRAINS, MoveRepeated, "{name} is drained for the third time");
        Ok(())
    }

    pub fn note_move_drain(&mut self, machine: u32) {
        self.count("drained by a move", 1);
        if self.moves.is_calm {
            self.moves.calm_drains.push(machine);
        }
    }

    pub fn hourly_cost(&self) -> f64 {
        self.groups
            .iter()
            .map(|group| group.capacity.price.unwrap_or(0.0) * f64::from(group.target_size))
            .sum()
    }

    /// An expired node that nothing keeps. Only the plain cases.
    pub fn overdue_node(&self) -> Option<&str> {
        let settings = &self.settings;
        let is_plain = settings.replace_nodes.has(ReplaceReason::Expired)
            && settings.scale_down_utilization_threshold.0 > 0.0
            && settings.max_nodes_total == 0
            && settings.cores_total.max > 24
            && settings.cores_total.min == 0
            && !settings.drain_surge
            && self.groups.iter().all(|group| {
                group
                    .state
                    .valid()
                    .is_none_or(|state| state.anti_flapping.stranded().next().is_none())
            });
        let is_overdue = |machine: &&Machine| {
            let (group, terms) = (&self.groups[machine.group], self.terms(machine.group, self.now));
            let may_move = |a: usize| {
                let app = &self.apps[a];
                !app.is_pinned
                    && app.shape.eviction.do_not_disrupt.is_none()
                    && (app.is_daemon || self.disruptions_allowed(a) != Some(0))
            };
            let has_failed = |group: &Group| {
                group
                    .state
                    .valid()
                    .is_some_and(|state| state.moves.node_retry(&machine.name).is_some())
            };
            machine.is_ready()
                && machine.node.as_ref().is_some_and(|node| self.now - node.created >= OLD)
                && group.kind != Kind::Pool
                && (terms.min..terms.max).contains(&group.target_size)
                && !terms.has_headroom()
                && machine.protected_since.is_none()
                && !machine.has_data
                && !machine.has_foreign_cordon
                && !self.groups.iter().any(has_failed)
                && self
                    .tasks
                    .iter()
                    .filter(|task| task.host == Some(machine.id))
                    .all(|task| may_move(task.app))
        };
        self.machines
            .iter()
            .filter(|_| is_plain)
            .find(is_overdue)
            .map(|machine| machine.name.as_str())
    }
}

fn is_same(one: &Move, other: &Move) -> bool {
    (one.since, &one.nodes) == (other.since, &other.nodes)
}
