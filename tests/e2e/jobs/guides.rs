//! The commands of the migration guide and the runbook, run as they are written.

use serde_json::json;

use super::installation::Installed;
use crate::support::capi::group;
use crate::support::cluster::{AT_ONCE, TestCluster};
use crate::support::commands::paste;
use crate::support::kube::LEASES;

/// The page's blocks of this language.
fn blocks(page: &str, language: &str) -> Vec<String> {
    let text = std::fs::read_to_string(format!("docs/{page}.md")).unwrap();
    text.split("```")
        .filter_map(|block| Some(block.strip_prefix(language)?.strip_prefix('\n')?.to_owned()))
        .collect()
}

#[test]
fn the_runbook_ends_a_freeze_and_its_switches_stop_what_they_say() {
    let cluster = TestCluster::with_work_to_do(2);
    cluster.capi.add(group("broken", 0));
    cluster.capi.patch("broken", json!({ "spec": { "replicas": null } }));
    cluster.hold_lease("cluster-autoscaler");
    let [first_steps, _, _, afterwards] = &blocks("runbook", "sh")[..] else {
        panic!("the runbook has changed")
    };

    paste(
        &cluster,
        &format!(
            "cd; {}",
            first_steps.replace(
                "autoscale unstick",
                "autoscale unstick --yes --ignore-cluster-autoscaler"
            )
        )
        .into(),
    );
    assert_eq!(cluster.capi.size("grows"), 2);
    let review = paste(&cluster, &format!("cd; {afterwards}").into()).stdout;
    assert!(
        review.contains("0 -> 2") && review.contains("unstick: scale it up from 0 to 2"),
        "{review}"
    );

    cluster.kube.delete(LEASES, "cluster-autoscaler");
    cluster.store_settings("dry-run: true");
    assert_eq!(cluster.run(AT_ONCE).exits(0).writes().len(), 0);
    cluster.store_settings("scale-down-enabled: false");
    assert_eq!(cluster.run(AT_ONCE).exits(0).node_reason("shrinks-1"), "scale-down-disabled");
}

#[test]
fn the_runbook_works_from_top_to_bottom_on_a_release_and_the_next_upgrade_keeps_the_pause() {
    let Installed(cluster) = &Installed::by(
        "helm install autoscale jobs/chart -n scaling --create-namespace --set 'schedule=0 0 29 2 *'",
    );
    cluster.capi.add(group("web", 1));
    let follow = |block: &str| {
        let block = block
            .replace("NAME", "web")
            .replace("NODE", "web-1")
            .replace("unstick  ", "unstick --yes");
        let block = block.replace("autoscale remove", "autoscale remove --yes");
        paste(cluster, &format!("export AUTOSCALE_NAMESPACE=scaling; cd; {block}").into()).stdout
    };
    // With the release's own account, whose rules the chart has made.
    let token = cluster.plane.kubectl(&["-n=scaling", "create", "token", "autoscale"]).0;
    let account = cluster.plane.kubeconfig("release", &cluster.proxy.url(), token.trim());
    let pass = || {
        cluster.run(&format!("-n scaling --kubeconfig={} {AT_ONCE}", account.display())).cleanly()
    };
    let [first_steps, stop, levers, afterwards] = &blocks("runbook", "sh")[..] else {
        panic!("the runbook has changed")
    };
    let (pause, resume) = stop.trim().rsplit_once('\n').unwrap();

    follow(first_steps);
    assert!(follow(pause).contains("scaling of all groups is paused"));
    paste(cluster, &"helm upgrade autoscale jobs/chart -n scaling --reuse-values".into());
    follow("autoscale unstick --yes");
    assert_eq!(pass().node_reason("web-1"), "paused");
    assert!(cluster.kube.get(LEASES, "autoscale-owners").is_some());
    follow(resume);
    follow(levers);
    assert_eq!(pass().actions(), [""; 0]);
    assert!(follow(afterwards).contains("lifted by admin"));
    paste(cluster, &"helm upgrade autoscale jobs/chart -n scaling --reuse-values".into());
    for name in ["configmap/autoscale-levers", "lease/autoscale"] {
        cluster.plane.kubectl(&["-n=scaling", "delete", name]);
    }
}
