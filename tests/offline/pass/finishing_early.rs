//! A pass that is asked to finish early.

use autoscale::model::Span;
use autoscale::report::PassStatus;

use super::rig::{Rig, removed, shrinking};

#[tokio::test]
async fn it_starts_no_removal() {
    let scenario = shrinking(3, None);
    let rig = Rig::new(&scenario).await;
    let report = rig.pass_until(Span::ZERO).await;
    assert_eq!((report.status, &report.errors, removed(&report)), (PassStatus::Ran, &vec![], 0));
    assert!(rig.world.nodes().await.unwrap().iter().all(|node| node.removal().is_none()));
}

#[tokio::test]
async fn it_stops_waiting_at_once_and_without_an_error() {
    // While the taint settles, and while the pod stops.
    for request in [2, 8].map(Span::seconds) {
        let scenario = shrinking(3, Some("30s"));
        let rig = Rig::new(&scenario).await;
        let began = rig.world.now();
        let report = rig.pass_until(request).await;
        assert_eq!((report.status, &report.errors), (PassStatus::Ran, &vec![]));
        assert_eq!(rig.world.now() - began, request);
    }
}

#[tokio::test]
async fn a_drain_finishes_although_no_pass_waits_and_not_before_its_taint_has_settled() {
    for (stop_time, soonest) in [(None, 5), (Some("30s"), 35)] {
        let scenario = shrinking(2, stop_time);
        let rig = Rig::new(&scenario).await;
        let began = rig.world.now();
        let mut report = rig.pass_until(Span::seconds(1)).await;
        while removed(&report) == 0 {
            assert!(rig.world.now() - began < Span::seconds(soonest + 15), "it does not finish");
            rig.world.sleep(Span::seconds(1)).await;
            let before = rig.world.now();
            report = rig.pass_until(Span::ZERO).await;
            assert_eq!((&report.errors, rig.world.now()), (&vec![], before));
        }
        assert!(rig.world.now() - began >= Span::seconds(soonest));
    }
}
