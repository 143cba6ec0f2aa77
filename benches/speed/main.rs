//! Measures whole passes on a real API server, and planning alone, against the project's goals.

mod cluster;
mod cron_job;
mod daemon;
mod devices;
mod hard_shapes;
mod objects;
mod passes;
mod planning;
mod process;
mod reaction;
mod snapshots;
mod stencil;
#[allow(dead_code)]
#[path = "../../tests/e2e/support/mod.rs"]
mod support;
mod tables;

use std::path::PathBuf;

use clap::{Arg, ArgAction, Command, value_parser};

use cluster::Size;

pub const TENTH: Size = Size { nodes: 500, pending: 500 };
pub const USUAL: Size = Size { nodes: 1_000, pending: 5_000 };
pub const LARGEST: Size = Size { nodes: 5_000, pending: 5_000 };
const REACTION_NODES: [usize; 2] = [100, 1_000];

fn main() {
    let options = Command::new("speed")
        .args([
            Arg::new("runs")
                .long("runs")
                .default_value("5")
                .value_parser(value_parser!(u16).range(1..))
                .help("How many runs each median is taken of"),
            Arg::new("most-nodes")
                .long("most-nodes")
                .default_value("5000")
                .value_parser(value_parser!(usize))
                .help(
                    "Leave out larger clusters; 0 measures planning alone and needs no API server",
                ),
            Arg::new("planning")
                .long("planning")
                .default_value("")
                .value_name("TEXT")
                .help("Only the planning workloads whose name contains this"),
            Arg::new("cluster-autoscaler")
                .long("cluster-autoscaler")
                .value_name("PATH")
                .value_parser(|path: &str| std::fs::canonicalize(path))
                .help(
                    "Also measure this binary, built with the clusterapi provider",
                ),
            Arg::new("reaction")
                .long("reaction")
                .value_name("PODS")
                .value_parser(value_parser!(u16).range(1..))
                .help("Measure only the time from unschedulable to resize, for so many pods; 20 cover a minute evenly"),
            Arg::new("only")
                .long("only")
                .default_value("")
                .value_name("TEXT")
                .help("With --reaction, only the rows whose name contains this"),
            Arg::new("device-passes")
                .long("device-passes")
                .action(ArgAction::SetTrue)
                .help("Measure only whole passes on the two workloads with devices"),
            Arg::new("device-percent")
                .long("device-percent")
                .default_value("100")
                .value_parser(value_parser!(u16).range(1..=200))
                .help("The size of the workloads with devices, against upstream's"),
            Arg::new("trace")
                .long("trace")
                .value_name("FOLDER")
                .value_parser(value_parser!(PathBuf))
                .help("Only replay Alibaba's openb trace of a GPU cluster, whose CSV files are there"),
            Arg::new("trace-hours")
                .long("trace-hours")
                .default_value("744")
                .value_parser(value_parser!(i64).range(1..=744))
                .help("How much of the trace to replay"),
            // Cargo passes it.
            Arg::new("bench").long("bench").action(ArgAction::SetTrue).hide(true),
        ])
        .get_matches();
    let runs = usize::from(*options.get_one::<u16>("runs").unwrap());
    let most_nodes: usize = *options.get_one("most-nodes").unwrap();
    let cluster_autoscaler = options.get_one::<PathBuf>("cluster-autoscaler");
    if let Some(&pods) = options.get_one::<u16>("reaction") {
        let sizes: Vec<usize> =
            REACTION_NODES.into_iter().filter(|nodes| *nodes <= most_nodes).collect();
        let filter = options.get_one::<String>("only").unwrap();
        return reaction::measure(&sizes, pods.into(), filter, cluster_autoscaler);
    }

    if let Some(folder) = options.get_one::<PathBuf>("trace") {
        return devices::trace::replay_and_print(folder, *options.get_one("trace-hours").unwrap());
    }
    let percent = usize::from(*options.get_one::<u16>("device-percent").unwrap());
    if options.get_flag("device-passes") {
        return devices::passes::measure_and_print(runs, percent, cluster_autoscaler);
    }

    let filter = options.get_one::<String>("planning").unwrap();
    let plans = planning::measure(filter, runs);
    tables::print_planning(&plans);
    hard_shapes::measure_and_print(filter, runs);
    devices::planning::measure_and_print(filter, runs, percent);
    let sizes: Vec<Size> =
        [TENTH, USUAL, LARGEST].into_iter().filter(|size| size.nodes <= most_nodes).collect();
    let passes = passes::measure(&sizes, runs, cluster_autoscaler);
    tables::print_goals(&passes, &plans);
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
