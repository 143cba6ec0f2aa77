//! What the planner records about one node, pod or group for `explain`, beyond what the plan holds.

use super::GroupVerdict;
use super::state::{ClusterState, NodeId};
use crate::model::{Node, Pod, Why};
use crate::settings::GroupSettings;

#[derive(Default)]
pub struct Trace {
    subject: Option<Subject>,
    /// For a node: every reason why it could not be removed now, were it the only candidate.
    pub unremovable_reasons: Vec<Why>,
    /// For a node in no move: why it is not replaced.
    pub not_replaced: Option<Why>,
    /// For a pod: each group's answer, were it the only pending pod.
    pub group_verdicts: Vec<GroupVerdict>,
    /// For a group that was read: the settings in force.
    pub group_settings: Option<GroupSettings>,
    /// For a group that was read: the node that it would add.
    pub new_node: Option<Result<Node, Why>>,
    /// The work that the plan took, in the unit of `--planning-budget`.
    pub steps: u64,
}

pub enum Subject {
    Node(String),
    Pod { namespace: String, name: String },
    Group(String),
}

impl Trace {
    pub fn of(subject: Subject) -> Self {
        Self { subject: Some(subject), ..Self::default() }
    }

    pub(super) fn inspect(&mut self, state: &ClusterState) {
        if let Some(Subject::Group(id)) = &self.subject
            && let Some(g) = state.groups.position(|group| group.id() == id)
        {
            self.group_settings = Some(state.groups[g].settings.clone());
            self.new_node = Some(
                state.templates[g]
                    .as_ref()
                    .map(|template| template.node.clone())
                    .map_err(Why::clone),
            );
        }
    }

    pub(super) fn node(&self, state: &ClusterState) -> Option<NodeId> {
        let Some(Subject::Node(name)) = &self.subject else { return None };
        state.node_id(name)
    }

    pub(super) fn pod<'a>(&self, state: &ClusterState<'a>) -> Option<&'a Pod> {
        let Some(Subject::Pod { namespace, name }) = &self.subject else { return None };
        state
            .snapshot
            .workloads
            .pods
            .iter()
            .find(|pod| pod.name == *name && pod.shape.namespace == *namespace)
    }
}
