//! Buys headroom with what the pending pods have left of every limit.

use super::limits::Limits;
use super::market::Sale;
use super::{pace_left, room_to_grow, verdicts};
use crate::model::{DELETION_TAINT, Node, Reason, Taint, Target, UNSCHEDULABLE_TAINT, Why};
use crate::plan::NodeReadiness;
use crate::plan::census::{Census, NodeView};
use crate::plan::headroom::Reserve;
use crate::plan::template::{Template, Templates};
use crate::scheduling::{ClusterSnapshot, Slot};

/// By group. The first `promised` of the sale's nodes were already on their way.
pub(crate) fn replenish<'a>(
    census: &mut Census,
    templates: &'a Templates,
    layout: &ClusterSnapshot<'a>,
    sale: &Sale,
    promised: usize,
    limits: &mut Limits,
) -> Vec<Option<Reserve<'a>>> {
    let taken = |g: usize| sale.nodes[..promised].iter().filter(|node| node.group == g).count() as u32;
    let measure = |(g, template): (usize, &'a Result<Template, Why>)| {
        let (view, template) = (&census.groups[g], template.as_ref().ok()?);
        let setting = view.terms.headroom.as_ref().filter(|_| view.hold.is_none())?;
        let members = view.members.iter().map(|i| &census.nodes[*i]);
        let real: Vec<Slot> = members.filter_map(|member| usable_slot(member, &template.node)).collect();
        let planned: Vec<Slot> = sale.nodes.iter().filter(|node| node.group == g).map(|node| node.slot).collect();
        let mut reserve = Reserve::measure(setting, template, &real, &planned, layout);
        reserve.expect_nodes(view.upcoming - taken(g));
        Some(reserve)
    };
    let mut reserves: Vec<Option<Reserve>> = templates.iter().enumerate().map(measure).collect();
    if reserves.iter().any(Option::is_some) {
        give_way(census, &mut reserves, limits);
    }
    let awaits_idle_nodes = census.groups.iter().zip(&reserves).enumerate().any(|(g, (view, reserve))| {
        view.upcoming > taken(g) && reserve.as_ref().is_none_or(Reserve::awaits_a_node_over)
    });
    for (g, (view, reserve)) in census.groups.iter_mut().zip(&mut reserves).enumerate() {
        let Some(reserve) = reserve else { continue };
        view.is_awaited |= reserve.shortfall() > 0;
        let too_big = reserve.why_too_big();
        census.plan.problems.extend(too_big.clone().map(|why| why.about(Target::Group(view.id().to_owned()))));
        let is_cordoned = reserve.new_node.cordoned.then(|| Why::new(Reason::Taint, "its new nodes would be cordoned"));
        reserve.obstacle = reserve.obstacle.take().or(too_big).or(is_cordoned);
        // Pods that are seated on its nodes to come may land on those of another group that nobody has claimed.
        let in_doubt = if awaits_idle_nodes { reserve.places_on(taken(g)) } else { 0 };
        // A trial node is bought alone.
        while view.trial.is_none()
            && reserve.obstacle.is_none()
            && reserve.shortfall() > reserve.awaited.saturating_add(in_doubt)
        {
            if room_to_grow(view).min(pace_left(view, census.settings)) > 0 && limits.take(g) {
                (view.size, view.for_headroom) = (view.size + 1, view.for_headroom + 1);
                reserve.expect_nodes(1);
            } else {
                reserve.obstacle =
                    Some(verdicts::growth_obstacle(view, g, limits).unwrap_or(verdicts::paced(census.settings)));
            }
        }
        view.gives_way = reserve.yielded_nodes > 0;
        view.headroom = Some(reserve.finding());
    }
    reserves
}

/// A node with a taint that new ones lack is no room for the group's pods. One whose drain can still be
/// called off is: it is cheaper to get back than a node is to buy.
fn usable_slot(view: &NodeView, new_node: &Node) -> Option<Slot> {
    let is_odd = |taint: &Taint| {
        taint.repels(&[])
            && ![DELETION_TAINT, UNSCHEDULABLE_TAINT].contains(&taint.key.as_str())
            && !new_node.has_taint(&taint.key)
    };
    match view.node.removal().filter(|_| view.is_draining() && view.standing == NodeReadiness::Ready) {
        _ if view.node.taints.iter().any(is_odd) => None,
        Some(removal) => {
            view.slot.filter(|_| view.node.has_reversible_drain() && removal.cordoned == view.node.cordoned)
        }
        None => view.open_slot(),
    }
}

/// Real pods come first. Spare nodes are given up where that frees enough of a limit to serve them, and
/// none is bought with the room that they will need once their group's backoff is over.
fn give_way(census: &Census, reserves: &mut [Option<Reserve>], limits: &mut Limits) {
    let mut rest = limits.clone();
    for (group, pods) in claims(census, &[Reason::ClusterLimit, Reason::Quota]) {
        // Each pod may need a node of its own.
        if (0..pods).take_while(|_| make_room(census, group, reserves, &mut rest)).count() == 0 {
            continue;
        }
        for (g, reserve) in reserves.iter_mut().enumerate() {
            if let (Some(reserve), Some(limit)) = (reserve, limits.shared_obstacle(group, g)) {
                let message = format!("it gives way to pending pods that wait for room under {}", limit.message);
                reserve.obstacle = Some(Why::new(limit.reason, message));
            }
        }
    }
    for (group, pods) in claims(census, &[Reason::Backoff]) {
        (0..pods).for_each(|_| _ = limits.take(group));
    }
}

/// Each group that would take some pending pods but for one of these reasons, with their number.
fn claims<'c>(census: &'c Census, reasons: &'c [Reason]) -> impl Iterator<Item = (usize, usize)> + 'c {
    census.plan.pods.iter().flat_map(move |finding| {
        let hindered = finding.groups.iter().filter(|verdict| reasons.contains(&verdict.why.reason));
        hindered.filter_map(|verdict| {
            let group = census.groups.binary_search_by_key(&verdict.group.as_str(), |view| view.id()).ok()?;
            Some((group, finding.pods.len()))
        })
    })
}

/// Gives up spare nodes until one node of the group fits the limits, or none if that cannot be reached.
fn make_room(census: &Census, group: usize, reserves: &mut [Option<Reserve>], limits: &mut Limits) -> bool {
    let (mut trial, mut given) = (limits.clone(), vec![0; reserves.len()]);
    while !trial.take(group) {
        let can_give = |g: &usize| {
            let has_more = |reserve: &Reserve| {
                reserve.yielded_nodes + given[*g] < reserve.whole_nodes().min(census.groups[*g].room_to_shrink)
            };
            reserves[*g].as_ref().is_some_and(has_more) && trial.shared_obstacle(group, *g).is_some()
        };
        let Some(donor) = (0..reserves.len()).find(can_give) else { return false };
        trial.give_back(donor);
        given[donor] += 1;
    }
    for (reserve, given) in reserves.iter_mut().zip(given) {
        reserve.iter_mut().for_each(|reserve| reserve.yielded_nodes += given);
    }
    *limits = trial;
    true
}
