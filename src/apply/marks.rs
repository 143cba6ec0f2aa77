//! Writes our marks on a node, and only ours.

use super::groups::WriteError;
use super::{ATTEMPTS, Applier};
use crate::model::{Marks, Node, Why};
use crate::runtime::failure::{FailureKind, optional};

impl Applier<'_> {
    /// Writes the marks, reading the node again after a conflict. `check` is asked about the very
    /// revision that the write is conditional on.
    pub(super) async fn set_marks(
        &self,
        known: &Node,
        marks: &Marks,
        check: impl Fn(&Node) -> Result<(), Why>,
    ) -> Result<Node, WriteError> {
        let gone = || WriteError::Stale("the node is gone".into());
        let mut node = known.clone();
        let mut marks = marks.clone();
        let mut attempt = 0;
        loop {
            attempt += 1;
            check(&node).map_err(|why| WriteError::Stale(why.message()))?;
            if node.removal().is_none()
                && let Some(removal) = &mut marks.state.removal
            {
                // Someone may have cordoned it since the plan was made, and that cordon is theirs.
                removal.cordoned &= !node.cordoned;
            }
            let wanted = node.with_marks(&marks);
            if wanted == node {
                return Ok(node);
            }
            match optional(self.env.cluster.write_marks(&wanted).await) {
                Err(failure) if failure.kind == FailureKind::Conflict && attempt < ATTEMPTS => {}
                written => return written?.ok_or_else(gone),
            }
            node = optional(self.env.cluster.node(&known.name).await)?
                .filter(|node| node.uid == known.uid)
                .ok_or_else(gone)?;
            if node.state != known.state {
                return Err(WriteError::Stale(
                    "the node's stored state changed after the plan was made".into(),
                ));
            }
        }
    }
}
