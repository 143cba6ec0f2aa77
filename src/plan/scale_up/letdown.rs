//! Notices a new node that refuses the pods it came for, so that its group is not asked for another like it.
//!
//! A definition may promise a label that nodes lack, or say nothing of a taint that they have.

use super::demand::Demand;
use super::market::{Sale, could_ever_take};
use crate::fit::{Layout, Slot};
use crate::model::{Letdown, Pod, Problem, Reason, Role, Span, Timestamp, Why};
use crate::plan::census::{Census, GroupView};
use crate::plan::template::Templates;

/// Drivers and controllers add labels and resources after a node has turned ready.
const FITTED_OUT_WITHIN: Span = Span::minutes(5);
const FIRST_REST: Span = Span::minutes(30);
const LONGEST_REST: Span = Span::minutes(24 * 60);
/// More would crowd the annotation.
const MOST_WORKLOADS: usize = 50;
/// What a node can differ in from the one that was expected.
const SURPRISES: [Reason; 5] =
    [Reason::InsufficientResource, Reason::NodeSelector, Reason::Taint, Reason::Volume, Reason::VolumeLimit];

/// To be called once the pending pods have been tried on the nodes that exist.
pub(super) fn notice<'s: 'a, 'a>(
    census: &mut Census<'s>,
    templates: &'a Templates,
    demand: &Demand<'s>,
    sale: &Sale,
    layout: &mut Layout<'a>,
) {
    for (g, template) in templates.iter().enumerate() {
        let (view, now) = (&mut census.groups[g], census.now);
        let Some(template) = template.as_ref().ok().filter(|_| view.hold.is_none()) else { continue };
        let digest = &view.group.definition.digest;
        view.state.letdown.take_if(|known| known.definition != *digest || now - known.until() > LONGEST_REST);

        let vacant = vacant_nodes(census, g, layout);
        // In a group that spans zones, the next node may land in the right one.
        let Some(&(i, slot)) = vacant.last().filter(|_| vacant.len() >= template.zones.len()) else { continue };
        let node = census.nodes[i].node;
        let older = sale.next_pods(demand).filter(|(_, pod)| pod.created < node.created);
        let refused =
            older.filter_map(|(batch, pod)| Some((batch, pod, layout.check(&layout.query(pod), slot).err()?)));
        let mut refused: Vec<_> = refused.filter(|(.., refusal)| SURPRISES.contains(&refusal.reason())).collect();
        if !refused.is_empty() {
            let was_expected_to_fit = could_ever_take(template, demand, layout);
            refused.retain(|(batch, ..)| was_expected_to_fit[*batch]);
        }
        let Some((_, pod, refusal)) = refused.first() else { continue };

        let view = &mut census.groups[g];
        if now - node.created < FITTED_OUT_WITHIN {
            for (i, _) in vacant {
                let member = &mut census.nodes[i];
                if now - member.node.created < FITTED_OUT_WITHIN {
                    view.upcoming += 1;
                    member.awaited_by.get_or_insert(pod);
                }
            }
        } else if view.state.letdown.as_ref().is_none_or(|known| known.node_created < node.created) {
            let message = format!("its new node {} was expected to fit pod {}, but {refusal}", node.name, pod.id());
            view.state.letdown = Some(Letdown {
                node_created: node.created,
                length: view.state.letdown.as_ref().map_or(FIRST_REST, |last| last.length.doubled().min(LONGEST_REST)),
                definition: view.group.definition.digest.clone(),
                workloads: refused.iter().map(|(_, pod, _)| pod.workload()).take(MOST_WORKLOADS).collect(),
                message: message.clone(),
            });
            view.state_why = Some(Why::new(Reason::NewNodeRefused, &message));
            census.plan.problems.push(Problem::group(view.id(), Reason::NewNodeRefused, message));
        }
    }
}

/// Why the group buys no node for this pod, whatever its template says.
pub(super) fn objection(view: &GroupView, pod: &Pod, now: Timestamp) -> Option<Why> {
    let known = view.state.letdown.as_ref().filter(|known| now < known.until() && pod.created < known.node_created)?;
    let message = || format!("{}; it tries again at {}", known.message, known.until());
    known.workloads.contains(&pod.workload()).then(|| Why::new(Reason::NewNodeRefused, message()))
}

/// The group's open nodes that neither have a workload pod nor are expected to get one, newest last.
fn vacant_nodes(census: &Census, g: usize, layout: &Layout) -> Vec<(usize, Slot)> {
    let open = census.groups[g].members.iter().filter_map(|i| Some((*i, census.nodes[*i].open_slot()?)));
    let mut vacant: Vec<(usize, Slot)> =
        open.filter(|(_, slot)| layout.pods(*slot).iter().all(|pod| pod.shape.role != Role::Workload)).collect();
    vacant.sort_by_key(|(i, _)| census.nodes[*i].node.created);
    vacant
}
