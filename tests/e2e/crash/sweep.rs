//! Cuts a run at each of its writes in turn, and expects the same ending as the clean run's.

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

/// A cluster in which the next passes have one job to do.
pub trait Scene {
    /// Sizes, machines created and deleted, pods killed, and marks left behind.
    type Ending: Debug + PartialEq;

    fn cluster(&self) -> &TestCluster;

    fn command(&self) -> Command;

    /// Shows `interrupter` every request to every server that a pass writes to.
    fn watch_requests(&self, interrupter: Interrupter) {
        self.cluster().proxy.meddle(move |request| interrupter.inspect(request));
    }

    /// Plays the provider until it has nothing left to do, waits for the pods, and lets `minutes` go by.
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
    aim: Option<(Write, Cut)>,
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
        let write = (name.clone(), progress.writes.iter().filter(|(earlier, _)| *earlier == name).count());
        progress.writes.push(write.clone());
        let (_, cut) = progress.aim.take_if(|(aim, _)| *aim == write)?;
        progress.is_killing = cut == Cut::KillBefore;
        Some(if progress.is_killing { Fault::Hang } else { Fault::LoseReply })
    }
}

/// Pods and Events have random names, which are left out. Signing in is no write.
fn name_of_write(request: &Request) -> Option<String> {
    let path = request.path.split('?').next().unwrap();
    let object = ["/eviction", "/events"].into_iter().find(|kind| path.contains(kind)).unwrap_or(path);
    (request.method != "GET" && !path.ends_with("/token")).then(|| format!("{} {object}", request.method))
}

/// Returns the clean run's ending, for the caller to judge. `build` must make the same scene each time.
pub fn sweep<S: Scene>(build: impl Fn() -> S) -> S::Ending {
    let (scene, interrupter) = (build(), Interrupter::default());
    scene.watch_requests(interrupter.clone());
    let mut writes = Vec::new();
    for passes in 1.. {
        assert!(passes <= MOST_PASSES, "the clean run does not come to rest");
        if pass(&scene, &interrupter).exits(0).actions().is_empty() {
            break;
        }
        writes = interrupter.0.lock().unwrap().writes.clone();
    }
    let expected = scene.ending();
    drop(scene);
    assert!(!writes.is_empty(), "the scene gave the pass nothing to do");

    // Nothing reads an Event back, so the first stands for all.
    writes.retain(|(name, earlier)| !name.ends_with("/events") || *earlier == 0);
    for write in &writes {
        for cut in [Cut::KillBefore, Cut::LoseReply] {
            recover_from(&build(), write, cut, &expected);
        }
    }
    println!("cut {} writes in two ways each: {writes:#?}", writes.len());
    expected
}

fn recover_from<S: Scene>(scene: &S, write: &Write, cut: Cut, expected: &S::Ending) {
    let interrupter =
        Interrupter(Arc::new(Mutex::new(Progress { aim: Some((write.clone(), cut)), ..Progress::default() })));
    scene.watch_requests(interrupter.clone());
    let mut story = Vec::new();
    for _ in 0..MOST_PASSES {
        let was_cut = interrupter.0.lock().unwrap().aim.is_none();
        let run = pass(scene, &interrupter);
        story.push((run.code, run.actions(), run.errors()));
        if was_cut && run.code == Some(0) && run.actions().is_empty() && scene.ending() == *expected {
            return;
        }
    }
    assert_eq!(scene.ending(), *expected, "{cut:?} at {write:?}: {story:#?}");
    panic!("{cut:?} at {write:?} never happened, or the passes do not come to rest: {story:#?}");
}

fn pass(scene: &impl Scene, interrupter: &Interrupter) -> Run {
    let running = Running::start(scene.command().arg(LEASE));
    let mut process = Some(running.id());
    let run = running.finish(|| {
        kubelet::tick(&scene.cluster().kube);
        if let Some(process) = process.take_if(|_| interrupter.0.lock().unwrap().is_killing) {
            signal(process, "KILL");
        }
    });
    interrupter.0.lock().unwrap().is_killing = false;
    scene.settle(MINUTES_BETWEEN_PASSES);
    run
}
