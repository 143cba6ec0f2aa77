//! The watcher beside the real planner. Times are in milliseconds.

use std::time::Duration;

use autoscale::model::{Placement, Pod, PodShape, Reason, Why};
use autoscale::report::{Outcome, PassStatus, Report};
use autoscale::settings::Settings;
use autoscale::watch::{Next, Watcher};

use crate::support::builder::{SMALL, SnapshotBuilder, daemon, pod, settings};

const END: u64 = 600_000;

struct Watched {
    cluster: SnapshotBuilder,
    yaml: &'static str,
    settings: Settings,
    watcher: Watcher,
    now: Duration,
}

fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

fn fitting() -> PodShape {
    pod("shop", "cpu=3")
}

fn huge() -> PodShape {
    pod("huge", "cpu=100")
}

impl Watched {
    /// With its first pass running.
    fn starting(yaml: &'static str) -> Self {
        let mut cluster = SnapshotBuilder::new();
        cluster.add_group("web", 1, SMALL);
        cluster.fill("web");
        let watcher = Watcher::new(ms(END));
        Self { cluster, yaml, settings: settings(yaml), watcher, now: Duration::ZERO }
    }

    /// Ten seconds after a first pass that found nothing to do.
    fn idle(yaml: &'static str) -> Self {
        let mut watched = Self::starting(yaml);
        watched.read(0);
        watched.end_pass();
        watched.now = ms(10_000);
        watched
    }

    /// The watch does not tell of it.
    fn add_unnoticed(&mut self, shape: PodShape) -> Pod {
        self.cluster.add_pod(Placement::Unschedulable, shape).clone()
    }

    fn add(&mut self, shape: PodShape) -> Pod {
        let pod = self.add_unnoticed(shape);
        self.notice(&pod);
        pod
    }

    fn notice(&mut self, pod: &Pod) {
        self.watcher.pod_changed(self.now, pod, &self.settings);
    }

    /// How long until the next pass, if there is to be one.
    fn wait(&self) -> Option<u64> {
        match self.watcher.next(self.now) {
            Next::Pass => Some(0),
            Next::WaitUntil(time) if time < ms(END) => Some((time - self.now).as_millis() as u64),
            Next::WaitUntil(_) | Next::Exit => None,
        }
    }

    fn begin_pass(&mut self) {
        self.now += ms(self.wait().expect("no pass is due"));
        assert_eq!(self.watcher.next(self.now), Next::Pass);
        self.watcher.pass_began(self.now);
    }

    fn read(&mut self, millis: u64) {
        self.now += ms(millis);
        self.watcher.pass_read(self.now, &self.cluster.0.workloads.pods, &self.settings);
        self.watcher.reading_ended(self.now);
    }

    fn report(&self) -> Report {
        Report::of_dry_run(self.cluster.0.now, self.cluster.plan(self.yaml).0)
    }

    fn end_pass(&mut self) {
        self.watcher.pass_ended(self.now, &self.report());
    }

    fn end_pass_as(&mut self, status: PassStatus) {
        let why = Why::new(Reason::PassFailed, "");
        let report = Report::without_plan(self.cluster.0.now, false, status, why);
        self.watcher.pass_ended(self.now, &report);
    }

    fn pass(&mut self) {
        self.begin_pass();
        self.read(100);
        self.end_pass();
    }
}

#[test]
fn without_a_new_pod_it_only_waits_for_its_end() {
    let watched = Watched::idle("");
    assert_eq!(watched.watcher.next(watched.now), Next::WaitUntil(ms(END)));
    assert_eq!(watched.watcher.next(ms(END)), Next::Exit);
}

#[test]
fn no_pass_starts_after_the_end() {
    let mut watched = Watched::idle("");
    watched.now = ms(END - 100);
    watched.add(fitting());
    assert_eq!(watched.watcher.next(watched.now), Next::WaitUntil(ms(END)));
    assert_eq!(watched.watcher.next(ms(END + 500)), Next::Exit);
}

#[test]
fn a_burst_is_gathered_until_it_is_quiet_or_two_seconds_old() {
    let mut watched = Watched::idle("");
    let mut waits = Vec::new();
    for _ in 0..9 {
        watched.add(fitting());
        waits.extend(watched.wait());
        watched.now += ms(250);
    }
    assert_eq!(waits, [300, 300, 300, 300, 300, 300, 300, 250, 0]);
    watched.pass();
    assert_eq!(watched.wait(), None);
}

#[test]
fn the_scheduler_trying_again_neither_delays_a_pass_nor_starts_another() {
    let mut watched = Watched::idle("");
    let pods = [watched.add(fitting()), watched.add(huge())];
    watched.now += ms(200);
    watched.notice(&pods[0]);
    assert_eq!(watched.wait(), Some(100));
    watched.pass();
    watched.now += ms(120_000);
    for pod in &pods {
        watched.notice(pod);
    }
    assert_eq!(watched.wait(), None);
}

#[test]
fn a_pod_that_needs_no_node_any_more_starts_no_pass() {
    let changes: [fn(&mut Pod); 3] = [
        |pod| pod.placement = Placement::Nominated("web-1".into()),
        |pod| pod.placement = Placement::Bound("web-1".into()),
        |pod| pod.deletion_timestamp = Some(pod.created),
    ];
    let mut watched = Watched::idle("");
    for change in changes {
        let mut pod = watched.add(fitting());
        change(&mut pod);
        watched.notice(&pod);
        assert_eq!(watched.wait(), None);
    }
    let pod = watched.add(fitting());
    watched.watcher.pod_left(&pod.uid);
    watched.add(daemon("agent", "cpu=1"));
    assert_eq!(watched.wait(), None);

    watched.add(fitting());
    watched.watcher.pods_listed(watched.now, &[], &watched.settings);
    assert_eq!(watched.wait(), None);
}

#[test]
fn a_pod_without_a_verdict_counts_only_if_its_scheduler_is_bypassed() {
    for (yaml, wait) in [("", None), ("bypassed-scheduler-names: default-scheduler", Some(300))] {
        let mut watched = Watched::idle(yaml);
        let pod = watched.cluster.add_pod(Placement::Unjudged, fitting()).clone();
        watched.notice(&pod);
        assert_eq!(watched.wait(), wait);
    }
}

#[test]
fn more_pods_of_a_kind_that_gets_no_node_start_no_pass_for_a_minute() {
    for refused in [huge(), PodShape { priority: -100, ..fitting() }] {
        let mut watched = Watched::idle("");
        watched.add(refused.clone());
        watched.begin_pass();
        watched.read(100);
        watched.add(refused.clone());
        watched.end_pass();
        watched.now += ms(59_000);
        watched.add(refused.clone());
        assert_eq!(watched.wait(), None);

        let other = watched.add(fitting());
        assert_eq!(watched.wait(), Some(300));
        watched.watcher.pod_left(&other.uid);
        watched.now += ms(1000);
        watched.add(refused);
        assert_eq!(watched.wait(), Some(300));
    }
}

#[test]
fn one_more_pod_of_a_kind_that_was_served_gets_a_pass() {
    let mut watched = Watched::idle("");
    watched.add(fitting());
    watched.pass();
    watched.add(fitting());
    assert_eq!(watched.wait(), Some(300));
}

#[test]
fn a_pod_is_compared_with_what_the_pass_read_whichever_came_first() {
    // The list is ahead of the watch.
    let mut watched = Watched::starting("");
    let pod = watched.add_unnoticed(fitting());
    watched.read(100);
    watched.notice(&Pod { placement: Placement::Unjudged, ..pod.clone() });
    watched.notice(&pod);
    watched.end_pass();
    assert_eq!(watched.wait(), None);

    // The list is behind it.
    let mut watched = Watched::idle("");
    let pod = watched.add(fitting());
    watched.cluster.0.workloads.pods.pop();
    watched.pass();
    watched.cluster.0.workloads.pods.push(pod);
    watched.pass();
    assert_eq!(watched.wait(), None);
}

#[test]
fn a_later_list_of_the_same_pass_serves_no_pod() {
    let mut watched = Watched::starting("");
    watched.read(100);
    watched.add(fitting());
    watched.read(1000);
    watched.end_pass();
    assert_eq!(watched.wait(), Some(0));
}

#[test]
fn a_pod_that_went_while_the_watch_was_broken_is_given_up() {
    let mut watched = Watched::idle("");
    watched.add(fitting());
    watched.cluster.0.workloads.pods.pop();
    for _ in 0..3 {
        watched.pass();
    }
    assert_eq!(watched.wait(), None);
}

#[test]
fn a_pod_is_not_forgotten_while_passes_stand_back_or_fail() {
    for (status, reads) in
        [(PassStatus::StoodBack, false), (PassStatus::Failed, false), (PassStatus::Failed, true)]
    {
        let mut watched = Watched::idle("");
        watched.add(fitting());
        let mut waits = Vec::new();
        for _ in 0..5 {
            watched.begin_pass();
            if reads {
                watched.read(100);
            }
            watched.end_pass_as(status);
            waits.extend(watched.wait());
        }
        assert_eq!(waits, [1000, 2000, 4000, 8000, 8000]);
        watched.pass();
        assert_eq!(watched.wait(), None);

        watched.add(fitting());
        watched.begin_pass();
        watched.end_pass_as(status);
        assert_eq!(watched.wait(), Some(1000));
    }
}

#[test]
fn a_failed_pass_is_not_repeated_while_no_pod_waits() {
    let mut watched = Watched::starting("");
    watched.read(100);
    watched.end_pass_as(PassStatus::Failed);
    assert_eq!(watched.wait(), None);
}

#[test]
fn a_scale_up_that_did_not_go_through_gets_another_pass() {
    for (outcome, wait) in [(Outcome::Done, None), (Outcome::Skipped(String::new()), Some(1000))] {
        let mut watched = Watched::idle("");
        watched.add(fitting());
        watched.begin_pass();
        watched.read(100);
        let mut report = watched.report();
        report.actions[0].result = Some(outcome);
        watched.watcher.pass_ended(watched.now, &report);
        assert_eq!(watched.wait(), wait);
    }
}

#[test]
fn a_pod_that_was_too_young_gets_a_pass_once_it_is_old_enough() {
    let mut watched = Watched::idle("new-pod-scale-up-delay: 20s");
    let now = watched.cluster.0.now;
    watched.add(fitting());
    watched.cluster.0.workloads.pods.last_mut().unwrap().created = now;
    watched.begin_pass();
    watched.read(100);
    watched.now += ms(5000);
    watched.end_pass();
    assert_eq!(watched.wait(), Some(15_000));
    watched.cluster.wait(1);
    watched.pass();
    assert_eq!(watched.wait(), None);
}

#[test]
fn a_stream_of_pods_keeps_it_reading_for_a_third_of_the_time() {
    for read_time in [10, 500, 2000, 7000] {
        let mut watched = Watched::idle("");
        // Idle time buys little.
        let stream_began = ms(300_000);
        watched.now = stream_began;
        let mut passes = 0;
        watched.add(fitting());
        while watched.wait().is_some() {
            watched.begin_pass();
            let allowance = (watched.now - stream_began + ms(10_000)) / 3;
            assert!(ms(passes * read_time.max(500)) <= allowance, "{read_time}: {passes}");
            watched.read(read_time);
            watched.add(fitting());
            let mut report = watched.report();
            report.pending_pods.clear();
            watched.watcher.pass_ended(watched.now, &report);
            passes += 1;
        }
        assert!(passes >= 300_000 / 3 / read_time.max(500), "{read_time}: {passes}");
    }
}

#[test]
fn a_running_pass_finishes_early_only_for_a_pod_that_it_has_not_read() {
    let mut watched = Watched::starting("");
    watched.add(fitting());
    assert_eq!(watched.watcher.finish_early_at(), None);
    watched.read(1000);
    assert_eq!(watched.watcher.finish_early_at(), None);
    watched.now = ms(5000);
    watched.add(fitting());
    assert_eq!(watched.watcher.finish_early_at(), Some(ms(5300)));
}

#[test]
fn a_later_pass_finishes_early_at_the_end_and_not_before_the_next_may_read() {
    let mut watched = Watched::idle("");
    watched.add(fitting());
    watched.begin_pass();
    watched.read(7000);
    assert_eq!(watched.watcher.finish_early_at(), Some(ms(END)));
    watched.add(fitting());
    assert_eq!(watched.watcher.finish_early_at(), Some(ms(300 + 3 * 7000)));
}
