//! Seeded histories with ProvisioningRequests, gangs, CapacityBuffers and devices. The real pass
//! runs on the cluster of `simulate`, through requests that fail and passes that are killed.
//!
//! `SEEDS` picks the seeds, as for the other histories.

mod faulty;
mod judge;
mod setup;

use std::collections::BTreeSet;
use std::ops::Range;

use autoscale::apply::Environment;
use autoscale::model::{Levers, Span};
use autoscale::pass::Pass;
use autoscale::settings::Layers;
use autoscale::simulate::{Scenario, idle_world};
use futures::executor::block_on;

use crate::support::chosen_seeds;
use faulty::Faulty;
use setup::{STORM_MINUTES, Setup};

const QUICK_SLICE: Range<u64> = 0..30;
/// With the longest backoff, and a give-back and a second try after it.
const MINUTES_TO_REST: i64 = 120;
const MINUTES_AT_REST: i64 = 25;

/// Returns what the history has seen happen, or the rule that it broke.
fn play(seed: u64, tells: bool) -> Result<BTreeSet<String>, String> {
    let setup = Setup::from_seed(seed);
    if tells {
        println!("{}", setup.scenario);
    }
    let scenario = Scenario::parse(&setup.scenario.to_string(), "the seed").unwrap();
    let settings = scenario.settings(Layers::default()).unwrap();
    let world = Faulty::new(idle_world(&scenario), seed);
    let levers = &Levers::default();
    let env = Environment {
        cluster: &world,
        levers,
        provider: &world,
        clock: &world,
        settings: &settings,
    };
    let (mut seen, mut quiet_minutes) = (BTreeSet::new(), 0);
    for minute in 0..STORM_MINUTES + MINUTES_TO_REST + MINUTES_AT_REST {
        block_on(world.begin_pass(scenario.start + Span::minutes(minute), minute < STORM_MINUTES));
        let report = block_on(Pass::new(env, &world).run()).report;
        if tells {
            println!("minute {minute}: {}", autoscale::report::text::render(&report));
        }
        if let Some(violation) = world.violation.take() {
            return Err(format!("minute {minute}: {violation}"));
        }
        seen.extend(report.actions.iter().map(|action| action.why.reason.to_string()));
        seen.extend(report.capacity.iter().map(|it| format!("{} {}", it.kind, it.stage)));
        let is_quiet = minute >= STORM_MINUTES && report.actions.is_empty();
        quiet_minutes = if is_quiet { quiet_minutes + 1 } else { 0 };
        if quiet_minutes >= MINUTES_AT_REST && block_on(world.truth()).check_rest(&setup).is_ok() {
            return Ok(seen);
        }
    }
    block_on(world.truth()).check_rest(&setup)?;
    Err("the passes do not come to rest".into())
}

#[test]
fn no_seed_breaks_an_invariant() {
    let (seeds, mut seen, mut failures) = (chosen_seeds(QUICK_SLICE), BTreeSet::new(), Vec::new());
    for seed in seeds.clone() {
        match play(seed, seeds.end - seeds.start == 1) {
            Ok(events) => seen.extend(events),
            Err(violation) => failures.push(format!("seed {seed}: {violation}")),
        }
    }
    assert!(failures.is_empty(), "{} failed: {failures:#?}", failures.len());
    let expected = [
        "provisioning-request",
        "capacity-buffer",
        "partial-delivery",
        "ProvisioningRequest waiting",
        "ProvisioningRequest provisioned",
        "gang waiting",
        "gang provisioning",
    ];
    for event in expected.into_iter().filter(|_| seeds == QUICK_SLICE) {
        assert!(seen.contains(event), "no seed had this: {event}; {seen:?}");
    }
}
