//! `--replace-nodes` and `cost`, judged by the real scheduler.

use serde_json::json;

use crate::support::capi::{Group, group};
use crate::support::cluster::{AT_ONCE, TestCluster};
use crate::support::commands::save;
use crate::support::kube::{CONFIG_MAPS, PODS};
use crate::support::run::Run;
use crate::support::{items, name};

const CHEAPER: &str = "--replace-nodes=cheaper --max-pass-gap=1000h";
const NOTHING: [&str; 0] = [];

/// With the rights of a plain installation, and nodes that are old enough to be replaced.
fn cluster(prepare: impl FnOnce(&TestCluster)) -> TestCluster {
    let cluster = TestCluster::new();
    cluster.proxy.date_nodes_by_shifted_clock();
    prepare(&cluster);
    cluster.proxy.advance(20);
    cluster
}

fn stages(run: &Run) -> Vec<&str> {
    items(&run.report["moves"]).iter().map(|it| it["stage"].as_str().unwrap()).collect()
}

fn pod_names(cluster: &TestCluster) -> Vec<String> {
    cluster.kube.list(PODS).iter().map(|pod| name(pod).to_owned()).collect()
}

#[test]
fn cost_finds_the_saving_beside_cluster_autoscaler_and_writes_nothing() {
    let cluster = cluster(|it| it.add_wasteful_node(usize::MAX));
    cluster.hold_lease("cluster-autoscaler");
    let run = cluster.run("cost").cleanly();
    assert!(run.writes().is_empty());
    assert_eq!(run.report["total"], json!({ "hourly": 1.54, "monthly": 1124.2 }));
    let savings = run.report["savings"].to_string();
    assert!(savings.contains("--replace-nodes=cheaper") && savings.contains("1.48"), "{savings}");

    cluster.budget("shop", 0);
    let pins = cluster.run("cost").cleanly().report["pins"].to_string();
    assert!(pins.contains("large-1") && pins.contains("default/shop"), "{pins}");
}

#[test]
fn a_costly_node_goes_only_after_its_successor_is_ready_and_then_nothing_moves() {
    let cluster = cluster(|it| it.add_wasteful_node(usize::MAX));
    assert_eq!(stages(&cluster.run(CHEAPER).cleanly()), ["waiting"]);
    cluster.proxy.advance(11);
    let plan = save(&cluster, "plan.json", &cluster.run(&format!("{CHEAPER} --dry-run")).stdout);
    let run = cluster.run(&format!("apply {plan} {CHEAPER}")).cleanly();
    assert_eq!(run.actions(), ["scale-up small 0->1 done"]);

    let before = pod_names(&cluster);
    cluster.proxy.advance(1);
    assert_eq!(stages(&cluster.run(CHEAPER).cleanly()), ["provisioning"]);
    assert!(cluster.run(&format!("status {CHEAPER} --output=text")).stdout.contains("1.48"));
    assert_eq!(pod_names(&cluster), before);

    cluster.capi.reconcile();
    assert_eq!(
        cluster.run(CHEAPER).cleanly().actions().last().unwrap(),
        "remove-nodes large 1->0 done"
    );
    cluster.capi.reconcile();
    cluster.await_pods(1, 0);
    assert_eq!(stages(&cluster.run(CHEAPER).cleanly()), ["finished"]);
    assert_eq!(
        (cluster.node_names(), cluster.capi.ledger().killed_pods),
        (vec!["small-1".into()], vec![])
    );
    assert_eq!(
        [cluster.events("ReplacingNode").len(), cluster.events("ReplacedNodes").len()],
        [1, 1]
    );

    for _ in 0..2 {
        cluster.proxy.advance(12 * 60);
        let run = cluster.run(CHEAPER).cleanly();
        assert_eq!((run.actions(), stages(&run)), (vec![], vec![]));
    }
}

#[test]
fn a_node_that_does_not_come_is_taken_back_and_the_old_one_is_untouched() {
    // Machines are dated by the real clock, so it is not shifted before the purchase.
    let cluster = TestCluster::new();
    cluster.add_wasteful_node(0);
    let flags = format!("{CHEAPER} {AT_ONCE} --replace-min-node-age=0s");
    let before = pod_names(&cluster);
    assert_eq!(cluster.run(&flags).cleanly().actions(), ["scale-up small 0->1 done"]);
    cluster.capi.reconcile();
    cluster.run(&flags).cleanly();
    cluster.proxy.advance(16);
    assert_eq!(stages(&cluster.run(&flags)), ["failed"]);
    cluster.capi.reconcile();
    assert_eq!((cluster.capi.size("small"), cluster.marks("large-1")), (0, vec![]));

    cluster.proxy.advance(10);
    assert_eq!(cluster.run(&flags).actions(), NOTHING);
    assert_eq!((pod_names(&cluster), cluster.events("ReplacementFailed").len()), (before, 1));
}

#[test]
fn a_full_node_at_its_groups_minimum_is_renewed() {
    let cluster = cluster(|it| {
        it.capi.add(Group { min: 1, ..group("web", 1) });
        it.deploy("shop", 2, "2", json!({}));
        it.await_pods(2, 0);
    });
    let flags = "--replace-nodes=expired --max-node-age=24h";
    assert_eq!(cluster.run(flags).cleanly().actions(), NOTHING);
    cluster.proxy.advance(24 * 60);
    play_to_rest(&cluster, flags, 2);
    assert_eq!((cluster.node_names(), cluster.capi.size("web")), (vec!["web-2".into()], 1));
}

#[test]
fn work_goes_back_to_the_group_of_higher_priority() {
    let cluster = cluster(|it| {
        it.capi.add(group("regular", 1));
        it.capi.add(group("spot", 0));
        let data = json!({ "priorities": "20: [.*spot]\n10: [.*]" });
        let name = "cluster-autoscaler-priority-expander";
        it.kube.create(CONFIG_MAPS, json!({ "metadata": { "name": name }, "data": data }));
        it.deploy("shop", 1, "3", json!({}));
        it.await_pods(1, 0);
    });
    play_to_rest(&cluster, "--replace-nodes=preferred --expander=priority", 1);
    assert_eq!(cluster.node_names(), ["spot-1"]);
}

/// Passes six minutes apart, until three in a row have nothing to do. Every pod must run after
/// each. Returns the cost at each pass that had no open move.
fn play_to_rest(cluster: &TestCluster, flags: &str, pods: usize) -> Vec<f64> {
    let (mut costs, mut quiet) = (Vec::new(), 0);
    for _ in 0..60 {
        let run = cluster.run(flags).cleanly();
        if stages(&run).iter().all(|stage| ["waiting", "finished"].contains(stage)) {
            let nodes = items(&run.report["nodes"]).iter();
            costs.push(nodes.filter_map(|node| node["hourlyPrice"].as_f64()).sum());
        }
        quiet = if run.actions().is_empty() && stages(&run).is_empty() { quiet + 1 } else { 0 };
        if quiet == 3 {
            assert_eq!(cluster.capi.ledger().killed_pods, NOTHING);
            return costs;
        }
        cluster.capi.reconcile();
        cluster.await_pods(pods, 0);
        cluster.proxy.advance(6);
    }
    panic!("the moves do not end");
}

/// `MOVE_SEEDS` says how many clusters are tried.
#[test]
fn on_generated_clusters_the_cost_only_falls_and_a_further_day_evicts_nothing() {
    let seeds = std::env::var("MOVE_SEEDS").map_or(1, |count| count.parse().unwrap());
    let flags = format!("{CHEAPER} --replace-budget=2");
    for seed in 0..seeds {
        let (mut random, mut pods) = (fastrand::Rng::with_seed(seed), 0);
        let cluster = cluster(|it| {
            it.add_priced(group("costly", 3), 8, "0.9");
            for (name, cpus) in [("small", 4), ("large", 16)] {
                let price = f64::from(cpus * random.u32(4..8)) / 100.0;
                it.add_priced(group(name, 0), cpus, &price.to_string());
            }
            for app in ["cart", "search", "mail"] {
                let replicas = random.u32(1..=3);
                let apart = json!([{ "topologyKey": "kubernetes.io/hostname", "labelSelector": { "matchLabels": { "app": app } } }]);
                let apart = json!({ "spec": { "affinity": { "podAntiAffinity": { "requiredDuringSchedulingIgnoredDuringExecution": apart } } } });
                let template = if random.u32(..4) == 0 { apart } else { json!({}) };
                it.deploy(app, replicas, &format!("{}m", random.u32(5..=20) * 100), template);
                pods += replicas as usize;
            }
            it.await_pods(pods, 0);
        });
        let costs = play_to_rest(&cluster, &flags, pods);
        assert!(costs.is_sorted_by(|a, b| *b <= a + 1e-9), "seed {seed}: {costs:?}");
        assert!(
            cluster.node_names().iter().all(|node| !node.starts_with("costly")),
            "seed {seed}: {costs:?}"
        );

        let settled = pod_names(&cluster);
        cluster.proxy.advance(24 * 60);
        play_to_rest(&cluster, &flags, pods);
        assert_eq!(pod_names(&cluster), settled, "seed {seed}");
    }
}
