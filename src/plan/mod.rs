//! Every decision, and every reason for not acting. Synchronous and deterministic: no I/O, no
//! clock, no randomness.
//!
//! Each stage reads what came before and returns a value. None changes another's result. The only
//! thing that they share is `cluster`, the simulated cluster in which pods are tried on nodes.

mod actions;
mod assemble;
pub mod demand;
pub mod disruption;
pub mod drainability;
mod findings;
mod headroom;
mod overrides;
pub mod provision;
mod resource_limiter;
pub mod state;
mod trace;
pub mod validation;

pub use actions::*;
pub use findings::*;
pub use overrides::*;
pub use trace::*;

use crate::model::{Problem, Snapshot, UnconfirmedTimers};
use crate::settings::Settings;
use state::ClusterState;

/// The actions are listed in the order in which they are carried out.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Plan {
    pub group_actions: Vec<GroupAction>,
    pub mark_actions: Vec<MarkAction>,
    pub drains: Vec<Drain>,
    pub removals: Vec<NodeRemoval>,
    pub restores: Vec<Restore>,
    pub statuses: Vec<StatusAction>,
    pub groups: Vec<GroupFinding>,
    pub capacity: Vec<CapacityFinding>,
    pub moves: Vec<MoveFinding>,
    pub nodes: Vec<NodeFinding>,
    pub pods: Vec<PodFinding>,
    pub problems: Vec<Problem>,
    pub unconfirmed_timers: UnconfirmedTimers,
}

pub fn plan(snapshot: &Snapshot, settings: &Settings) -> Plan {
    plan_with(snapshot, settings, &Overrides::default(), &mut Trace::default())
}

/// `unstick` steers the planner by `overrides`, and `explain` questions it by `trace`.
pub fn plan_with(
    snapshot: &Snapshot,
    settings: &Settings,
    overrides: &Overrides,
    trace: &mut Trace,
) -> Plan {
    // How each node and group stands, with the scale-ups and deletions of earlier passes followed
    // up.
    let state = ClusterState::build(snapshot, settings, overrides);
    trace.inspect(&state);
    let mut cluster = state.cluster_snapshot();
    // What needs room: pending pods, minimum sizes and headroom.
    let demand = demand::collect(&state, &cluster);
    // Which groups scale up, and what scale-down must leave alone for that.
    let scale_up = provision::plan(&state, &demand, &mut cluster, trace);
    // Which nodes are unneeded, and which of them are drained now.
    let scale_down = disruption::plan(&state, &scale_up.reservations, &mut cluster, trace);
    trace.steps = cluster.steps.taken();
    // Actions, findings, and each object's next stored state.
    assemble::plan(&state, &demand, scale_up, scale_down)
}
