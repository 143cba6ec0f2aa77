//! Generated clusters and pods: our answer must be the scheduler's for every pod on every node.

use std::collections::BTreeMap;

use serde_json::json;

use super::random::Random;
use super::rules::Rule;
use super::sample::Sample;
use super::scheduler::LoadedSample;
use super::{nodes, pods, seeds, storage};
use crate::support::cluster;
use crate::support::proxy::{Fault, Proxy};

const PROBES: usize = 120;

fn generate(seed: u64) -> Sample {
    let (random, mut sample) = (Random::new(seed), Sample::default());
    nodes::add(&random, &mut sample);
    let claims = storage::add(&random, &mut sample);
    pods::add_residents(&random, &claims, &mut sample);
    pods::add_probes(&random, &claims, PROBES, &mut sample);
    sample
}

#[derive(Default, Clone, Copy)]
struct Tally {
    fits: u32,
    /// Only those that are this rule's doing.
    refusals: u32,
}

#[test]
fn the_scheduler_gives_the_same_answers() {
    let seeds = seeds("ORACLE_SEEDS", 0..3);
    let mut tallies: BTreeMap<Rule, Tally> =
        Rule::ALL.iter().map(|rule| (*rule, Tally::default())).collect();
    let (mut total, mut disagreements) = (Tally::default(), 0);
    for seed in seeds.clone() {
        let sample = generate(seed);
        let loaded = LoadedSample::of(&sample);
        let (answers, mut shown) = (loaded.scheduler_answers(), String::new());
        assert_eq!(answers.len(), PROBES);
        loaded.our_answers(|pod, node, ours| {
            if ours.is_ok() != answers[pod].fits.contains(node) {
                disagreements += 1;
                if std::mem::replace(&mut shown, pod.to_owned()) != pod {
                    let ours =
                        ours.map_or_else(|refusal| refusal.to_string(), |()| "it fits".into());
                    println!(
                        "seed {seed}, {pod} on {node}: we say {ours}; the scheduler: {}",
                        answers[pod].message
                    );
                    println!("  {}\n  {}", sample.object(pod), sample.object(node));
                }
                return;
            }
            if ours.is_ok() {
                total.fits += 1;
            } else {
                total.refusals += 1;
            }
            let at_play = |rule| {
                [pod, node]
                    .iter()
                    .any(|name| sample.rules.get(*name).is_some_and(|all| all.contains(rule)))
            };
            for (rule, tally) in tallies.iter_mut().filter(|(rule, _)| at_play(*rule)) {
                tally.fits += u32::from(ours.is_ok());
                tally.refusals +=
                    u32::from(ours.as_ref().is_err_and(|refusal| rule.accounts_for(refusal)));
            }
        });
    }

    println!("| Rule | Fits | Refusals |\n|---|--:|--:|");
    for (rule, tally) in &tallies {
        println!("| {rule:?} | {} | {} |", tally.fits, tally.refusals);
    }
    let clusters = seeds.count();
    println!(
        "{clusters} clusters, {} pods: {} fits and {} refusals agreed, {disagreements} disagreements",
        clusters * PROBES,
        total.fits,
        total.refusals
    );
    assert_eq!(disagreements, 0);
    let is_thin = |tally: &Tally| (tally.fits.min(tally.refusals) as usize) < clusters / 4;
    let thin: Vec<&Rule> =
        tallies.iter().filter(|(_, tally)| is_thin(tally)).map(|(rule, _)| rule).collect();
    assert!(thin.is_empty(), "too few fits or refusals for {thin:?}");
}

/// The kinds that a pass reads and that the scheduler has no use for.
fn add_workload_objects(sample: &mut Sample) {
    let (labels, mut template) = (json!({ "app": "web" }), cluster::pod("web", "1"));
    let selector = json!({ "matchLabels": labels });
    let mut add = |group: &str, plural: &str, spec| {
        let object = json!({ "metadata": { "name": "web" }, "spec": spec });
        sample.add(&format!("/{group}/namespaces/default/{plural}"), object);
    };
    add(
        "apis/apps/v1",
        "replicasets",
        json!({ "replicas": 3, "selector": selector, "template": template }),
    );
    add("apis/apps/v1", "statefulsets", json!({ "selector": selector, "template": template }));
    add("apis/apps/v1", "daemonsets", json!({ "selector": selector, "template": template }));
    add(
        "api/v1",
        "replicationcontrollers",
        json!({ "replicas": 0, "selector": labels, "template": template }),
    );
    let policy = "AlwaysAllow";
    add(
        "apis/policy/v1",
        "poddisruptionbudgets",
        json!({ "selector": selector, "unhealthyPodEvictionPolicy": policy }),
    );
    template["spec"]["restartPolicy"] = "Never".into();
    add("apis/batch/v1", "jobs", json!({ "template": template }));
}

#[test]
fn json_and_protobuf_give_the_same_snapshot() {
    let mut sample = generate(1000);
    add_workload_objects(&mut sample);
    let loaded = LoadedSample::of(&sample);
    let proxy = Proxy::start(&loaded.plane().admin);
    let from_protobuf = loaded.read(None);
    let (_, workloads) = &from_protobuf;
    assert!(workloads.pods.len() > PROBES && workloads.storage.volumes.len() > 20);
    assert_eq!(
        (workloads.controllers.len(), workloads.daemon_sets.len(), workloads.budgets.len()),
        (4, 1, 1)
    );

    // Some proxies ask the server for JSON whatever the client wants, and some refuse the client.
    let interceptors: [fn(&_) -> _; 2] = [
        |_| {
            Some(Fault::Rewrite(
                |request| request.headers.retain(|(name, _)| name != "accept"),
                |_| (),
            ))
        },
        |request: &crate::support::http::Request| {
            request.header("accept")?.contains("protobuf").then_some(Fault::Refuse(406))
        },
    ];
    for interceptor in interceptors {
        proxy.intercept(interceptor);
        assert_eq!(loaded.read(Some(&proxy.url())), from_protobuf);
    }
}
