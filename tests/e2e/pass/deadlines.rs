//! A pass ends on time, shares its time among the groups, and says when it was cut off.

use std::io::Write;
use std::os::unix::net::UnixStream;
use std::process::{Child, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use crate::support::capi::{Group, group};
use crate::support::cluster::{AT_ONCE, TestCluster, only_in};
use crate::support::http::{Answer, Server};
use crate::support::proxy::Fault;
use crate::support::run::{Running, binary, signal};
use crate::support::{items, wait_until};

/// No request times out while a test holds it.
const PATIENT: &str = "--timeout=1h";

/// Lets a request that matches wait for ever, and says when one does.
fn hang(cluster: &TestCluster, method: &'static str, path: &'static str) -> Arc<AtomicBool> {
    let has_come = Arc::new(AtomicBool::new(false));
    let flag = has_come.clone();
    cluster.proxy.intercept(move |request| {
        let matches = request.is(method, path);
        flag.fetch_or(matches, Ordering::SeqCst);
        matches.then_some(Fault::Hang)
    });
    has_come
}

fn failed_pass_in_status(cluster: &TestCluster) -> Option<Value> {
    items(&cluster.run("status").report["attention"])
        .iter()
        .find(|it| it["reason"] == "pass-failed")
        .cloned()
}

#[test]
fn a_pass_that_is_cut_off_has_failed_in_its_exit_code_its_metrics_and_status() {
    let cluster = TestCluster::with_work_to_do(1);
    let folder = tempfile::tempdir().unwrap();
    let metrics = folder.path().join("autoscale.prom");
    for (method, path) in [("PATCH", "/grows"), ("GET", "/pods")] {
        let has_come = hang(&cluster, method, path);
        let running = Running::start(
            &mut cluster.command(&format!("{PATIENT} --metrics-file={}", metrics.display())),
        );
        wait_until("the request has come", || has_come.load(Ordering::SeqCst));
        signal(running.id(), "TERM");
        assert_eq!(cluster.finish(running).exits(1).report["status"], "failed");
        assert!(
            std::fs::read_to_string(&metrics)
                .unwrap()
                .contains("\nautoscale_last_pass_succeeded 0\n")
        );

        cluster.proxy.stop_intercepting();
        let finding = failed_pass_in_status(&cluster).unwrap();
        let message = finding["message"].as_str().unwrap();
        assert!(message.ends_with("the pass was told to stop"), "{message}");
        assert_eq!(message.contains("grows was cut off"), method == "PATCH", "{message}");
    }
    cluster.run("").cleanly();
    assert_eq!(failed_pass_in_status(&cluster), None);
}

#[test]
fn passes_with_no_time_to_wait_finish_a_drain_or_say_why_not() {
    let cluster = TestCluster::new();
    cluster.capi.add(group("web", 1));
    let flags = format!("{AT_ONCE} --timeout=6s --node-delete-delay-after-taint=5s");
    // Only the taint's own write lands, so no pass can store that it has seen the taint.
    let has_tainted = AtomicBool::new(false);
    cluster.proxy.intercept(move |request| {
        (request.is("PATCH", "/nodes/") && has_tainted.swap(true, Ordering::SeqCst))
            .then_some(Fault::Refuse(403))
    });
    assert_eq!(cluster.run(&flags).cleanly().actions()[0], "drain-node web-1 in-progress");
    assert_eq!(cluster.run(&flags).exits(1).errors(), ["action-failed web-1"]);

    cluster.proxy.stop_intercepting();
    assert_eq!(cluster.run(&flags).cleanly().actions()[0], "drain-node web-1 in-progress");
    cluster.proxy.advance(1);
    assert_eq!(cluster.run(&flags).cleanly().actions()[1], "remove-nodes web 1->0 done");
}

#[test]
fn a_group_shrinks_while_other_groups_wait_for_an_undo_a_scale_up_and_an_eviction() {
    let cluster = TestCluster::new();
    cluster.capi.add(group("drains", 2));
    cluster.deploy_on("drains-1", "busy", "2500m", json!({}));
    cluster.deploy_on("drains-2", "small", "100m", only_in("drains"));
    for group in [Group { stock: 0, ..group("stuck", 2) }, group("grows", 0), group("shrinks", 1)] {
        cluster.capi.add(group);
    }
    cluster.deploy("shop", 1, "3", only_in("grows"));
    cluster.await_pods(2, 1);
    cluster.proxy.advance(16);
    cluster.proxy.intercept(|request| {
        let is_slow = request.is("PATCH", "/machines/stuck") || request.is("PATCH", "/grows");
        (is_slow || request.is("POST", "/eviction")).then_some(Fault::Hang)
    });

    let running = Running::start(&mut cluster.command(&format!("{AT_ONCE} {PATIENT}")));
    wait_until("the healthy group has shrunk", || cluster.capi.size("shrinks") == 0);
    signal(running.id(), "TERM");
    let actions = cluster.finish(running).exits(1).actions();
    for expected in ["undo-scale-up stuck 2->0 failed", "scale-up grows 0->1 failed"] {
        assert!(actions.contains(&expected.to_owned()), "{actions:?}");
    }
    assert!(cluster.marks("drains-2").contains(&"deletion-taint"));
}

#[test]
fn a_sign_in_plug_in_that_hangs_fails_the_pass_in_its_report_and_metrics() {
    let folder = tempfile::tempdir().unwrap();
    let server = Server::start(|stream| stream, |_| Answer::Disconnect);
    // It waits for as long as the process that started it lives.
    let script = "while kill -0 $PPID 2>/dev/null; do /bin/sleep 0.1; done";
    let exec = json!({ "apiVersion": "client.authentication.k8s.io/v1", "command": "/bin/sh", "args": ["-c", script] });
    let kubeconfig = json!({
        "current-context": "test",
        "contexts": [{ "name": "test", "context": { "cluster": "test", "user": "test" } }],
        "clusters": [{ "name": "test", "cluster": { "server": format!("http://{}", server.address) } }],
        "users": [{ "name": "test", "user": { "exec": exec } }],
    });
    std::fs::write(folder.path().join("config"), kubeconfig.to_string()).unwrap();

    let mut command = binary();
    command.current_dir(&folder).args([
        "--kubeconfig=config",
        "--metrics-file=page",
        "--timeout=1s",
        "--output=json",
    ]);
    let run = Running::start(&mut command).finish(|| {}).exits(1);
    assert!(
        run.report["cause"]["message"].as_str().unwrap().starts_with("cannot sign in"),
        "{}",
        run.stdout
    );
    let page = std::fs::read_to_string(folder.path().join("page")).unwrap();
    assert!(page.contains("\nautoscale_last_pass_succeeded 0\n"));
}

/// An output that takes no more, and its other end, which nobody reads.
fn full_output() -> (Stdio, UnixStream) {
    let (mut writer, reader) = UnixStream::pair().unwrap();
    writer.set_nonblocking(true).unwrap();
    while writer.write(&[0; 1024]).is_ok() {}
    writer.set_nonblocking(false).unwrap();
    (std::os::fd::OwnedFd::from(writer).into(), reader)
}

fn exit_code(child: &mut Child) -> Option<i32> {
    wait_until("autoscale exits", || child.try_wait().unwrap().is_some());
    child.wait().unwrap().code()
}

#[test]
fn an_output_that_nobody_reads_keeps_no_command_from_ending() {
    let cluster = TestCluster::new();
    cluster.capi.add(group("web", 1));
    let mut readers = Vec::new();
    let mut start = |flags: &str| {
        let [stdout, stderr] = [(); 2].map(|()| {
            let (output, reader) = full_output();
            readers.push(reader);
            output
        });
        cluster.command(flags).stdin(Stdio::null()).stdout(stdout).stderr(stderr).spawn().unwrap()
    };
    let mut pass = start(PATIENT);
    wait_until("the pass has acted", || !cluster.marks("web-1").is_empty());
    signal(pass.id(), "TERM");
    let commands = ["", "--dry-run --v=5", "status", "unstick --dry-run"];
    let mut others = commands.map(|command| start(&format!("{command} --timeout=2s")));

    assert_eq!(exit_code(&mut pass), Some(1));
    assert_eq!(others.each_mut().map(exit_code), [Some(1); 4]);
}
