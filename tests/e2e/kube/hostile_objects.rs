//! Whoever can write one object in the cluster must not reach beyond it.

use serde_json::{Value, json};

use crate::support::capi::{GROUP_STATE, MAX_SIZE, group};
use crate::support::cluster::{AT_ONCE, TestCluster, only_in};
use crate::support::http::Response;
use crate::support::proxy::Fault;
use crate::support::run::Running;

const HOSTILE: &str = "x\u{1b}[2J\u{1b}]0;title\u{7}\r\nFORGED line\u{9b}31m\u{202e}\u{200f}\u{61c}\u{e0041}\"} 1\nFORGED 1";

#[test]
fn text_from_the_cluster_starts_no_line_and_moves_no_cursor() {
    let cluster = TestCluster::new();
    for name in ["bounds", "state", "refuses"] {
        cluster.capi.add(group(name, 0));
    }
    cluster.capi.annotate("bounds", MAX_SIZE, HOSTILE);
    let backoff = json!({ "failedAt": humantime::format_rfc3339_seconds(cluster.proxy.now()).to_string(), "length": "30m", "code": HOSTILE, "message": HOSTILE });
    cluster.capi.annotate(
        "state",
        GROUP_STATE,
        json!({ "version": 1, "backoff": backoff }).to_string(),
    );
    let owner = json!({ "apiVersion": "example.com/v1", "kind": HOSTILE, "name": HOSTILE, "uid": "1", "controller": true });
    cluster.capi.add(group("web", 1));
    cluster.bare_pod("web-1", "odd", "1", json!({ "metadata": { "ownerReferences": [owner] } }));
    cluster.deploy("shop", 1, "3", only_in("refuses"));
    cluster.deploy("other", 1, "3", only_in("state"));
    cluster.await_pods(1, 2);
    let refuse: fn(&mut Response) =
        |reply| *reply = Response::json(403, &json!({ "message": HOSTILE, "reason": HOSTILE }));
    cluster.proxy.intercept(move |request| {
        request
            .is("PATCH", "/refuses")
            .then_some(Fault::Rewrite(|request| request.body = b"{}".to_vec(), refuse))
    });

    for (output, log) in [("text", "text"), ("json", "json"), ("yaml", "text")] {
        let mut command =
            cluster.command(&format!("--v=5 --output={output} --logging-format={log}"));
        let run = cluster.finish(Running::start(command.env("CLICOLOR_FORCE", "1"))).exits(0);
        for text in [&run.stdout, &run.stderr] {
            assert!(text.contains("FORGED"), "the text never got there: {text}");
            for active in [
                "\u{1b}[2J",
                "\u{1b}]",
                "\u{7}",
                "\r",
                "\u{9b}",
                "\u{202e}",
                "\u{200f}",
                "\u{61c}",
                "\u{e0041}",
                "\nFORGED",
            ] {
                assert!(!text.contains(active), "{active:?} is in the {output} output: {text:?}");
            }
        }
        if log == "json" {
            assert!(
                run.stderr.lines().all(|line| serde_json::from_str::<Value>(line).is_ok()),
                "{}",
                run.stderr
            );
        }
    }
}

#[test]
fn a_name_from_the_cluster_cannot_steer_a_request() {
    let cluster = TestCluster::new();
    cluster.capi.add(group("web", 0));
    // Cluster API's own schema refuses such a name, so it is the reply that lies.
    let lie: fn(&mut Response) = |reply| {
        let mut list: Value = serde_json::from_slice(&reply.body).unwrap();
        list["items"][0]["spec"]["template"]["spec"]["infrastructureRef"]["name"] =
            json!("../../secrets?x=#");
        reply.body = list.to_string().into_bytes();
    };
    cluster.proxy.intercept(move |request| {
        request.is("GET", "/machinedeployments").then_some(Fault::Rewrite(|_| {}, lie))
    });

    let run = cluster.run("--dry-run");
    let paths: Vec<&str> = run.requests.iter().map(|request| request.path.as_str()).collect();
    assert!(paths.iter().any(|path| path.contains("machinetemplates")), "{paths:?}");
    assert!(
        paths.iter().all(|path| !path.contains("/../") && !path.contains("/secrets")),
        "{paths:?}"
    );
}

#[test]
fn an_absurd_pod_affects_only_itself() {
    let cluster = TestCluster::new();
    cluster.capi.add(group("web", 0));
    cluster.capi.add(group("idle", 2));
    let most = "9223372036854775807";
    let requests = json!({ "cpu": most, "memory": "8Ei", "ephemeral-storage": "1e100" });
    let container = |name: &str| json!({ "name": name, "image": "none", "resources": { "requests": requests } });
    let absurd = json!({
        "metadata": { "annotations": { "cluster-autoscaler.kubernetes.io/pod-scale-up-delay": "9999999999999h" } },
        "spec": { "containers": [container("a"), container("b")], "terminationGracePeriodSeconds": i64::MAX },
    });
    cluster.bare_pod("idle-1", "bound", "", absurd.clone());
    let nowhere = json!({ "spec": { "nodeSelector": { "group": "web" } } });
    cluster.deploy("absurd", 2, "", crate::support::merged(absurd, nowhere));
    cluster.deploy("shop", 2, "3", only_in("web"));
    cluster.await_pods(1, 4);

    let run = cluster.run(AT_ONCE).cleanly();
    assert_eq!(
        run.actions(),
        ["scale-up web 0->2 done", "drain-node idle-2 done", "remove-nodes idle 2->1 done"]
    );
}
