//! The writes that a provider can be asked for.

/// The most instances that one change names. Each may take a request of its own, and all must fit
/// in one pass.
pub const MOST_INSTANCES_PER_CHANGE: usize = 100;

/// One write to a group. The group's remembered state travels with it.
#[derive(Debug, Clone, PartialEq)]
pub enum Change {
    /// Only the state changes.
    Remember,
    Increase {
        to: u32,
    },
    /// Remove these instances and end at this size. The size may fall by more than their number,
    /// where part of it never had an instance.
    Decrease {
        to: u32,
        instances: Vec<String>,
    },
    /// Delete these dead instances of a group that is at its minimum, so that new ones are made.
    Replace {
        instances: Vec<String>,
    },
    /// Take our deletion mark off these instances.
    Unmark {
        instances: Vec<String>,
    },
}

impl Change {
    pub fn size_after(&self, size_before: u32) -> u32 {
        match self {
            Self::Increase { to } | Self::Decrease { to, .. } => *to,
            _ => size_before,
        }
    }

    pub fn instances(&self) -> &[String] {
        match self {
            Self::Decrease { instances, .. }
            | Self::Replace { instances }
            | Self::Unmark { instances } => instances,
            Self::Remember | Self::Increase { .. } => &[],
        }
    }
}
