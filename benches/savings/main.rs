//! Measures what `--replace-nodes` saves and what it disturbs, with the real pass in `simulate`.

mod churn;
#[path = "../../tests/shared/optimum.rs"]
mod optimum;
mod planning;
mod settled;

use std::path::PathBuf;

use autoscale::settings::Layers;
use autoscale::simulate::{Scenario, Summary};
use clap::{Arg, ArgAction, Command, value_parser};

fn main() {
    let options = Command::new("savings")
        .args([
            Arg::new("only")
                .long("only")
                .value_parser(["settled", "spot", "planning", "churn"])
                .help("Measure only this"),
            Arg::new("cases")
                .long("cases")
                .default_value("500")
                .value_parser(value_parser!(u64).range(1..))
                .help("How many clusters are generated for the settled cost"),
            Arg::new("trace")
                .long("trace")
                .value_name("FOLDER")
                .value_parser(value_parser!(PathBuf))
                .help("Where the CSV files of Alibaba's openb trace are; the churn needs them"),
            // Cargo passes it.
            Arg::new("bench").long("bench").action(ArgAction::SetTrue).hide(true),
        ])
        .get_matches();
    let is_wanted = |name: &str| options.get_one::<String>("only").is_none_or(|only| only == name);
    if is_wanted("settled") {
        settled::measure_and_print(*options.get_one("cases").unwrap());
    }
    if is_wanted("spot") {
        print_spot_outage();
    }
    if is_wanted("planning") {
        planning::measure_and_print();
    }
    if let Some(folder) = options.get_one::<PathBuf>("trace").filter(|_| is_wanted("churn")) {
        churn::measure_and_print(folder);
    }
}

fn play(scenario: &str) -> Summary {
    let scenario = Scenario::parse(scenario, "the benchmark").unwrap();
    let settings = scenario.settings(Layers::default()).unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    runtime.block_on(autoscale::simulate::play(&scenario, &settings)).summary
}

fn print_spot_outage() {
    let story = include_str!("../../docs/examples/spot-outage.yaml");
    println!("| Three days with a spot outage | Cost | Evictions |\n|---|--:|--:|");
    for reasons in ["none", "preferred", "cheaper"] {
        let summary = play(&story.replace("nodes: preferred", &format!("nodes: {reasons}")));
        println!(
            "| `--replace-nodes={reasons}` | {:.2} | {} |",
            summary.cost.unwrap(),
            summary.evictions
        );
    }
    println!();
}
