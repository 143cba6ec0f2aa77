//! A group belongs to one installation.

use serde_json::json;

use super::{NONE, assert_has, person};
use crate::support::cluster::{AT_ONCE, TestCluster};
use crate::support::commands::save;
use crate::support::kube::{CONFIG_MAPS, LEASES};

/// The namespace `default` as a second installation's, emptied again afterwards.
pub struct Second<'a>(pub &'a TestCluster);

impl Second<'_> {
    fn install(&self) {
        self.0.plane.kubectl(&[
            "create",
            "configmap",
            "autoscale",
            "--namespace=default",
            "--from-literal=config.yaml=",
        ]);
    }
}

impl Drop for Second<'_> {
    fn drop(&mut self) {
        let maps = "/api/v1/namespaces/default/configmaps";
        self.0.kube.delete_all(maps);
        self.0.kube.delete("/apis/coordination.k8s.io/v1/namespaces/default/leases", "autoscale");
    }
}

#[test]
fn a_stray_namespace_changes_nothing_before_or_after_the_real_installation_has_claimed() {
    let cluster = TestCluster::with_work_to_do(2);
    let _second = Second(&cluster);
    let strays = || {
        for _ in 0..2 {
            let run = person(&cluster, &format!("-n default {AT_ONCE}")).exits(1);
            assert_eq!(run.report["actions"], json!([]));
            assert_eq!(run.errors(), ["other-installation grows", "other-installation shrinks"]);
        }
        person(&cluster, "-n default unstick --yes").exits(0);
        for words in ["pause", "pause group/grows", "scale group/grows --min 1"] {
            let refused = person(&cluster, &format!("-n default {words} --for 1h")).exits(1);
            assert_has(&refused.stderr, "--namespace=kube-system");
        }
    };
    cluster.store_settings("dry-run: true");
    strays();
    assert_eq!(
        (cluster.capi.size("grows"), cluster.kube.get(LEASES, "autoscale-owners")),
        (0, None)
    );

    cluster.store_settings("");
    assert_eq!(cluster.run("").cleanly().actions().len(), 2);
    strays();
    assert_eq!(cluster.marks("shrinks-1"), ["soft-taint", "state"]);
    let idle = cluster.run("").cleanly();
    assert!(
        idle.writes()
            .iter()
            .all(|it| !format!("{}{}", it.path, it.json()["metadata"]["name"]).contains("owners"))
    );
}

#[test]
fn a_second_installation_has_its_own_groups_and_those_that_it_adopts() {
    let cluster = TestCluster::with_work_to_do(2);
    let second = Second(&cluster);
    second.install();
    cluster.store_settings("");
    let ours = || cluster.run("").exits(0);
    let theirs = || person(&cluster, "-n default").exits(0);
    person(&cluster, "pause --direction up --for 1h").exits(0);
    assert_eq!(ours().actions(), ["mark-unneeded shrinks-1 done"]);
    let run = person(&cluster, "-n default").exits(1);
    assert_eq!(run.actions(), NONE);
    assert_has(&run.stdout, "autoscale adopt group/MachineDeployment/default/grows");

    assert_eq!(
        person(&cluster, "-n default adopt group/grows --dry-run").exits(0).writes().len(),
        0
    );
    assert_eq!(
        person(&cluster, "-n default adopt group/grows").exits(0).report["adopted"][0]["from"],
        "kube-system"
    );
    assert_has(&cluster.events("GroupAdopted")[0], "by admin");
    assert_eq!(ours().errors(), ["other-installation grows"]);
    assert_eq!(theirs().actions(), ["scale-up grows 0->2 done"]);
    assert_eq!(cluster.marks("shrinks-1"), ["soft-taint", "state"]);

    let warnings =
        person(&cluster, "pause --for 1h --dry-run").exits(0).report["warnings"].to_string();
    assert_has(&warnings, "does not hold for MachineDeployment/default/grows");
    assert_has(&warnings, "--namespace=default");

    assert_has(&person(&cluster, "adopt --all").exits(0).stdout, "cannot see this change");
    ours().cleanly();
}

#[test]
fn of_two_first_passes_at_once_only_one_gets_the_group() {
    let cluster = TestCluster::with_work_to_do(2);
    let (kube, claimed) = (cluster.kube.clone(), std::sync::Once::new());
    let owners =
        json!({ "version": 1, "groups": { "MachineDeployment/default/grows": "scaling" } });
    let lease = json!({ "metadata": { "name": "autoscale-owners", "annotations": { "autoscale/owners": owners.to_string() } } });
    cluster.proxy.intercept(move |request| {
        if request.json()["metadata"]["name"] == "autoscale-owners" {
            claimed.call_once(|| drop(kube.create(LEASES, lease.clone())));
        }
        None
    });
    let run = cluster.run("").exits(0);
    assert_eq!(run.actions(), ["scale-up grows 0->2 skipped", "mark-unneeded shrinks-1 done"]);
    assert_eq!(run.errors(), ["other-installation grows"]);
}

fn owners(cluster: &TestCluster) -> serde_json::Value {
    let lease = cluster.kube.get(LEASES, "autoscale-owners").unwrap();
    lease["metadata"]["annotations"]["autoscale/owners"].as_str().unwrap().parse().unwrap()
}

#[test]
fn a_moved_installation_fails_until_it_adopts_and_its_old_place_stays_dead() {
    let cluster = TestCluster::with_work_to_do(2);
    let second = Second(&cluster);
    person(&cluster, "pause --for 1h").exits(0);
    cluster.run("").cleanly();
    cluster.store_settings("");
    cluster.run("").cleanly();
    person(&cluster, "resume").exits(0);
    cluster.kube.delete(CONFIG_MAPS, "autoscale");
    second.install();
    for _ in 0..2 {
        assert_eq!(person(&cluster, "").exits(1).actions(), NONE);
        assert_eq!(person(&cluster, "-n default").exits(1).actions(), NONE);
    }

    cluster.capi.patch("shrinks", json!({ "metadata": { "annotations": null } }));
    let adopted = person(&cluster, "-n default adopt --all").exits(0);
    assert_eq!(adopted.report["released"], json!(["MachineDeployment/default/shrinks"]));
    assert_eq!(owners(&cluster)["groups"], json!({ "MachineDeployment/default/grows": "default" }));
    assert_eq!(person(&cluster, "-n default").exits(0).actions(), ["scale-up grows 0->2 done"]);
    assert_has(&person(&cluster, "-n default history").exits(0).stdout, "adopt");
}

#[test]
fn apply_claims_the_groups_and_the_pipeline_keeps_them_beside_an_installation() {
    let cluster = TestCluster::with_work_to_do(2);
    let second = Second(&cluster);
    let plan = save(&cluster, "plan.json", &cluster.run("--dry-run").cleanly().stdout);
    cluster.run(&format!("apply {plan}")).cleanly();
    assert_eq!(owners(&cluster)["groups"]["MachineDeployment/default/grows"], "kube-system");
    second.install();
    assert_eq!(person(&cluster, "-n default").exits(1).actions(), NONE);
    cluster.run("--dry-run").cleanly();
}
