//! Stage 3: which groups scale up, and for what.
//!
//! [`provision`] finds new nodes for any pods, and has no effect beyond the simulated cluster.
//! [`plan`] calls it for each kind of demand in turn.

mod budget;
mod capacity;
mod estimator;
mod existing;
mod expander;
mod headroom;
mod increases;
mod limits;
mod pending;
mod placements;
mod planned_groups;
mod priorities;
mod served;
mod stranded;
mod takers;
mod template_mismatch;
mod trials;
mod unserved;
mod upcoming;
mod verdicts;

use rustc_hash::{FxHashMap, FxHashSet};

pub use capacity::KeptRoom;
pub use estimator::{GroupOption, Provisioned, provision};
pub use expander::ExpanderChain;
pub use increases::Increase;
pub use limits::Limits;
pub use placements::{NewNode, Placements};
pub use planned_groups::PlannedGroups;

use super::demand::Demand;
use super::headroom::SpareCapacity;
use super::state::{ByGroup, ClusterState, GroupId, NextState, NodeId};
use super::{CapacityFinding, HeadroomFinding, PodFinding, StatusAction, Trace};
use crate::model::{Pod, Problem, Reason, Why};
use crate::scheduling::ClusterSnapshot;
use verdicts::Verdicts;

pub struct ScaleUp<'a> {
    pub increases: FxHashMap<GroupId, Increase>,
    pub headroom: FxHashMap<GroupId, HeadroomFinding>,
    pub pods: Vec<PodFinding>,
    pub capacity: Vec<CapacityFinding>,
    pub statuses: Vec<StatusAction>,
    pub problems: Vec<Problem>,
    pub reservations: Reservations<'a>,
}

/// What scale-up counts on, and what it leaves for others to provision with.
pub struct Reservations<'a> {
    /// The groups' sizes after scale-up, and what is left of each limit.
    pub groups: PlannedGroups<'a>,
    pub expander: ExpanderChain<'a>,
    pub stored: ByGroup<NextState>,
    /// Nodes on which a pending pod is expected.
    pub expected_pods: FxHashMap<NodeId, &'a Pod>,
    /// Nodes that pending pods need back.
    pub cancelled_drains: FxHashMap<NodeId, Why>,
    /// Groups whose starting nodes are counted on.
    pub awaited_groups: FxHashSet<GroupId>,
    /// Some pending pods were not planned, and any node may be needed for them.
    pub deferred_pods_need_room: bool,
    /// One of each kind of pending pod that gets no node.
    pub unserved_pods: Vec<&'a Pod>,
    /// Some of them wait for a limit, a quota or a backoff, and must have any node that can be had.
    pub pods_wait_for_limits: bool,
    pub kept: KeptRoom<'a>,
    pub(super) spare: Option<SpareCapacity<'a>>,
}

/// Leaves the pending pods placed in `cluster`, with the upcoming and new nodes that they need.
pub fn plan<'a>(
    state: &'a ClusterState<'a>,
    demand: &Demand<'a>,
    cluster: &mut ClusterSnapshot<'a>,
    trace: &mut Trace,
) -> ScaleUp<'a> {
    if let Some(pod) = trace.pod(state) {
        trace.group_verdicts = verdicts::for_lone_pod(state, pod, cluster);
    }
    let mut groups = PlannedGroups::new(state);
    // Minimums come first, so that pending pods can count on these nodes.
    let minimum_problems = groups.scale_up_to_minimums(&demand.minimums);
    let mut pending = budget::serve_within_budget(state, &demand.pods, &mut groups, cluster);
    if let Some(pod) = trace.pod(state)
        && pending.unserved.iter().any(|it| it.omitted_groups > 0 && it.pods.contains(&pod))
    {
        let verdicts = Verdicts { state, groups: &groups, stored: &pending.stored };
        trace.group_verdicts = verdicts::name_groups(state, verdicts.of_all_groups(pod, cluster));
    }
    let (capacity, without_buffers) =
        capacity::serve(state, demand, &mut pending, &mut groups, cluster);
    // Headroom gets what all those have left of every limit.
    let headroom = headroom::fill(state, demand, &pending, &mut groups, cluster);
    cluster.roll_back(without_buffers);

    let unserved_pods = pending.unserved.iter().filter_map(|it| it.pods.first().copied()).collect();
    let mut answers = pending.unserved.iter().flat_map(|it| it.answers.iter());
    let pods_wait_for_limits = answers.any(|(_, why)| {
        matches!(why.reason, Reason::ClusterLimit | Reason::Quota | Reason::Backoff)
    });
    let mut stored = pending.stored;
    let increases = increases::list(
        state,
        pending.triggers,
        capacity.added,
        &headroom.added,
        &mut groups,
        &mut stored,
    );
    let unserved = pending.unserved.into_iter().map(|pods| pods.into_finding(state));
    ScaleUp {
        increases,
        headroom: headroom.findings,
        pods: pending.served.into_iter().chain(unserved).chain(capacity.pods).collect(),
        capacity: capacity.findings,
        statuses: capacity.statuses,
        problems: [minimum_problems, pending.problems, headroom.problems].concat(),
        reservations: Reservations {
            groups,
            expander: pending.expander,
            stored,
            expected_pods: pending.expected_pods,
            cancelled_drains: pending.cancelled_drains,
            awaited_groups: &pending.awaited_groups | &headroom.awaited_groups,
            deferred_pods_need_room: pending.deferred_pods_need_room,
            unserved_pods,
            pods_wait_for_limits,
            kept: capacity.kept,
            spare: headroom.spare,
        },
    }
}
