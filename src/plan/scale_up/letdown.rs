//! Notices a new node that refuses the pods it came for, so that its group is not asked for another like it.
//!
//! A definition may promise a label that nodes lack, or say nothing of a taint that they have.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::demand::Demand;
use super::market::{Sale, could_ever_take};
use crate::model::{MOST_WORKLOADS, Pod, Problem, Reason, Role, Span, TemplateMismatch, Timestamp, Why};
use crate::plan::backoff;
use crate::plan::census::{Census, GroupView, NodeView};
use crate::plan::readiness::FITTED_OUT_WITHIN;
use crate::plan::template::Templates;
use crate::scheduling::{ClusterSnapshot, FilterFailure, Slot};

const FIRST_REST: Span = Span::minutes(30);
const LONGEST_REST: Span = Span::minutes(24 * 60);

/// To be called once the pending pods have been tried on the nodes that exist.
pub(crate) fn notice<'s: 'a, 'a>(
    census: &mut Census<'s>,
    templates: &'a Templates,
    demand: &Demand<'s>,
    sale: &Sale,
    layout: &mut ClusterSnapshot<'a>,
) {
    let now = census.now;
    for (view, template) in census.groups.iter_mut().zip(templates).filter(|(view, _)| view.hold.is_none()) {
        let Ok(template) = template else { continue };
        forget_old(view, now);
        let recent = recent_nodes(view, &census.nodes, now);
        let Some(&(newest, slot, _)) = recent.first() else { continue };
        let node = census.nodes[newest].node;

        let older = sale.next_pods(demand).filter(|(_, pod)| pod.created < node.created);
        let mut refused: Vec<_> =
            older.filter_map(|(batch, pod)| Some((batch, pod, surprise(pod, slot, layout)?))).collect();
        if refused.is_empty() {
            continue;
        }
        let was_expected_to_fit = could_ever_take(template, demand, layout);
        let came_after = |pod: &Pod| &recent[..recent.partition_point(|(.., created)| *created > pod.created)];
        refused.retain(|(batch, ..)| was_expected_to_fit[*batch]);
        let Some(&(_, first, _)) = refused.first() else { continue };

        if now - node.created < FITTED_OUT_WITHIN {
            for &(i, slot, created) in came_after(first) {
                if now - created < FITTED_OUT_WITHIN && surprise(first, slot, layout).is_some() {
                    view.upcoming += 1;
                    census.nodes[i].awaited_by.get_or_insert(first);
                }
            }
            continue;
        }
        if view.state.letdown.as_ref().is_some_and(|known| known.node_created >= node.created) {
            continue;
        }
        // One odd node among good ones says nothing of the next, nor does one zone of the others.
        refused.retain(|(_, pod, _)| {
            let witnesses = came_after(pod);
            witnesses.len() >= template.zones.len()
                && witnesses.iter().all(|(_, slot, _)| surprise(pod, *slot, layout).is_some())
        });
        let Some((_, pod, refusal)) = refused.first() else { continue };
        let message = format!("its new node {} was expected to fit pod {}, but {refusal}", node.name, pod.id());
        let workloads: BTreeSet<String> = refused.iter().map(|(_, pod, _)| pod.workload()).collect();
        let last_rest = view.state.letdown.as_ref().map_or(Span::ZERO, |last| last.length);
        view.state.letdown = Some(TemplateMismatch {
            node_created: node.created,
            length: last_rest.doubled().clamp(FIRST_REST, LONGEST_REST),
            definition: view.group.definition.digest_with_taints(),
            workloads: workloads.into_iter().take(MOST_WORKLOADS).collect(),
            message: message.clone(),
        });
        view.state_why = Some(Why::new(Reason::NewNodeRefused, &message));
        census.plan.problems.push(Problem::group(view.id(), Reason::NewNodeRefused, message));
    }
}

/// Why the group buys no node for this pod, whatever its template says.
pub(crate) fn objection(view: &GroupView, pod: &Pod, now: Timestamp) -> Option<Why> {
    let is_meant = |known: &&TemplateMismatch| {
        known.workloads.contains(&pod.workload())
            || (known.workloads.len() >= MOST_WORKLOADS && pod.created < known.node_created)
    };
    backoff::after_letdown(view.state.letdown.as_ref().filter(is_meant), now)
}

fn forget_old(view: &mut GroupView, now: Timestamp) {
    view.state.letdown.iter_mut().for_each(|known| known.length = known.length.min(LONGEST_REST));
    view.state.letdown.take_if(|known| !known.holds_for(view.group) || now - known.until() > LONGEST_REST);
}

/// The group's open nodes of the last day, newest first, each with its slot and its date.
fn recent_nodes(view: &GroupView, nodes: &[NodeView], now: Timestamp) -> Vec<(usize, Slot, Timestamp)> {
    let open = view.members.iter().filter_map(|i| Some((*i, nodes[*i].open_slot()?, nodes[*i].node.created)));
    let mut recent: Vec<_> = open.filter(|(.., created)| now - *created < LONGEST_REST).collect();
    recent.sort_by_key(|(.., created)| Reverse(*created));
    recent
}

/// A refusal that lies in the node itself, and not in the workloads on it or around it.
fn surprise<'a>(pod: &'a Pod, slot: Slot, layout: &ClusterSnapshot<'a>) -> Option<FilterFailure<'a>> {
    let is_vacant = || layout.pods(slot).iter().all(|pod| pod.shape.role != Role::Workload);
    layout.check(&layout.query(pod), slot).err().filter(|refusal| match (refusal, refusal.reason()) {
        (FilterFailure::Insufficient { resource, .. }, _) => {
            layout.node(slot).allocatable.get(resource) == 0 || is_vacant()
        }
        (_, Reason::NodeSelector | Reason::Taint) => true,
        (_, Reason::Volume | Reason::VolumeLimit) => is_vacant(),
        _ => false,
    })
}
