//! Collects the reasons why a node must stay. The planner stops at the first, and a trace has them
//! all.

use super::context::Context;
use super::simulator::{Pdbs, RemovalSimulator};
use super::{eligibility, methods, timers, victims};
use crate::model::Why;
use crate::plan::state::NodeId;
use crate::scheduling::ClusterSnapshot;

pub(super) enum UnremovableReasons {
    First,
    All(Vec<Why>),
}

impl UnremovableReasons {
    /// Fails if the checks are to stop here.
    pub fn add(&mut self, why: impl Into<Why>) -> Result<(), Why> {
        match self {
            Self::First => Err(why.into()),
            Self::All(reasons) => {
                reasons.push(why.into());
                Ok(())
            }
        }
    }

    pub fn check(&mut self, outcome: Result<(), Why>) -> Result<(), Why> {
        outcome.or_else(|why| self.add(why))
    }
}

/// Every reason why this node could not go now, were it the only candidate.
pub(super) fn all_for<'a>(
    context: &Context<'_, 'a>,
    node: NodeId,
    cluster: &mut ClusterSnapshot<'a>,
) -> Vec<Why> {
    let before = cluster.checkpoint();
    let mut reasons = UnremovableReasons::All(Vec::new());
    let outcome = run_every_check(context, node, cluster, &mut reasons);
    cluster.roll_back(before);
    match reasons {
        UnremovableReasons::All(reasons) => reasons.into_iter().chain(outcome.err()).collect(),
        UnremovableReasons::First => Vec::new(),
    }
}

fn run_every_check<'a>(
    context: &Context<'_, 'a>,
    id: NodeId,
    cluster: &mut ClusterSnapshot<'a>,
    reasons: &mut UnremovableReasons,
) -> Result<(), Why> {
    let (state, node) = (context.state, &context.state.nodes[id]);
    let candidate = eligibility::check(context, id, eligibility::Aim::Remove, reasons)?;
    reasons.check(context.resource_limiter().check_removal(node.node))?;
    let mut simulator = RemovalSimulator::new(context, &[], cluster);
    reasons.check(simulator.check_headroom(node))?;
    reasons.check(simulator.simulate_removal(node, Pdbs::MayRefill, cluster))?;
    reasons.check(victims::check(state, node, &state.groups[candidate.group], &[]))?;
    let command = methods::of(&candidate).command(context, candidate);
    timers::check_due(context, &command, context.unneeded_since(id).unwrap_or(state.now), reasons)
}
