//! Draws a world from a seed.

use std::sync::Arc;

use autoscale::model::{
    AffinityTerm, Effect, EvictionTraits, HOSTNAME_LABEL, Labels, Owner, PodMatcher, PodShape,
    Resources, Role, Rules, SafeToEvict, Selector, Span, Stored, Taint, Timestamp, Toleration,
};
use autoscale::settings::{Expander, Settings};
use fastrand::Rng;

use super::capacity::Capacity;
use super::faults::FaultRates;
use super::scale_set::ScaleSet;
use super::world::{App, Group, Kind, Pass, Phase, START, World, tell};

pub const NAMESPACE: &str = "default";
pub const GROUP_LABEL: &str = "group";
/// A disk driver gives it the node's own name.
pub const DISK_LABEL: &str = "topology.disk.example.com/owner";
const DEDICATED: &str = "dedicated";
/// Every so many seeds, the planner has too few steps for more than a few pending pods.
const SMALL_BUDGET_EVERY: u64 = 7;

pub fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

pub fn one_in(rng: &mut Rng, times: u32) -> bool {
    rng.u32(..times) == 0
}

impl World {
    pub fn from_seed(seed: u64, keeps_log: bool) -> Self {
        let mut rng = Rng::with_seed(seed);
        let most_groups = if one_in(&mut rng, 6) { 6 } else { 3 };
        let mut groups: Vec<Group> =
            (0..rng.usize(1..=most_groups)).map(|position| group(&mut rng, position)).collect();
        for group in &mut groups {
            group.scale_set = ScaleSet::of_seed(seed);
        }
        let mut settings = settings(&mut rng);
        if seed % SMALL_BUDGET_EVERY == 2 {
            settings.planning_budget = 500;
        }
        if rng.bool() {
            for group in &mut groups {
                group.capacity = Capacity::draw(&mut rng);
            }
            settings.groups = groups.iter().map(|group| group.capacity.rule(&group.name)).collect();
            settings.expander.0 =
                vec![pick(&mut rng, &[Expander::Price, Expander::Price, Expander::LeastWaste])];
        }
        let mut apps: Vec<App> =
            (0..rng.usize(1..=4)).map(|position| app(&mut rng, position, &groups)).collect();
        let now = Timestamp::from_unix(START);
        if groups.len() >= 3 && seed.is_multiple_of(3) {
            // Trials need waiting pods, a silent group and two others, which chance alone seldom
            // brings together.
            apps[0].replicas = 16;
            for group in &mut groups {
                group.max += 4;
                group.out_of_stock_until = now + Span::minutes(60);
            }
        }
        let mut world = Self {
            settings,
            fault_rates: FaultRates::default(),
            rng,
            now,
            step: 0,
            groups,
            machines: Vec::new(),
            apps,
            tasks: Vec::new(),
            old_tasks: Vec::new(),
            in_flight: Vec::new(),
            bindings: Vec::new(),
            last_pass: None,
            locked_until: None,
            moves: Default::default(),
            levers: Default::default(),
            pass: Pass { began: now, ..Pass::default() },
            watched_since: now,
            has_seen_silence: false,
            last_change: now,
            serial: 0,
            violation: None,
            tally: Default::default(),
            log: keeps_log.then(Vec::new),
        };
        for g in 0..world.groups.len() {
            for _ in 0..world.groups[g].target_size {
                world.add_machine(g, Phase::Running);
                world.register(world.machines.len() - 1);
            }
        }
        world.tie_a_volume();
        world.draw_moves(seed);
        world.draw_levers(seed);
        world.draw_surge(seed);
        world.introduce();
        world.fault_rates = FaultRates::draw(&mut world.rng);
        world.run_workloads();
        world
    }

    /// The newest node is the likeliest to pass its own labels on to the picture of a new one.
    fn tie_a_volume(&mut self) {
        let is_drawn = one_in(&mut self.rng, 5);
        if is_drawn
            && let Some(machine) = self.machines.last_mut()
            && let Some(app) = self.apps.iter_mut().find(|app| !app.is_daemon)
        {
            machine.has_data = true;
            app.only_on = Some(machine.name.clone());
        }
    }

    fn introduce(&mut self) {
        for g in 0..self.groups.len() {
            let Group {
                name,
                kind,
                min,
                max,
                milli_cpu,
                taint,
                boot_time,
                health_check,
                capacity,
                ..
            } = &self.groups[g];
            tell!(
                self,
                "group {name}: {kind:?} {min}..{max}, {milli_cpu}m, boots in {boot_time}, health check {health_check:?}, {taint:?}, {capacity:?}"
            );
        }
        for a in 0..self.apps.len() {
            let App {
                name,
                shape,
                replicas,
                only_in,
                only_on,
                one_per_node,
                is_daemon,
                is_pinned,
                max_unavailable,
                stop_time,
                rollout,
            } = &self.apps[a];
            tell!(
                self,
                "app {name}: {replicas} of {}m, only in {only_in:?} on {only_on:?}, one per node {one_per_node}, daemon {is_daemon}, \
                 pinned {is_pinned}, budget {max_unavailable:?}, stops in {stop_time}, {rollout:?}",
                shape.requests.milli_cpu
            );
        }
        tell!(self, "{:?}, priorities {:?}", self.settings, self.moves.priorities);
    }
}

/// Short timers are the likelier, so that more happens in a pass's worth of computing.
fn settings(rng: &mut Rng) -> Settings {
    let mut minutes = |choices: &[i64]| Span::minutes(pick(rng, choices));
    let mut settings = Settings {
        scale_down_unneeded_time: minutes(&[0, 1, 2, 3, 10]),
        scale_down_unready_time: minutes(&[2, 5, 20]),
        scale_down_delay_after_add: minutes(&[0, 0, 2, 10]),
        scale_down_delay_after_delete: minutes(&[0, 0, 2]),
        scale_down_delay_after_failure: minutes(&[0, 3]),
        max_node_provision_time: minutes(&[5, 5, 8, 15]),
        max_node_startup_time: minutes(&[3, 15]),
        initial_node_group_backoff_duration: minutes(&[1, 2, 5]),
        max_node_group_backoff_duration: minutes(&[5, 5, 30]),
        ..Settings::default()
    };
    settings.scale_down_utilization_threshold.0 = pick(rng, &[0.0, 0.5, 0.5, 0.7]);
    settings.ignore_daemonsets_utilization = true;
    settings.scale_down_unready_enabled = !one_in(rng, 4);
    settings.cordon_node_before_terminating = !one_in(rng, 4);
    settings.enforce_node_group_min_size = one_in(rng, 4);
    settings.balance_similar_node_groups = one_in(rng, 4);
    settings.expander.0 =
        vec![pick(rng, &[Expander::LeastWaste, Expander::MostPods, Expander::Random])];
    settings.max_drain_parallelism = pick(rng, &[1, 1, 3]);
    settings.max_scale_down_parallelism = pick(rng, &[1, 10, 10]);
    settings.max_bulk_soft_taint_count = pick(rng, &[0, 10, 10]);
    settings.max_nodes_total = pick(rng, &[0, 0, 4, 7]);
    settings.cores_total.max = pick(rng, &[320_000, 320_000, 24]);
    settings.cores_total.min = pick(rng, &[0, 0, 0, 8]);
    settings
}

fn group(rng: &mut Rng, position: usize) -> Group {
    let min = pick(rng, &[0, 0, 1, 2]);
    let max = min + rng.u32(1..=5);
    let never = Timestamp::default();
    let kind = pick(
        rng,
        &[Kind::Deployment, Kind::Deployment, Kind::ScaleSet, Kind::ScaleSet, Kind::Pool],
    );
    Group {
        name: ["a", "b", "c", "d", "e", "f"][position].into(),
        kind,
        health_check: (kind == Kind::Deployment && one_in(rng, 3)).then_some(Span::minutes(4)),
        short_since: None,
        is_silent: false,
        seen_deleting: 0,
        min,
        max,
        target_size: rng.u32(min..=max),
        milli_cpu: pick(rng, &[2000, 4000, 4000, 8000]),
        taint: (position > 0 && one_in(rng, 4))
            .then(|| Taint::new(DEDICATED, "", Effect::NoSchedule)),
        boot_time: Span::seconds(rng.i64(20..=200)),
        deletes_newest: rng.bool(),
        capacity: Capacity::default(),
        revision: 0,
        etag: 0,
        state: Stored::Absent,
        acts_at: None,
        unreadable_until: never,
        refuses_until: never,
        out_of_stock_until: never,
        paused_until: never,
        busy_until: never,
        scale_set: ScaleSet::default(),
        was_read: false,
        is_meddled_with: false,
        unseen_rise: 0,
        seen_coming: 0,
        purchases: Vec::new(),
    }
}

fn app(rng: &mut Rng, position: usize, groups: &[Group]) -> App {
    let name = ["web", "api", "db", "logs"][position].to_owned();
    let is_daemon = name == "logs";
    let only_in = (!is_daemon && one_in(rng, 3)).then(|| rng.usize(..groups.len()));
    let (one_per_node, is_pinned) = (!is_daemon && one_in(rng, 6), !is_daemon && one_in(rng, 8));
    let stop_time = Span::seconds(pick(rng, &[1, 2, 2, 8, 90]));
    let milli_cpu = if is_daemon { 100 } else { pick(rng, &[0, 400, 900, 900, 1500, 1800, 3000]) };

    let labels = Labels::from([("app".to_owned(), name.clone())]);
    let own_pods = PodMatcher {
        selector: Some(Selector::from_labels(labels.clone())),
        namespaces: vec![NAMESPACE.into()],
        namespace_selector: None,
    };
    let apart = AffinityTerm { pods: own_pods, topology_key: HOSTNAME_LABEL.into() };
    let toleration = Toleration { key: Some(DEDICATED.into()), ..Toleration::default() };
    let rules = Rules {
        node_selector: Selector::from_labels(
            only_in.map(|g| (GROUP_LABEL.to_owned(), groups[g].name.clone())),
        ),
        tolerations: (is_daemon || only_in.is_some()).then_some(toleration).into_iter().collect(),
        anti_affinity: one_per_node.then_some(apart).into_iter().collect(),
        ..Rules::default()
    };
    let shape = PodShape {
        namespace: NAMESPACE.into(),
        labels,
        role: if is_daemon { Role::Daemon } else { Role::Workload },
        owner: Some(Owner {
            kind: if is_daemon { "DaemonSet" } else { "ReplicaSet" }.into(),
            name: name.clone(),
        }),
        requests: Resources { milli_cpu, ..Resources::default() },
        rules: Arc::new(rules),
        eviction: EvictionTraits {
            safe_to_evict: is_pinned.then_some(SafeToEvict::No),
            grace_seconds: Some(stop_time.as_seconds().max(30)),
            ..EvictionTraits::default()
        },
        ..PodShape::default()
    };
    App {
        name,
        shape: Arc::new(shape),
        replicas: rng.u32(..=6),
        only_in,
        only_on: None,
        one_per_node,
        is_daemon,
        is_pinned,
        max_unavailable: (!is_daemon && one_in(rng, 3)).then(|| pick(rng, &[0, 1, 1, 1, 2])),
        stop_time,
        rollout: Default::default(),
    }
}
