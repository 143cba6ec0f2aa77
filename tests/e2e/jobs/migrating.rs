//! The migration guide from top to bottom, with its commands as they are written.

use serde_json::{Value, json};

use super::installation::Installed;
use crate::support::capi::group;
use crate::support::cluster::{only_in, pod};
use crate::support::commands::{paste, save};
use crate::support::kube::{CONFIG_MAPS, LEASES};
use crate::support::name;

const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/kube-system/deployments";

fn blocks(language: &str) -> Vec<String> {
    let text = std::fs::read_to_string("docs/migrating.md").unwrap();
    let blocks =
        text.split("```").filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'));
    blocks.map(str::to_owned).collect()
}

#[test]
fn the_migration_guide_leads_from_the_shadow_to_live_and_back() {
    let Installed(cluster) = &Installed::by("true");
    cluster.kube.delete(LEASES, "autoscale-shadow");
    let mut spec = json!({ "selector": { "matchLabels": { "app": "upstream" } }, "template": pod("upstream", "") });
    let container = &mut spec["template"]["spec"]["containers"][0];
    container["command"] = json!(["/cluster-autoscaler"]);
    container["args"] = json!(["--expander=least-waste"]);
    cluster
        .kube
        .create(DEPLOYMENTS, json!({ "metadata": { "name": "cluster-autoscaler" }, "spec": spec }));
    cluster.hold_lease("cluster-autoscaler");
    for group in [group("web", 1), group("grows", 0)] {
        cluster.capi.add(group);
    }
    cluster.deploy("shop", 1, "3", only_in("grows"));
    cluster.await_pods(0, 1);

    // No Job starts, since no kubelet could run it. The test runs the passes, with the chart's rights.
    let values = blocks("yaml")[0].replace("fleet", "default").replace("REGISTRY", "example.com");
    let values = save(cluster, "values.yaml", &(values + "schedule: 0 0 29 2 *\n"));
    let follow = |block: &str| {
        let script = block.replace("values.yaml", &values).replace("sleep 60", "true");
        paste(cluster, &script.into()).stdout
    };
    let [carry_over, install, compare, go_live, switch_back, uninstall] = &blocks("sh")[..] else {
        panic!("the guide has changed")
    };
    let replicas =
        || cluster.kube.get(DEPLOYMENTS, "cluster-autoscaler").unwrap()["spec"]["replicas"].take();
    let next_upgrade = "helm upgrade autoscale jobs/chart -n kube-system -f values.yaml";

    let carried = follow(carry_over);
    assert!(carried.contains("expander: least-waste") && carried.contains("scale-up"), "{carried}");
    follow(install);
    cluster.proxy.shift(-3);
    assert!(cluster.run("").cleanly().report["shadow"].is_object());
    cluster.kube.delete(LEASES, "cluster-autoscaler");
    cluster.proxy.shift(3);
    cluster.run("").cleanly();
    let compared = follow(compare);
    assert!(
        compared.contains("(only-autoscale)") && compared.contains("Deployment/shop"),
        "{compared}"
    );
    assert_eq!((cluster.capi.size("grows"), cluster.marks("web-1")), (0, vec![]));

    follow(go_live);
    assert_eq!(replicas(), 0);
    cluster.run("").cleanly();
    assert_eq!(
        (cluster.capi.size("grows"), cluster.marks("web-1")),
        (1, vec!["soft-taint", "state"])
    );

    cluster.scale("shop", 2);
    cluster.await_pods(0, 2);
    let cleaned = follow(switch_back);
    assert!(!cleaned.contains("not suspended"), "{cleaned}");
    follow(next_upgrade);
    cluster.run("").cleanly();
    assert_eq!((replicas(), cluster.capi.size("grows")), (json!(1), 1));
    assert_eq!((cluster.marks("web-1"), cluster.capi.state("grows")), (vec![], Value::Null));

    follow(uninstall);
    let left = [cluster.kube.list(CONFIG_MAPS), cluster.kube.list(LEASES)].concat();
    let names = left.iter().map(name);
    assert_eq!(names.filter(|name| name.starts_with("autoscale")).collect::<Vec<_>>(), [""; 0]);
}
