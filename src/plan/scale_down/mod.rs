//! Finds the nodes that the cluster can do without, times them, and starts their removal.

pub(crate) mod actions;
pub(crate) mod candidates;
pub(crate) mod moves;
pub(crate) mod order;
pub(crate) mod own_pod;
pub(crate) mod reserves;
pub(crate) mod resume;
pub(crate) mod start;
pub(crate) mod utilization;

use super::census::{Census, NodeView};
use super::drain_rules::DrainRules;
use super::headroom::Reserve;
use super::recheck;
use super::totals::Totals;
use crate::model::{Reason, Why};
use crate::scheduling::ClusterSnapshot;
use candidates::Candidate;
use moves::Moves;

/// Hears each reason why a node must stay. The planner stops at the first, and `explain` hears all.
type OnObjection<'o> = &'o mut dyn FnMut(Why) -> Result<(), Why>;

/// A candidate, and why it must stay if it must.
type Outcome = (Candidate, Result<(), Why>);

pub(crate) fn remove_unneeded_nodes<'s: 'a, 'a>(
    census: &mut Census<'s>,
    layout: &mut ClusterSnapshot<'a>,
    reserves: Vec<Option<Reserve<'a>>>,
) {
    let rules = DrainRules::new(census.snapshot, census.settings);
    let mut candidates = Vec::new();
    for i in 0..census.nodes.len() {
        let view = &census.nodes[i];
        if view.verdict.is_none() && !view.is_draining() {
            match candidates::judge(census, i, &rules, &mut Err) {
                Ok(candidate) => candidates.push(candidate),
                Err(why) if why.reason == Reason::IncompleteView => census.nodes[i].verdict = Some(why),
                Err(why) => census.nodes[i].keep(why),
            }
        }
    }
    let ordered = order::arrange(census, &candidates, None);
    let mut moves = Moves::new(census, &ordered, &rules, reserves, layout);
    let mut room: Vec<u32> = census
        .groups
        .iter()
        .map(|view| view.room_to_shrink.min(view.size.saturating_sub(view.terms.min.size)))
        .collect();
    resume::drains(census, layout, &rules, &mut moves, &mut room);

    let start = layout.checkpoint();
    let mut outcomes = try_in_turn(census, layout, ordered, moves.clone(), room.clone());
    let timer = |candidate: &Candidate| census.nodes[candidate.node].unneeded_since();
    let lost_timers = |outcomes: &[Outcome]| {
        outcomes.iter().filter(|(candidate, outcome)| outcome.is_err() && timer(candidate).is_some()).count()
    };
    // New timers change the order, and so the packing. The order that started them must not be lost by
    // that alone, or they would be started and stopped for ever.
    if lost_timers(&outcomes) > 0 {
        layout.roll_back(start);
        let ordered = order::arrange(census, &candidates, candidates.iter().filter_map(timer).max());
        let moves = moves.reordered(census, &ordered);
        let as_before = try_in_turn(census, layout, ordered, moves, room);
        outcomes = std::cmp::min_by_key(outcomes, as_before, |outcomes| lost_timers(outcomes));
    }
    let mut unneeded = Vec::new();
    for (candidate, outcome) in outcomes {
        match outcome {
            Ok(()) => unneeded.push(candidate),
            Err(why) => census.nodes[candidate.node].keep(why),
        }
    }
    start::removals(census, &rules, unneeded);
    actions::list(census, &rules);
}

/// Every reason why this node could not go now, were it the only candidate.
pub(crate) fn objections<'s: 'a, 'a>(
    census: &Census<'s>,
    layout: &mut ClusterSnapshot<'a>,
    reserves: Vec<Option<Reserve<'a>>>,
    i: usize,
) -> Vec<Why> {
    let (rules, view) = (DrainRules::new(census.snapshot, census.settings), &census.nodes[i]);
    let mut heard = Vec::new();
    let object: OnObjection = &mut |why| {
        heard.push(why);
        Ok(())
    };
    let outcome = candidates::judge(census, i, &rules, object).and_then(|candidate| {
        let staying = census.nodes.iter().filter(|view| view.is_staying());
        Totals::of(staying.map(|view| view.node), census.settings).give_up(view.node).or_else(&mut *object)?;
        let mut moves = Moves::new(census, &[], &rules, reserves, layout);
        moves.check_headroom(view).or_else(&mut *object)?;
        let has_room = moves.vacate(view, layout, census.now, moves::Budgets::MayRefill);
        has_room.or_else(&mut *object)?;
        candidates::check_victim(census, view, &census.groups[candidate.group], &[]).or_else(&mut *object)?;
        start::check_due(census, &candidate, view.unneeded_since().unwrap_or(census.now), object)
    });
    heard.extend(outcome.err());
    heard
}

/// Each node is tried with the nodes before it already gone.
fn try_in_turn<'s: 'a, 'a>(
    census: &Census<'s>,
    layout: &mut ClusterSnapshot<'a>,
    candidates: Vec<Candidate>,
    mut moves: Moves<'_, 's, 'a>,
    mut room: Vec<u32>,
) -> Vec<Outcome> {
    // A node that cannot go must not keep the seats and the budget from one that can.
    let stuck = stuck_groups(census, &candidates);
    let staying = census.nodes.iter().filter(|view| view.is_staying());
    let mut totals = Totals::of(staying.map(|view| view.node), census.settings);
    let try_one = |candidate: Candidate| {
        let (view, mut without) = (&census.nodes[candidate.node], totals.clone());
        let taken = recheck::room_taken(census.groups[candidate.group].group, view.instance);
        let outcome = match &stuck[candidate.group] {
            _ if room[candidate.group] < taken => Err(at_minimum(census, candidate.group)),
            Some(why) => Err(why.clone()),
            _ => without
                .give_up(view.node)
                .and_then(|()| moves.vacate(view, layout, census.now, moves::Budgets::MustAllow)),
        };
        if outcome.is_ok() {
            (room[candidate.group], totals) = (room[candidate.group] - taken, without);
        }
        (candidate, outcome)
    };
    candidates.into_iter().map(try_one).collect()
}

/// By group: why it could remove none of its candidates, even all at once.
fn stuck_groups(census: &Census, candidates: &[Candidate]) -> Vec<Option<Why>> {
    let mut going = vec![Vec::new(); census.groups.len()];
    let draining = census.nodes.iter().filter(|view| view.is_draining());
    for view in candidates.iter().map(|candidate| &census.nodes[candidate.node]).chain(draining) {
        view.group.into_iter().for_each(|g| going[g].push(view));
    }
    let obstacle = |(group, views): (_, Vec<&NodeView>)| {
        let victims: Vec<String> = views.iter().filter_map(|view| Some(view.instance?.id.clone())).collect();
        let named = views.iter().find(|view| view.instance.is_some_and(|instance| !instance.anonymous));
        candidates::check_victim(census, named.or(views.first())?, group, &victims).err()
    };
    census.groups.iter().zip(going).map(obstacle).collect()
}

fn at_minimum(census: &Census, group: usize) -> Why {
    census.groups[group].terms.min.why(Reason::AtMinimum, "its group must keep its minimum of")
}
