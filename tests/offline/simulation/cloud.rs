//! The provider's controllers: machines are made, boot, join and go, each in its own time.

use autoscale::model::{HOSTNAME_LABEL, Labels, Node, NodeCondition, Resources, Span, Timestamp};

use super::faults::Fault;
use super::setup::{DISK_LABEL, GROUP_LABEL, one_in};
use super::world::{Group, Kind, Machine, Phase, World, tell};

impl Group {
    pub fn node_size(&self) -> Resources {
        Resources { milli_cpu: self.milli_cpu, memory: 16 << 30, pods: 110, ..Resources::default() }
    }

    pub fn labels(&self) -> Labels {
        Labels::from([(GROUP_LABEL.to_owned(), self.name.clone())])
    }

    /// Someone other than the pass has set its size.
    pub fn resize(&mut self, target: u32) {
        self.unseen_rise += target.saturating_sub(self.target_size);
        self.target_size = target;
        self.touch();
    }

    pub fn touch(&mut self) {
        match self.kind {
            Kind::ScaleSet => self.etag += 1,
            _ => self.revision += 1,
        }
    }
}

impl World {
    pub fn run_cloud(&mut self) {
        for m in 0..self.machines.len() {
            self.run_machine(m);
        }
        for g in 0..self.groups.len() {
            self.run_controller(g);
        }
        for g in 0..self.groups.len() {
            self.time_shortage(g);
        }
        let now = self.now;
        self.machines
            .retain(|machine| !matches!(machine.life, Phase::Gone { until } if until <= now));
    }

    pub fn add_machine(&mut self, group: usize, life: Phase) {
        let id = self.next_id();
        let name = format!("{}-{id}", self.groups[group].name);
        tell!(self, "{name} is made: {life:?}");
        self.machines.push(Machine {
            id,
            name,
            group,
            created: self.now,
            life,
            revision: 0,
            mark: None,
            node: None,
            joined: None,
            heals_at: None,
            protected_since: None,
            has_foreign_cordon: false,
            was_stopped: false,
            written: 0,
            timer_started: None,
            needed_since: None,
            long_needed_at: Timestamp::default(),
            has_data: false,
            deletion: None,
        });
    }

    pub fn register(&mut self, m: usize) {
        let uid = self.next_id();
        let machine = &mut self.machines[m];
        let group = &mut self.groups[machine.group];
        group.is_silent = false;
        self.moves.joins.push((machine.group, self.now));
        let mut labels = group.labels();
        labels.insert(DISK_LABEL.into(), machine.name.clone());
        labels.insert(HOSTNAME_LABEL.into(), machine.name.clone());
        machine.node = Some(Node {
            name: machine.name.clone(),
            uid: uid.to_string(),
            // Apart from those of an earlier Node of this name.
            resource_version: (uid * 1000).to_string(),
            created: self.now,
            labels,
            taints: group.taint.iter().cloned().collect(),
            capacity: group.node_size(),
            allocatable: group.node_size(),
            condition: NodeCondition::Ready,
            ..Node::default()
        });
        machine.life = Phase::Running;
        machine.joined = Some(self.step);
        machine.revision += 1;
        tell!(self, "{} joins", self.machines[m].name);
    }

    pub fn begin_deletion(&mut self, m: usize) {
        let is_slow = self.groups[self.machines[m].group].kind == Kind::Deployment
            && self.strikes(Fault::SlowDeletion);
        let until = self.within(if is_slow { 2400 } else { 100 });
        let machine = &mut self.machines[m];
        machine.life = Phase::Deleting { until };
        machine.deletion = None;
        machine.revision += 1;
        machine.edit_node(|node| node.condition = NodeCondition::Unready);
        let id = machine.id;
        self.tasks.retain(|task| task.host != Some(id));
        tell!(self, "{} is being deleted", self.machines[m].name);
    }

    fn run_machine(&mut self, m: usize) {
        let (now, machine) = (self.now, &mut self.machines[m]);
        let g = machine.group;
        if machine.is_live()
            && machine
                .deletion
                .and_then(|deletion| deletion.shows_at)
                .is_some_and(|time| time <= now)
        {
            self.judge_deletion(m);
            self.begin_deletion(m);
            let group = &mut self.groups[g];
            group.target_size = group.target_size.saturating_sub(1);
            group.etag += 1;
            return;
        }
        let group = &self.groups[g];
        match machine.life {
            Phase::Booting
                if now - machine.created >= group.boot_time && group.out_of_stock_until <= now =>
            {
                self.register(m)
            }
            Phase::Booting | Phase::NeverJoins
                if group.health_check.is_some_and(|limit| now - machine.created >= limit) =>
            {
                self.count("renewed by a health check", 1);
                self.begin_deletion(m);
            }
            Phase::Running if machine.heals_at.take_if(|time| *time <= now).is_some() => {
                machine.edit_node(|node| node.condition = NodeCondition::Ready);
                machine.protected_since.take_if(|_| {
                    machine.node.as_ref().is_none_or(|node| !node.scale_down_disabled)
                });
                match machine.node {
                    Some(_) => tell!(self, "{} is ready again", self.machines[m].name),
                    None => self.register(m),
                }
            }
            Phase::Deleting { until } if until <= now => {
                machine.life = Phase::Gone { until: until + Span::seconds(self.rng.i64(0..60)) }
            }
            _ => {}
        }
    }

    fn run_controller(&mut self, g: usize) {
        let (live, target) = (self.live(g).count() as u32, self.groups[g].target_size);
        let lack = target.saturating_sub(live + self.deleting(g));
        if live > target || lack > 0 {
            if self.groups[g].acts_at.is_none() {
                let is_slow =
                    self.groups[g].kind != Kind::ScaleSet && self.strikes(Fault::SlowController);
                self.groups[g].acts_at = Some(if is_slow { self.within(240) } else { self.now });
            }
            if self.groups[g].acts_at > Some(self.now) {
                return;
            }
            for _ in target..live {
                self.delete_one(g);
            }
            for _ in 0..lack {
                self.make_one(g);
            }
        }
        self.groups[g].acts_at = None;
        if self.groups[g].kind != Kind::ScaleSet {
            for machine in self.machines.iter_mut().filter(|machine| machine.group == g) {
                machine.deletion = None;
            }
        }
    }

    fn time_shortage(&mut self, g: usize) {
        let ready = self.live(g).filter(|machine| machine.is_ready()).count() as u32;
        let group = &mut self.groups[g];
        // A request that has yet to land, or never will, is timed too.
        let asked_at = group
            .state
            .valid()
            .and_then(|state| state.provisioning.request())
            .map(|request| request.at);
        group.short_since =
            (ready < group.target_size).then(|| group.short_since.unwrap_or(self.now));
        let since = group.short_since.into_iter().chain(asked_at).min();
        let limit = self.settings.max_node_provision_time.min(self.settings.max_node_startup_time);
        if since.is_some_and(|since| self.now + Span::minutes(1) - since >= limit) {
            group.is_silent = true;
            self.has_seen_silence = true;
        }
    }

    /// Marked machines go first, then those without a Node, then by age.
    fn delete_one(&mut self, g: usize) {
        let direction = if self.groups[g].deletes_newest { 1 } else { -1 };
        let rank = |machine: &&Machine| {
            (
                machine.mark.is_some(),
                machine.joined.is_none(),
                machine.node.is_none(),
                direction * i64::from(machine.id),
            )
        };
        let m = self.position(&self.live(g).max_by_key(rank).unwrap().name).unwrap();
        self.judge_deletion(m);
        self.begin_deletion(m);
    }

    fn make_one(&mut self, g: usize) {
        let is_bad = self.groups[g].kind != Kind::Pool && self.strikes(Fault::BadMachine);
        let life = if !is_bad {
            Phase::Booting
        } else if one_in(&mut self.rng, 2) {
            Phase::NeverJoins
        } else {
            Phase::Failed
        };
        self.add_machine(g, life);
    }
}
