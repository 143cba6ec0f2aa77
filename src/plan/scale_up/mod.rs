//! Finds a node for every pending pod: one that exists, one on its way, or one to buy.

pub(crate) mod demand;
pub(crate) mod expander;
pub(crate) mod letdown;
pub(crate) mod limits;
pub(crate) mod market;
pub(crate) mod mix;
pub(crate) mod priorities;
pub(crate) mod similar;
pub(crate) mod spare;
pub(crate) mod trials;
pub(crate) mod verdicts;

use rustc_hash::FxHashMap;

use super::census::{Census, GroupView};
use super::headroom::Reserve;
use super::stranded;
use super::template::Templates;
use crate::model::{Change, Marks, Problem, Reason, Span, Why, counted};
use crate::scheduling::{ClusterSnapshot, FirstFitIndex};
use crate::settings::{Expander, Settings};
use demand::{Batch, Demand};
use expander::Chooser;
use limits::Limits;
use market::{Market, NewNode, Sale, could_ever_take};
use trials::{Round, Trials};
use verdicts::Seat;

pub(crate) use verdicts::ask_each_group;

/// A failed read must not send pods to the wrong group, nor keep them waiting for ever.
const WAIT_FOR_PRIORITIES: Span = Span::minutes(5);

/// Returns, by group, the headroom that scale-down must keep.
pub(crate) fn serve_pending_pods<'s: 'a, 'a>(
    census: &mut Census<'s>,
    layout: &mut ClusterSnapshot<'a>,
    templates: &'a Templates,
) -> Vec<Option<Reserve<'a>>> {
    let mut limits = Limits::new(census, templates);
    grow_to_minimum(census, &mut limits);

    limits.charge_for_deleting(census);

    let mut demand = Demand::gather(census);
    let mut sale = seat_on_existing_nodes(census, templates, &mut demand, layout, &limits);
    let chooser = Chooser::new(census, !demand.batches.is_empty());
    stranded::notice(census, sale.short_of_seats(&demand));
    letdown::notice(census, templates, &demand, &sale, layout);
    let trials = Trials::review(census, templates, &demand, layout, &limits);

    let is_overtaken = |group, batch| trials.is_overtaken(group, batch);
    let replay = |sale: &Sale, layout: &mut ClusterSnapshot<'a>| {
        let market =
            Market::new(census, templates, &demand, layout, |view| view.upcoming.saturating_add(room_to_grow(view)));
        market.without(is_overtaken).purchase(sale, layout, &chooser, &mut limits.without_upcoming(census))
    };
    let upcoming = Market::new(census, templates, &demand, layout, |view| view.upcoming).without(is_overtaken);
    sale = upcoming.hand_out(sale, layout, &chooser, replay);
    let promised = sale.nodes.len();
    call_off_drains(census, layout, &demand, &mut sale);

    let mut waits = postpone(census, &demand, &mut sale);
    let market = Market::new(census, templates, &demand, layout, room_to_grow).without(|group, batch| {
        let pod = demand.batches[batch].sample();
        trials.needs_trial(group, batch) || letdown::objection(&census.groups[group], pod, census.now).is_some()
    });
    sale = market.purchase(&sale, layout, &chooser, &mut limits);
    let mut seats: Vec<Seat> = sale.nodes[..promised].iter().map(|node| Seat::Promised { group: node.group }).collect();
    for &NewNode { group, .. } in &sale.nodes[promised..] {
        // The pace only delays a purchase: another group would be a worse choice for good.
        let is_due = pace_left(&census.groups[group], census.settings) > 0;
        census.groups[group].size += u32::from(is_due);
        seats.push(if is_due { Seat::Bought { group } } else { Seat::Deferred { group } });
    }
    verdicts::note_served(census, &demand, &sale, &seats);
    let round = Round {
        census,
        templates,
        demand: &demand,
        sale: &sale,
        promised,
        chooser: &chooser,
        layout,
        limits: &mut limits,
    };
    waits.extend(trials.start(round));
    verdicts::explain_leftovers(census, templates, layout, &demand, &sale, &limits, waits);

    let reserves = spare::replenish(census, templates, layout, &sale, promised, &mut limits);
    ask_for_growth(census, templates, &reserves);
    reserves
}

/// The job's pod preempts a workload every minute unless some node has room for it. If the pending pods leave
/// it none, it needs a new node. If it can have none, it keeps its place, and its victim needs one.
fn seat_on_existing_nodes<'s: 'a, 'a>(
    census: &Census<'s>,
    templates: &'a Templates,
    demand: &mut Demand<'s>,
    layout: &mut ClusterSnapshot<'a>,
    limits: &Limits,
) -> Sale {
    let start = layout.checkpoint();
    let mut sale = Sale::new(demand, seats(census));
    sale.seat_everywhere(demand, layout);
    let Some(own) = census.own_pod else { return sale };
    if sale.seats.first_fit(layout, &layout.query(own), 0..usize::MAX).is_some() {
        return sale;
    }
    layout.roll_back(start);
    let alone = Demand { batches: vec![Batch { pods: vec![own], too_young_until: None }] };
    let can_have_node = census.groups.iter().zip(templates).enumerate().any(|(g, (view, template))| {
        let can_add = view.upcoming > 0 || (room_to_grow(view) > 0 && limits.obstacle(g).is_none());
        can_add && template.as_ref().is_ok_and(|template| could_ever_take(template, &alone, layout)[0])
    });
    if can_have_node {
        demand.batches.extend(alone.batches);
    } else if let Some(slot) = own.node().and_then(|name| census.nodes[census.node_index[name]].slot) {
        layout.place(own, slot);
    }
    let mut sale = Sale::new(demand, seats(census));
    sale.seat_everywhere(demand, layout);
    sale
}

/// Sets aside the pods that may not have a new node yet. Returns why, by batch.
fn postpone(census: &Census, demand: &Demand, sale: &mut Sale) -> FxHashMap<usize, Why> {
    let lacks_priorities = census.snapshot.workloads.priorities_error.is_some()
        && census.settings.expander.0.contains(&Expander::Priority)
        && census.groups.len() > 1;
    let mut waits = FxHashMap::default();
    for (b, batch) in demand.batches.iter().enumerate() {
        // The job's pod is new every minute, so its wait would never end.
        let is_own = census.own_pod.is_some_and(|own| own.uid == batch.sample().uid);
        let patience_ends = batch.sample().created + WAIT_FOR_PRIORITIES;
        let why = if let Some(until) = batch.too_young_until {
            Why::new(Reason::TooYoung, format!("too young to buy a node until {until}"))
        } else if lacks_priorities && census.now < patience_ends && !is_own {
            let message =
                format!("the priorities could not be read; from {patience_ends} a group is chosen without them");
            Why::new(Reason::IncompleteView, message)
        } else {
            continue;
        };
        sale.dismiss(b);
        waits.insert(b, why);
    }
    waits
}

fn room_to_grow(view: &GroupView) -> u32 {
    if view.growth_block().is_some() { 0 } else { view.terms.max.size.saturating_sub(view.size_with_deleting()) }
}

/// How many more nodes this pass may add to the group.
fn pace_left(view: &GroupView, settings: &Settings) -> u32 {
    match settings.max_nodes_per_scaleup {
        0 => u32::MAX,
        most => most.saturating_sub(view.size.saturating_sub(view.group.target_size)),
    }
}

/// Nodes whose timer is running come last, so that a pod does not needlessly reset it.
fn seats(census: &Census) -> FirstFitIndex {
    let mut open: Vec<_> =
        census.nodes.iter().filter_map(|view| Some((view.unneeded_since().is_some(), view.open_slot()?))).collect();
    open.sort_unstable();
    open.into_iter().map(|(_, slot)| slot).collect()
}

/// Comes first, so that pending pods can count on these nodes.
fn grow_to_minimum(census: &mut Census, limits: &mut Limits) {
    for (g, view) in census.groups.iter_mut().enumerate().filter(|(_, view)| view.hold.is_none()) {
        let lack = view.terms.min.size.saturating_sub(view.size).min(pace_left(view, census.settings));
        if view.size >= view.group.min && view.state.removing.is_empty() {
            view.state.restore_minimum = false;
        }
        let is_enforced = census.settings.enforce_node_group_min_size || view.terms.enforces_min;
        if view.growth_block().is_none() && (is_enforced || view.state.restore_minimum || view.group.is_spot) {
            let added = (0..lack).take_while(|_| limits.take(g)).count() as u32;
            let for_deleting = added.min(view.deleting_beyond_size);
            view.size += added;
            view.deleting_beyond_size -= for_deleting;
            view.upcoming += added - for_deleting;
            view.size_for_minimum = view.size;
            if let Some(obstacle) = verdicts::growth_obstacle(view, g, limits).filter(|_| added < lack) {
                let message = format!("it stays below its minimum of {}: {}", view.terms.min.size, obstacle.message);
                census.plan.problems.push(Problem::group(view.id(), obstacle.reason, message));
            }
        }
    }
}

/// A node that is being drained is quicker to get back than a new one is to buy.
fn call_off_drains<'s: 'a, 'a>(
    census: &mut Census<'s>,
    layout: &mut ClusterSnapshot<'a>,
    demand: &Demand<'s>,
    sale: &mut Sale,
) {
    for view in
        census.nodes.iter_mut().filter(|view| view.is_draining() && view.standing == super::NodeReadiness::Ready)
    {
        let Some(slot) = view.slot.filter(|_| view.node.has_reversible_drain()) else { continue };
        let before = layout.checkpoint();
        let released = view.node.with_marks(&Marks::default());
        let stays_cordoned = released.cordoned;
        layout.replace_node(slot, released);
        let mut waiting = sale.next_pods(demand).map(|(_, pod)| pod).filter(|_| !stays_cordoned);
        let claimant = waiting.find(|pod| layout.fits(&layout.query(pod), slot));
        drop(waiting);
        match claimant {
            Some(pod) => {
                view.keep(Why::new(Reason::AwaitedByPod, format!("pending pod {} needs it", pod.id())));
                sale.seats.push(slot);
                sale.seat_everywhere(demand, layout);
            }
            None => layout.roll_back(before),
        }
    }
}

fn ask_for_growth(census: &mut Census, templates: &Templates, reserves: &[Option<Reserve>]) {
    for ((view, template), reserve) in census.groups.iter_mut().zip(templates).zip(reserves) {
        let (from, to) = (view.group.target_size, view.size);
        if to <= from {
            continue;
        }
        let needed = to - from - view.for_headroom;
        let for_need = (needed > 0).then(|| match (&view.trial, view.triggering_pods.len()) {
            (Some(why), _) => why.clone(),
            (None, 0) => view.terms.min.why(Reason::BelowMinimum, "its minimum is"),
            (None, pods) => Why::new(
                Reason::PendingPods,
                format!("{} for {}", counted(needed, "more node"), counted(pods, "pending pod")),
            ),
        });
        let for_headroom = reserve.as_ref().filter(|_| view.for_headroom > 0).map(|reserve| {
            Why::new(
                Reason::Headroom,
                format!("{} for {}", counted(view.for_headroom, "more node"), reserve.describe()),
            )
        });
        let join = |first: Why, next: Why| Why::new(first.reason, format!("{}, and {}", first.message, next.message));
        let Some(mut why) = for_need.into_iter().chain(for_headroom).reduce(join) else { continue };
        if template.as_ref().is_ok_and(|template| !template.zones.is_empty()) {
            why.message += "; the group spans zones, so the zone of a new node cannot be guaranteed";
        }
        if to > view.size_for_minimum && view.deleting_beyond_size > 0 {
            let machines = counted(view.deleting_beyond_size, "machine");
            why.message += &format!("; the size also covers {machines} that the provider counts until it is deleted");
            view.size = view.size_with_deleting();
        }
        view.state.trial = view.trial.is_some();
        // This increase starts the scale-up's timer again.
        if view.state.scale_up.is_some() {
            view.state.shortage = view.state.shortage.or(view.unrecorded_shortage);
        }
        view.shrink_wait = Some(Why::new(Reason::Settling, "the group grows in this pass"));
        view.change = Some((Change::Grow { to: view.size }, why));
    }
}
