//! Prints the results as Markdown.

use crate::cluster::PODS_PER_NODE;
use crate::passes::{Figures, Results};
use crate::planning::Timing;
use crate::reaction::{PATIENCE, Reactions};
use crate::{LARGEST, TENTH, USUAL, median};

fn times_plain(timing: &Timing, all: &[Timing]) -> Option<f64> {
    let plain = all.iter().find(|other| other.is_plain && other.direction == timing.direction)?;
    Some(timing.seconds / plain.seconds)
}

pub fn print_planning(timings: &[Timing]) {
    println!(
        "| Planning | Nodes added or tainted | Time | Against plain | Against a tenth |\n|---|--:|--:|--:|--:|"
    );
    for timing in timings {
        let Timing { name, answer, seconds, tenth_seconds, .. } = timing;
        let ratio =
            times_plain(timing, timings).map(|ratio| format!("{ratio:.1}x")).unwrap_or_default();
        println!(
            "| {name} | {answer} | {:.0} ms | {ratio} | {:.1}x |",
            seconds * 1e3,
            seconds / tenth_seconds
        );
    }
    println!();
}

pub fn print_passes(results: &Results) {
    let (size, floor) = (results.size, results.floor.cost.seconds);
    let title = format!("{} nodes, {} running pods", size.nodes, size.nodes * PODS_PER_NODE);
    println!("| {title} | Time | Against the floor | Peak memory | Own CPU | API server's CPU |");
    println!("|---|--:|--:|--:|--:|--:|");
    let rows = [
        (format!("The floor: {:.0} MB", results.floor_megabytes), Some(results.floor)),
        (format!("Scale-up for {} pending pods", size.pending), Some(results.scale_up)),
        (format!("Idle pass: {} reads", results.idle_requests.reads), Some(results.idle)),
        ("Removal of 10 empty nodes, one run".into(), Some(results.removal)),
        ("Cluster Autoscaler, the same scale-up".into(), results.cluster_autoscaler),
    ];
    for (name, figures) in rows {
        let Some(Figures { cost, server_cpu_seconds }) = figures else { continue };
        let (seconds, peak, cpu, ratio) =
            (cost.seconds, cost.peak_mib, cost.cpu_seconds, cost.seconds / floor);
        println!(
            "| {name} | {seconds:.2} s | {ratio:.1}x | {peak:.0} MiB | {cpu:.2} s | {server_cpu_seconds:.2} s |"
        );
    }
    println!();
}

pub fn print_reactions(nodes: usize, results: &[Reactions]) {
    println!(
        "| {nodes} nodes: unschedulable to resize | Served within {PATIENCE:?} | Median | Mean | Longest |"
    );
    println!("|---|--:|--:|--:|--:|");
    let show = |seconds: f64| {
        if seconds.is_finite() { format!("{seconds:.2} s") } else { "unknown".to_owned() }
    };
    for Reactions { name, seconds } in results {
        if seconds.is_empty() {
            println!("| {name} | No resize within {PATIENCE:?} of its start | | | |");
            continue;
        }
        let served = seconds.iter().filter(|seconds| seconds.is_finite()).count();
        let (pods, median) = (seconds.len(), median(seconds.iter().copied()));
        let mean = seconds.iter().sum::<f64>() / pods as f64;
        let longest = seconds.iter().copied().fold(0.0, f64::max);
        let [median, mean, longest] = [median, mean, longest].map(show);
        println!("| {name} | {served} of {pods} | {median} | {mean} | {longest} |");
    }
    println!();
}

/// Those that this run can judge.
pub fn print_goals(passes: &[Results], plans: &[Timing]) {
    println!("| Goal | At most | Measured | |\n|---|--:|--:|---|");
    let goal = |name: &str, most: f64, measured: f64| {
        let measured_text = (measured * 100.0).round() / 100.0;
        println!(
            "| {name} | {most} | {measured_text} | {} |",
            if measured <= most { "met" } else { "MISSED" }
        );
    };
    let of = |size| passes.iter().find(|results| results.size == size);
    for (size, most_times, most_mib) in [(USUAL, 1.3, 50.0), (LARGEST, 2.0, 300.0)] {
        let Some(results) = of(size) else { continue };
        let (nodes, cost) = (results.size.nodes, results.scale_up.cost);
        goal(
            &format!("{nodes} nodes: time against the floor"),
            most_times,
            cost.seconds / results.floor.cost.seconds,
        );
        goal(&format!("{nodes} nodes: peak MiB"), most_mib, cost.peak_mib);
    }
    if let Some((tenth, whole)) = of(TENTH).zip(of(LARGEST)) {
        let (small, large) = (tenth.scale_up.cost, whole.scale_up.cost);
        goal("Ten times the cluster: time", 12.0, large.seconds / small.seconds);
        goal("Ten times the cluster: memory", 12.0, large.peak_mib / small.peak_mib);
        let reads = |results: &Results| results.idle_requests.reads as f64;
        goal("Ten times the cluster: more reads in an idle pass", 0.0, reads(whole) - reads(tenth));
    }
    if !passes.is_empty() {
        goal(
            "Removals that timed out",
            0.0,
            passes.iter().filter(|results| !results.is_removal_done).count() as f64,
        );
    }
    if let Some(writes) = passes.iter().map(|results| results.idle_requests.other_writes).max() {
        goal("Idle pass: writes besides the Lease and the status", 0.0, writes as f64);
    }
    for timing in plans {
        match (timing.is_plain, of(USUAL), times_plain(timing, plans)) {
            (true, Some(usual), _) => {
                goal(
                    &format!("{}, against the 1000-node floor", timing.name),
                    0.25,
                    timing.seconds / usual.floor.cost.seconds,
                );
            }
            (false, _, Some(ratio)) => goal(&format!("{}, against plain", timing.name), 5.0, ratio),
            _ => {}
        }
    }
}
