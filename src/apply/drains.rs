//! Taints nodes, looks at them again, and evicts their pods for as long as that makes headway.

use std::collections::BTreeMap;

use super::{Applier, concurrently};
use crate::cluster::Freshness;
use crate::failure::{FailureKind, optional};
use crate::model::{Change, GroupState, Marks, Node, Pod, PodRef, Span, listed};
use crate::plan::drain_rules::{DrainRules, Fate};
use crate::plan::{Drain, NodeStage, recheck};
use crate::report::{Action, Outcome};

const POLL_INTERVAL: Span = Span::seconds(1);
/// A longer delay is counted from the date of the taint, since it may not fit in one pass.
const SHORTEST_SETTLING: Span = Span::seconds(5);
/// With no pod leaving for this long, the drain is left to the next pass.
const PATIENCE: Span = Span::seconds(12);

pub(super) struct Progress<'p> {
    pub drain: &'p Drain,
    /// As last read or written.
    pub node: Node,
    pub pods: Vec<Pod>,
    pub evicted: Vec<PodRef>,
    /// Why the last eviction was put off.
    pub obstacle: Option<String>,
    pub stage: Stage,
}

#[derive(PartialEq)]
pub(super) enum Stage {
    Draining,
    /// A consistent read has shown it tainted and empty.
    Drained,
    Over(Outcome),
}

impl Progress<'_> {
    pub fn into_action(self) -> Action {
        let outcome = match self.stage {
            Stage::Drained => Outcome::Done,
            Stage::Over(outcome) => outcome,
            Stage::Draining => {
                Outcome::InProgress(self.obstacle.unwrap_or_else(|| "the next pass continues it".into()))
            }
        };
        Action { evicted: self.evicted, ..Action::from(self.drain).with(outcome) }
    }

    fn remaining<'a>(&'a self, rules: &'a DrainRules, applier: &Applier) -> impl Iterator<Item = &'a Pod> + use<'a> {
        let now = applier.env.clock.now();
        self.pods.iter().filter(move |pod| !matches!(rules.fate(pod, now), Fate::Ignored | Fate::Own | Fate::Daemon))
    }
}

impl Applier<'_> {
    pub(super) async fn run_drains<'p>(
        &self,
        drains: &'p [Drain],
        nodes: &BTreeMap<&str, &Node>,
        rules: &DrainRules<'_>,
    ) -> Vec<Progress<'p>> {
        let (clock, settings) = (self.env.clock, self.env.settings);
        let mut all = concurrently(drains, async |drain| self.taint(drain, nodes[drain.node.as_str()]).await).await;

        // The scheduler may have chosen a node before it saw the taint.
        let settling = all.iter().filter(|progress| progress.stage == Stage::Draining).map(|progress| {
            match progress.node.removal() {
                Some(removal) if progress.drain.before == NodeStage::Draining => {
                    // The taint's write may have landed long after its date, even a moment ago.
                    let least = settings.node_delete_delay_after_taint.min(SHORTEST_SETTLING);
                    least.max((removal.since + settings.node_delete_delay_after_taint) - clock.now())
                }
                _ => settings.node_delete_delay_after_taint,
            }
        });
        let Some(settling) = settling.max().filter(|wait| *wait <= clock.time_to_spare()) else { return all };
        clock.sleep(settling).await;

        self.look(&mut all, Freshness::Consistent, rules).await;
        let mut was_busy = false;
        let (mut last_count, mut last_headway) = (usize::MAX, clock.now());
        loop {
            let mut busy: Vec<&mut Progress> = all
                .iter_mut()
                .filter(|progress| {
                    progress.stage == Stage::Draining && progress.remaining(rules, self).next().is_some()
                })
                .collect();
            // Each pod has two steps to take: to be evicted, and to stop.
            let steps_left = |pod: &Pod| if pod.stops_by.is_some() { 1 } else { 2 };
            let count = busy.iter().flat_map(|progress| progress.remaining(rules, self)).map(steps_left).sum();
            if count < last_count {
                (last_count, last_headway) = (count, clock.now());
            }
            if busy.is_empty() {
                break;
            }
            concurrently(busy.iter_mut(), async |progress| self.evict_next(progress, rules).await).await;
            if clock.time_to_spare() < POLL_INTERVAL || clock.now() - last_headway > PATIENCE {
                break;
            }
            was_busy = true;
            clock.sleep(POLL_INTERVAL).await;
            self.look(&mut all, Freshness::Cached, rules).await;
        }
        if was_busy {
            self.look(&mut all, Freshness::Consistent, rules).await;
        }
        for progress in all.iter_mut().filter(|progress| progress.stage == Stage::Draining) {
            let names = listed(progress.remaining(rules, self).map(Pod::id));
            if names.is_empty() {
                progress.stage = Stage::Drained;
            } else {
                progress.obstacle.get_or_insert(format!("waiting for {names} to stop"));
            }
        }
        all
    }

    async fn taint<'p>(&self, drain: &'p Drain, node: &Node) -> Progress<'p> {
        let (node, stage) =
            match self.set_marks(node, &drain.marks, |node| recheck::check_node(node, self.env.settings)).await {
                Ok(node) => (node, Stage::Draining),
                Err(setback) => (node.clone(), Stage::Over(setback.into())),
            };
        Progress { drain, node, pods: Vec::new(), evicted: Vec::new(), obstacle: None, stage }
    }

    /// Reads the draining nodes' pods again, and calls off each drain that may not go on.
    async fn look(&self, all: &mut [Progress<'_>], freshness: Freshness, rules: &DrainRules<'_>) {
        let active: Vec<&mut Progress> = all.iter_mut().filter(|progress| progress.stage == Stage::Draining).collect();
        let names: Vec<&str> = active.iter().map(|progress| progress.drain.node.as_str()).collect();
        let pods = self.env.cluster.pods_on(&names, freshness).await;
        concurrently(active, async |progress| {
            let name = &progress.drain.node;
            let seen = match &pods {
                Ok(pods) => optional(self.env.cluster.node(name).await).map(|node| (node, pods)),
                Err(failure) => Err(failure.clone()),
            };
            match seen {
                // Without a look nothing more may be done. The marks stay for the next pass.
                Err(failure) if failure.kind == FailureKind::Halted => {
                    progress.stage = Stage::Over(Outcome::InProgress(failure.message))
                }
                Err(failure) => progress.stage = Stage::Over(failure.into()),
                Ok((Some(node), pods)) if node.uid == progress.node.uid => {
                    progress.node = node;
                    progress.pods = pods.iter().filter(|pod| pod.node() == Some(name)).cloned().collect();
                    let verdict = recheck::check_drain(
                        progress.drain,
                        &progress.node,
                        &progress.pods,
                        rules,
                        self.env.clock.now(),
                        self.env.settings,
                    );
                    if let Err(why) = verdict {
                        self.call_off(progress, Outcome::Skipped(why.message)).await;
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
        let note = if is_released { "the node is back in service" } else { "the next pass resolves its marks" };
        progress.stage = Stage::Over(outcome.with_note(note));
    }

    /// Starts `--scale-down-delay-after-failure` in the groups where a drain failed.
    pub(super) async fn note_failed_drains(&self, all: &[Progress<'_>], nodes: &[Node]) {
        let failed = all.iter().filter(|progress| matches!(progress.stage, Stage::Over(Outcome::Failed(_))));
        let mut ids: Vec<&str> = failed.map(|progress| progress.drain.group.as_str()).collect();
        ids.dedup();
        concurrently(ids, async |id| {
            let Ok(group) = self.env.provider.refresh(id, nodes).await else { return };
            if let Some(stored) = group.state.valid().filter(|_| group.hold.is_none()) {
                let state = GroupState { last_failure: Some(self.env.clock.now()), ..stored.clone() };
                // The failure itself is already reported; without this note it is only tried again sooner.
                let _ = self.write(group, &Change::Remember, &state).await;
            }
        })
        .await;
    }
}
