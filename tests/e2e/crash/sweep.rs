//! Cuts a run at each of its writes in turn, and expects the same ending as the clean run's.
//!
//! Each cut needs the cluster built again, so only a sample is tried unless `CRASH_POINTS=all`.

use std::fmt::Debug;
use std::process::Command;
use std::sync::{Arc, Mutex};

use crate::support::cluster::TestCluster;
use crate::support::http::Request;
use crate::support::kubelet;
use crate::support::proxy::Fault;
use crate::support::run::{Run, Running, signal};

/// So long that no renewal comes between the writes, and shorter than the time between passes.
const LEASE: &str = "--leader-elect-lease-duration=150s";
const MINUTES_BETWEEN_PASSES: u64 = 4;
const MOST_PASSES: usize = 8;
/// Odd, so that the sample alternates between the two kinds of [`Cut`].
const SAMPLE_STRIDE: usize = 5;

/// A cluster in which the next passes have one job to do.
pub trait Scenario {
    /// Sizes, machines created and deleted, pods killed, and marks left behind.
    type Ending: Debug + PartialEq;

    fn cluster(&self) -> &TestCluster;

    fn command(&self) -> Command;

    /// Shows `interrupter` every request to every server that a pass writes to.
    fn watch_requests(&self, interrupter: Interrupter) {
        self.cluster().proxy.intercept(move |request| interrupter.inspect(request));
    }

    /// Plays the provider until it has nothing left to do, waits for the pods, and lets `minutes`
    /// go by.
    fn settle(&self, minutes: u64);

    fn ending(&self) -> Self::Ending;
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Cut {
    /// The process is killed with the write unsent, which is also just after the write before it.
    KillBefore,
    /// The write lands, and the pass goes on without knowing.
    LoseReply,
}

/// What a write does to which object, and how many like it came before.
type Write = (String, usize);

#[derive(Clone, Default)]
pub struct Interrupter(Arc<Mutex<Progress>>);

#[derive(Default)]
struct Progress {
    writes: Vec<Write>,
    target: Option<(Write, Cut)>,
    is_killing: bool,
}

impl Interrupter {
    /// Answers only with [`Fault::Hang`] or [`Fault::LoseReply`].
    pub fn inspect(&self, request: &Request) -> Option<Fault> {
        let mut progress = self.0.lock().unwrap();
        if progress.is_killing {
            return Some(Fault::Hang);
        }
        let name = name_of_write(request)?;
        let write =
            (name.clone(), progress.writes.iter().filter(|(earlier, _)| *earlier == name).count());
        progress.writes.push(write.clone());
        let (_, cut) = progress.target.take_if(|(target, _)| *target == write)?;
        progress.is_killing = cut == Cut::KillBefore;
        Some(if progress.is_killing { Fault::Hang } else { Fault::LoseReply })
    }
}

/// Pods, Events and the Machines of real controllers have random names, which are left out. Signing
/// in is no write.
fn name_of_write(request: &Request) -> Option<String> {
    let path = request.path.split('?').next().unwrap();
    let object = ["/eviction", "/events", "/machines/", "/pods/"]
        .into_iter()
        .find(|kind| path.contains(kind))
        .unwrap_or(path);
    (request.method != "GET" && !path.ends_with("/token"))
        .then(|| format!("{} {object}", request.method))
}

/// Returns the clean run's ending, for the caller to judge. `build` must make the same scenario
/// each time.
pub fn sweep<S: Scenario>(build: impl Fn() -> S) -> S::Ending {
    let (scenario, interrupter) = (build(), Interrupter::default());
    scenario.watch_requests(interrupter.clone());
    let mut writes = Vec::new();
    for passes in 1.. {
        assert!(passes <= MOST_PASSES, "the clean run does not come to rest");
        if pass(&scenario, &interrupter).exits(0).actions().is_empty() {
            break;
        }
        writes = interrupter.0.lock().unwrap().writes.clone();
    }
    let expected = scenario.ending();
    drop(scenario);
    assert!(!writes.is_empty(), "the scenario gave the pass nothing to do");

    // Nothing reads an Event back, so the first stands for all.
    writes.retain(|(name, earlier)| !name.ends_with("/events") || *earlier == 0);
    // Writes go side by side, so their order differs between runs.
    writes.sort();
    let points =
        writes.iter().flat_map(|write| [(write, Cut::KillBefore), (write, Cut::LoseReply)]);
    let chosen: Vec<_> = points.step_by(stride()).collect();
    for (write, cut) in &chosen {
        recover_from(&build(), write, *cut, &expected);
    }
    println!(
        "tried {} of {} crash points in these writes: {writes:#?}",
        chosen.len(),
        2 * writes.len()
    );
    expected
}

fn stride() -> usize {
    match std::env::var("CRASH_POINTS").as_deref() {
        Ok("all") => 1,
        Ok(other) => panic!("CRASH_POINTS is {other}; it must be `all`, or unset"),
        Err(_) => SAMPLE_STRIDE,
    }
}

fn recover_from<S: Scenario>(scenario: &S, write: &Write, cut: Cut, expected: &S::Ending) {
    let interrupter = Interrupter(Arc::new(Mutex::new(Progress {
        target: Some((write.clone(), cut)),
        ..Progress::default()
    })));
    scenario.watch_requests(interrupter.clone());
    let mut history = Vec::new();
    for _ in 0..MOST_PASSES {
        let was_cut = interrupter.0.lock().unwrap().target.is_none();
        let run = pass(scenario, &interrupter);
        history.push((run.code, run.actions(), run.errors()));
        if was_cut
            && run.code == Some(0)
            && run.actions().is_empty()
            && scenario.ending() == *expected
        {
            return;
        }
    }
    assert_eq!(scenario.ending(), *expected, "{cut:?} at {write:?}: {history:#?}");
    panic!("{cut:?} at {write:?} never happened, or the passes do not come to rest: {history:#?}");
}

fn pass(scenario: &impl Scenario, interrupter: &Interrupter) -> Run {
    let running = Running::start(scenario.command().arg(LEASE));
    let mut process = Some(running.id());
    let run = running.finish(|| {
        kubelet::tick(&scenario.cluster().kube);
        if let Some(process) = process.take_if(|_| interrupter.0.lock().unwrap().is_killing) {
            signal(process, "KILL");
        }
    });
    interrupter.0.lock().unwrap().is_killing = false;
    scenario.settle(MINUTES_BETWEEN_PASSES);
    run
}
