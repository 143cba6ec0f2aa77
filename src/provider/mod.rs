//! The providers, which create and delete the machines. [`registry`] lists them.

pub mod azure;
pub mod cluster_api;
pub mod registry;
mod selection;
mod setup;

use async_trait::async_trait;

pub use selection::drop_bad_selection;
pub use setup::{Factory, Setup, SetupError};

use crate::model::{Change, GroupState, Inventory, Node, NodeGroup, Problem, Quota};
use crate::runtime::failure::{Failure, FailureKind, Fallible};

/// The conformance suite in `tests/e2e/provider` checks this contract, and each group's
/// capabilities.
#[async_trait(?Send)]
pub trait Provider {
    /// Reads every group, and matches its instances to these nodes. A fault in one group must not
    /// hide the others.
    async fn observe(&self, nodes: &[Node]) -> Fallible<Inventory>;

    /// Reads one group that [`Self::observe`] found again, consistently.
    async fn refresh(&self, id: &str, nodes: &[Node]) -> Fallible<NodeGroup>;

    /// Makes the change and stores the state, provided the group is still as it was read. The state
    /// must never land later than the change. Returns the group's new revision.
    async fn write(
        &self,
        group: &NodeGroup,
        change: &Change,
        state: &GroupState,
    ) -> Fallible<String>;

    /// Takes the stored state off the group, provided it is still as it was read.
    async fn forget(&self, group: &NodeGroup) -> Fallible<()> {
        let message = format!("the provider cannot remove the stored state of {}", group.id);
        Err(Failure::new(FailureKind::Refused, message))
    }

    /// Reads the cloud's limits on scaling up the groups that were observed. Called only before a
    /// scale-up.
    async fn quotas(&self) -> Fallible<Vec<Quota>> {
        Ok(Vec::new())
    }

    /// Stores what the provider has learnt that belongs to no one group. Called last in every round
    /// that holds the lock, even one that failed. Another round may follow.
    async fn finish(&self) -> Vec<Problem> {
        Vec::new()
    }
}
