//! `helm upgrade`, from earlier charts and after the runbook's steps.

use serde_json::{Value, json};

use super::installation::{CRON_JOBS_IN_SCALING, Installed};
use crate::support::cluster::TestCluster;
use crate::support::commands::{findings, paste, shell};
use crate::support::run::Running;

const UPGRADE: &str = "helm upgrade autoscale jobs/chart -n scaling";
/// No Job starts during a test.
const NEVER: &str = "--set 'schedule=0 0 29 2 *'";

fn cron_job(cluster: &TestCluster) -> Value {
    cluster.kube.get(CRON_JOBS_IN_SCALING, "autoscale").unwrap()
}

#[test]
fn releases_of_earlier_charts_upgrade_in_place() {
    for chart in ["without-watch", "without-workload-cluster"] {
        // Its unstick Job is there, and a Job's pod cannot be changed.
        let Installed(cluster) = &Installed::by(&format!(
            "helm install autoscale tests/fixtures/charts/{chart}.tgz -n scaling --create-namespace \
             {NEVER} --set settings.max_nodes_total=2,unstick.enabled=true"
        ));
        let before = cron_job(cluster);
        for flag in ["--reuse-values", "--reset-then-reuse-values"] {
            paste(cluster, &format!("{UPGRADE} {flag}").into());
            let after = cron_job(cluster);
            assert_eq!(after["metadata"]["uid"], before["metadata"]["uid"], "{chart} {flag}");
            assert_eq!(after["spec"], before["spec"], "{chart} {flag}");
        }
        let settings = cluster.plane.kubectl(&["-n=scaling", "get", "cm/autoscale", "-o=yaml"]).0;
        assert!(settings.contains("max-nodes-total: 2"), "{settings}");
    }
}

#[test]
fn an_upgrade_works_after_unstick_and_needs_force_after_an_edit_by_hand() {
    let Installed(cluster) = &Installed::by(&format!(
        "helm install autoscale jobs/chart -n scaling --create-namespace {NEVER} --set suspend=true"
    ));
    let upgrade = format!("{UPGRADE} --reuse-values");
    let repaired = paste(cluster, &"autoscale unstick -n scaling --yes -o json".into());
    let repairs = findings(&repaired.report["findings"]);
    assert!(repairs.contains(&"critical cron-job-suspended cluster done".into()), "{repairs:?}");
    for suspend in [true, false] {
        paste(cluster, &format!("{upgrade} --set suspend={suspend}").into());
        assert_eq!(cron_job(cluster)["spec"]["suspend"], suspend);
    }

    let edit = json!({ "data": { "config.yaml": "scale-down-enabled: false" } });
    cluster.kube.patch("/api/v1/namespaces/scaling/configmaps", "autoscale", edit).unwrap();
    let refused = cluster.finish(Running::start(&mut shell(cluster, &upgrade))).exits(1);
    assert!(refused.stderr.contains("conflict"), "{}", refused.stderr);
    paste(
        cluster,
        &format!("{upgrade} --force-conflicts; {upgrade} --set settings.dry-run=true").into(),
    );
}
