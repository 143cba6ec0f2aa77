//! `--shadow`, the history and `clean-up` on Azure.

use serde_json::Value;

use super::cluster::AzureCluster;
use super::stand_in::group;
use crate::support::cluster::{AT_ONCE, only_in};
use crate::support::kube::{CONFIG_MAPS, LEASES};
use crate::support::name;

#[test]
fn a_shadow_and_a_clean_up_send_azure_no_write() {
    let cluster = AzureCluster::with([group("web", 0), group("idle", 1)]);
    cluster.kube.delete(LEASES, "autoscale-shadow");
    cluster.deploy("shop", 1, "3", only_in("web"));
    cluster.await_pods(0, 1);
    for _ in 0..2 {
        let shadow = cluster.run(&format!("--shadow {AT_ONCE}")).cleanly();
        assert!(shadow.actions().contains(&"scale-up web 0->1".into()), "{}", shadow.stdout);
        cluster.advance(3);
    }
    let maps = cluster.kube.list(CONFIG_MAPS);
    let ours: Vec<&str> = maps.iter().map(name).filter(|name| name.contains("autoscale")).collect();
    assert_eq!(ours, ["autoscale-history", "autoscale-shadow"]);
    assert!(
        cluster.kube.get(CONFIG_MAPS, "autoscale-shadow").unwrap()["data"]["records.json"]
            .is_string()
    );
    assert_eq!((cluster.cloud.take_writes().len(), cluster.marks("idle-000000")), (0, vec![]));

    cluster.run("").cleanly();
    assert_eq!(cluster.cloud.take_writes().len(), 1);
    assert!(cluster.marks("idle-000000").contains(&"state") && cluster.state("web").is_object());
    assert_eq!(cluster.run("history group/web").report["entries"][1]["kind"], "scale-up");

    cluster.run("clean-up --yes").exits(0);
    assert_eq!([cluster.state("web"), cluster.state("idle")], [Value::Null, Value::Null]);
    assert_eq!((cluster.cloud.take_writes().len(), cluster.marks("idle-000000")), (0, vec![]));
}
