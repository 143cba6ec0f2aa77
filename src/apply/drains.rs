//! Taints nodes, reads them again, and evicts their pods for as long as that makes headway.

use std::collections::BTreeSet;

use super::groups::WriteError;
use super::{Applied, Applier, Outcome, PlannedAction, Waited, concurrently};
use crate::kube::Freshness;
use crate::model::{
    Change, DELETION_TAINT, Marks, Node, NodeCause, Pod, PodRef, Span, Timestamp, Why, listed,
};
use crate::plan::drainability::Drainability;
use crate::plan::{Drain, NodeRemoval, NodeStage, validation};
use crate::runtime::failure::{Failure, optional};

const POLL_INTERVAL: Span = Span::seconds(1);
/// With no pod leaving for this long, the drain is left to the next pass.
const LONGEST_STALL: Span = Span::seconds(12);

pub(super) struct Progress<'p> {
    pub drain: &'p Drain,
    /// As last read or written.
    pub node: Node,
    /// When this pass knew that the taint had landed.
    pub taint_seen_at: Timestamp,
    /// The plan removes it once it is drained.
    pub is_to_go: bool,
    pub pods: Vec<Pod>,
    /// The UIDs of the DaemonSet pods that must stop before the node goes.
    pub awaited_daemons: BTreeSet<String>,
    /// This pass has asked for their eviction.
    pub has_asked_daemons: bool,
    /// The UIDs of the pods whose eviction a dry run has allowed.
    pub cleared: BTreeSet<String>,
    pub evicted: Vec<PodRef>,
    /// Why the last eviction was put off.
    pub obstacle: Option<String>,
    /// The server asked for no eviction before then.
    pub retry_at: Option<Timestamp>,
    pub stage: Stage,
    /// The request that ended the drain for this pass.
    pub failure: Option<Failure>,
}

#[derive(PartialEq)]
pub(super) enum Stage {
    Draining,
    /// A consistent read has shown it tainted and empty.
    Drained,
    Over(Outcome),
}

impl Progress<'_> {
    pub fn into_applied(self) -> Applied {
        let has_stopping_pods = self.stage == Stage::Draining
            && self.pods.iter().any(|pod| pod.deletion_timestamp.is_some());
        let outcome = match self.stage {
            Stage::Drained => Outcome::Done,
            Stage::Over(outcome) => outcome,
            Stage::Draining => Outcome::InProgress(
                self.obstacle.unwrap_or_else(|| "the next pass continues the drain".into()),
            ),
        };
        Applied {
            action: PlannedAction::Drain(self.drain.clone()),
            outcome,
            evicted: self.evicted,
            has_stopping_pods,
            failure: self.failure,
        }
    }

    /// This pass has tainted the node or seen its pods, so an end to the pass only pauses the
    /// drain.
    fn has_begun(&self) -> bool {
        self.drain.before != NodeStage::Draining || !self.pods.is_empty()
    }

    pub fn stop(&mut self, error: WriteError) {
        match error {
            WriteError::Stale(what_moved) => self.stage = Stage::Over(Outcome::Skipped(what_moved)),
            WriteError::Failed(failure) => {
                self.stage = Stage::Over(failure.clone().into());
                self.failure = Some(failure);
            }
        }
    }
}

impl Applier<'_> {
    /// Runs the drains of one group.
    pub(super) async fn run_drains<'p>(
        &self,
        drains: &[&'p Drain],
        removal: Option<&NodeRemoval>,
    ) -> Vec<Progress<'p>> {
        let clock = self.env.clock;
        let mut all = concurrently(drains, async |drain| self.taint(drain, removal).await).await;
        self.let_taints_settle(&mut all).await;
        if all.iter().all(|progress| progress.stage != Stage::Draining) {
            return all;
        }

        self.reread(&mut all, Freshness::Consistent).await;
        let active = all.iter_mut().filter(|progress| progress.stage == Stage::Draining);
        concurrently(active, async |progress| self.await_successors(progress).await).await;
        for progress in &mut all {
            progress.awaited_daemons = self.daemons_to_await(progress);
        }
        let mut was_busy = false;
        let mut last_count = usize::MAX;
        let mut last_headway = clock.now();
        loop {
            let mut busy: Vec<&mut Progress> = all
                .iter_mut()
                .filter(|progress| {
                    progress.stage == Stage::Draining && !self.remaining(progress).is_empty()
                })
                .collect();
            // Each pod has two steps to take: to be evicted, and to stop.
            let steps_left = |pod: &Pod| if pod.deletion_timestamp.is_some() { 1 } else { 2 };
            let count =
                busy.iter().flat_map(|progress| self.remaining(progress)).map(steps_left).sum();
            if count < last_count {
                last_count = count;
                last_headway = clock.now();
            }
            if busy.is_empty() {
                break;
            }
            concurrently(busy.iter_mut(), async |progress| self.evict_next(progress).await).await;
            if clock.time_to_spare() < POLL_INTERVAL || clock.now() - last_headway > LONGEST_STALL {
                break;
            }
            if self.env.wait(POLL_INTERVAL).await == Waited::Interrupted {
                break;
            }
            was_busy = true;
            self.reread(&mut all, Freshness::Cached).await;
        }
        if was_busy {
            self.reread(&mut all, Freshness::Consistent).await;
        }
        for progress in all.iter_mut().filter(|progress| progress.stage == Stage::Draining) {
            let names = listed(self.remaining(progress).into_iter().map(Pod::id));
            if names.is_empty() {
                progress.stage = Stage::Drained;
            } else {
                progress.obstacle.get_or_insert(format!("waiting for {names} to stop"));
            }
        }
        // Should this fail, the drain only waits once more when it is resumed.
        let unfinished = all.iter().filter(|progress| progress.stage == Stage::Draining);
        concurrently(unfinished, async |progress| self.confirm_taint(progress).await).await;
        all
    }

    /// The pods that the node still waits for.
    fn remaining<'p>(&self, progress: &'p Progress) -> Vec<&'p Pod> {
        let now = self.env.clock.now();
        let is_workload = |pod: &&Pod| {
            !matches!(
                self.rules.drainability(pod, now),
                Drainability::Ignored | Drainability::Own | Drainability::Daemon
            )
        };
        progress.pods.iter().filter(is_workload).chain(self.awaited_daemons(progress)).collect()
    }

    async fn taint<'p>(&self, drain: &'p Drain, removal: Option<&NodeRemoval>) -> Progress<'p> {
        let mut progress = Progress {
            drain,
            node: self.nodes[drain.node.as_str()].clone(),
            taint_seen_at: self.env.clock.now(),
            is_to_go: removal.is_some_and(|removal| removal.nodes.contains(&drain.node))
                && !self.hosts_this_process(drain),
            pods: Vec::new(),
            awaited_daemons: BTreeSet::new(),
            has_asked_daemons: false,
            cleared: BTreeSet::new(),
            evicted: Vec::new(),
            obstacle: None,
            retry_at: None,
            stage: Stage::Draining,
            failure: None,
        };
        let is_resumed = drain.before == NodeStage::Draining;
        if !is_resumed && self.env.must_finish_early() {
            let note = "the pass was asked to finish early, so a later one starts the drain";
            progress.stage = Stage::Over(Outcome::Skipped(note.into()));
            return progress;
        }
        let check = |node: &Node| {
            validation::check_node(node, drain.removes_unready, self.env.settings)?;
            if is_resumed { check_tainted(node) } else { Ok(()) }
        };
        match self.set_marks(&progress.node, &drain.marks, check).await {
            Ok(node) => progress.node = node,
            Err(error) => progress.stop(error),
        }
        progress.taint_seen_at = self.env.clock.now();
        progress
    }

    /// Whether this process has run on the node since before its taint. The plan leaves a node to
    /// the next pass only when it taints it, and one process may make several plans.
    fn hosts_this_process(&self, drain: &Drain) -> bool {
        let (Some(pod), Some(removal)) = (self.own_pod, &drain.marks.state.removal) else {
            return false;
        };
        pod.node() == Some(&drain.node) && pod.created <= removal.since
    }

    /// Reads the draining nodes' pods again, and calls off each drain that may not go on.
    async fn reread(&self, all: &mut [Progress<'_>], freshness: Freshness) {
        let active: Vec<&mut Progress> =
            all.iter_mut().filter(|progress| progress.stage == Stage::Draining).collect();
        let names: Vec<&str> = active.iter().map(|progress| progress.drain.node.as_str()).collect();
        let read =
            futures::try_join!(self.env.cluster.pods_on(&names, freshness), self.read_levers());
        concurrently(active, async |progress| {
            let name = &progress.drain.node;
            let seen = match &read {
                Ok(read) => optional(self.env.cluster.node(name).await).map(|node| (node, read)),
                Err(failure) => Err(failure.clone()),
            };
            match seen {
                // Without a fresh read nothing more may be done. The marks stay for the next pass.
                Err(failure) if failure.is_cut_off() && progress.has_begun() => {
                    progress.stage = Stage::Over(Outcome::InProgress(failure.message))
                }
                Err(failure) => progress.stop(failure.into()),
                Ok((Some(node), (pods, levers))) if node.uid == progress.node.uid => {
                    progress.node = node;
                    progress.pods =
                        pods.iter().filter(|pod| pod.node() == Some(name)).cloned().collect();
                    let verdict = validation::check_drain(
                        progress.drain,
                        &progress.node,
                        &progress.pods,
                        &self.rules,
                        self.env.clock.now(),
                        self.env.settings,
                    )
                    .and_then(|()| self.check_drain_levers(levers, progress.drain, &progress.node));
                    if let Err(why) = verdict {
                        self.call_off(progress, Outcome::Skipped(why.message())).await;
                    }
                }
                Ok(_) => progress.stage = Stage::Over(Outcome::Skipped("the node is gone".into())),
            }
        })
        .await;
    }

    /// Returns the node to service.
    pub(super) async fn call_off(&self, progress: &mut Progress<'_>, outcome: Outcome) {
        // Without our record the marks cannot be told from other people's.
        let is_released = progress.node.state.valid().is_some()
            && self.set_marks(&progress.node, &Marks::default(), |_| Ok(())).await.is_ok();
        let note = if is_released {
            "the node is back in service"
        } else {
            "the next pass deals with the node's taint and cordon"
        };
        progress.stage = Stage::Over(outcome.with_note(note));
    }

    /// Starts `--scale-down-delay-after-failure` if a drain failed, unless for a server's passing
    /// trouble.
    pub(super) async fn note_failed_drains(&self, id: &str, all: &[Progress<'_>]) {
        let has_failed = |progress: &Progress| {
            matches!(progress.stage, Stage::Over(Outcome::Failed(_)))
                && !progress.failure.as_ref().is_some_and(Failure::is_transient)
        };
        if !all.iter().any(has_failed) {
            return;
        }
        let Ok(group) = self.env.provider.refresh(id, &self.snapshot.nodes).await else { return };
        if let Some(stored) = group.state.valid()
            && group.hold.is_none()
        {
            let mut state = stored.clone();
            state.cooldowns.scale_down_failed(self.env.clock.now());
            // The failure itself is already reported; without this note it is only tried again
            // sooner.
            let _ = self.write(group, &Change::Remember, &state).await;
        }
    }
}

/// Writing a drain's marks again must not put back a taint that someone has taken off.
pub(super) fn check_tainted(node: &Node) -> Result<(), Why> {
    if node.has_taint(DELETION_TAINT) { Ok(()) } else { Err(NodeCause::TaintRemoved.into()) }
}
