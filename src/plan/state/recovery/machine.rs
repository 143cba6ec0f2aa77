//! An instance, with what the planner takes its past to be.

use crate::model::{CloudError, Instance, InstancePhase, Joined, Unregistered};

#[derive(Clone, Copy)]
pub(super) struct Machine<'a> {
    pub instance: &'a Instance,
    /// The provider's word, unless a foreign scale-up shows that it never joined.
    pub joined: Joined,
}

impl<'a> Machine<'a> {
    pub fn new(instance: &'a Instance) -> Self {
        Self { instance, joined: instance.joined }
    }

    pub fn id(self) -> &'a str {
        &self.instance.id
    }

    pub fn is_deleting(self) -> bool {
        self.instance.phase == InstancePhase::Deleting
    }

    pub fn has_failed(self) -> bool {
        matches!(self.instance.phase, InstancePhase::Failed { .. })
    }

    pub fn failure(self) -> Option<CloudError> {
        let InstancePhase::Failed { code, message } = &self.instance.phase else { return None };
        Some(CloudError { code: code.clone(), message: message.clone() })
    }

    /// Only then does its timing out say anything of the machines that were created before it.
    pub fn is_merely_late(self) -> bool {
        self.joined == Joined::Never && !self.has_failed()
    }

    /// A machine that has a name and an unknown past does not count: it is timed by its own age.
    pub fn has_yet_to_join(self) -> bool {
        let is_new = self.joined == Joined::Never
            || (self.joined == Joined::Unknown && self.instance.anonymous);
        self.instance.node.is_none() && is_new
    }

    /// Whether a machine without a Node is known to have had one, or is old enough to have.
    pub fn has_lost_its_node(self, record: &Unregistered) -> bool {
        match self.joined {
            Joined::Yes => true,
            Joined::Never => false,
            Joined::Unknown => {
                self.instance.created.is_some() && record.missing_since(self.id()).is_some()
            }
        }
    }
}

pub(super) fn names(machines: &[Machine]) -> Vec<String> {
    machines.iter().map(|machine| machine.id().to_owned()).collect()
}
