//! Cluster Autoscaler's own benchmark workloads as snapshots, and harder variants of them.

use std::sync::Arc;

use autoscale::kube::wire::Shapes;
use autoscale::model::{
    AffinityTerm, EvictionTraits, HOSTNAME_LABEL, Instance, Joined, Labels, Node, NodeCondition,
    NodeGroup, NodeTemplateSpec, Placement, Pod, PodMatcher, PodShape, Resources, Rules,
    SafeToEvict, Selector, Snapshot, Span, Spread, Timestamp, ZONE_LABEL,
};

const ZONES: [&str; 3] = ["east", "north", "west"];
/// Of one workload.
const REPLICAS: usize = 50;
pub const PENDING_PER_NODE: usize = 50;
const RUNNING_PER_NODE: usize = 40;

#[derive(Clone, Copy, Default)]
pub struct Variant {
    /// Every workload has hostname anti-affinity and a hard spread over three zones.
    pub has_rules: bool,
    /// Every pod has a label and a storage request that no other has.
    pub is_distinct: bool,
    /// Requests for CPU are scattered from half the usual to one and a half times, and memory is
    /// ample.
    pub varies_size: bool,
    /// One group in each zone, rather than one that spans them.
    pub is_zonal: bool,
}

/// No nodes, and pods that fill exactly so many.
pub fn pending(nodes: usize, variant: Variant) -> Snapshot {
    let mut snapshot = with_groups(nodes, variant);
    snapshot.workloads.pods =
        pods(nodes * PENDING_PER_NODE, 200, variant, |_| Placement::Unschedulable);
    snapshot
}

/// So many nodes, 40% used.
pub fn underused(nodes: usize, variant: Variant) -> Snapshot {
    let mut snapshot = with_groups(nodes, variant);
    let name = |serial: usize| format!("node-{serial:05}");
    for serial in 0..nodes {
        let labels =
            labels([(HOSTNAME_LABEL, &name(serial)), (ZONE_LABEL, ZONES[serial % ZONES.len()])]);
        let (capacity, allocatable, condition) = (node_size(), node_size(), NodeCondition::Ready);
        snapshot.nodes.push(Node {
            name: name(serial),
            labels,
            capacity,
            allocatable,
            condition,
            ..Node::default()
        });
        let groups = &mut snapshot.inventory.groups;
        let position = serial % groups.len();
        let (id, node) = (name(serial), Some(name(serial)));
        groups[position].instances.push(Instance {
            id,
            node,
            joined: Joined::Yes,
            ..Instance::default()
        });
        groups[position].target_size += 1;
    }
    // Neighbouring nodes are in different zones, so each workload starts out evenly spread.
    snapshot.workloads.pods = pods(nodes * RUNNING_PER_NODE, 100, variant, |serial| {
        Placement::Bound(name(serial % nodes))
    });
    snapshot
}

fn with_groups(nodes: usize, variant: Variant) -> Snapshot {
    let group = |id: &str, labels, zones| NodeGroup {
        id: id.to_owned(),
        max: 2 * nodes as u32,
        template_spec: NodeTemplateSpec {
            capacity: node_size(),
            labels,
            zones,
            ..NodeTemplateSpec::default()
        },
        ..NodeGroup::default()
    };
    let mut snapshot =
        Snapshot { now: Timestamp::default() + Span::minutes(24 * 60), ..Snapshot::default() };
    snapshot.inventory.groups = if variant.is_zonal {
        ZONES.map(|zone| group(zone, labels([(ZONE_LABEL, zone)]), Vec::new())).into()
    } else {
        vec![group("all", Labels::new(), ZONES.map(str::to_owned).into())]
    };
    snapshot
}

fn node_size() -> Resources {
    Resources {
        milli_cpu: 10_000,
        memory: 10_000,
        ephemeral_storage: 1 << 40,
        pods: 100,
        ..Resources::default()
    }
}

fn labels<const N: usize>(pairs: [(&str, &str); N]) -> Labels {
    pairs.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
}

/// Equal shapes are shared, as they are when read from a cluster.
fn pods(
    count: usize,
    size: i64,
    variant: Variant,
    placement: impl Fn(usize) -> Placement,
) -> Vec<Pod> {
    let shapes = Shapes::default();
    let pod = |serial: usize| {
        let name = format!("pod-{serial:06}");
        let mut shape = PodShape {
            namespace: "default".into(),
            requests: Resources { milli_cpu: size, memory: size, ..Resources::default() },
            eviction: EvictionTraits {
                safe_to_evict: Some(SafeToEvict::Yes),
                ..EvictionTraits::default()
            },
            ..PodShape::default()
        };
        if variant.has_rules {
            shape.labels = labels([("app", &format!("app-{}", serial / REPLICAS))]);
            shape.rules = Arc::new(rules(&shape.labels));
        }
        if variant.is_distinct {
            shape.labels.insert("pod-name".into(), name.clone());
            shape.requests.ephemeral_storage = serial as i64 + 1;
        }
        if variant.varies_size {
            (shape.requests.milli_cpu, shape.requests.memory) =
                (size / 2 + serial as i64 * 7919 % (size + 1), size / 2);
        }
        Pod {
            name,
            uid: format!("{serial:036}"),
            placement: placement(serial),
            shape: shapes.share(shape),
            ..Pod::default()
        }
    };
    (0..count).map(pod).collect()
}

fn rules(own: &Labels) -> Rules {
    let selector = Some(Selector::from_labels(own.clone()));
    let pods =
        PodMatcher { selector, namespaces: vec!["default".into()], namespace_selector: None };
    let spread = Spread {
        pods: pods.clone(),
        topology_key: ZONE_LABEL.into(),
        max_skew: 1,
        // Or the first zone to get a node would be the only one, and take every pod.
        min_domains: ZONES.len() as u32,
        honours_affinity: true,
        honours_taints: false,
    };
    let anti_affinity = vec![AffinityTerm { pods, topology_key: HOSTNAME_LABEL.into() }];
    Rules { anti_affinity, spread: vec![spread], ..Rules::default() }
}
