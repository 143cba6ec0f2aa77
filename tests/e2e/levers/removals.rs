//! `remove`.

use serde_json::json;

use super::{NONE, assert_has, person};
use crate::support::capi::{Group, Kind, group};
use crate::support::cluster::TestCluster;
use crate::support::kube::BUDGETS;

#[test]
fn room_is_bought_the_budget_holds_and_only_that_node_goes() {
    let cluster = TestCluster::new();
    cluster.capi.add(group("web", 2));
    cluster.deploy_on("web-1", "shop", "3", json!({}));
    cluster.deploy_on("web-2", "db", "3", json!({}));
    cluster.await_older_nodes();
    let unasked = person(&cluster, "remove node/web-1").exits(2);
    assert_eq!(
        (unasked.writes().len(), &unasked.report["nextActions"][0]["kind"]),
        (0, &json!("scale-up"))
    );

    cluster.budget("shop", 0);
    let set = person(&cluster, "remove node/web-1 --yes --reason=disk").exits(0);
    assert_has(&set.report["warnings"].to_string(), "held up");
    assert_eq!(cluster.run("").cleanly().actions(), NONE);
    assert_has(&cluster.run("explain node/web-1 -o text").stdout, "by admin: disk");
    cluster.kube.delete(BUDGETS, "shop");
    cluster.budget("shop", 1);

    assert_eq!(cluster.run("").cleanly().actions(), ["scale-up web 2->3 done"]);
    cluster.run("").cleanly();
    assert!(!cluster.marks("web-1").contains(&"deletion-taint"));
    cluster.capi.reconcile();
    for _ in 0..3 {
        cluster.run("").cleanly();
        cluster.await_pods(2, 0);
        cluster.capi.reconcile();
    }
    let ledger = cluster.capi.ledger();
    assert_eq!((ledger.deleted, ledger.killed_pods), (vec!["web-1".into()], vec![]));
    assert_eq!(cluster.node_names(), ["web-2", "web-3"]);
    assert_eq!(cluster.run("status").report["levers"], json!([]));
}

#[test]
fn it_needs_no_timer_can_be_cancelled_and_is_refused_where_another_node_could_go() {
    let cluster = TestCluster::new();
    cluster.capi.add(group("web", 3));
    cluster.capi.add(Group { kind: Kind::PoolWithoutMachines, ..group("pool", 1) });
    assert_has(
        &person(&cluster, "remove node/pool-1 --yes").exits(1).stderr,
        "could delete another node",
    );
    assert_has(
        &person(&cluster, "remove node/web-9 --yes").exits(1).stderr,
        "there is no node web-9",
    );

    for words in ["node/web-1 --yes", "node web-2 --yes", "node/web-1 --cancel"] {
        person(&cluster, &format!("remove {words}")).exits(0);
    }
    cluster.run("").cleanly();
    cluster.capi.reconcile();
    assert_eq!(cluster.capi.ledger().deleted, ["web-2"]);
}
