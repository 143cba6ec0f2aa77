//! What must hold when a group grows: no limit is broken, and nothing is bought twice.

use autoscale::model::{GroupState, Stored, Timestamp};

use super::invariants::{Rule, Verdict, Violation, require};
use super::world::{Machine, Phase, World};

impl World {
    /// A window may open or close while the pass runs, and either side will do.
    pub fn check_growth(&self, g: usize, size: u32, state: &Stored<GroupState>) -> Verdict {
        self.check_limits(g, size)?;
        let moves = self.begun_moves(g, state);
        if moves.iter().any(|it| it.new_nodes > 0) {
            return self.check_move_purchase(g, size, &moves);
        }
        if state.valid().is_some_and(|state| state.provisioning.is_trial()) {
            return self.check_trial(g, size);
        }
        self.check_need(g, size, self.pass.began).or_else(|_| self.check_need(g, size, self.now))
    }

    /// One node, in a group that has none on its way, for pods that a silent group has kept
    /// waiting.
    fn check_trial(&self, g: usize, size: u32) -> Verdict {
        let group = &self.groups[g];
        let most = self.terms(g, self.pass.began).max.max(self.terms(g, self.now).max);
        require!(size <= most, SizeLimit, "{} grows to {size}, above {most}", group.name);
        require!(
            self.has_seen_silence,
            BoughtTwice,
            "{} gets a trial, and no group was silent",
            group.name
        );
        let is_wanted = self.pass.lacks_room || self.pass.pending.iter().any(|pods| *pods > 0);
        require!(is_wanted, BoughtTwice, "{} gets a trial, and no pod is pending", group.name);
        let nodes = size.saturating_sub(self.size_as_seen(g)) + self.coming(g);
        require!(nodes <= 1, BoughtTwice, "{} has {nodes} trial nodes", group.name);
        Ok(())
    }

    /// The size beyond which the pass could expect a new machine.
    pub fn size_as_seen(&self, g: usize) -> u32 {
        let group = &self.groups[g];
        self.filled_size(g)
            .max((self.live(g).count() as u32).min(group.target_size) + group.seen_deleting)
    }

    fn check_limits(&self, g: usize, size: u32) -> Verdict {
        let (group, settings) = (&self.groups[g], &self.settings);
        require!(
            size >= group.target_size,
            RemovedTwice,
            "{} is lowered to {size} by a scale-up",
            group.name
        );
        let known_size = |h: usize| match &self.groups[h] {
            _ if h == g => size.saturating_sub(self.being_deleted(h)),
            other if other.was_read => {
                let in_flight = self.growth_in_flight(h).map_or(0, |(nodes, _)| nodes);
                (other.target_size + in_flight)
                    .saturating_sub(other.unseen_rise + self.being_deleted(h))
            }
            _ => 0,
        };
        let nodes: u32 = (0..self.groups.len()).map(known_size).sum();
        let cores: i64 = (0..self.groups.len())
            .map(|h| i64::from(known_size(h)) * self.groups[h].milli_cpu / 1000)
            .sum();
        require!(
            settings.max_nodes_total == 0 || nodes <= settings.max_nodes_total,
            SizeLimit,
            "{nodes} nodes"
        );
        require!(cores <= settings.cores_total.max, SizeLimit, "{cores} cores");
        Ok(())
    }

    fn check_need(&self, g: usize, size: u32, time: Timestamp) -> Verdict {
        let (group, terms) = (&self.groups[g], self.terms(g, time));
        require!(
            size <= terms.max,
            SizeLimit,
            "{} grows to {size}, above {}",
            group.name,
            terms.max
        );

        // Even if no two apps shared a node, the pending pods could not fill more nodes than this.
        let pending = || (0..self.apps.len()).filter(|a| self.pass.pending[*a] > 0);
        let serves_as_well = |h: &usize| {
            let runs_job = !self.pass.lacks_room || *h == g || self.groups[*h].taint.is_none();
            runs_job
                && pending().all(|a| self.pods_per_node(a, g) == 0 || self.pods_per_node(a, *h) > 0)
        };
        let rivals: Vec<usize> = (0..self.groups.len()).filter(serves_as_well).collect();
        let nodes_for = |a: usize| {
            let fewest =
                rivals.iter().map(|h| self.pods_per_node(a, *h)).filter(|pods| *pods > 0).min();
            fewest.map_or(0, |fewest| self.pass.pending[a].div_ceil(fewest))
        };
        let needed: u32 = pending().map(nodes_for).sum::<u32>() + u32::from(self.pass.lacks_room);

        let busy = |h: usize| {
            self.groups[h]
                .target_size
                .max(self.machines.iter().filter(|it| it.group == h).count() as u32)
        };
        let spare = |h: usize| self.most_spare_nodes(h, &self.terms(h, time), busy(h) + needed);
        let added = size.saturating_sub(self.size_as_seen(g).max(terms.min));
        // Pods need not wait for nodes that only refill the minimum of a silent group.
        let is_reliable = |h: &&usize| {
            let other = &self.groups[**h];
            **h == g || !other.is_silent || other.target_size > self.terms(**h, time).min
        };
        let coming: u32 = rivals
            .iter()
            .filter(is_reliable)
            .map(|h| self.coming(*h).saturating_sub(spare(*h)))
            .sum();
        let for_pods = added.saturating_sub(spare(g).saturating_sub(self.coming(g)));
        require!(
            for_pods == 0 || for_pods + coming <= needed,
            BoughtTwice,
            "{} gets {for_pods} more with {coming} on their way, headroom aside, and the pending pods could fill {needed}",
            group.name
        );
        Ok(())
    }

    /// Nodes that we bought, that are still in time, and that the pass could see coming.
    fn coming(&self, g: usize) -> u32 {
        self.on_their_way(g).min(self.groups[g].seen_coming)
    }

    pub fn on_their_way(&self, g: usize) -> u32 {
        let group = &self.groups[g];
        let is_in_time = |since| self.now - since < self.settings.max_node_provision_time;
        let is_held =
            self.pass.began < group.paused_until || matches!(group.state, Stored::Newer(_));
        if !group.was_read || is_held || self.was_scale_up_paused(g) {
            return 0;
        }
        let is_coming = |machine: &&Machine| {
            matches!(machine.life, Phase::Booting | Phase::NeverJoins)
                && is_in_time(machine.created)
                && machine.deletion.is_none()
        };
        let others = self.live(g).filter(|machine| !is_coming(machine)).count() as u32;
        let bought = group.purchases.iter().filter(|time| is_in_time(**time)).count() as u32;
        // A request that got no clear answer counts from the moment that it was sent.
        let is_trial = group.state.valid().is_some_and(|state| state.provisioning.is_trial());
        let in_flight = match self.growth_in_flight(g) {
            Some((nodes, asked_at)) if is_in_time(asked_at) && !is_trial => nodes,
            _ => 0,
        };
        let lacking = (group.target_size + in_flight).saturating_sub(others + self.deleting(g));
        lacking.min(bought + in_flight).saturating_sub(group.unseen_rise)
    }

    /// Deletions by id that are accepted and do not yet show in the size.
    fn being_deleted(&self, g: usize) -> u32 {
        self.live(g)
            .filter(|machine| machine.deletion.is_some_and(|deletion| deletion.shows_at.is_some()))
            .count() as u32
    }
}
