//! The real pass in random worlds that fail, lag and lie, judged from outside after every write.
//!
//! `SEEDS=0..100000` picks the seeds. `SEEDS=17` replays one and prints its log. The first
//! violation ends the run, unless `KEEP_GOING` is set.

mod capacity;
mod cloud;
mod faults;
mod growth;
mod history;
mod invariants;
mod lease;
mod levers;
mod moves;
mod parallelism;
mod reads;
mod requests;
mod rest;
mod scale_set;
mod setup;
mod surge;
mod workloads;
mod world;
mod writes;

use std::collections::BTreeMap;
use std::ops::Range;

use crate::support::chosen_seeds;
use faults::Fault;
use history::play;

const QUICK_SLICE: Range<u64> = 0..150;

#[test]
fn no_seed_breaks_an_invariant() {
    let seeds = chosen_seeds(QUICK_SLICE);
    let count = seeds.end - seeds.start;
    let (mut tally, mut failures, mut longest_recovery) = (BTreeMap::new(), Vec::new(), 0);
    let mut longest_wait = 0;
    for seed in seeds.clone() {
        let ending = play(seed, count == 1);
        for line in &ending.log {
            println!("{line}");
        }
        for (event, times) in ending.tally {
            *tally.entry(event).or_insert(0) += times;
        }
        longest_wait = longest_wait.max(ending.passes_to_run);
        longest_recovery = longest_recovery.max(ending.passes_to_rest);
        if let Some(violation) = ending.violation {
            println!("seed {seed}: {violation}");
            failures.push(seed);
        }
        if !failures.is_empty() && std::env::var_os("KEEP_GOING").is_none() {
            break;
        }
        if (seed + 1) % 5000 == 0 {
            println!("up to seed {seed}: {} failed", failures.len());
        }
    }
    println!(
        "seeds {seeds:?}: pods ran within {longest_wait} passes, at rest within {longest_recovery}; {tally:?}"
    );
    assert!(failures.is_empty(), "replay it with: tests/soak {}", failures[0]);

    if seeds == QUICK_SLICE {
        let actions = [
            "bought",
            "evicted",
            "removed by mark",
            "removed by id",
            "removed by size",
            "taken back",
            "trials",
            "preempted",
            "stood back",
            "Events",
            "started in a further round",
            "planning budget used up",
            "renewed by a health check",
        ];
        let of_azure = [
            "capacity left raised",
            "capacity put back",
            "scale-up landed late",
            "scale-up never landed",
        ];
        let of_moves = [
            "cheaper",
            "preferred",
            "expired",
            "drained by a move",
            "released",
            "restored",
            "quiet days",
        ];
        let of_levers =
            ["paused", "minimum raised", "removal requested", "drained on request", "requested"];
        let events = actions.into_iter().chain(of_azure).chain(of_moves).chain(of_levers);
        for event in Fault::ALL.iter().map(|fault| fault.name()).chain(events) {
            assert!(tally.contains_key(event), "no seed had this: {event}");
        }
    }
}

#[test]
fn a_seed_replays_exactly() {
    for seed in 0..5 {
        let (first, second) = (play(seed, true), play(seed, true));
        assert!(!first.log.is_empty());
        assert_eq!(first.log, second.log);
        assert_eq!(first.tally, play(seed, false).tally, "keeping the log must not change it");
    }
}
