//! The moves that a group takes part in. A move is stored on the group that gets its new nodes, in
//! the write that asks for them. One that needs no new node is stored on an old node's group.
//!
//! ```text
//! worthwhile ──begin──▶ open ──▶ finished
//!                        ├──purchase_failed──▶ the group gets no move for a while
//!                        └──node_failed──────▶ the old nodes are left alone for a while
//! ```

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model::{Price, ReplaceReason, Span, Timestamp, is_default};

/// Bounds each list, so that all fit the annotation.
pub const MOST_NODES_IN_MOVES: usize = 100;
const MESSAGE_CHARS: usize = 200;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Moves {
    #[serde(skip_serializing_if = "is_default")]
    moves: Vec<Move>,
    #[serde(skip_serializing_if = "is_default")]
    move_retry: Option<Retry>,
    /// By node.
    #[serde(skip_serializing_if = "is_default")]
    node_retries: BTreeMap<String, Retry>,
    /// By node: since when every pass has found a cheaper move for it.
    #[serde(skip_serializing_if = "is_default")]
    worthwhile: BTreeMap<String, Timestamp>,
}

/// Old nodes that give way to new ones, or to the room that other nodes have.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Move {
    pub reason: ReplaceReason,
    /// Nodes of the group that have registered since then are its new nodes.
    pub since: Timestamp,
    /// In the order in which they are drained.
    pub nodes: Vec<OldNode>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub new_nodes: u32,
    /// The new nodes of the moves before it in the same scale-up. They are served first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub after: u32,
    pub pods: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub hourly_saving: Option<Price>,
    /// How many drains have been started for it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub drains: u32,
    /// Since when its next drain has been held up.
    #[serde(default, skip_serializing_if = "is_default")]
    pub held_since: Option<Timestamp>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct OldNode {
    pub name: String,
    pub uid: String,
}

/// The wait after a failure. It doubles with each one.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Retry {
    pub failed_at: Timestamp,
    pub wait: Span,
    pub message: String,
}

#[derive(Clone, Copy)]
struct RetryPolicy {
    first: Span,
    longest: Span,
}

/// Asking a cloud again evicts nothing.
const PURCHASE_RETRIES: RetryPolicy =
    RetryPolicy { first: Span::minutes(15), longest: Span::minutes(4 * 60) };
const NODE_RETRIES: RetryPolicy =
    RetryPolicy { first: Span::minutes(60), longest: Span::minutes(7 * 24 * 60) };

impl Retry {
    fn after(last: Option<&Self>, message: &str, now: Timestamp, policy: RetryPolicy) -> Self {
        let wait = match last {
            // Several moves of one scale-up fail together.
            Some(last) if now < last.until() => last.wait,
            Some(last) => last.wait.doubled(),
            None => policy.first,
        };
        Self {
            failed_at: now,
            wait: wait.clamp(policy.first, policy.longest),
            message: message.chars().take(MESSAGE_CHARS).collect(),
        }
    }

    pub fn until(&self) -> Timestamp {
        self.failed_at + self.wait.min(NODE_RETRIES.longest)
    }

    fn is_old(&self, now: Timestamp, policy: RetryPolicy) -> bool {
        now - self.until() > policy.longest
    }
}

impl Moves {
    pub fn open(&self) -> &[Move] {
        &self.moves
    }

    pub fn begin(&mut self, moves: &[Move]) {
        self.moves.extend_from_slice(moves);
    }

    /// Each one that goes on is given to [`Self::begin`] again.
    pub fn take_open(&mut self) -> Vec<Move> {
        std::mem::take(&mut self.moves)
    }

    /// The last move whose new nodes did not come, unless some have come since.
    pub fn purchase_retry(&self) -> Option<&Retry> {
        self.move_retry.as_ref()
    }

    pub fn purchase_failed(&mut self, message: &str, now: Timestamp) {
        self.move_retry = Some(Retry::after(self.purchase_retry(), message, now, PURCHASE_RETRIES));
    }

    /// A request that never reached the provider, as after a kill, is repeated once with no wait.
    pub fn purchase_lost(&mut self, message: &str, now: Timestamp) {
        let is_first = self
            .purchase_retry()
            .is_none_or(|last| last.failed_at == now && last.wait == Span::ZERO);
        self.purchase_failed(message, now);
        if is_first && let Some(retry) = &mut self.move_retry {
            retry.wait = Span::ZERO;
        }
    }

    /// Forgets a failure from before this scale-up.
    pub fn purchase_arrived(&mut self, asked_at: Timestamp) {
        self.move_retry.take_if(|retry| retry.failed_at <= asked_at);
    }

    pub fn node_retry(&self, node: &str) -> Option<&Retry> {
        self.node_retries.get(node)
    }

    /// `last` is the node's previous failure, which another group may have stored.
    pub fn node_failed(&mut self, node: &str, last: Option<&Retry>, message: &str, now: Timestamp) {
        self.node_retries.insert(node.to_owned(), Retry::after(last, message, now, NODE_RETRIES));
        if self.node_retries.len() > MOST_NODES_IN_MOVES
            && let Some((soonest, _)) = self.node_retries.iter().min_by_key(|(_, it)| it.until())
        {
            self.node_retries.remove(&soonest.clone());
        }
    }

    pub fn forget_old_failures(&mut self, now: Timestamp, has_node: impl Fn(&str) -> bool) {
        self.move_retry.take_if(|retry| retry.is_old(now, PURCHASE_RETRIES));
        self.node_retries.retain(|node, retry| has_node(node) && !retry.is_old(now, NODE_RETRIES));
    }

    pub fn worthwhile(&self) -> &BTreeMap<String, Timestamp> {
        &self.worthwhile
    }

    pub fn set_worthwhile(&mut self, timers: impl IntoIterator<Item = (String, Timestamp)>) {
        self.worthwhile = timers.into_iter().take(MOST_NODES_IN_MOVES).collect();
    }

    pub(super) fn dates(&mut self) -> impl Iterator<Item = &mut Timestamp> {
        let open = self.moves.iter_mut();
        let retries = self.move_retry.iter_mut().chain(self.node_retries.values_mut());
        open.flat_map(|it| std::iter::once(&mut it.since).chain(&mut it.held_since))
            .chain(retries.map(|retry| &mut retry.failed_at))
            .chain(self.worthwhile.values_mut())
    }
}
