//! What a group's provider can do. The planner asks these questions, and never which provider it
//! is.

use serde::{Deserialize, Serialize};

/// How the provider removes machines. Snapshots store this, and the capabilities follow from it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RemovalMethod {
    /// Mark the instances, then lower the size; a controller deletes the marked ones first.
    #[default]
    MarkAndLower,
    /// Delete the instances; the size follows by itself, and repeating the call is harmless.
    DeleteById,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Capabilities {
    /// A deletion names its instances and takes no others. So it is safe to repeat, and safe while
    /// the size and the instances disagree. The size falls only once the provider has begun it.
    pub deletes_by_id: bool,
    /// Lowering the size cancels instances that do not exist yet, before it takes any that do.
    pub cancels_placeholders: bool,
    /// Deleting an instance without lowering the size makes the provider create another.
    pub replaces_deleted_instances: bool,
}

impl RemovalMethod {
    pub fn capabilities(self) -> Capabilities {
        match self {
            Self::MarkAndLower => Capabilities {
                deletes_by_id: false,
                cancels_placeholders: true,
                replaces_deleted_instances: true,
            },
            Self::DeleteById => Capabilities {
                deletes_by_id: true,
                cancels_placeholders: false,
                replaces_deleted_instances: false,
            },
        }
    }
}
