//! A group belongs to one installation.

use serde_json::json;

use super::{NONE, assert_has, person};
use crate::support::cluster::{AT_ONCE, TestCluster};
use crate::support::kube::LEASES;

/// The namespace `default` as a second installation's, emptied again afterwards.
pub struct Second<'a>(pub &'a TestCluster);

impl Second<'_> {
    fn install(&self) {
        self.0.plane.kubectl(&["create", "configmap", "autoscale", "--namespace=default"]);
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
            let run = person(&cluster, &format!("-n default {AT_ONCE}")).exits(0);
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
    let run = theirs();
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

    person(&cluster, "adopt --all").exits(0);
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
