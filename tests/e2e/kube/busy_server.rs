//! Trouble at the API server is waited out, and is not held against a group.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::capi::group;
use crate::support::cluster::{AT_ONCE, TestCluster};
use crate::support::http::{Request, Response};
use crate::support::kube::LEASES;
use crate::support::proxy::Fault;

const RESIZE_OF_A: &str = "/machinedeployments/a";

/// Either group can serve the pod, and `a` is the first choice.
fn two_candidates() -> TestCluster {
    let cluster = TestCluster::new();
    for group in [group("a", 0), group("b", 0)] {
        cluster.capi.add(group);
    }
    cluster.deploy("shop", 1, "3", json!({}));
    cluster.await_pods(0, 1);
    cluster
}

/// A 429 with that `Retry-After`. The server sees only a request for its version.
fn throttle<const SECONDS: u32>() -> Fault {
    let defuse: fn(&mut Request) = |request| {
        request.method = "GET".into();
        request.path = "/version".into();
    };
    Fault::Rewrite(defuse, |reply| {
        *reply = Response::json(
            429,
            &json!({ "reason": "TooManyRequests", "message": "too many requests" }),
        );
        reply.headers.push(("retry-after".into(), SECONDS.to_string()));
    })
}

fn spoil_first(
    cluster: &TestCluster,
    method: &'static str,
    path: &'static str,
    fault: fn() -> Fault,
) {
    let seen = AtomicUsize::new(0);
    cluster.proxy.intercept(move |request| {
        (request.is(method, path) && seen.fetch_add(1, Ordering::SeqCst) == 0).then(fault)
    });
}

#[test]
fn one_429_or_500_on_a_resize_costs_only_a_repeat() {
    for fault in [|| Fault::Refuse(429), || Fault::Refuse(500)] {
        let cluster = two_candidates();
        spoil_first(&cluster, "PATCH", RESIZE_OF_A, fault);
        assert_eq!(cluster.run("").cleanly().actions(), ["scale-up a 0->1 done"]);
        assert_eq!(cluster.capi.state("a")["backoff"], Value::Null);
    }
}

#[test]
fn a_write_that_lands_in_spite_of_a_server_error_is_done_once() {
    let cluster = two_candidates();
    spoil_first(&cluster, "PATCH", RESIZE_OF_A, || {
        Fault::Rewrite(|_| {}, |reply| reply.status = 500)
    });
    assert_eq!(cluster.run("").cleanly().actions(), ["scale-up a 0->1 done"]);
    assert_eq!(["a", "b"].map(|name| cluster.capi.size(name)), [1, 0]);
}

#[test]
fn retry_after_is_obeyed_on_reads_writes_and_the_lease() {
    static SEEN: Mutex<Vec<(usize, Instant)>> = Mutex::new(Vec::new());
    let requests = [
        ("POST", "/leases"),
        ("GET", "/api/v1/nodes"),
        ("PATCH", RESIZE_OF_A),
        ("PATCH", "/leases"),
    ];
    let cluster = two_candidates();
    cluster.proxy.intercept(move |request| {
        let kind = requests.iter().position(|(method, path)| request.is(method, path))?;
        let mut seen = SEEN.lock().unwrap();
        let is_first = seen.iter().all(|(earlier, _)| *earlier != kind);
        seen.push((kind, Instant::now()));
        is_first.then(throttle::<1>)
    });

    assert_eq!(
        cluster.run("--leader-elect-lease-duration=5m").cleanly().actions(),
        ["scale-up a 0->1 done"]
    );
    for (kind, request) in requests.iter().enumerate() {
        let times: Vec<Instant> =
            SEEN.lock().unwrap().iter().filter(|it| it.0 == kind).map(|it| it.1).collect();
        assert!(times[1] - times[0] >= Duration::from_secs(1), "{request:?}");
    }
    assert_eq!(
        cluster.kube.get(LEASES, "autoscale").unwrap()["spec"]["holderIdentity"],
        Value::Null
    );
}

#[test]
fn a_resize_that_is_throttled_beyond_the_deadline_is_skipped_aloud_and_backs_nothing_off() {
    let cluster = two_candidates();
    cluster.proxy.intercept(|request| request.is("PATCH", RESIZE_OF_A).then(throttle::<600>));
    let run = cluster.run("").exits(1);
    assert_eq!(
        (run.actions(), run.errors()),
        (vec!["scale-up a 0->1 skipped".into()], vec!["throttled a".into()])
    );
    assert_eq!(run.requests.iter().filter(|request| request.is("PATCH", RESIZE_OF_A)).count(), 1);

    cluster.proxy.stop_intercepting();
    assert_eq!(cluster.run("").cleanly().actions(), ["scale-up a 0->1 done"]);
}

#[test]
fn a_throttled_removal_keeps_its_drained_node_for_a_later_pass() {
    let cluster = TestCluster::new();
    cluster.capi.add(group("a", 1));
    cluster
        .proxy
        .intercept(|request| request.json()["spec"]["replicas"].is_number().then(throttle::<600>));
    assert_eq!(
        cluster.run(AT_ONCE).exits(1).actions(),
        ["drain-node a-1 done", "remove-nodes a 1->0 skipped"]
    );
    assert_eq!(cluster.capi.state("a")["lastFailure"], Value::Null);

    cluster.proxy.stop_intercepting();
    cluster.proxy.advance(3);
    cluster.run("").cleanly();
    assert_eq!(cluster.capi.size("a"), 0);
}

#[test]
fn a_group_whose_resizes_keep_failing_loses_its_pods_to_another_after_two_minutes() {
    type Case = (fn() -> Fault, &'static str);
    let cases: [Case; 2] = [(|| Fault::Refuse(500), "failed"), (throttle::<600>, "skipped")];
    for (fault, result) in cases {
        let cluster = two_candidates();
        cluster.proxy.intercept(move |request| {
            (request.is("PATCH", RESIZE_OF_A) && request.json()["spec"]["replicas"].is_number())
                .then(fault)
        });
        let first_try = format!("scale-up a 0->1 {result}");
        assert_eq!(cluster.run("").actions(), [first_try.as_str()]);
        assert_eq!(cluster.capi.state("a")["backoff"], Value::Null);

        cluster.proxy.advance(2);
        assert_eq!(
            cluster.run("").exits(0).actions(),
            [first_try.as_str(), "scale-up b 0->1 done"]
        );
        assert_eq!(cluster.capi.state("a")["backoff"].is_object(), result == "failed");
    }
}

#[test]
fn a_lock_that_was_taken_without_a_reply_is_used() {
    let cluster = two_candidates();
    spoil_first(&cluster, "POST", "/leases", || Fault::LoseReply);
    assert_eq!(cluster.run("").cleanly().actions(), ["scale-up a 0->1 done"]);
}

#[test]
fn a_list_whose_continue_token_has_expired_starts_again() {
    let cluster = TestCluster::new();
    cluster.capi.add(group("web", 2));
    let pages = AtomicUsize::new(0);
    cluster.proxy.intercept(move |request| match request.path.strip_prefix("/api/v1/nodes")? {
        "" => Some(Fault::Rewrite(|request| request.path += "?limit=1", |_| {})),
        query if query.contains("continue=") && pages.fetch_add(1, Ordering::SeqCst) == 0 => {
            Some(Fault::Refuse(410))
        }
        _ => None,
    });
    let run = cluster.run("").cleanly();
    assert_eq!(run.actions(), ["mark-unneeded web-1 done", "mark-unneeded web-2 done"]);
    assert_eq!(run.requests.iter().filter(|request| request.path.contains("continue=")).count(), 2);
}

#[test]
fn one_reply_with_a_wrong_date_runs_no_timer_out() {
    let cluster = TestCluster::new();
    cluster.capi.add(group("web", 1));
    cluster.run("").cleanly();
    let an_hour_ahead: fn(&mut Response) = |reply| {
        let date =
            httpdate::fmt_http_date(std::time::SystemTime::now() + Duration::from_secs(3600));
        reply.headers.push(("date".into(), date));
    };
    let mut reasons = BTreeSet::new();
    for path in ["/configmaps/autoscale", "/leases/autoscale", "/pods", "/machines"] {
        cluster.proxy.intercept(move |request| {
            request.is("GET", path).then_some(Fault::Rewrite(|_| {}, an_hour_ahead))
        });
        reasons.insert(cluster.run("--max-pass-gap=2h").cleanly().node_reason("web-1").to_owned());
    }
    assert_eq!((reasons, cluster.capi.size("web")), (["unneeded".to_owned()].into(), 1));
}
