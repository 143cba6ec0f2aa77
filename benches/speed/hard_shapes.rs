//! Times the planner on clusters that make a careless one quadratic.

#[path = "../../tests/shared/shapes.rs"]
mod shapes;

use autoscale::plan::{Overrides, Trace, plan_with};

use crate::planning::settings;
use crate::{median, process};

/// The larger has 3,000 nodes with 48,000 pods, or up to 675 groups and 18,000 pending pods.
const SCALES: [usize; 2] = [3, 15];

pub fn measure_and_print(filter: &str, runs: usize) {
    println!("| Shape | Time | Against a fifth | Steps |\n|---|--:|--:|--:|");
    for (name, fill, yaml) in shapes::SHAPES.into_iter().filter(|it| it.0.contains(filter)) {
        let [(small, _), (large, steps)] = SCALES.map(|scale| {
            let (snapshot, settings) = (shapes::build(fill, scale), settings(yaml));
            let mut trace = Trace::default();
            let seconds = median((0..runs).map(|_| {
                let start = process::own_cpu_seconds();
                let plan = plan_with(&snapshot, &settings, &Overrides::default(), &mut trace);
                assert_eq!(plan.problems, [], "{name}");
                process::own_cpu_seconds() - start
            }));
            (seconds, trace.steps as f64 / 1e6)
        });
        println!("| {name} | {:.0} ms | {:.1}x | {steps:.1} million |", large * 1e3, large / small);
    }
    println!();
}
