//! The levers and the owners of groups, on Azure.

use serde_json::json;

use super::cluster::AzureCluster;
use super::stand_in::{error, group, pool};
use crate::levers::{Second, admin};
use crate::support::run::Run;

fn person(cluster: &AzureCluster, words: &str) -> Run {
    cluster.run(&format!("{words} {}", admin(cluster)))
}

#[test]
fn pods_go_past_a_paused_group_and_a_minimum_grows_it_once_it_is_resumed() {
    let cluster = AzureCluster::with([group("a", 0), pool("b", 0)]);
    cluster.run("").cleanly();
    cluster.cloud.reply("GET", "/", error(403, "AuthorizationFailed", "No."));
    assert_eq!(person(&cluster, "pause group/a --for 1h").exits(0).report["warnings"], json!([]));
    cluster.cloud.stop_intercepting();

    cluster.deploy("shop", 1, "3", json!({}));
    cluster.await_pods(0, 1);
    person(&cluster, "scale group/a --min 2 --for 1h").exits(0);
    assert_eq!(cluster.run("").cleanly().actions(), ["scale-up b 0->1 done"]);
    person(&cluster, "resume group/a").exits(0);
    assert_eq!(cluster.run("").cleanly().actions(), ["scale-up a 0->2 done"]);
}

#[test]
fn remove_takes_that_vm_after_its_pod_has_a_new_one() {
    for web in [group("web", 1), pool("web", 1)] {
        let cluster = AzureCluster::with([web]);
        cluster.deploy("shop", 1, "3", json!({}));
        cluster.await_pods(1, 0);
        cluster.await_older_nodes();
        let old = cluster.node_names().remove(0);
        person(&cluster, &format!("remove node/{old} --yes")).exits(0);
        assert_eq!(cluster.run("").cleanly().actions(), ["scale-up web 1->2 done"]);
        for _ in 0..3 {
            cluster.settle(1, 0);
            cluster.run("").cleanly();
        }
        let (ledger, left) = (cluster.ledger(), cluster.node_names());
        assert_eq!(
            (ledger.deleted.len(), ledger.killed_pods, cluster.capacity("web")),
            (1, vec![], 1)
        );
        assert!(left.len() == 1 && left[0] != old, "{left:?}");
    }
}

#[test]
fn another_namespace_buys_nothing_until_it_adopts_the_group() {
    let cluster = AzureCluster::with([group("web", 0)]);
    let _second = Second(&cluster);
    cluster.run("").cleanly();
    cluster.deploy("shop", 1, "3", json!({}));
    cluster.await_pods(0, 1);
    assert_eq!(person(&cluster, "-n default").exits(1).errors(), ["other-installation web"]);
    assert_eq!(cluster.cloud.take_writes(), [""; 0]);

    person(&cluster, "-n default adopt group/web").exits(0);
    assert_eq!(cluster.run("").exits(1).errors(), ["other-installation web"]);
    assert_eq!(person(&cluster, "-n default").cleanly().actions(), ["scale-up web 0->1 done"]);
}
