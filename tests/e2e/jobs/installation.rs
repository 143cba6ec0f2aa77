//! What ships in `jobs/`, on a control plane of its own that also runs CronJobs.

use std::collections::BTreeMap;
use std::io::Write;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::capi::group;
use crate::support::cluster::{TestCluster, bound_pod};
use crate::support::commands::{paste, save, shell};
use crate::support::control_plane::{ControlPlane, program};
use crate::support::kube::LEASES;
use crate::support::pool::Pool;
use crate::support::run::Running;
use crate::support::{items, kubelet, name, wait_until};

const CRON_JOBS: &str = "/apis/batch/v1/namespaces/kube-system/cronjobs";
pub const CRON_JOBS_IN_SCALING: &str = "/apis/batch/v1/namespaces/scaling/cronjobs";
pub const UNSHARE: &str = "unshare --map-root-user --mount";
const JOBS: &str = "/apis/batch/v1/namespaces/kube-system/jobs";
const PODS: &str = "/api/v1/namespaces/kube-system/pods";

static PLANES: Pool = Pool::new(1, || {
    let mut plane = ControlPlane::start_api();
    plane.start_scheduler();
    plane.start_controllers("cronjob,job,deployment,replicaset");
    plane.kubectl(&[
        "label",
        "namespace",
        "kube-system",
        "pod-security.kubernetes.io/enforce=restricted",
    ]);
    plane.start_cluster_api();
    plane
});

/// Uninstalls whatever the test installed.
pub struct Installed(pub TestCluster);

impl Installed {
    pub fn by(script: &str) -> Self {
        let installed = Self(TestCluster::on(&PLANES, "v1beta2"));
        assert_eq!(paste(&installed.0, &script.into()).stderr, "", "the server has warnings");
        installed
    }
}

impl Drop for Installed {
    fn drop(&mut self) {
        // No garbage collector runs here.
        let script = "helm uninstall autoscale -n scaling --ignore-not-found; kubectl delete -k jobs --ignore-not-found
                      kubectl -n scaling delete jobs,pods --all --force";
        shell(&self.0, script).output().unwrap();
    }
}

/// By kind and name.
pub fn rendered(tool: &str, arguments: &[&str]) -> BTreeMap<String, Value> {
    let output = Command::new(program(tool)).args(arguments).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let objects: Vec<Value> =
        serde_saphyr::from_multiple(&String::from_utf8(output.stdout).unwrap()).unwrap();
    objects
        .into_iter()
        .map(|object| (format!("{}/{}", object["kind"], name(&object)), object))
        .collect()
}

/// A copy of `jobs` in which the component is turned on, as its comments say.
fn copy_with_watch() -> tempfile::TempDir {
    let copy = tempfile::tempdir().unwrap();
    assert!(Command::new("cp").args(["-R", "jobs"]).arg(copy.path()).status().unwrap().success());
    for folder in ["jobs", "jobs/azure"] {
        let path = copy.path().join(folder).join("kustomization.yaml");
        let text = std::fs::read_to_string(&path).unwrap();
        std::fs::write(path, text.replace("# components:", "components:")).unwrap();
    }
    copy
}

#[test]
fn the_chart_and_the_kustomizations_render_the_same_objects() {
    let azure = "provider=azure,azure.tenantId=TENANT_ID,azure.clientId=CLIENT_ID";
    let azure_with_watch = format!("{azure},watch=true");
    let copy = copy_with_watch();
    let [watching, watching_azure] =
        ["jobs", "jobs/azure"].map(|folder| copy.path().join(folder).display().to_string());
    for (values, folders) in [
        ("unstick.enabled=true", &["jobs", "jobs/unstick"][..]),
        (azure, &["jobs/azure"]),
        ("watch=true", &[&watching]),
        (&azure_with_watch, &[&watching_azure]),
    ] {
        let chart = rendered(
            "helm",
            &["template", "jobs/chart", "--namespace=kube-system", "--set", values],
        );
        let plain: BTreeMap<_, _> =
            folders.iter().flat_map(|folder| rendered("kubectl", &["kustomize", folder])).collect();
        assert_eq!(chart.keys().collect::<Vec<_>>(), plain.keys().collect::<Vec<_>>());
        // The settings are examples in the one, and values in the other.
        for (key, object) in chart.iter().filter(|(_, object)| object["kind"] != "ConfigMap") {
            assert_eq!(*object, plain[key], "{key} of jobs/chart and of {folders:?}");
        }
    }
}

#[test]
fn the_pods_pass_the_restricted_level_and_start_on_a_full_cluster() {
    let Installed(cluster) = &Installed::by("kubectl apply -k jobs");
    let (status, refusal) =
        cluster.kube.request("POST", PODS, Some(&bound_pod("", "plain", "", json!({})))).unwrap();
    assert!(
        status == 403 && refusal["message"].as_str().unwrap().contains("restricted"),
        "{refusal}"
    );

    cluster.bare_pod("only", "hog", "4", json!({}));
    kubelet::register(&cluster.kube, "only", json!({}));
    cluster.plane.kubectl(&[
        "-n",
        "kube-system",
        "create",
        "job",
        "by-hand",
        "--from=cronjob/autoscale",
    ]);
    cluster.plane.kubectl(&["apply", "--kustomize", "jobs/unstick"]);
    wait_until("both pods run", || {
        kubelet::tick(&cluster.kube);
        let running = cluster.kube.list(&format!("{PODS}?fieldSelector=status.phase=Running"));
        ["by-hand", "autoscale-unstick"]
            .iter()
            .all(|job| running.iter().any(|pod| name(pod).starts_with(job)))
    });
    cluster.plane.kubectl(&["delete", "--kustomize", "jobs/unstick"]);
}

#[test]
fn a_pod_on_a_dead_node_wedges_forbid_for_good_and_not_the_shipped_policy() {
    let Installed(cluster) = &Installed::by(
        r#"kubectl kustomize jobs | sed 's/^  schedule:.*/  schedule: 0 0 29 2 */' | kubectl apply -f -"#,
    );
    let patch = |name: &str, patch: Value| cluster.kube.patch(CRON_JOBS, name, patch).unwrap();
    let shipped =
        cluster.kube.get(CRON_JOBS, "autoscale").unwrap()["spec"]["concurrencyPolicy"].take();
    let ago = |minutes| jiff::Timestamp::now() - jiff::SignedDuration::from_mins(minutes);
    let mut pokes = 0;
    // Rather than wait for the clock, this makes the controller find a run that it has missed.
    let mut miss_a_run = |minutes_ago, is_done: &dyn Fn() -> bool| {
        patch(
            "autoscale",
            json!({ "spec": { "schedule": ago(minutes_ago).strftime("%M * * * *").to_string() } }),
        );
        wait_until("the controller has dealt with the run", || {
            pokes += 1;
            cluster.kube.annotate(CRON_JOBS, "autoscale", "poke", pokes.to_string());
            is_done()
        });
    };
    // No kubelet ever confirms that a pod on this node has stopped.
    kubelet::register(&cluster.kube, "dead", json!({}));
    let template = json!({ "spec": { "activeDeadlineSeconds": 3, "template": { "spec": { "nodeName": "dead" } } } });
    let spec = json!({ "concurrencyPolicy": "Forbid", "timeZone": "UTC", "startingDeadlineSeconds": null, "jobTemplate": template });
    patch(
        "autoscale/status",
        json!({ "status": { "lastScheduleTime": ago(30).strftime("%FT%TZ").to_string() } }),
    );
    patch("autoscale", json!({ "spec": spec }));
    miss_a_run(20, &|| !cluster.kube.list(JOBS).is_empty());
    wait_until("the Job is past its deadline", || {
        let conditions = cluster.kube.list(JOBS)[0]["status"]["conditions"].take();
        items(&conditions).iter().any(|condition| condition["reason"] == "DeadlineExceeded")
    });
    let jobs =
        || cluster.kube.list(JOBS).iter().map(|job| name(job).to_owned()).collect::<Vec<_>>();
    let stuck = jobs();

    miss_a_run(10, &|| {
        !cluster.kube.list("/api/v1/events?fieldSelector=reason=JobAlreadyActive").is_empty()
    });
    assert_eq!(jobs(), stuck);
    assert!(cluster.kube.list(PODS)[0]["metadata"]["deletionTimestamp"].is_string());

    patch("autoscale", json!({ "spec": { "concurrencyPolicy": shipped } }));
    wait_until("the next Job has taken its place", || jobs().len() == 1 && jobs() != stuck);

    // That one is stuck as well. With the component's policy it is left alone, and keeps none out.
    let stuck = jobs();
    let component: Value =
        serde_saphyr::from_str(include_str!("../../../jobs/watch/cronjob.yaml")).unwrap();
    patch(
        "autoscale",
        json!({ "spec": { "concurrencyPolicy": component["spec"]["concurrencyPolicy"] } }),
    );
    miss_a_run(5, &|| jobs().len() == 2);
    assert!(jobs().contains(&stuck[0]));
}

/// The chart in a namespace of its own, and a pending pod.
fn chart_with_work() -> Installed {
    let installed = Installed::by(
        "helm lint --strict jobs/chart
         helm install autoscale jobs/chart -n scaling --create-namespace --set suspend=true,settings.max-nodes-total=2",
    );
    installed.0.capi.add(group("web", 0));
    installed.0.deploy("shop", 3, "3", json!({}));
    installed.0.await_pods(0, 3);
    installed
}

fn token(cluster: &TestCluster) -> String {
    cluster.plane.kubectl(&["-n", "scaling", "create", "token", "autoscale"]).0
}

#[test]
fn real_helm_installs_the_chart_and_its_account_can_run_a_pass() {
    let Installed(cluster) = &chart_with_work();
    let account = cluster.plane.kubeconfig("chart", &cluster.plane.url, token(cluster).trim());
    let flags = format!("--namespace=scaling --kubeconfig={}", account.display());
    cluster.hold_lease("cluster-autoscaler");
    assert_eq!(
        cluster.run(&flags).exits(0).report["cause"]["reason"],
        "cluster-autoscaler-running"
    );
    cluster.kube.delete(LEASES, "cluster-autoscaler");
    assert_eq!(cluster.run(&flags).cleanly().actions(), ["scale-up web 0->2 done"]);

    let on_azure = "--set provider=azure,azure.tenantId=t,azure.clientId=c";
    paste(
        cluster,
        &format!("helm upgrade autoscale jobs/chart -n scaling --reuse-values {on_azure}").into(),
    );
    let typo = cluster.finish(Running::start(&mut shell(
        cluster,
        "helm template jobs/chart --set setings.expander=price",
    )));
    assert!(typo.exits(1).stderr.contains("setings"));
}

pub fn can_unshare() -> bool {
    Command::new("sh").args(["-c", &format!("{UNSHARE} true")]).status().unwrap().success()
}

#[test]
fn in_a_pod_it_signs_in_with_the_mounted_token() {
    if !can_unshare() {
        // Past the test harness, which hides the output of a test that passes.
        return writeln!(std::io::stderr(), "NOT RUN: the in-cluster test needs `{UNSHARE}`")
            .unwrap();
    }
    let Installed(cluster) = &chart_with_work();
    save(cluster, "token", &token(cluster));
    // In a mount namespace of its own, with the files and variables that a kubelet provides.
    let script = format!(
        "{UNSHARE} sh -ec 'mount -t tmpfs none /var/run; to=/var/run/secrets/kubernetes.io/serviceaccount; mkdir -p $to
         cp ~/token $to; cp ~/certs/apiserver.crt $to/ca.crt; printf scaling > $to/namespace; exec autoscale -o json'"
    );
    let (host, port) = cluster.plane.url.trim_start_matches("https://").split_once(':').unwrap();
    let variables = [
        ("KUBERNETES_SERVICE_HOST", host),
        ("KUBERNETES_SERVICE_PORT", port),
        ("AUTOSCALE_NAMESPACE", "scaling"),
    ];
    let run = cluster
        .finish(Running::start(shell(cluster, &script).env_remove("KUBECONFIG").envs(variables)));
    assert_eq!(run.cleanly().actions(), ["scale-up web 0->2 done"]);
}
