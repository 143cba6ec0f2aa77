//! Lists the drains and removals for the nodes that are to go.

use crate::model::{MOST_INSTANCES_PER_CHANGE, Pod, Why};
use crate::plan::census::Census;
use crate::plan::drain_rules::{DrainRules, Drainability};
use crate::plan::{Drain, NodeRemoval, NodeStage};

pub(crate) fn list(census: &mut Census, rules: &DrainRules) {
    for group in &census.groups {
        let (mut nodes, mut provider_picks, mut reasons) = (Vec::new(), false, Vec::new());
        for view in group.members.iter().map(|i| &census.nodes[*i]).filter(|view| view.is_draining()) {
            let (Some(marks), Some(why)) = (view.marks.clone(), view.verdict.clone()) else { continue };
            let fate = |pod: &Pod| rules.fate(pod, census.now);
            let before = NodeStage::of(&view.node.marks());
            // The next pass cannot land on a tainted node, and deletes it from elsewhere.
            let hosts_this_pass =
                before != NodeStage::Draining && view.pods.iter().any(|pod| fate(pod) == Drainability::Own);
            if group.shrink_wait.is_none() && !hosts_this_pass && nodes.len() < MOST_INSTANCES_PER_CHANGE {
                nodes.push(view.node.name.clone());
                provider_picks |= view.instance.is_some_and(|instance| instance.anonymous);
                reasons.extend(marks.state.removal.as_ref().map(|removal| removal.cause.reason()));
            }
            let pods = view.pods.iter().filter(|pod| fate(pod).needs_eviction()).map(|pod| pod.reference()).collect();
            census.plan.drains.push(Drain {
                node: view.node.name.clone(),
                group: group.id().to_owned(),
                before,
                marks,
                pods,
                why,
            });
        }
        let Some(reason) = reasons.into_iter().max() else { continue };
        let message = NodeRemoval::describe(&nodes, provider_picks);
        census.plan.removals.push(NodeRemoval {
            group: group.id().to_owned(),
            size: group.size,
            held_by_deleting: group.group.held_by_deleting(),
            nodes,
            provider_picks,
            last_node: group.last_node.clone(),
            why: Why::new(reason, message),
        });
    }
}
