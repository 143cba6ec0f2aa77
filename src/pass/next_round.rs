//! Whether a pass goes on with another round, and when. This decides only when to look again: the
//! planner decides what the round does.

use std::collections::BTreeSet;
use std::time::Duration;

use super::act::Acted;
use crate::apply::{Applied, Environment, Outcome, PlannedAction, Waited};
use crate::model::{Node, NodeGroup, PastDrain, Placement, Pod, Reason, Snapshot, Span, Timestamp};
use crate::plan::validation;

/// The lock is free for at least this long, so that a command that waits for it gets its turn.
const SHORTEST_PAUSE: Span = Span::seconds(1);
/// Reading and planning take at most one part in so many of the time.
const READING_PARTS: u32 = 3;
/// Between looks at a group whose controller has yet to act on a removal.
const CONTROLLER_PAUSES: [Span; 3] = [Span::seconds(1), Span::seconds(2), Span::seconds(4)];

/// When a round began to read the cluster, and how long it took to read and plan.
#[derive(Clone, Copy)]
pub(super) struct Reading {
    began: Duration,
    took: Duration,
}

impl Reading {
    pub fn begin(env: Environment) -> Self {
        Self { began: stopwatch(env), took: Duration::ZERO }
    }

    pub fn end(self, env: Environment) -> Self {
        let took = stopwatch(env).saturating_sub(self.began);
        if let Some(context) = env.clock.context() {
            context.note_reading_time(took);
        }
        Self { took, ..self }
    }

    /// How long the next reading must wait to keep within [`READING_PARTS`].
    fn time_until_next(self, now: Duration) -> Span {
        let left = (self.began + self.took * READING_PARTS).saturating_sub(now);
        Span::millis(left.as_millis() as i64)
    }
}

/// What a round leaves for the one that is to follow it.
pub(super) struct NextRound {
    reading: Reading,
    /// The groups with a node that is due, and waits only for other removals.
    held_back: BTreeSet<String>,
    /// The groups that have just lost nodes.
    shrunk: BTreeSet<String>,
    drains: Option<PastDrain>,
    nodes: Vec<Node>,
}

impl NextRound {
    /// There is one only if a node waits for a slot, and a slot is free or about to be. Whatever
    /// went wrong is left to the next pass.
    pub fn after(
        acted: &Acted,
        reading: Reading,
        nodes: Vec<Node>,
        now: Timestamp,
    ) -> Option<Self> {
        let actions = &acted.results.actions;
        let waiting =
            acted.last.nodes.iter().filter(|node| node.why.reason == Reason::ParallelismLimit);
        let held_back: BTreeSet<String> = waiting.filter_map(|node| node.group.clone()).collect();
        let shrunk: BTreeSet<String> = actions.iter().filter_map(shrunk_group).collect();
        let frees_a_slot =
            !shrunk.is_empty() || actions.iter().any(|applied| applied.has_stopping_pods);
        if held_back.is_empty() || !frees_a_slot || actions.iter().any(has_failed) {
            return None;
        }
        let removals = actions.iter().filter_map(|applied| match &applied.action {
            PlannedAction::Drain(drain) => drain.marks.state.removal.as_ref(),
            _ => None,
        });
        Some(Self { reading, held_back, shrunk, drains: PastDrain::of(removals, now), nodes })
    }

    /// Waits until the round may begin. Returns false if the pass must end instead.
    pub async fn await_start(&self, env: Environment<'_>) -> bool {
        let mut pause = SHORTEST_PAUSE.max(self.reading.time_until_next(stopwatch(env)));
        if !self.shrunk.is_empty() {
            pause = pause.max(env.settings.scale_down_delay_after_delete);
        }
        self.pause(env, pause).await
    }

    /// Waits for the groups that have just shrunk, which takes far smaller reads than a round.
    /// Returns whether any group with a waiting node can take another removal.
    pub async fn await_groups(&self, env: Environment<'_>) -> bool {
        let mut is_any_ready = !self.held_back.is_subset(&self.shrunk);
        let mut unsettled: Vec<&String> = self.held_back.intersection(&self.shrunk).collect();
        let mut pauses = CONTROLLER_PAUSES.into_iter();
        loop {
            let reads = unsettled.iter().map(|id| env.provider.refresh(id, &self.nodes));
            let groups = futures::future::join_all(reads).await;
            let states: Vec<Readiness> = groups
                .iter()
                .map(|group| group.as_ref().map_or(Readiness::Busy, readiness))
                .collect();
            is_any_ready |= states.contains(&Readiness::Ready);
            if is_any_ready {
                return true;
            }
            let looked_at = unsettled.into_iter().zip(states);
            unsettled = looked_at
                .filter(|(_, state)| *state == Readiness::Soon)
                .map(|(id, _)| id)
                .collect();
            match pauses.next() {
                Some(pause) if !unsettled.is_empty() && self.pause(env, pause).await => {}
                _ => return false,
            }
        }
    }

    /// Whether the scheduler has yet to try a pod that replaces an evicted one. The planner keeps
    /// no room for such a pod, and could drain the node that it needs.
    pub fn awaits_scheduler(&self, snapshot: &Snapshot) -> bool {
        let Some(drains) = &self.drains else { return false };
        let is_replacement =
            |pod: &Pod| pod.created >= drains.from && drains.workloads.contains(&pod.workload());
        let pods = snapshot.workloads.pods.iter();
        pods.filter(|pod| pod.placement == Placement::Unjudged).any(is_replacement)
    }

    /// Returns false, and does not wait, if that would leave no time to read the cluster.
    async fn pause(&self, env: Environment<'_>, pause: Span) -> bool {
        let needed = pause.to_duration() + self.reading.took;
        needed < env.clock.time_to_spare().to_duration() && env.wait(pause).await == Waited::InFull
    }
}

/// When a group can take another removal.
#[derive(Clone, Copy, PartialEq)]
enum Readiness {
    Ready,
    /// Once its controller has acted on the last one, which takes moments.
    Soon,
    /// Not in this pass. A cloud takes long to delete a machine, and counts every read.
    Busy,
}

fn readiness(group: &NodeGroup) -> Readiness {
    let is_requested =
        |id: &str| group.state.valid().is_some_and(|state| state.deletion.is_requested(id));
    let has_acted = !group.live().any(|instance| is_requested(&instance.id))
        && validation::check_settled(group).is_ok();
    if group.deletion_wait.is_some() {
        Readiness::Busy
    } else if has_acted {
        Readiness::Ready
    } else if group.capabilities().deletes_by_id {
        Readiness::Busy
    } else {
        Readiness::Soon
    }
}

fn shrunk_group(applied: &Applied) -> Option<String> {
    match (&applied.action, &applied.outcome) {
        (PlannedAction::Removal(removal), Outcome::Done) => Some(removal.group.clone()),
        _ => None,
    }
}

fn has_failed(applied: &Applied) -> bool {
    applied.failure.is_some() || matches!(applied.outcome, Outcome::Failed(_))
}

/// The time since some fixed moment. The API server's clock has only whole seconds.
fn stopwatch(env: Environment) -> Duration {
    match env.clock.context() {
        Some(context) => context.elapsed(),
        None => (env.clock.now() - Timestamp::default()).to_duration(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_reading_delays_the_next_by_what_the_round_has_not_used_anyway() {
        let reading = Reading { began: Duration::from_secs(10), took: Duration::from_secs(4) };
        let pause_at = |second| reading.time_until_next(Duration::from_secs(second));
        assert_eq!([19, 22, 30].map(pause_at), [3, 0, 0].map(Span::seconds));
    }
}
