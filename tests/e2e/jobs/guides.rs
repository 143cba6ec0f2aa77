//! The commands of the migration guide and the runbook, run as they are written.

use serde_json::json;

use super::installation::Installed;
use crate::support::capi::group;
use crate::support::commands::{paste, save};
use crate::support::kube::LEASES;
use crate::support::stage::{AT_ONCE, Stage, pod};
use crate::support::{kubelet, wait_until};

const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/kube-system/deployments";

/// The page's blocks of this language.
fn blocks(page: &str, language: &str) -> Vec<String> {
    let text = std::fs::read_to_string(format!("docs/{page}.md")).unwrap();
    text.split("```").filter_map(|block| Some(block.strip_prefix(language)?.strip_prefix('\n')?.to_owned())).collect()
}

#[test]
fn the_migration_guide_leads_there_and_back() {
    let Installed(stage) = &Installed::by("true");
    let spec = json!({ "selector": { "matchLabels": { "app": "rival" } }, "template": pod("rival", "") });
    stage.kube.create(DEPLOYMENTS, json!({ "metadata": { "name": "cluster-autoscaler" }, "spec": spec }));
    stage.hold_lease("cluster-autoscaler");
    stage.capi.add(group("web", 1));
    kubelet::register(&stage.kube, "system", json!({}));
    let config = save(stage, "config.yaml", &blocks("differences", "yaml")[0].replace("fleet", "default"));
    let follow = |block: &String| {
        // No kubelet serves logs here.
        let block = block.replace("-n kube-system logs", "-n kube-system get pods");
        paste(stage, &block.replace("config.yaml", &config).replace("NAME", "web-1").into()).stdout
    };
    let [carry_over, compare, switch, switch_back] = &blocks("differences", "sh")[..] else {
        panic!("the guide has changed")
    };
    let replicas = || stage.kube.get(DEPLOYMENTS, "cluster-autoscaler").unwrap()["spec"]["replicas"].take();

    assert!(follow(carry_over).contains("mark-unneeded"));
    assert!(follow(compare).contains("it may go at"));
    assert_eq!(stage.marks("web-1"), [""; 0]);

    stage.plane.kubectl(&["apply", "--kustomize", "jobs"]);
    assert!(stage.run("-o text").exits(0).stdout.starts_with("Stood back: Cluster Autoscaler"));
    stage.plane.kubectl(&["-n", "kube-system", "create", "job", "a-pass", "--from=cronjob/autoscale"]);
    wait_until("the job's pod runs", || {
        kubelet::tick(&stage.kube);
        !stage.kube.list("/api/v1/pods?fieldSelector=status.phase=Running").is_empty()
    });
    follow(switch);
    assert_eq!(replicas(), 0);
    stage.kube.delete(LEASES, "cluster-autoscaler");
    assert_eq!(stage.run("").cleanly().actions(), ["mark-unneeded web-1 done"]);

    follow(switch_back);
    assert_eq!((replicas(), stage.marks("web-1")), (json!(1), vec![]));
}

#[test]
fn the_runbook_ends_a_freeze_and_its_switches_stop_what_they_say() {
    let stage = Stage::with_work_to_do(2);
    stage.capi.add(group("broken", 0));
    stage.capi.patch("broken", json!({ "spec": { "replicas": null } }));
    stage.hold_lease("cluster-autoscaler");
    let [first_steps, afterwards] = &blocks("runbook", "sh")[..] else { panic!("the runbook has changed") };

    paste(
        &stage,
        &format!(
            "cd; {}",
            first_steps.replace("autoscale unstick", "autoscale unstick --yes --ignore-cluster-autoscaler")
        )
        .into(),
    );
    assert_eq!(stage.capi.size("grows"), 2);
    let review = paste(&stage, &format!("cd; {afterwards}").into()).stdout;
    assert!(review.contains("0 -> 2") && review.contains("unstick: grow it from 0 to 2"), "{review}");

    stage.kube.delete(LEASES, "cluster-autoscaler");
    stage.store_settings("dry-run: true");
    assert_eq!(stage.run(AT_ONCE).exits(0).writes().len(), 0);
    stage.store_settings("scale-down-enabled: false");
    assert_eq!(stage.run(AT_ONCE).exits(0).node_reason("shrinks-1"), "scale-down-disabled");
}
