//! The ways in which a person, through `unstick` or `cost`, can make the planner depart from what a
//! pass would do.

use std::collections::BTreeMap;

use crate::model::{Span, Timestamp, Why};

#[derive(Debug, Clone, Default)]
pub struct Overrides {
    /// A machine that may have had a Node is not deleted as unregistered.
    pub spare_lost_machines: bool,
    /// Every drain that can still be undone is cancelled.
    pub cancel_drains: bool,
    /// A group scales up only if it is to take pending pods, not for its minimum or headroom alone.
    pub scale_up_only_for_pods: bool,
    /// Every move that is worthwhile is listed, however long the search takes.
    pub lists_all_moves: bool,
    /// By group id.
    pub groups: BTreeMap<String, GroupOverrides>,
}

#[derive(Debug, Clone, Default)]
pub struct GroupOverrides {
    /// Outranks the flag and the group's own setting.
    pub provision_time: Option<Span>,
    pub scale_up_block: Option<Why>,
    /// Without this, a scale-up that we did not make is timed from when a pass first sees it.
    pub foreign_scale_up: Option<ForeignScaleUp>,
    pub lift: Lift,
}

/// The evidence of when someone else raised the group's size.
#[derive(Debug, Clone, Copy, Default)]
pub struct ForeignScaleUp {
    /// By Cluster Autoscaler's status ConfigMap.
    pub announced: Option<Timestamp>,
    /// When the oldest of the pods that wait for its nodes was created.
    pub oldest_pod: Option<Timestamp>,
}

/// Which parts of the group's stored state to drop.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Lift {
    pub scale_up_backoff: bool,
    pub scale_down_backoff: bool,
    pub template_mismatch: bool,
    pub remembered_taints: bool,
}
