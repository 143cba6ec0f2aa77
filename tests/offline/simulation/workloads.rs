//! The workload controllers, the scheduler and the kubelets.

use autoscale::model::{CANDIDATE_TAINT, DELETION_TAINT, Node};

use super::faults::Fault;
use super::world::{Machine, Task, World, tell};

/// Large enough that a full node often lacks it.
pub const OWN_MILLI_CPU: i64 = 500;

impl World {
    pub fn run_workloads(&mut self) {
        let (now, machines) = (self.now, &self.machines);
        // A dead kubelet never reports that its pods have stopped.
        let is_reported =
            |host: u32| machines.iter().any(|machine| machine.id == host && machine.is_ready());
        self.tasks.retain(|task| {
            !(task.deletion_timestamp.is_some_and(|time| time <= now)
                && task.host.is_none_or(is_reported))
        });
        for (_, machine) in
            self.bindings.extract_if(.., |(time, _)| *time <= now).collect::<Vec<_>>()
        {
            self.force_pod_onto(machine);
        }
        for a in 0..self.apps.len() {
            self.run_app(a);
        }
        for t in 0..self.tasks.len() {
            if self.tasks[t].host.is_none() {
                self.schedule(t);
            }
        }
        self.note_only_replicas();
    }

    /// How many of the app's pods a new node of the group can hold.
    pub fn pods_per_node(&self, a: usize, g: usize) -> u32 {
        if self.apps[a].only_on.is_some() { 0 } else { self.pods_by_size(a, g) }
    }

    fn pods_by_size(&self, a: usize, g: usize) -> u32 {
        let (app, group) = (&self.apps[a], &self.groups[g]);
        if !app.only_in.map_or(group.taint.is_none(), |only| only == g) {
            return 0;
        }
        let most = if app.one_per_node { 1 } else { 100 };
        self.empty_room(g)
            .checked_div(app.shape.requests.milli_cpu)
            .map_or(most, |count| count.min(most)) as u32
    }

    /// What the daemons leave of a node.
    pub fn empty_room(&self, g: usize) -> i64 {
        let daemons = self.apps.iter().filter(|app| app.is_daemon);
        self.groups[g].milli_cpu - daemons.map(|app| app.shape.requests.milli_cpu).sum::<i64>()
    }

    /// Whether the pod would fit, taints of ours and cordons aside.
    pub fn has_room(&self, machine: &Machine, a: usize) -> bool {
        let app = &self.apps[a];
        let is_taken = app.one_per_node
            && self.tasks.iter().any(|task| task.host == Some(machine.id) && task.app == a);
        machine.is_ready()
            && self.pods_by_size(a, machine.group) > 0
            && app.only_on.as_ref().is_none_or(|name| *name == machine.name)
            && !is_taken
            && self.requested(machine) + app.shape.requests.milli_cpu
                <= self.groups[machine.group].milli_cpu
    }

    pub fn disruptions_allowed(&self, a: usize) -> Option<u32> {
        let max_unavailable = self.apps[a].max_unavailable?;
        Some((self.healthy(a) + max_unavailable).saturating_sub(self.apps[a].replicas))
    }

    pub fn healthy(&self, a: usize) -> u32 {
        self.tasks.iter().filter(|task| task.app == a && self.is_serving(task)).count() as u32
    }

    /// The job's pod goes to the emptiest node, which is the one waiting to go. It preempts if it
    /// must.
    pub fn place_own_pod(&mut self) {
        let emptiest = self
            .homes_of_own_pod()
            .min_by_key(|machine| (self.free(machine) < OWN_MILLI_CPU, self.requested(machine)));
        if !self.fault_rates.runs_in_cluster {
            return;
        }
        let Some(host) = emptiest.map(|machine| machine.id) else { return };
        self.pass.host = Some(host);
        while self.machine(host).is_some_and(|machine| self.free(machine) < 0) {
            let present = (0..self.tasks.len()).filter(|t| self.tasks[*t].host == Some(host));
            let largest = present
                .max_by_key(|t| self.apps[self.tasks[*t].app].shape.requests.milli_cpu)
                .unwrap();
            let victim = self.tasks.remove(largest);
            self.pass.victim = Some(victim.app);
            self.count("preempted", 1);
            tell!(self, "the job preempts {}-{}", self.apps[victim.app].name, victim.id);
        }
        self.run_workloads();
    }

    pub fn homes_of_own_pod(&self) -> impl Iterator<Item = &Machine> {
        self.machines
            .iter()
            .filter(|machine| is_open(machine) && self.groups[machine.group].taint.is_none())
    }

    /// Whether some node has room for the job's pod even if every pending pod went there.
    pub fn is_sure_of_room_for_own_pod(&self) -> bool {
        let pending = self.tasks.iter().filter(|task| task.host.is_none());
        let wanted: i64 = pending.map(|task| self.apps[task.app].shape.requests.milli_cpu).sum();
        let is_plain = |machine: &&Machine| machine.deletion.is_none() && machine.mark.is_none();
        self.homes_of_own_pod()
            .filter(is_plain)
            .any(|machine| self.free(machine) + self.own_share(machine) - wanted >= OWN_MILLI_CPU)
    }

    pub fn free(&self, machine: &Machine) -> i64 {
        self.groups[machine.group].milli_cpu - self.requested(machine)
    }

    fn own_share(&self, machine: &Machine) -> i64 {
        if self.pass.host == Some(machine.id) { OWN_MILLI_CPU } else { 0 }
    }

    /// A node is plainly needed while it holds a pod that may not be evicted, or is well above the
    /// threshold.
    pub fn note_needed_machines(&mut self) {
        for m in 0..self.machines.len() {
            let machine = &self.machines[m];
            let used: i64 = self
                .residents(machine.id)
                .map(|task| self.apps[task.app].shape.requests.milli_cpu)
                .sum();
            let most = self.settings.scale_down_utilization_threshold.0
                * self.groups[machine.group].milli_cpu as f64;
            let is_needed = used as f64 > most
                || self.residents(machine.id).any(|task| self.apps[task.app].is_pinned);
            let machine = &mut self.machines[m];
            machine.needed_since = is_needed.then(|| machine.needed_since.unwrap_or(self.now));
            if machine
                .needed_since
                .is_some_and(|since| self.now - since > self.settings.max_pass_gap)
            {
                machine.long_needed_at = self.now;
            }
        }
    }

    /// A new pod is bound whatever the taints say.
    pub fn force_pod_onto(&mut self, id: u32) {
        let a = self.rng.usize(..self.apps.len());
        if self.apps[a].is_daemon
            || !self.machine(id).is_some_and(|machine| self.has_room(machine, a))
        {
            return;
        }
        self.apps[a].replicas += 1;
        self.add_task(a, Some(id));
        tell!(self, "a pod of {} lands on {}", self.apps[a].name, self.machine(id).unwrap().name);
    }

    pub fn race_the_taint(&mut self, machine: u32) {
        if self.strikes(Fault::LateBinding) {
            let time = self.within(3);
            self.bindings.push((time, machine));
        }
    }

    fn requested(&self, machine: &Machine) -> i64 {
        let present = self.tasks.iter().filter(|task| task.host == Some(machine.id));
        present.map(|task| self.apps[task.app].shape.requests.milli_cpu).sum::<i64>()
            + self.own_share(machine)
    }

    fn add_task(&mut self, app: usize, host: Option<u32>) {
        let id = self.next_id();
        self.tasks.push(Task {
            id,
            app,
            created: self.now,
            host,
            deletion_timestamp: None,
            released: None,
        });
    }

    fn run_app(&mut self, a: usize) {
        if self.apps[a].is_daemon {
            let is_served =
                |id: u32| self.tasks.iter().any(|task| task.app == a && task.host == Some(id));
            let unserved =
                self.machines.iter().filter(|machine| machine.is_ready() && !is_served(machine.id));
            for id in unserved.map(|machine| machine.id).collect::<Vec<_>>() {
                self.add_task(a, Some(id));
            }
            return;
        }
        let is_own = |task: &Task| {
            task.app == a && task.deletion_timestamp.is_none() && task.released.is_none()
        };
        let (present, wanted) =
            (self.tasks.iter().filter(|task| is_own(task)).count() as u32, self.apps[a].replicas);
        for _ in present..wanted {
            self.add_task(a, None);
        }
        for _ in wanted..present {
            match self.tasks.iter().rposition(|task| is_own(task) && task.host.is_none()) {
                Some(t) => drop(self.tasks.remove(t)),
                None => {
                    let mut running =
                        self.tasks.iter_mut().filter(|task| is_own(task)).collect::<Vec<_>>();
                    // A ReplicaSet stops those first that are not ready.
                    let is_starting = |task: &&mut Task| {
                        self.now < task.created + self.apps[a].rollout.start_time
                    };
                    if running.iter().any(is_starting) {
                        running.retain(is_starting);
                    }
                    self.rng.choice(running).unwrap().deletion_timestamp =
                        Some(self.now + self.apps[a].stop_time);
                }
            }
        }
    }

    /// Like the real scheduler, it favours the emptiest node and shuns the soft taint.
    fn schedule(&mut self, t: usize) {
        let fitting = self
            .machines
            .iter()
            .filter(|machine| self.has_room(machine, self.tasks[t].app) && is_open(machine));
        let best = fitting.min_by_key(|machine| {
            let is_shunned =
                machine.node.as_ref().is_some_and(|node| node.has_taint(CANDIDATE_TAINT));
            (is_shunned, self.requested(machine) * 1000 / self.groups[machine.group].milli_cpu)
        });
        if let Some(machine) = best {
            self.tasks[t].host = Some(machine.id);
            tell!(
                self,
                "{}-{} runs on {}",
                self.apps[self.tasks[t].app].name,
                self.tasks[t].id,
                machine.name
            );
        }
    }
}

pub fn is_open(machine: &Machine) -> bool {
    let admits = |node: &Node| !node.cordoned && !node.has_taint(DELETION_TAINT);
    machine.is_ready() && machine.node.as_ref().is_some_and(admits)
}
