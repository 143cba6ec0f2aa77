//! The wait between a node's taint and the read of its pods. The scheduler may have chosen the node
//! before it saw the taint.
//!
//! The date of a taint proves nothing, as its write may have landed much later, even a moment ago.
//! A `progressAt` after that date does: only a pass that has seen the taint writes one.

use super::drains::{Progress, Stage, check_tainted};
use super::groups::WriteError;
use super::{Applier, Outcome, Waited, concurrently};
use crate::model::{Node, Span, Timestamp};
use crate::plan::NodeStage;

/// A longer delay is counted from the date of the taint, since it may not fit in one pass.
const SHORTEST_SETTLING: Span = Span::seconds(5);
/// Times are rounded down to this.
const RESOLUTION: Span = Span::seconds(1);

impl Applier<'_> {
    /// Waits until the taints are old enough. A drain for which it cannot wait is left to a later
    /// pass.
    pub(super) async fn let_taints_settle(&self, all: &mut [Progress<'_>]) {
        let active = all.iter_mut().filter(|progress| progress.stage == Stage::Draining);
        let unsettled: Vec<&mut Progress> =
            active.filter(|progress| self.settling_left(progress) > Span::ZERO).collect();
        let Some(settling) = unsettled.iter().map(|progress| self.settling_left(progress)).max()
        else {
            return;
        };
        if settling <= self.env.clock.time_to_spare()
            && self.env.wait(settling).await == Waited::InFull
        {
            return;
        }
        concurrently(unsettled, async |progress| {
            match self.confirm_taint(progress).await {
                // Passes that all end like this would never finish the drain.
                Err(error) if progress.drain.before == NodeStage::Draining => progress.stop(error),
                _ => {
                    progress.stage =
                        Stage::Over(Outcome::InProgress("the next pass continues the drain".into()))
                }
            }
        })
        .await;
    }

    fn settling_left(&self, progress: &Progress) -> Span {
        let (now, delay) = (self.env.clock.now(), self.env.settings.node_delete_delay_after_taint);
        // As it was read, since this pass may have moved `progressAt` on.
        let node = self.nodes[progress.drain.node.as_str()];
        let Some(removal) = node.removal() else { return delay };
        let least = delay.min(SHORTEST_SETTLING);
        let since_seen = taint_seen_at(node)
            .map_or(least, |seen_at| least.min((seen_at + RESOLUTION + least) - now));
        since_seen.max((removal.since + delay) - now)
    }

    /// Stores that the taint has been seen, so that whoever resumes the drain need not wait again.
    pub(super) async fn confirm_taint(&self, progress: &Progress<'_>) -> Result<(), WriteError> {
        let has_delay = self.env.settings.node_delete_delay_after_taint > Span::ZERO;
        if !has_delay || taint_seen_at(&progress.node).is_some() {
            return Ok(());
        }
        let mut marks = progress.node.marks();
        let Some(removal) = &mut marks.state.removal else { return Ok(()) };
        removal.progress_at = progress.taint_seen_at.max(removal.since + RESOLUTION);
        self.set_marks(&progress.node, &marks, check_tainted).await.map(drop)
    }
}

fn taint_seen_at(node: &Node) -> Option<Timestamp> {
    let removal = node.removal()?;
    (removal.progress_at > removal.since).then_some(removal.progress_at)
}
