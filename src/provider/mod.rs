//! Whoever makes and deletes the machines.

pub mod azure;
pub mod cluster_api;

use async_trait::async_trait;

use crate::model::{Change, GroupState, Inventory, Node, NodeGroup, Problem, Quota};
use crate::runtime::failure::Fallible;

#[async_trait(?Send)]
pub trait Provider {
    /// Every group, its instances matched to these nodes. A fault in one group must not hide the rest.
    async fn observe(&self, nodes: &[Node]) -> Fallible<Inventory>;

    /// One group that [`Self::observe`] found, read again consistently.
    async fn refresh(&self, id: &str, nodes: &[Node]) -> Fallible<NodeGroup>;

    /// Makes the change and stores the state, provided the group is still as it was read. The state
    /// must never land later than the change. Returns the group's new revision.
    async fn write(&self, group: &NodeGroup, change: &Change, state: &GroupState) -> Fallible<String>;

    /// The cloud's limits on growing the groups that were observed. Asked only when one is to grow.
    async fn quotas(&self) -> Fallible<Vec<Quota>> {
        Ok(Vec::new())
    }

    /// Stores what it has learnt that belongs to no one group. Called last in every pass that holds
    /// the lock, even one that failed.
    async fn finish(&self) -> Vec<Problem> {
        Vec::new()
    }
}
