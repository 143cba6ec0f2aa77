//! Generated devices and claims: our answer must be the scheduler's for every pod on every node.

mod claims;
pub mod closed_loop;
mod slices;

use std::collections::BTreeMap;

use autoscale::model::{Reason, Why};

use super::random::Random;
use super::sample::Sample;
use super::scheduler::LoadedSample;
use super::seeds;
use crate::support::control_plane::{DEVICE_FEATURES, DEVICE_SHARING};
use crate::support::proxy::{Fault, Proxy};

const PROBES: usize = 100;

/// With consumable capacity turned on, the scheduler of 1.34.3 reads the capacity of the wrong device
/// of a slice, and panics on a slice with fewer devices than a request has. So samples take turns.
#[derive(Clone, Copy, PartialEq)]
enum Mode {
    /// The feature is off.
    Exclusive,
    /// It is on, each slice has one device, and each request asks for one.
    Sharing,
    /// As the first, and some nodes offer the extended resource themselves. No pod asks for both it
    /// and a claim, as that release then wants a device for the resource even on those nodes.
    DevicePlugin,
}

impl Mode {
    fn of(seed: u64) -> Self {
        [Self::Exclusive, Self::Sharing, Self::DevicePlugin][seed as usize % 3]
    }
}

/// Also returns the features that each probe uses.
fn generate(seed: u64) -> (Sample, BTreeMap<String, Vec<&'static str>>) {
    let (random, mut sample) = (Random::new(seed), Sample::default());
    let published = slices::add(&random, Mode::of(seed), &mut sample);
    let shared = claims::add_allocated(&random, &published, &mut sample);
    let probe = |serial| {
        let name = format!("probe-{serial}");
        let features = claims::add_probe(&random, Mode::of(seed), &name, &shared, &mut sample);
        (name, features)
    };
    let features = (0..PROBES).map(probe).collect();
    (sample, features)
}

/// A pod's claims, or a node's slices.
fn show(sample: &Sample, owner: &str) {
    for object in sample.objects_named(|name| name.starts_with(&format!("{owner}-"))) {
        println!("  {}", object["spec"]);
    }
}

#[test]
fn the_scheduler_allocates_the_same_claims() {
    let seeds = seeds("ORACLE_DEVICE_SEEDS", 0..3);
    // By feature: fits and refusals.
    let mut tallies: BTreeMap<&str, [u32; 2]> = claims::FEATURES.map(|it| (it, [0, 0])).into();
    let (mut disagreements, mut errors, mut with_claims) = (0, 0, 0);
    for seed in seeds.clone() {
        let (sample, features) = generate(seed);
        let loaded = LoadedSample::of(&sample);
        let answers = loaded.scheduler_answers_with(
            (Mode::of(seed) == Mode::Sharing)
                .then_some(DEVICE_SHARING)
                .into_iter()
                .chain([DEVICE_FEATURES]),
        );
        assert_eq!(answers.len(), PROBES);
        let mut ours: BTreeMap<String, BTreeMap<String, Result<(), _>>> = BTreeMap::new();
        loaded.our_answers(|pod, node, answer| {
            ours.entry(pod.into()).or_default().insert(node.into(), answer.map_err(|it| it.why()));
        });
        for (pod, by_node) in &ours {
            let theirs = &answers[pod];
            with_claims += usize::from(!sample.object(pod)["spec"]["resourceClaims"].is_null());
            errors += usize::from(theirs.is_error);
            // After an error on one node the scheduler says nothing of the others.
            let agrees = if theirs.is_error {
                by_node
                    .values()
                    .any(|it| it.as_ref().is_err_and(|why| why.reason == Reason::DeviceClaim))
            } else {
                by_node.iter().all(|(node, it)| it.is_ok() == theirs.fits.contains(node))
            };
            if !agrees {
                disagreements += 1;
                println!("seed {seed}, {pod} with {:?}: {}", features[pod], theirs.message);
                show(&sample, pod);
                let differing =
                    by_node.iter().find(|(node, it)| it.is_ok() != theirs.fits.contains(*node));
                if let Some((node, answer)) = differing {
                    println!("on {node} we say {:?}", answer.as_ref().map_err(Why::message));
                    show(&sample, node);
                }
            } else if !theirs.is_error {
                for feature in &features[pod] {
                    let tally = tallies.get_mut(feature).unwrap();
                    tally[0] += theirs.fits.len() as u32;
                    tally[1] += (by_node.len() - theirs.fits.len()) as u32;
                }
            }
        }
    }
    println!("| Feature | Fits | Refusals |\n|---|--:|--:|");
    for (feature, [fits, refusals]) in &tallies {
        println!("| {feature} | {fits} | {refusals} |");
    }
    println!(
        "{} pods, {with_claims} with claims, {errors} on which the scheduler fails: {disagreements} disagreements",
        seeds.count() * PROBES
    );
    assert_eq!(disagreements, 0);
    tallies.retain(|_, tally| tally.contains(&0));
    assert!(tallies.is_empty(), "no fits or no refusals for {tallies:?}");
}

#[test]
fn json_and_protobuf_give_the_same_devices() {
    for seed in [999, 1000] {
        let loaded = LoadedSample::of(&generate(seed).0);
        let from_protobuf = loaded.read(None);
        let devices = from_protobuf.1.devices.as_ref().unwrap();
        assert!(devices.local_pools.len() > 3 && devices.claims["default"].len() > PROBES / 2);

        let proxy = Proxy::start(&loaded.plane().admin);
        proxy.intercept(|request| {
            request.header("accept")?.contains("protobuf").then_some(Fault::Refuse(406))
        });
        assert_eq!(loaded.read(Some(&proxy.url())), from_protobuf);
    }
}
