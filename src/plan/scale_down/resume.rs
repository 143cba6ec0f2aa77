//! Decides, for each drain that an earlier pass began, whether it goes on.

use super::candidates::{check_allowed, check_victim, not_empty};
use super::moves::{Budgets, Moves};
use crate::model::{Marks, Problem, Reason, Removal, RemovalCause, RemovalPhase, Role, Span, Why, counted, listed};
use crate::plan::census::Census;
use crate::plan::drain_rules::{DrainRules, Drainability};
use crate::plan::{NodeReadiness, recheck};
use crate::scheduling::ClusterSnapshot;

/// A drained node waits at least this long for its group to settle.
const SHORTEST_WAIT: Span = Span::minutes(5);

pub(crate) fn drains<'s: 'a, 'a>(
    census: &mut Census<'s>,
    layout: &mut ClusterSnapshot<'a>,
    rules: &DrainRules<'s>,
    moves: &mut Moves<'_, 's, 'a>,
    room: &mut [u32],
) {
    for i in 0..census.nodes.len() {
        let view = &census.nodes[i];
        let (Some(g), Some(removal)) = (view.group, view.node.removal().filter(|_| view.is_draining())) else {
            continue;
        };
        let taken = recheck::room_taken(census.groups[g].group, view.instance);
        let outcome = match room[g] < taken {
            true => Err(super::at_minimum(census, g)),
            false => check(census, i, g, removal, rules),
        };
        let outcome =
            outcome.and_then(|removal| moves.vacate(view, layout, census.now, Budgets::MayRefill).map(|()| removal));
        let view = &mut census.nodes[i];
        match outcome {
            Ok(removal) => {
                room[g] -= taken;
                let message = format!(
                    "its drain began at {}, with {} still to evict",
                    removal.since,
                    counted(removal.pods_left, "pod")
                );
                view.verdict = Some(Why::new(Reason::Draining, message));
                let stuck = view
                    .pods
                    .iter()
                    .filter(|pod| pod.shape.role == Role::Workload && rules.is_given_up(pod, census.now));
                let stuck = listed(stuck.map(|pod| pod.id()));
                if removal.cause == RemovalCause::Underutilized && !stuck.is_empty() {
                    let message =
                        format!("{stuck} did not stop in time, so the node is removed without waiting longer");
                    census.plan.problems.push(Problem::node(&view.node.name, Reason::DrainTimedOut, message));
                }
                view.marks.iter_mut().for_each(|marks| marks.state.removal = Some(removal.clone()));
            }
            Err(why) => {
                if why.reason == Reason::DrainTimedOut {
                    census.groups[g].state.last_failure = Some(census.now);
                    census.plan.problems.push(Problem::node(&view.node.name, why.reason, &why.message));
                }
                view.keep(why);
                view.slot
                    .into_iter()
                    .for_each(|slot| layout.replace_node(slot, view.node.with_marks(&Marks::default())));
            }
        }
    }
}

/// The removal with its progress brought up to date, or why it must end.
fn check(census: &Census, i: usize, g: usize, removal: &Removal, rules: &DrainRules) -> Result<Removal, Why> {
    let (view, group, settings, now) = (&census.nodes[i], &census.groups[g], census.settings, census.now);
    check_allowed(census, view, group, &mut Err)?;
    let draining = group.members.iter().map(|i| &census.nodes[*i]).filter(|peer| peer.is_draining());
    check_victim(
        census,
        view,
        group,
        &draining.filter_map(|peer| Some(peer.instance?.id.clone())).collect::<Vec<_>>(),
    )?;
    if removal.cause == RemovalCause::Unready && view.standing == NodeReadiness::Ready {
        return Err(Why::new(Reason::Interrupted, "it has become ready again"));
    }

    let (mut to_evict, mut is_stopping) = (Vec::new(), false);
    for pod in &view.pods {
        match rules.fate(pod, now) {
            Drainability::Finishing(why) if pod.deletion_timestamp.is_some() => {
                return Err(Why::new(Reason::DrainTimedOut, why.message));
            }
            Drainability::Blocks(why) | Drainability::Finishing(why) => return Err(why),
            Drainability::Moved | Drainability::Dropped if group.settings.removes_only_empty_nodes() => {
                return Err(not_empty(pod));
            }
            Drainability::Moved if removal.cause == RemovalCause::Empty => {
                return Err(Why::new(
                    Reason::NotEmpty,
                    format!("pod {} landed on it after it was found empty", pod.id()),
                ));
            }
            Drainability::Moved | Drainability::Dropped => to_evict.push(pod),
            Drainability::Stopping => is_stopping = true,
            Drainability::Ignored | Drainability::Own | Drainability::Daemon => {}
        }
    }

    if let Some(why) = group.terms.drain_ban.clone().filter(|_| !to_evict.is_empty()) {
        return Err(why);
    }
    let mut removal = removal.clone();
    let pods_left = to_evict.len() as u32;
    // A stopping pod has its own deadline, and the next band of pods waits for it.
    if pods_left < removal.pods_left || is_stopping {
        removal.progress_at = now;
    }
    removal.pods_left = pods_left;
    if removal.phase == RemovalPhase::Deleting {
        removal.phase = RemovalPhase::Draining;
    }

    let idle = now - removal.progress_at;
    match (to_evict.first(), &group.shrink_wait) {
        (Some(pod), _) if idle > settings.max_pod_eviction_time => {
            let budget = rules
                .budgets_of(pod)
                .next()
                .map(|(_, budget)| format!("; its budget is {}", budget.name))
                .unwrap_or_default();
            Err(Why::new(Reason::DrainTimedOut, format!("pod {} could not be evicted for {idle}{budget}", pod.id())))
        }
        (None, Some(why)) if idle > group.settings.provision_time.max(SHORTEST_WAIT) => Err(Why::new(
            Reason::DrainTimedOut,
            format!("it has been drained for {idle} and cannot be removed: {}", why.message),
        )),
        _ => Ok(removal),
    }
}
