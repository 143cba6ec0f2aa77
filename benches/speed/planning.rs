//! Times the planner by itself, and checks its answers.

use autoscale::input::parse_yaml;
use autoscale::model::Reason;
use autoscale::plan::{Plan, plan};
use autoscale::settings::{Layers, Settings, Source};

use crate::snapshots::{self, PENDING_PER_NODE, Variant};
use crate::{median, process};

/// As in upstream's benchmarks: nothing waits, and nothing is paced.
const UNPACED: &str = "
max-nodes-per-scaleup: 0
scale-down-unneeded-time: 0s
max-scale-down-parallelism: 20000
max-drain-parallelism: 20000
";
const EXTRAS: &str = r#"
expander: price
groups:
  - {match: ".", headroom: {nodes: 2}, schedules: [{days: Mon-Sun, from: "00:00", to: "24:00", timezone: Europe/Berlin, min: 3}]}
  - {match: east, hourly-price: 0.21}
  - {match: north, hourly-price: 0.19}
  - {match: west, hourly-price: 0.20}
"#;

const PLAIN: Variant =
    Variant { has_rules: false, is_distinct: false, varies_size: false, is_zonal: false };
const RULES: Variant = Variant { has_rules: true, ..PLAIN };
/// The first is what the others are compared with.
const WORKLOADS: [(&str, Variant, &str); 7] = [
    ("plain", PLAIN, ""),
    ("anti-affinity and spread", RULES, ""),
    ("every shape distinct", Variant { is_distinct: true, ..PLAIN }, ""),
    ("anti-affinity and spread, every shape distinct", Variant { is_distinct: true, ..RULES }, ""),
    (
        "anti-affinity and spread, every shape distinct, mixed sizes",
        Variant { is_distinct: true, varies_size: true, ..RULES },
        "",
    ),
    ("anti-affinity and spread, a group per zone", Variant { is_zonal: true, ..RULES }, ""),
    (
        "headroom, schedules and prices, a group per zone",
        Variant { is_zonal: true, ..PLAIN },
        EXTRAS,
    ),
];

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    Up,
    Down,
}

pub struct Timing {
    pub direction: Direction,
    pub name: String,
    pub is_plain: bool,
    /// Nodes added or tainted.
    pub answer: usize,
    pub seconds: f64,
    /// For a tenth of the nodes and pods.
    pub tenth_seconds: f64,
}

pub fn measure(filter: &str, runs: usize) -> Vec<Timing> {
    let mut timings = Vec::new();
    for (direction, label, nodes) in
        [(Direction::Up, "Up", 1_000), (Direction::Down, "Down", 2_000)]
    {
        for (position, (name, variant, extras)) in WORKLOADS.into_iter().enumerate() {
            let name = format!("{label}: {name}");
            if !name.contains(filter) {
                continue;
            }
            let [(answer, seconds), (_, tenth_seconds)] = [nodes, nodes / 10].map(|nodes| {
                let (answer, seconds) = time(direction, nodes, variant, &settings(extras), runs);
                let ideal = if direction == Direction::Up { nodes } else { nodes * 3 / 5 };
                let expected = match variant {
                    // To keep headroom, a pass counts a moved pod in each of the three groups that
                    // it could land in.
                    _ if direction == Direction::Down && !extras.is_empty() => {
                        ideal / 3 - 6..=ideal
                    }
                    Variant { varies_size: true, .. } => ideal - ideal / 10..=ideal + ideal / 10,
                    _ if !extras.is_empty() => ideal..=ideal + 10,
                    _ => ideal..=ideal,
                };
                assert!(
                    expected.contains(&answer),
                    "{name}: {answer} nodes rather than {expected:?}"
                );
                (answer, seconds)
            });
            timings.push(Timing {
                direction,
                name,
                is_plain: position == 0,
                answer,
                seconds,
                tenth_seconds,
            });
        }
    }
    timings
}

pub fn settings(extras: &str) -> Settings {
    let mut layers = Layers::default();
    for document in parse_yaml(&format!("{UNPACED}{extras}")).unwrap() {
        layers.add_document(document, &Source::File("the benchmark".into())).unwrap();
    }
    layers.settings().unwrap()
}

/// The planner has one thread and waits for nothing, so its CPU time is its time on an idle
/// machine.
fn time(
    direction: Direction,
    nodes: usize,
    variant: Variant,
    settings: &Settings,
    runs: usize,
) -> (usize, f64) {
    let snapshot = match direction {
        Direction::Up => snapshots::pending(nodes, variant),
        Direction::Down => snapshots::underused(nodes, variant),
    };
    let mut answer = 0;
    let seconds = median((0..runs).map(|_| {
        let start = process::own_cpu_seconds();
        let plan = plan(&snapshot, settings);
        let seconds = process::own_cpu_seconds() - start;
        answer = match direction {
            Direction::Up => nodes_added(&plan, nodes),
            Direction::Down => plan.drains.len(),
        };
        seconds
    }));
    (answer, seconds)
}

fn nodes_added(plan: &Plan, nodes: usize) -> usize {
    let served = plan
        .pods
        .iter()
        .filter(|finding| matches!(finding.why.reason, Reason::PendingPods | Reason::NodeOnItsWay));
    assert_eq!(served.map(|finding| finding.pods.len()).sum::<usize>(), nodes * PENDING_PER_NODE);
    plan.groups.iter().filter_map(|group| group.planned_size).sum::<u32>() as usize
}
