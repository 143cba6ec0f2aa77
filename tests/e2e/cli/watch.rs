//! `--watch` on a real API server.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::capi::group;
use crate::support::cluster::{AT_ONCE, TestCluster, only_in};
use crate::support::control_plane::AUTOSCALE_TOKEN;
use crate::support::http::{Request, Response};
use crate::support::kube::LEASES;
use crate::support::proxy::Fault;
use crate::support::run::{Run, signal};
use crate::support::wait_until;

const RULES: &str = "jobs/watch/rbac.yaml";
const ENDLESS: &str = "--watch=1h --output=jsonl";
const WATCH: &str = "/api/v1/pods?watch=true";

/// A cluster with the group `web` at size 0, and the shipped right to watch.
struct Watchable(TestCluster);

impl Watchable {
    fn new() -> Self {
        let cluster = TestCluster::new();
        cluster.capi.add(group("web", 0));
        cluster.plane.kubectl(&["create", "--filename", RULES]);
        await_right_to_watch(&cluster, true);
        Self(cluster)
    }
}

impl Drop for Watchable {
    fn drop(&mut self) {
        for kind in ["clusterroles", "clusterrolebindings"] {
            self.0
                .kube
                .delete(&format!("/apis/rbac.authorization.k8s.io/v1/{kind}"), "autoscale-watch");
        }
    }
}

fn await_right_to_watch(cluster: &TestCluster, is_allowed: bool) {
    let review = json!({ "spec": {
        "user": "system:serviceaccount:kube-system:autoscale",
        "resourceAttributes": { "verb": "watch", "resource": "pods" },
    } });
    wait_until("the server knows the rules", || {
        let reviews = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
        cluster.kube.create(reviews, review.clone())["status"]["allowed"] == is_allowed
    });
}

/// A process whose reports are read as they come.
struct Watching {
    child: Child,
    lines: mpsc::Receiver<String>,
}

impl Watching {
    /// Bypasses the proxy, which holds a reply back until it is whole.
    fn directly(cluster: &TestCluster, flags: &str) -> Self {
        let config = cluster.plane.kubeconfig("direct", &cluster.plane.url, AUTOSCALE_TOKEN);
        Self::start(cluster.command(&format!("{ENDLESS} {flags}")).env("KUBECONFIG", config))
    }

    fn start(command: &mut Command) -> Self {
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let stdout = BufReader::new(child.stdout.take().unwrap());
        let (sender, lines) = mpsc::channel();
        std::thread::spawn(move || stdout.lines().try_for_each(|line| sender.send(line.unwrap())));
        Self { child, lines }
    }

    #[track_caller]
    fn next_line(&self) -> String {
        self.lines.recv_timeout(Duration::from_secs(60)).expect("no pass ran")
    }

    #[track_caller]
    fn next_pass(&self) -> Run {
        let stdout = self.next_line();
        let report = serde_json::from_str(&stdout).unwrap();
        Run { code: None, report, stdout, stderr: String::new(), requests: Vec::new() }
    }

    /// Returns the exit code, and the reports that were not read.
    fn stop(&mut self) -> (Option<i32>, Vec<String>) {
        signal(self.child.id(), "TERM");
        (self.child.wait().unwrap().code(), self.lines.iter().collect())
    }
}

impl Drop for Watching {
    fn drop(&mut self) {
        // It has usually ended by itself.
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

#[test]
fn each_new_pod_gets_a_whole_pass_and_the_lease_is_free_in_between() {
    let Watchable(cluster) = &Watchable::new();
    let metrics = cluster.plane.directory.join("watch.prom");
    let flags = format!("--detailed-exit-code --metrics-file={}", metrics.display());
    let mut watching = Watching::directly(cluster, &flags);
    assert_eq!(watching.next_pass().actions(), [""; 0]);

    cluster.deploy("shop", 1, "3", json!({}));
    assert_eq!(watching.next_pass().actions(), ["scale-up web 0->1 done"]);
    let lease = cluster.kube.get(LEASES, "autoscale").unwrap();
    assert_eq!(lease["spec"]["holderIdentity"], Value::Null);
    assert!(std::fs::read_to_string(metrics).unwrap().contains("scaled_up_nodes_total 1\n"));

    // Someone else has their turn, and the pod waits for the next one.
    cluster.hold_lease("autoscale");
    cluster.scale("shop", 2);
    assert_eq!(watching.next_pass().report["cause"]["reason"], "locked");
    cluster.kube.delete(LEASES, "autoscale");
    let mut passes = std::iter::repeat_with(|| watching.next_pass());
    let ran = passes.find(|pass| pass.report["status"] == "ran").unwrap();
    assert_eq!(ran.actions(), ["scale-up web 1->2 done"]);
    assert_eq!(watching.stop(), (Some(3), vec![]));
}

#[test]
fn a_pass_that_is_busy_with_a_scale_down_makes_way_for_a_new_pod() {
    let Watchable(cluster) = &Watchable::new();
    cluster.capi.add(group("idle", 1));
    let flags = format!("{AT_ONCE} --timeout=1h --node-delete-delay-after-taint=10m");
    let watching = Watching::directly(cluster, &flags);
    wait_until("the pass waits", || cluster.marks("idle-1").contains(&"deletion-taint"));

    cluster.deploy("shop", 1, "3", only_in("web"));
    let first = watching.next_pass();
    assert_eq!(first.actions()[0], "drain-node idle-1 in-progress");
    assert_eq!(first.errors(), [""; 0]);
    wait_until("the next pass has scaled up", || cluster.capi.size("web") == 1);
    assert_eq!(cluster.capi.size("idle"), 1);
}

#[test]
fn a_dry_run_prints_a_yaml_document_for_each_pass_and_writes_nothing() {
    let Watchable(cluster) = &Watchable::new();
    let mut watching = Watching::directly(cluster, "--dry-run --output=yaml");
    let mut lines = vec![watching.next_line()];
    cluster.deploy("shop", 1, "3", json!({}));
    while !lines.iter().any(|line| line.contains("kind: scale-up")) {
        lines.push(watching.next_line());
    }
    let (code, rest) = watching.stop();
    let reports: Vec<Value> =
        serde_saphyr::from_multiple(&[lines, rest].concat().join("\n")).unwrap();
    assert_eq!((code, reports.len(), &reports[1]["actions"][0]["after"]), (Some(0), 2, &json!(1)));
    assert_eq!((cluster.capi.size("web"), cluster.kube.get(LEASES, "autoscale")), (0, None));
}

#[test]
fn a_broken_watch_is_resumed_and_misses_no_pod() {
    fn end_soon(request: &mut Request) {
        request.path = request.path.replace("timeoutSeconds=60", "timeoutSeconds=1");
    }
    fn expire(response: &mut Response) {
        let status = json!({ "kind": "Status", "code": 410, "reason": "Expired" });
        response.body = format!("{}\n", json!({ "type": "ERROR", "object": status })).into();
    }
    let Watchable(cluster) = &Watchable::new();
    let watches = Arc::new(AtomicUsize::new(0));
    let count = watches.clone();
    cluster.proxy.intercept(move |request| {
        request.is("GET", WATCH).then(|| match count.fetch_add(1, Ordering::SeqCst) {
            0 => Fault::LoseRequest,
            1 => Fault::Rewrite(end_soon, expire),
            _ => Fault::Rewrite(end_soon, |_| {}),
        })
    });
    let mut watching = Watching::start(&mut cluster.command(ENDLESS));
    assert_eq!(watching.next_pass().actions(), [""; 0]);
    cluster.deploy("shop", 1, "3", json!({}));
    assert_eq!(watching.next_pass().actions(), ["scale-up web 0->1 done"]);
    assert!(watches.load(Ordering::SeqCst) >= 3);
    assert_eq!(watching.stop(), (Some(0), vec![]));
}

#[test]
fn it_ends_by_itself_with_no_further_pass_for_the_pods_that_it_has_planned() {
    let Watchable(cluster) = &Watchable::new();
    cluster.deploy("shop", 1, "3", json!({}));
    cluster.deploy("huge", 1, "100", json!({}));
    cluster.await_pods(0, 2);
    let direct = cluster.plane.kubeconfig("direct", &cluster.plane.url, AUTOSCALE_TOKEN);
    // More than one document would not parse as a report.
    let run = cluster.run(&format!("--watch=2s --kubeconfig={}", direct.display()));
    assert_eq!(run.cleanly().actions(), ["scale-up web 0->1 done"]);
}

#[test]
fn without_the_right_to_watch_it_runs_its_pass_and_names_the_remedy() {
    let cluster = TestCluster::with_work_to_do(1);
    await_right_to_watch(&cluster, false);
    let run = cluster.run("--watch=1h").exits(1);
    assert!(run.actions().contains(&"scale-up grows 0->1 done".to_owned()), "{}", run.stdout);
    assert!(run.stderr.contains("cannot watch pods") && run.stderr.contains("jobs/watch"));

    cluster.store_settings("watch: 1h");
    assert!(cluster.run("").exits(2).stderr.contains("never taken from the cluster"));
}
