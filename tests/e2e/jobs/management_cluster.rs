//! The chart on a management cluster, with the nodes on a second API server.

use std::io::Write;
use std::process::Command;

use serde_json::json;

use super::installation::{Installed, UNSHARE, can_unshare};
use crate::support::capi::{Capi, group};
use crate::support::cluster::{AT_ONCE, TestCluster};
use crate::support::commands::{findings, paste, shell};
use crate::support::control_plane::{ADMIN_TOKEN, ControlPlane};
use crate::support::items;
use crate::support::kube::LEASES;
use crate::support::run::{Run, Running};

const CRON_JOBS: &str = "/apis/batch/v1/namespaces/default/cronjobs";
const TOLD: &str = "AUTOSCALE_MANAGEMENT_CRONJOB=default/test-autoscale";

struct Fleet {
    management: ControlPlane,
    capi: Capi,
    workload: Installed,
}

impl Fleet {
    /// Two releases. The one for the Cluster `test` has scale-down off, and an empty node.
    fn new() -> Self {
        let workload = Installed::by("true");
        let management = ControlPlane::start_api();
        let capi = Capi::new(&management.admin, &workload.0.kube, "v1beta2");
        capi.add(group("web", 1));
        let fleet = Self { management, capi, workload };
        fleet.on_management(
            r#"kubectl create secret generic test-kubeconfig --from-file=value="$WORKLOAD"
               helm install test jobs/chart --set workloadCluster.name=test,settings.scale-down-enabled=false
               helm install other jobs/chart --set workloadCluster.name=other"#,
        );
        fleet
    }

    fn cluster(&self) -> &TestCluster {
        &self.workload.0
    }

    /// A shell that has both admins' kubeconfigs in variables.
    fn shell(&self, script: &str) -> Command {
        let admin = |plane: &ControlPlane| plane.kubeconfig("admin", &plane.url, ADMIN_TOKEN);
        let mut command = shell(self.cluster(), script);
        command.env("WORKLOAD", admin(&self.cluster().plane));
        command.env("MANAGEMENT", admin(&self.management));
        command
    }

    fn run(&self, script: &str) -> Run {
        self.cluster().finish(Running::start(&mut self.shell(script)))
    }

    #[track_caller]
    fn on_management(&self, script: &str) {
        self.run(&format!("export KUBECONFIG=$MANAGEMENT\n{script}")).exits(0);
    }

    fn on_laptop(&self, variable: &str, words: &str) -> Run {
        self.run(&format!("{variable} autoscale {words} --cloud-config=$MANAGEMENT -o json"))
    }

    fn grant_access(&self) {
        self.on_management(
            r#"helm get values test -o yaml | helm template test jobs/chart -f - --set workloadCluster.renderAccess=true \
               | kubectl --kubeconfig "$WORKLOAD" apply -f -"#,
        );
    }

    /// Runs the CronJob's container, with the files and variables that a kubelet would give it.
    fn run_pod(&self) -> Run {
        let cron_job = self.management.admin.get(CRON_JOBS, "test-autoscale").unwrap();
        let pod = &cron_job["spec"]["jobTemplate"]["spec"]["template"]["spec"];
        let (container, secret) = (&pod["containers"][0], &pod["volumes"][0]["secret"]);
        let text = |value: &serde_json::Value| value.as_str().unwrap().to_owned();
        let script = format!(
            r#"mount -t tmpfs none /var/run; to=/var/run/secrets/kubernetes.io/serviceaccount; mkdir -p $to {mount}
               kubectl --kubeconfig $MANAGEMENT create token {account} | tr -d '\n' > $to/token
               cp {certificate} $to/ca.crt; printf default > $to/namespace
               kubectl --kubeconfig $MANAGEMENT get secret {secret} -o jsonpath={{.data.{key}}} | base64 -d > {mount}/{file}
               exec autoscale {args} -o json {AT_ONCE} --node-delete-delay-after-taint=0s"#,
            mount = text(&container["volumeMounts"][0]["mountPath"]),
            account = text(&pod["serviceAccountName"]),
            certificate = self.management.directory.join("certs/apiserver.crt").display(),
            secret = text(&secret["secretName"]),
            key = text(&secret["items"][0]["key"]),
            file = text(&secret["items"][0]["path"]),
            args = items(&container["args"]).iter().map(text).collect::<Vec<_>>().join(" "),
        );
        let mut command = self.shell(&format!(r#"{UNSHARE} sh -ec "$POD""#));
        command.env_remove("KUBECONFIG").env("POD", script);
        for variable in items(&container["env"]).iter().filter(|it| it["value"].is_string()) {
            command.env(text(&variable["name"]), text(&variable["value"]));
        }
        let address = self.management.url.trim_start_matches("https://");
        let (host, port) = address.split_once(':').unwrap();
        command.envs([("KUBERNETES_SERVICE_HOST", host), ("KUBERNETES_SERVICE_PORT", port)]);
        // A pod of the workload cluster may have the same name as the job's.
        command.envs([("POD_NAMESPACE", "default"), ("POD_NAME", "namesake")]);
        self.cluster().finish(Running::start(&mut command))
    }
}

#[test]
fn the_pod_obeys_the_releases_settings_with_either_kubeconfig() {
    if !can_unshare() {
        // Past the test harness, which hides the output of a test that passes.
        return writeln!(std::io::stderr(), "NOT RUN: the pod's test needs `{UNSHARE}`").unwrap();
    }
    let fleet = Fleet::new();
    let cluster = fleet.cluster();
    assert_eq!(fleet.run_pod().cleanly().node_reason("web-1"), "scale-down-disabled");
    assert!(cluster.kube.get(LEASES, "autoscale").is_some());
    assert!(fleet.management.admin.get(LEASES, "autoscale").is_none());

    fleet.grant_access();
    let token = cluster.plane.kubectl(&["-n", "kube-system", "create", "token", "autoscale"]).0;
    let limited = cluster.plane.kubeconfig("limited", &cluster.plane.url, token.trim());
    fleet.on_management(&format!(
        "kubectl create secret generic limited --from-file=config={}
         helm upgrade test jobs/chart --reuse-values --set settings.scale-down-enabled=true \
           --set workloadCluster.kubeconfigSecret=limited,workloadCluster.kubeconfigKey=config",
        limited.display()
    ));
    cluster.bare_pod("web-1", "namesake", "100m", json!({}));
    cluster.await_pods(1, 0);
    assert_eq!(fleet.run_pod().cleanly().node_reason("web-1"), "no-controller");
    paste(cluster, &"kubectl delete pod namesake --force".into());
    cluster.await_pods(0, 0);
    fleet.run_pod().cleanly();
    assert_eq!(fleet.capi.size("web"), 0);
    fleet.capi.reconcile();
    cluster.deploy("shop", 1, "3", json!({}));
    cluster.await_pods(0, 1);
    assert_eq!(fleet.run_pod().cleanly().actions(), ["scale-up web 0->1 done"]);
}

#[test]
fn a_laptop_sees_the_releases_settings_and_cron_job_or_is_told_how_to() {
    let fleet = Fleet::new();
    let plan = fleet.on_laptop(TOLD, "--dry-run").cleanly();
    assert_eq!(plan.node_reason("web-1"), "scale-down-disabled");

    fleet.on_management("helm upgrade test jobs/chart --reuse-values --set suspend=true");
    let repaired = fleet.on_laptop(TOLD, "unstick --yes").exits(0);
    assert_eq!(
        findings(&repaired.report["findings"]),
        ["critical cron-job-suspended cluster done", "note switched-off cluster"]
    );
    let cron_job = fleet.management.admin.get(CRON_JOBS, "test-autoscale").unwrap();
    assert_eq!(cron_job["spec"]["suspend"], false);

    // None of these may fall back on the defaults, under which the node would go.
    let refusal = |variable: &str| fleet.on_laptop(variable, AT_ONCE).exits(2).stderr;
    assert!(refusal(&TOLD.replace("test-", "tset-")).contains("default/tset-autoscale"));
    assert!(refusal(&TOLD.replace("default/", "")).contains("NAMESPACE/NAME"));
    fleet.cluster().store_settings("expander: price");
    assert!(refusal(TOLD).contains("two places"));
    paste(fleet.cluster(), &"kubectl -n kube-system delete configmap autoscale".into());
    fleet.grant_access();
    assert!(refusal("").contains(TOLD));
    assert!(refusal(&TOLD.replace("test-", "other-")).contains(TOLD));
    assert_eq!(fleet.capi.size("web"), 1);
}
