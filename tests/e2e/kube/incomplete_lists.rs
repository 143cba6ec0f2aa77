//! A server that will not give a whole list never causes a removal.

use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;

use crate::support::capi::group;
use crate::support::cluster::{AT_ONCE, TestCluster, bound_pod};
use crate::support::http::{Request, Response};
use crate::support::kube::PODS;
use crate::support::proxy::Fault;
use crate::support::run::Run;

const LISTS: [&str; 4] = ["pods", "nodes", "poddisruptionbudgets", "machines"];

/// Both nodes would go at once, as the last step shows.
fn with_empty_nodes(test: impl FnOnce(&TestCluster)) {
    let cluster = TestCluster::new();
    cluster.capi.add(group("web", 2));
    test(&cluster);
    cluster.proxy.stop_intercepting();
    // A pass that ran out of time may have left its lock to lapse.
    cluster.proxy.advance(1);
    cluster.run(AT_ONCE).cleanly();
    assert_eq!(cluster.capi.size("web"), 0);
}

#[track_caller]
fn expect_no_removal(cluster: &TestCluster, run: &Run, words: &[&str]) {
    assert_eq!(
        (cluster.capi.size("web"), cluster.marks("web-1"), cluster.marks("web-2")),
        (2, vec![], vec![])
    );
    assert!(matches!(run.code, Some(0 | 1)), "{}", run.stderr);
    let errors = run.report["errors"].to_string();
    assert!(words.iter().all(|word| errors.contains(word)), "{words:?} are not in {errors}");
}

fn spoil(
    cluster: &TestCluster,
    list: &'static str,
    fault: impl Fn() -> Fault + Send + Sync + 'static,
) {
    cluster.proxy.intercept(move |request| {
        request.path.split('?').next().unwrap().ends_with(list).then(&fault)
    });
}

#[test]
fn a_refused_list_is_named_and_removes_nothing() {
    with_empty_nodes(|cluster| {
        for (list, status) in
            LISTS.into_iter().flat_map(|list| [429, 500, 410].map(|status| (list, status)))
        {
            spoil(cluster, list, move || Fault::Refuse(status));
            expect_no_removal(
                cluster,
                &cluster.run(AT_ONCE),
                &[&format!("cannot list {list}"), "injected fault"],
            );
        }
    });
}

#[test]
fn a_list_that_is_cut_short_removes_nothing() {
    with_empty_nodes(|cluster| {
        for list in LISTS {
            spoil(cluster, list, || {
                Fault::Rewrite(|_| {}, |reply| reply.body.truncate(reply.body.len() / 2))
            });
            expect_no_removal(
                cluster,
                &cluster.run(AT_ONCE),
                &[&format!("cannot list {list}"), "cut short"],
            );
        }
    });
}

#[test]
fn a_list_whose_second_page_has_expired_removes_nothing() {
    let one_at_a_time: fn(&mut Request) = |request| request.path += "?limit=1";
    let unchanged: fn(&mut Response) = |_| {};
    with_empty_nodes(|cluster| {
        cluster.proxy.intercept(move |request| {
            match request.path.strip_prefix("/api/v1/nodes")? {
                "" => Some(Fault::Rewrite(one_at_a_time, unchanged)),
                query => query.contains("continue=").then_some(Fault::Refuse(410)),
            }
        });
        expect_no_removal(cluster, &cluster.run(AT_ONCE), &["cannot list nodes"]);
    });
}

#[test]
fn a_server_that_hangs_ends_the_pass_by_its_timeout() {
    with_empty_nodes(|cluster| {
        for list in ["pods", "poddisruptionbudgets"] {
            spoil(cluster, list, || Fault::Hang);
            expect_no_removal(
                cluster,
                &cluster.run(&format!("{AT_ONCE} --timeout=5s")),
                &["--timeout"],
            );
            cluster.proxy.advance(1);
        }
    });
}

#[test]
fn the_last_look_comes_from_a_cache_that_has_caught_up_or_else_from_the_store() {
    for is_cache_behind in [false, true] {
        let cluster = TestCluster::new();
        cluster.capi.add(group("web", 2));
        let (has_landed, kube) = (AtomicBool::new(false), cluster.kube.clone());
        cluster.proxy.intercept(move |request| {
            if request.is("GET", "/pods?limit=1") && !has_landed.swap(true, Ordering::SeqCst) {
                kube.create(PODS, bound_pod("web-1", "latecomer", "1", json!({})));
            }
            (is_cache_behind && request.path.contains("NotOlderThan")).then_some(Fault::Refuse(504))
        });
        let run = cluster.run(AT_ONCE).cleanly();
        assert_eq!((cluster.capi.size("web"), cluster.marks("web-1")), (1, vec![]));
        assert_eq!(
            run.requests.iter().any(|request| request.path == "/api/v1/pods"),
            is_cache_behind
        );
    }
}
