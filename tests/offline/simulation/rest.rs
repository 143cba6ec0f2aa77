//! What the right size looks like, once faults have stopped and demand is steady.

use autoscale::model::{CANDIDATE_TAINT, DELETION_TAINT, Stored};

use super::workloads::{OWN_MILLI_CPU, is_open};
use super::world::{Kind, Machine, Phase, World};

impl World {
    /// Something that a pass should still put right.
    pub fn unfinished_business(&self) -> Option<String> {
        let machines = self
            .machines
            .iter()
            .find_map(|machine| Some(format!("{} {}", machine.name, self.flaw(machine)?)));
        let groups = || {
            (0..self.groups.len())
                .find_map(|g| Some(format!("{} {}", self.groups[g].name, self.flaw_of_group(g)?)))
        };
        let released = self.tasks.iter().find(|task| task.released.is_some());
        machines
            .or_else(groups)
            .or(released.map(|task| format!("pod {} is out of its ReplicaSet", task.id)))
    }

    fn flaw(&self, machine: &Machine) -> Option<&'static str> {
        let (Phase::Running, Some(node)) = (machine.life, &machine.node) else {
            // A scale set does not say whether a machine ever joined, so the flag keeps this one
            // too.
            let is_kept = machine.life == Phase::NeverJoins
                && self.groups[machine.group].kind == Kind::ScaleSet
                && !self.settings.scale_down_unready_enabled;
            let is_stopped = machine.life == Phase::Failed && machine.node.is_some();
            let is_kept = is_kept
                || (is_stopped
                    && (machine.protected_since.is_some()
                        || machine.has_data
                        || self.is_held_back(machine)));
            return (!is_kept).then_some("is not a running node");
        };
        let is_marked =
            node.has_taint(DELETION_TAINT) || node.cordoned != machine.has_foreign_cordon;
        let has_timer = node.has_taint(CANDIDATE_TAINT) || node.state != Stored::Absent;
        if is_marked || machine.mark.is_some() || (has_timer && !self.is_held_back(machine)) {
            Some("carries our marks")
        } else if self.is_spare(machine) && !self.is_held_back(machine) {
            Some("is not needed")
        } else {
            None
        }
    }

    fn flaw_of_group(&self, g: usize) -> Option<&'static str> {
        let (group, terms) = (&self.groups[g], self.terms(g, self.now));
        let is_wanted = self.is_wanted(g);
        let nodes: u32 = self.groups.iter().map(|group| group.target_size).sum();
        let can_grow = group.target_size < terms.max
            && (self.settings.max_nodes_total == 0 || nodes < self.settings.max_nodes_total)
            && self.cores() + group.milli_cpu / 1000 <= self.settings.cores_total.max;
        match &group.state {
            _ if self.live(g).count() as u32 != group.target_size => {
                Some("has not reached its size")
            }
            _ if can_grow && is_wanted => Some("could serve a pending pod"),
            _ if can_grow && terms.enforces_min && group.target_size < terms.min => {
                Some("is below its minimum")
            }
            _ if can_grow
                && self.lacks_headroom(g)
                && self.tasks.iter().all(|task| task.host.is_some()) =>
            {
                Some("lacks its headroom")
            }
            Stored::Garbled(_) => Some("has garbled state"),
            Stored::Valid(state)
                if state.provisioning.request().is_some()
                    || !state.deletion.requested().is_empty() =>
            {
                Some("has an open request")
            }
            Stored::Valid(state) if !state.moves.open().is_empty() => Some("has an open move"),
            _ => None,
        }
    }

    /// A pending pod fits its new node, or the job's pod does and preempts for want of room.
    fn is_wanted(&self, g: usize) -> bool {
        self.tasks.iter().any(|task| task.host.is_none() && self.pods_per_node(task.app, g) > 0)
            || (self.pass.victim.is_some() && self.groups[g].taint.is_none())
    }

    /// A group with stock that could serve a pending pod, if groups without stock took none of the
    /// limits.
    pub fn idle_healthy_group(&self) -> Option<&str> {
        let has_stock = |g: usize| self.groups[g].out_of_stock_until <= self.now;
        let size = |g: usize| {
            let joined = self.live(g).filter(|machine| machine.joined.is_some()).count() as u32;
            let kept = joined.max(self.terms(g, self.now).min).min(self.groups[g].target_size);
            // A scale set does not say whether a machine ever joined, so this flag may keep any of
            // them.
            let keeps_all = match self.groups[g].kind {
                Kind::ScaleSet => !self.settings.scale_down_unready_enabled,
                // The provider could pick the protected node in its place.
                Kind::Pool => self.has_protected_node(g),
                Kind::Deployment => false,
            };
            if has_stock(g) || keeps_all { self.groups[g].target_size } else { kept }
        };
        let nodes: u32 = (0..self.groups.len()).map(size).sum();
        let cores: i64 = (0..self.groups.len())
            .map(|g| i64::from(size(g)) * self.groups[g].milli_cpu / 1000)
            .sum();
        let can_serve = |g: &usize| {
            let (group, step) =
                (&self.groups[*g], self.filled_size(*g) + 1 - self.groups[*g].target_size);
            let is_booting = self.live(*g).any(|machine| machine.life == Phase::Booting);
            let can_grow = group.target_size + step <= self.terms(*g, self.now).max
                && (self.settings.max_nodes_total == 0
                    || nodes + step <= self.settings.max_nodes_total)
                && cores + i64::from(step) * group.milli_cpu / 1000
                    <= self.settings.cores_total.max;
            has_stock(*g) && self.is_wanted(*g) && (can_grow || is_booting)
        };
        (0..self.groups.len()).find(can_serve).map(|g| self.groups[g].name.as_str())
    }

    fn cores(&self) -> i64 {
        self.groups.iter().map(|group| i64::from(group.target_size) * group.milli_cpu / 1000).sum()
    }

    /// Only the plain cases: it is empty, or its one pod is free to move and has a place.
    fn is_spare(&self, machine: &Machine) -> bool {
        let (g, group, terms) =
            (machine.group, &self.groups[machine.group], self.terms(machine.group, self.now));
        let others =
            || self.machines.iter().filter(|other| other.id != machine.id && is_open(other));
        // Wherever its pods go, some other node must have room for the job's pod.
        let moved: i64 = self
            .residents(machine.id)
            .map(|task| self.apps[task.app].shape.requests.milli_cpu)
            .sum();
        let has_room =
            |other: &Machine| other.id != machine.id && self.free(other) - moved >= OWN_MILLI_CPU;
        let is_last_home = self.fault_rates.runs_in_cluster
            && self.homes_of_own_pod().next().is_some()
            && !self.homes_of_own_pod().any(|other| has_room(other) && !self.is_held_back(other));
        // A stopped machine that must be kept serves no pod, so it does not fill the minimum.
        let running = self.live(g).filter(|peer| !peer.was_stopped).count() as u32;
        if running <= terms.min
            || machine.protected_since.is_some()
            || machine.has_data
            || is_last_home
        {
            return false;
        }
        match self.residents(machine.id).collect::<Vec<_>>().as_slice() {
            [] => {
                let is_empty = |machine: &&Machine| self.residents(machine.id).count() == 0;
                let empty =
                    others().filter(|other| other.group == g).filter(is_empty).count() as u32;
                let busy = self.live(g).filter(|machine| !is_empty(machine)).count() as u32;
                empty >= self.most_spare_nodes(g, &terms, busy)
            }
            [only] if !terms.has_headroom() => {
                let is_free = |other: &Machine| !self.terms(other.group, self.now).has_headroom();
                let (app, threshold) =
                    (&self.apps[only.app], self.settings.scale_down_utilization_threshold.0);
                // The scheduler would put it in the spare room, and a dearer node would be bought
                // for that.
                let is_dear_headroom =
                    |other: &Machine| !is_free(other) && self.is_dearer(other.group, g);
                !others().any(|other| self.has_room(other, only.app) && is_dear_headroom(other))
                    && (app.shape.requests.milli_cpu as f64) < threshold * group.milli_cpu as f64
                    && !app.is_pinned
                    && (!self.settings.drain_surge || app.replicas != 1)
                    && self.disruptions_allowed(only.app) != Some(0)
                    && others().any(|other| {
                        self.has_room(other, only.app)
                            && is_free(other)
                            && !self.is_held_back(other)
                    })
            }
            _ => false,
        }
    }

    /// It may be unneeded, and something outside it says that it stays.
    fn is_held_back(&self, machine: &Machine) -> bool {
        let group = &self.groups[machine.group];
        let joined = self.machines.iter().filter(|other| other.node.is_some());
        let milli_cpu: i64 = joined.map(|other| self.groups[other.group].milli_cpu).sum();
        (milli_cpu - group.milli_cpu) / 1000 < self.settings.cores_total.min
            || (!self.terms(machine.group, self.now).allows_drains
                && self.residents(machine.id).count() > 0)
            || (group.kind == Kind::Pool
                && (machine.has_foreign_cordon || self.has_protected_node(machine.group)))
    }

    fn has_protected_node(&self, g: usize) -> bool {
        let only_empty_nodes_go = self.settings.scale_down_utilization_threshold.0 == 0.0
            || !self.terms(g, self.now).allows_drains;
        let is_protected = |peer: &Machine| {
            peer.protected_since.is_some()
                || peer.has_data
                || self
                    .residents(peer.id)
                    .any(|task| only_empty_nodes_go || self.apps[task.app].is_pinned)
        };
        self.live(g).any(is_protected)
    }
}
