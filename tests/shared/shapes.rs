//! Clusters that make a careless planner quadratic. The tests count the planner's steps on them, and
//! the benchmark times it.

use std::sync::Arc;

use autoscale::kube::wire::Shapes;
use autoscale::model::*;

/// A shape has `scale` times as many groups, nodes and pods. Its text is its settings.
pub type Shape = (&'static str, fn(&mut World, usize), &'static str);

pub const SHAPES: [Shape; 17] = [
    ("Underused nodes", underused, ""),
    ("The same, with pods pinned to their groups", underused_pinned, ""),
    (
        "The same, with headroom in every group",
        underused,
        "groups: [{match: '.', headroom: {percent: 15}}]",
    ),
    ("The same, with a PodDisruptionBudget for each workload", underused_with_pdbs, ""),
    ("The same, with one chart in every namespace", underused_by_tenants, ""),
    ("The same, with a pod pinned to each node", underused_pinned_by_hostname, ""),
    ("Distinct pods, small groups of 15 types", small_groups, ""),
    (
        "The same, by price",
        small_groups,
        "expander: price\ngroups: [{match: '.', hourly-price: 1}]",
    ),
    ("Distinct pods, large groups that all differ", large_distinct_groups, ""),
    ("Deployments with zone spread", spread_deployments, ""),
    ("One StatefulSet with zone spread and volumes", stateful_set, ""),
    ("Pods that select an empty group", selecting_pods, ""),
    ("Pods that avoid a pod on every node", avoiding_pods, ""),
    ("Pods that need a pod that does not exist", pods_without_partner, ""),
    ("GPU pods beside nodes with no GPU", gpu_pods, ""),
    ("Pods that are too large for every group", oversized_pods, ""),
    ("Queues at groups that are full", full_queues, ""),
];

const GIB: i64 = 1 << 30;
const ZONES: [&str; 3] = ["east", "north", "west"];

pub struct World {
    pub snapshot: Snapshot,
    shapes: Shapes,
    random: fastrand::Rng,
}

pub fn build(fill: fn(&mut World, usize), scale: usize) -> Snapshot {
    let now = Timestamp::default() + Span::minutes(24 * 60);
    let mut world = World {
        snapshot: Snapshot { now, ..Snapshot::default() },
        shapes: Shapes::default(),
        random: fastrand::Rng::with_seed(7),
    };
    fill(&mut world, scale);
    world.snapshot
}

fn underused(world: &mut World, scale: usize) {
    world.underused(scale, |_, _| {});
}

fn underused_pinned(world: &mut World, scale: usize) {
    world.underused(scale, pin);
}

fn underused_pinned_by_hostname(world: &mut World, scale: usize) {
    underused(world, scale);
    let nodes: Vec<String> = world.snapshot.nodes.iter().map(|node| node.name.clone()).collect();
    for node in nodes {
        let mut shape = workload(&node, 500, GIB);
        Arc::make_mut(&mut shape.rules).node_selector =
            Selector::from_labels([(HOSTNAME_LABEL.into(), node.clone())]);
        world.pod(Some(&node), shape);
    }
}

fn underused_with_pdbs(world: &mut World, scale: usize) {
    underused(world, scale);
    let workloads = &mut world.snapshot.workloads;
    for pod in workloads.pods.iter().filter(|pod| pod.node().is_some_and(|it| it.ends_with('0'))) {
        workloads.budgets.push(Pdb {
            namespace: pod.shape.namespace.clone(),
            name: pod.name.clone(),
            selector: own_pods(&pod.shape).selector,
            disruptions_allowed: 2,
            unready_pods_are_free: false,
            is_short: false,
        });
    }
}

fn underused_by_tenants(world: &mut World, scale: usize) {
    world.underused(scale, |shape, _| {
        shape.namespace = shape.labels.insert("app".into(), "web".into()).unwrap();
        let term = AffinityTerm { pods: own_pods(shape), topology_key: HOSTNAME_LABEL.into() };
        Arc::make_mut(&mut shape.rules).anti_affinity.push(term);
    });
}

pub fn small_groups(world: &mut World, scale: usize) {
    world.catalogue(45 * scale, 5);
    world.distinct_pods(600 * scale, |_| {});
}

pub fn large_distinct_groups(world: &mut World, scale: usize) {
    for serial in 0..45 * scale {
        let cores = world.random.i64(8..64);
        let gib = world.random.i64(cores..8 * cores);
        world.group(&format!("g{serial}"), ZONES[serial % 3], (cores, gib), 0, 5000);
    }
    world.distinct_pods(600 * scale, |_| {});
}

fn spread_deployments(world: &mut World, scale: usize) {
    world.catalogue(45 * scale, 100);
    for serial in 0..600 * scale {
        let app = serial / 30;
        world.pod(None, spread(workload(&format!("app-{app}"), 500 * (1 + app as i64 % 6), GIB)));
    }
}

fn stateful_set(world: &mut World, scale: usize) {
    world.catalogue(30, 5000);
    let class = StorageClass { driver: Some("csi".into()), waits_for_pod: true, ..<_>::default() };
    world.snapshot.workloads.storage.classes.insert("disk".into(), class);
    for serial in 0..120 * scale {
        let (name, mut shape) = (format!("data-{serial}"), spread(workload("db", 2000, GIB)));
        shape.labels.insert("index".into(), serial.to_string());
        world.pod(None, shape).claims.push(name.clone());
        let claim = Pvc { uid: name.clone(), class: "disk".into(), size: GIB, ..Pvc::default() };
        let claims = &mut world.snapshot.workloads.storage.claims;
        claims.entry("default".into()).or_default().insert(name, claim);
    }
}

fn selecting_pods(world: &mut World, scale: usize) {
    world.busy_group("web", 200 * scale, 5000, 9000);
    world.group("ci", ZONES[0], (16, 64), 0, 5000);
    world.distinct_pods(600 * scale, |shape| pin(shape, "ci"));
}

fn avoiding_pods(world: &mut World, scale: usize) {
    world.busy_group("web", 200 * scale, 5000, 9000);
    let pods = own_pods(&workload("busy", 0, 0));
    let term = AffinityTerm { pods, topology_key: HOSTNAME_LABEL.into() };
    world.distinct_pods(600 * scale, |shape| {
        Arc::make_mut(&mut shape.rules).anti_affinity.push(term.clone());
    });
}

fn pods_without_partner(world: &mut World, scale: usize) {
    world.busy_group("web", 200 * scale, 5000, 9000);
    let pods = own_pods(&workload("absent", 0, 0));
    let term = AffinityTerm { pods, topology_key: HOSTNAME_LABEL.into() };
    world.distinct_pods(600 * scale, |shape| {
        Arc::make_mut(&mut shape.rules).affinity.push(term.clone());
    });
}

fn gpu_pods(world: &mut World, scale: usize) {
    world.busy_group("web", 200 * scale, 5000, 9000);
    world.group("gpu", ZONES[0], (32, 256), 0, 5000);
    let group = world.snapshot.inventory.groups.last_mut().unwrap();
    group.template_spec.capacity.set("nvidia.com/gpu", 8);
    world.distinct_pods(600 * scale, |shape| shape.requests.set("nvidia.com/gpu", 1));
}

pub fn oversized_pods(world: &mut World, scale: usize) {
    world.catalogue(45 * scale, 5);
    world.distinct_pods(1200 * scale, |shape| shape.requests.milli_cpu += 64_000);
}

fn full_queues(world: &mut World, scale: usize) {
    // The report has each group's answer to each queue, so the number of queues stays.
    for serial in 0..20 {
        let team = format!("team-{serial}");
        world.busy_group(&team, 5 * scale, 5 * scale as u32, 15_900);
        world.distinct_pods(30 * scale, |shape| pin(shape, &team));
    }
}

impl World {
    /// Returns the names of its nodes.
    fn group(
        &mut self,
        id: &str,
        zone: &str,
        (cores, gib): (i64, i64),
        nodes: usize,
        max: u32,
    ) -> Vec<String> {
        let capacity =
            Resources { milli_cpu: cores * 1000, memory: gib * GIB, pods: 110, ..<_>::default() };
        let labels: Labels = [("pool".into(), id.into()), (ZONE_LABEL.into(), zone.into())].into();
        let names: Vec<String> = (0..nodes).map(|serial| format!("{id}-{serial}")).collect();
        let mut instances = Vec::new();
        for name in &names {
            let mut node = Node {
                name: name.clone(),
                labels: labels.clone(),
                capacity: capacity.clone(),
                allocatable: capacity.clone(),
                condition: NodeCondition::Ready,
                ..Node::default()
            };
            node.labels.insert(HOSTNAME_LABEL.into(), name.clone());
            self.snapshot.nodes.push(node);
            let (id, node) = (name.clone(), Some(name.clone()));
            instances.push(Instance { id, node, joined: Joined::Yes, ..Instance::default() });
        }
        self.snapshot.inventory.groups.push(NodeGroup {
            id: id.into(),
            max,
            target_size: nodes as u32,
            instances,
            template_spec: NodeTemplateSpec { capacity, labels, ..NodeTemplateSpec::default() },
            ..NodeGroup::default()
        });
        names
    }

    /// Empty groups of 15 machine types in three zones.
    fn catalogue(&mut self, groups: usize, max: u32) {
        for serial in 0..groups {
            let cores = [4, 8, 16, 32, 64][serial / 3 % 5];
            let gib = cores << (1 + serial / 15 % 3);
            self.group(&format!("g{serial}"), ZONES[serial % 3], (cores, gib), 0, max);
        }
    }

    fn busy_group(&mut self, id: &str, nodes: usize, max: u32, milli_cpu: i64) {
        for node in self.group(id, ZONES[0], (16, 64), nodes, max) {
            self.pod(Some(&node), workload("busy", milli_cpu, GIB));
        }
    }

    /// Groups of 20 nodes with 16 pods each. A workload has a pod on each of 10 nodes.
    fn underused(&mut self, scale: usize, edit: impl Fn(&mut PodShape, &str)) {
        for serial in 0..10 * scale {
            let group = format!("g{serial}");
            let nodes = self.group(&group, ZONES[serial % 3], (16, 64), 20, 100);
            for (position, node) in nodes.iter().enumerate() {
                for app in 0..16 {
                    let mut shape = workload(&format!("{group}-{}-{app}", position / 10), 400, GIB);
                    edit(&mut shape, &group);
                    self.pod(Some(node), shape);
                }
            }
        }
    }

    /// Pending, and each with requests and a label of its own.
    fn distinct_pods(&mut self, count: usize, edit: impl Fn(&mut PodShape)) {
        for serial in 0..count {
            let (milli_cpu, memory) =
                (self.random.i64(200..3500), self.random.i64(GIB / 4..7 * GIB));
            let mut shape = workload("job", milli_cpu, memory);
            shape.labels.insert("run".into(), serial.to_string());
            edit(&mut shape);
            self.pod(None, shape);
        }
    }

    fn pod(&mut self, node: Option<&str>, shape: PodShape) -> &mut Pod {
        let pods = &mut self.snapshot.workloads.pods;
        let name = format!("pod-{}", pods.len());
        pods.push(Pod {
            uid: name.clone(),
            name,
            placement: node.map_or(Placement::Unschedulable, |node| Placement::Bound(node.into())),
            shape: self.shapes.share(shape),
            ..Pod::default()
        });
        pods.last_mut().unwrap()
    }
}

fn workload(app: &str, milli_cpu: i64, memory: i64) -> PodShape {
    PodShape {
        namespace: "default".into(),
        labels: [("app".into(), app.into())].into(),
        requests: Resources { milli_cpu, memory, ..Resources::default() },
        eviction: EvictionTraits { safe_to_evict: Some(SafeToEvict::Yes), ..<_>::default() },
        ..PodShape::default()
    }
}

fn own_pods(shape: &PodShape) -> PodMatcher {
    PodMatcher {
        selector: Some(Selector::from_labels(shape.labels.clone())),
        namespaces: vec![shape.namespace.clone()],
        namespace_selector: None,
    }
}

fn pin(shape: &mut PodShape, group: &str) {
    Arc::make_mut(&mut shape.rules).node_selector =
        Selector::from_labels([("pool".into(), group.into())]);
}

fn spread(mut shape: PodShape) -> PodShape {
    let rule = Spread {
        pods: own_pods(&shape),
        topology_key: ZONE_LABEL.into(),
        max_skew: 1,
        min_domains: ZONES.len() as u32,
        honours_affinity: true,
        honours_taints: false,
    };
    Arc::make_mut(&mut shape.rules).spread.push(rule);
    shape
}
