//! Generated workloads on the real binary and the real scheduler: what is bought gets used, and
//! what is removed is not missed.
//!
//! The scheduler spreads pods where a plan packs them, so one pass may fall short. Later ones must
//! mend it.

use std::time::{Duration, Instant};

use autoscale::model::{HOSTNAME_LABEL, ZONE_LABEL};
use serde_json::{Value, json};

use super::nodes::ZONES;
use super::random::Random;
use super::seeds;
use crate::support::capi::{Group, group};
use crate::support::cluster::{AT_ONCE, TestCluster};
use crate::support::kube::PODS;
use crate::support::{items, kubelet, merged, name, wait_until};

const MOST_PASSES: usize = 10;
pub const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

pub fn add_group(
    cluster: &TestCluster,
    name: &'static str,
    zone: &str,
    size: u64,
    taint: Option<&str>,
) {
    let annotations = json!({
        "capacity.cluster-autoscaler.kubernetes.io/labels": format!("group={name},{ZONE_LABEL}={zone}"),
        "capacity.cluster-autoscaler.kubernetes.io/taints": taint.map(|key| format!("{key}=yes:NoSchedule")),
    });
    let taints = taint.map(|key| json!([{ "key": key, "value": "yes", "effect": "NoSchedule" }]));
    let node =
        json!({ "metadata": { "labels": { ZONE_LABEL: zone } }, "spec": { "taints": taints } });
    let object = json!({ "metadata": { "annotations": annotations } });
    cluster.capi.add(Group { max: 30, object, node, ..group(name, size) });
}

/// A hard spread rule for the pods of one Deployment.
pub fn spread_over(key: &str, app: &str, max_skew: u64) -> Value {
    json!({ "topologyKey": key, "maxSkew": max_skew, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": { "matchLabels": { "app": app } } })
}

/// One rule about hosts and one about zones, in any pairing that enough nodes can satisfy.
fn template(random: &Random, serial: u64) -> Value {
    let selector = |serial: u64| json!({ "matchLabels": { "app": format!("app-{serial}") } });
    let term = |kind: &str, key: &str, serial| json!({ "affinity": { kind: { REQUIRED: [{ "topologyKey": key, "labelSelector": selector(serial) }] } } });
    let spread = |key: &str| spread_over(key, &format!("app-{serial}"), random.number(1..=2));
    let mut spreads = Vec::new();
    let on_hosts = match random.number(0..=4) {
        0 => term("podAntiAffinity", HOSTNAME_LABEL, serial),
        1 => {
            spreads.push(spread(HOSTNAME_LABEL));
            json!({})
        }
        _ => json!({}),
    };
    let on_zones = match random.number(0..=6) {
        0 | 1 => {
            spreads.push(spread(ZONE_LABEL));
            json!({})
        }
        2 => json!({ "nodeSelector": { ZONE_LABEL: random.pick(&ZONES) } }),
        3 => term("podAffinity", ZONE_LABEL, random.number(0..=serial)),
        4 => {
            json!({ "nodeSelector": { "group": "batch" }, "tolerations": [{ "key": "batch", "operator": "Exists" }] })
        }
        _ => json!({}),
    };
    json!({ "spec": merged(merged(on_hosts, on_zones), json!({ "topologySpreadConstraints": spreads })) })
}

/// Waits until the scheduler has placed all that it can of so many pods, and returns how many it
/// could not.
pub fn settle(cluster: &TestCluster, wanted: u64) -> usize {
    let (mut pending, mut since, mut are_refusals_fresh) = (0, Instant::now(), false);
    wait_until("the scheduler has nothing left to do", || {
        kubelet::tick(&cluster.kube);
        let pods = cluster.kube.list("/api/v1/pods?resourceVersion=0");
        let is_refused = |pod: &&Value| {
            items(&pod["status"]["conditions"]).iter().any(|it| it["reason"] == "Unschedulable")
        };
        let is_running = |pod: &&Value| {
            pod["status"]["phase"] == "Running" && pod["metadata"]["deletionTimestamp"].is_null()
        };
        pending = pods.iter().filter(is_refused).count();
        let total = wanted as usize + cluster.node_names().len();
        if pods.len() != total || pending + pods.iter().filter(is_running).count() != total {
            return false;
        }
        // Workload pods can fill a new node before its DaemonSet pod is made, and no node would
        // help that one.
        pending -=
            pods.iter().filter(is_refused).filter(|pod| name(pod).starts_with("agent-")).count();
        // A refusal may date from before the newest node. If we see room, the scheduler must come
        // to see it too. It may also have bound a pod since the list was read.
        let are_all_stuck = || {
            let run = cluster.run("--dry-run").cleanly();
            let findings = items(&run.report["pendingPods"]);
            let stuck = findings.iter().filter(|it| it["reason"] != "fits-existing-node");
            // Under a spread rule, room on a node that exists may open only once the planned nodes
            // are there.
            let awaits_growth = findings.iter().any(|it| it["reason"] == "pending-pods");
            (awaits_growth && are_refusals_fresh)
                || stuck.map(|finding| items(&finding["pods"]).len()).sum::<usize>() == pending
        };
        let is_settled = pending == 0 || are_all_stuck();
        // It can take minutes to look at a refused pod again, but looks at a new one at once.
        if !is_settled && since.elapsed() > Duration::from_secs(5) {
            for pod in pods.iter().filter(is_refused) {
                cluster.kube.delete(PODS, name(pod));
            }
            since = Instant::now();
            are_refusals_fresh = true;
        }
        is_settled
    });
    pending
}

/// Runs passes until one has nothing to do, and returns how many pods each of the others left
/// pending.
fn converge(cluster: &TestCluster, flags: &str, wanted: u64) -> Vec<usize> {
    let (mut pending, mut history) = (vec![settle(cluster, wanted)], Vec::new());
    loop {
        let run = cluster.run(flags).cleanly();
        history.push(run.actions());
        if run.actions().is_empty() {
            assert_eq!(
                pending.last(),
                Some(&0),
                "pods stay pending after {history:#?}\n{}",
                run.stdout
            );
            return pending.split_off(1);
        }
        assert!(
            history.len() < MOST_PASSES,
            "it does not come to rest: {history:#?}\n{}",
            run.stdout
        );
        cluster.capi.reconcile();
        pending.push(settle(cluster, wanted));
    }
}

#[test]
fn the_scheduler_places_every_pod_after_growing_and_after_shrinking() {
    println!(
        "| Seed | Pods | Nodes | Pending after each growing pass | Pods | Nodes | Pending after each shrinking pass |"
    );
    for seed in seeds("LOOP_SEEDS", 0..2) {
        let (random, cluster) = (Random::new(seed), TestCluster::new());
        for zone in ZONES {
            add_group(&cluster, zone, zone, random.number(0..=1), None);
        }
        add_group(&cluster, "batch", random.pick(&ZONES), 0, Some("batch"));
        let template_of_agent = merged(
            crate::support::cluster::pod("agent", "200m"),
            json!({ "spec": { "tolerations": [{ "operator": "Exists" }] } }),
        );
        let agent = json!({ "selector": { "matchLabels": { "app": "agent" } }, "template": template_of_agent });
        cluster.kube.create(
            crate::support::kube::DAEMON_SETS,
            json!({ "metadata": { "name": "agent" }, "spec": agent }),
        );
        let sizes = random.repeat(3..=5, || random.number(2..=7));
        for (serial, replicas) in (0..).zip(&sizes) {
            let cpu = format!("{}m", random.number(2..=20) * 100);
            cluster.deploy(
                &format!("app-{serial}"),
                *replicas as u32,
                &cpu,
                template(&random, serial),
            );
        }
        let many: u64 = sizes.iter().sum();
        let growing = converge(&cluster, "--scale-down-enabled=false", many);
        let most_nodes = cluster.node_names().len();

        let sizes: Vec<u64> =
            sizes.iter().map(|size| random.number(1..=size.div_ceil(2))).collect();
        for (serial, size) in (0..).zip(&sizes) {
            cluster.scale(&format!("app-{serial}"), *size as u32);
        }
        let few: u64 = sizes.iter().sum();
        let eager =
            format!("{AT_ONCE} --scale-down-utilization-threshold=0.8 --max-drain-parallelism=3");
        let shrinking = converge(&cluster, &eager, few);
        println!(
            "| {seed} | {many} | {most_nodes} | {growing:?} | {few} | {} | {shrinking:?} |",
            cluster.node_names().len()
        );
        assert_eq!(cluster.capi.ledger().killed_pods, [""; 0]);
    }
}
