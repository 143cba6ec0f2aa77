//! A server that will not give a whole list never causes a removal.

use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;

use crate::support::capi::group;
use crate::support::http::{Request, Response};
use crate::support::kube::PODS;
use crate::support::proxy::Fault;
use crate::support::run::Run;
use crate::support::stage::{AT_ONCE, Stage, bound_pod};

const LISTS: [&str; 4] = ["pods", "nodes", "poddisruptionbudgets", "machines"];

/// Both nodes would go at once, as the last step shows.
fn with_empty_nodes(test: impl FnOnce(&Stage)) {
    let stage = Stage::new();
    stage.capi.add(group("web", 2));
    test(&stage);
    stage.proxy.behave();
    // A pass that ran out of time may have left its lock to lapse.
    stage.proxy.advance(1);
    stage.run(AT_ONCE).cleanly();
    assert_eq!(stage.capi.size("web"), 0);
}

#[track_caller]
fn expect_no_removal(stage: &Stage, run: &Run, words: &[&str]) {
    assert_eq!((stage.capi.size("web"), stage.marks("web-1"), stage.marks("web-2")), (2, vec![], vec![]));
    assert!(matches!(run.code, Some(0 | 1)), "{}", run.stderr);
    let errors = run.report["errors"].to_string();
    assert!(words.iter().all(|word| errors.contains(word)), "{words:?} are not in {errors}");
}

fn spoil(stage: &Stage, list: &'static str, fault: impl Fn() -> Fault + Send + Sync + 'static) {
    stage.proxy.meddle(move |request| request.path.split('?').next().unwrap().ends_with(list).then(&fault));
}

#[test]
fn a_refused_list_is_named_and_removes_nothing() {
    with_empty_nodes(|stage| {
        for (list, status) in LISTS.into_iter().flat_map(|list| [429, 500, 410].map(|status| (list, status))) {
            spoil(stage, list, move || Fault::Refuse(status));
            expect_no_removal(stage, &stage.run(AT_ONCE), &[&format!("cannot list {list}"), "injected fault"]);
        }
    });
}

#[test]
fn a_list_that_is_cut_short_removes_nothing() {
    with_empty_nodes(|stage| {
        for list in LISTS {
            spoil(stage, list, || Fault::Rewrite(|_| {}, |reply| reply.body.truncate(reply.body.len() / 2)));
            expect_no_removal(stage, &stage.run(AT_ONCE), &[&format!("cannot list {list}"), "cut short"]);
        }
    });
}

#[test]
fn a_list_whose_second_page_has_expired_removes_nothing() {
    let one_at_a_time: fn(&mut Request) = |request| request.path += "?limit=1";
    let unchanged: fn(&mut Response) = |_| {};
    with_empty_nodes(|stage| {
        stage.proxy.meddle(move |request| match request.path.strip_prefix("/api/v1/nodes")? {
            "" => Some(Fault::Rewrite(one_at_a_time, unchanged)),
            query => query.contains("continue=").then_some(Fault::Refuse(410)),
        });
        expect_no_removal(stage, &stage.run(AT_ONCE), &["cannot list nodes"]);
    });
}

#[test]
fn a_server_that_hangs_ends_the_pass_by_its_timeout() {
    with_empty_nodes(|stage| {
        for list in ["pods", "poddisruptionbudgets"] {
            spoil(stage, list, || Fault::Hang);
            expect_no_removal(stage, &stage.run(&format!("{AT_ONCE} --timeout=5s")), &["--timeout"]);
            stage.proxy.advance(1);
        }
    });
}

#[test]
fn the_last_look_comes_from_a_cache_that_has_caught_up_or_else_from_the_store() {
    for is_cache_behind in [false, true] {
        let stage = Stage::new();
        stage.capi.add(group("web", 2));
        let (has_landed, kube) = (AtomicBool::new(false), stage.kube.clone());
        stage.proxy.meddle(move |request| {
            if request.is("GET", "/pods?limit=1") && !has_landed.swap(true, Ordering::SeqCst) {
                kube.create(PODS, bound_pod("web-1", "latecomer", "1", json!({})));
            }
            (is_cache_behind && request.path.contains("NotOlderThan")).then_some(Fault::Refuse(504))
        });
        let run = stage.run(AT_ONCE).cleanly();
        assert_eq!((stage.capi.size("web"), stage.marks("web-1")), (1, vec![]));
        assert_eq!(run.requests.iter().any(|request| request.path == "/api/v1/pods"), is_cache_behind);
    }
}
