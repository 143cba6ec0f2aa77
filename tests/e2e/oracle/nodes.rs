//! Generates nodes, and the rules that select them.

use autoscale::model::{HOSTNAME_LABEL, LEGACY_ZONE_LABEL, REGION_LABEL, ZONE_LABEL};
use serde_json::{Value, json};

use super::random::Random;
use super::rules::Rule;
use super::sample::Sample;
use crate::support::kube::NODES;

pub const NAMES: [&str; 8] = ["n0", "n1", "n2", "n3", "n4", "n5", "n6", "n7"];
pub const ZONES: [&str; 3] = ["east", "north", "west"];
pub const GPU: &str = "example.com/gpu";
const EFFECTS: [&str; 3] = ["NoSchedule", "NoExecute", "PreferNoSchedule"];
const TAINT_KEYS: [&str; 2] = ["dedicated", "spot"];
const TAINT_VALUES: [&str; 3] = ["", "batch", "web"];
/// Labels and their values. A rack shares a name with a zone, and one has the empty name.
const LABELS: [(&str, &[&str]); 4] = [
    (ZONE_LABEL, &ZONES),
    ("rack", &["east", "r1", "r2", ""]),
    ("disk", &["ssd", "hdd"]),
    ("generation", &["1", "2", "03", "10", "new"]),
];

pub fn add(random: &Random, sample: &mut Sample) {
    for name in NAMES {
        // Host names are usually, but need not be, the node's name and unique.
        let mut labels = json!({ HOSTNAME_LABEL: random.mostly(20, if random.one_in(20) { NAMES[0] } else { name }) });
        for (key, values) in LABELS {
            labels[key] = random.mostly(8, random.pick(values));
        }
        labels[REGION_LABEL] = random.sometimes(2, random.pick(&["earth", "earth", "moon"]));
        labels[LEGACY_ZONE_LABEL] = random.sometimes(5, random.pick(&ZONES));
        let taint = |key| json!({ "key": key, "value": random.pick(&TAINT_VALUES), "effect": random.pick(&EFFECTS) });
        let taints = TAINT_KEYS.map(|key| random.sometimes(6, taint(key)));
        let (is_cordoned, is_small) = (random.one_in(10), random.one_in(5));
        let allocatable = json!({
            "cpu": random.cpu(8..=24),
            "memory": random.bytes(10..=30),
            "pods": if is_small { random.number(2..=6) } else { 110 }.to_string(),
            "ephemeral-storage": random.mostly(6, random.bytes(5..=20)),
            "hugepages-2Mi": random.sometimes(2, format!("{}Mi", random.number(0..=6) * 2)),
            GPU: random.mostly(3, random.number(0..=4).to_string()),
        });
        let node = json!({
            "metadata": { "name": name, "labels": labels },
            "spec": { "taints": taints, "unschedulable": is_cordoned },
            "status": { "capacity": { "cpu": "64", "memory": "1Ti", "pods": "250" }, "allocatable": allocatable },
        });
        sample.add(NODES, node);
        is_cordoned.then(|| sample.note(name, Rule::Cordon));
        is_small.then(|| sample.note(name, Rule::PodCount));
    }
}

pub fn labels(random: &Random) -> Value {
    random.some(&LABELS).into_iter().map(|(key, values)| (key, random.pick(values))).collect()
}

/// For a pod's node affinity or a volume's.
pub fn selector(random: &Random) -> Value {
    let expression = || {
        let (key, values) = random.pick(&LABELS);
        match random.pick(&["In", "In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]) {
            operator @ ("In" | "NotIn") => {
                json!({ "key": key, "operator": operator, "values": random.some(values) })
            }
            operator @ ("Gt" | "Lt") => {
                json!({ "key": "generation", "operator": operator, "values": [random.pick(LABELS[3].1)] })
            }
            operator => json!({ "key": key, "operator": operator }),
        }
    };
    let term = || {
        let field = json!({ "key": "metadata.name", "operator": random.pick(&["In", "NotIn"]), "values": [random.pick(&NAMES)] });
        json!({ "matchExpressions": random.mostly(6, random.repeat(1..=2, expression)), "matchFields": random.sometimes(4, vec![field]) })
    };
    json!({ "nodeSelectorTerms": random.repeat(1..=2, term) })
}

pub fn toleration(random: &Random) -> Value {
    let (key, effect) = (random.pick(&TAINT_KEYS), random.sometimes(2, random.pick(&EFFECTS)));
    match random.number(0..=6) {
        0 => json!({ "operator": "Exists", "effect": effect }),
        1 => {
            json!({ "key": "node.kubernetes.io/unschedulable", "operator": "Exists", "effect": effect })
        }
        2 | 3 => json!({ "key": key, "operator": "Exists", "effect": effect }),
        _ => {
            json!({ "key": key, "operator": random.sometimes(2, "Equal"), "value": random.pick(&TAINT_VALUES), "effect": effect })
        }
    }
}
