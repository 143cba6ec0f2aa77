//! Says what became of each pending pod.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::demand::Demand;
use super::letdown;
use super::limits::Limits;
use super::market::{Sale, try_new_node, zone_choices};
use crate::model::{Fact, Pod, Reason, Why, counted};
use crate::plan::census::{Census, GroupView};
use crate::plan::template::Templates;
use crate::plan::{GroupVerdict, PodFinding};
use crate::scheduling::{ClusterSnapshot, FilterFailure, Slot};
use crate::settings::Settings;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Seat {
    Existing,
    Promised {
        group: usize,
    },
    Bought {
        group: usize,
    },
    /// To be bought in a later pass.
    Deferred {
        group: usize,
    },
}

/// `seats` says what each of the sale's nodes is.
pub(crate) fn note_served<'s>(census: &mut Census<'s>, demand: &Demand<'s>, sale: &Sale, seats: &[Seat]) {
    let new_seats: FxHashMap<Slot, Seat> =
        sale.nodes.iter().zip(seats).map(|(node, seat)| (node.slot, *seat)).collect();
    let real_nodes: FxHashMap<Slot, usize> =
        census.nodes.iter().enumerate().filter_map(|(i, view)| Some((view.slot?, i))).collect();
    let mut served: BTreeMap<Seat, Vec<&Pod>> = BTreeMap::new();
    for (batch, slots) in demand.batches.iter().zip(&sale.seated) {
        for (&pod, slot) in batch.pods.iter().zip(slots) {
            served.entry(new_seats.get(slot).copied().unwrap_or(Seat::Existing)).or_default().push(pod);
            if let Some(&i) = real_nodes.get(slot) {
                census.nodes[i].awaited_by.get_or_insert(pod);
            }
        }
    }
    for (seat, pods) in served {
        let why = match seat {
            Seat::Existing => Why::new(Reason::FitsExistingNode, "a node that exists has room"),
            Seat::Promised { group } => {
                census.groups[group].is_awaited = true;
                on_its_way(&census.groups[group], census)
            }
            Seat::Bought { group } => {
                census.groups[group].triggering_pods = pods.iter().map(|pod| pod.reference()).collect();
                Why::new(Reason::PendingPods, format!("{} grows", census.groups[group].id()))
            }
            Seat::Deferred { group } => {
                let Why { reason, message, .. } = paced(census.settings);
                Why::new(reason, format!("{} grows further in a later pass: {message}", census.groups[group].id()))
            }
        };
        census.plan.pods.push(PodFinding { pods: pods.into_iter().map(Pod::id).collect(), why, groups: Vec::new() });
    }
}

fn on_its_way(view: &GroupView, census: &Census) -> Why {
    let mut message = format!("a node of {} is on its way", view.id());
    let mut unregistered = view.group.live().filter(|instance| instance.node.is_none());
    let mut members = view.members.iter().map(|i| &census.nodes[*i]);
    if let Some(error) = unregistered.find_map(|instance| instance.provisioning_error.as_ref()) {
        message += &format!(", but the provider reports {error}");
    } else if let Some((node, lack)) = members.find_map(|view| Some((view.node, view.unfinished.as_ref()?))) {
        message += &format!("; {} has joined, but {lack}", node.name);
    }
    Why::new(Reason::NodeOnItsWay, message).with(Fact::AwaitsGroup(view.id().to_owned()))
}

pub(crate) fn explain_leftovers<'s: 'a, 'a>(
    census: &mut Census<'s>,
    templates: &'a Templates,
    layout: &mut ClusterSnapshot<'a>,
    demand: &Demand<'s>,
    sale: &Sale,
    limits: &Limits,
    mut waits: FxHashMap<usize, Why>,
) {
    let mut findings: Vec<PodFinding> = Vec::new();
    for (b, (batch, seated)) in demand.batches.iter().zip(&sale.seated).enumerate() {
        if seated.len() == batch.pods.len() {
            continue;
        }
        let (why, groups) = match waits.remove(&b) {
            Some(why) => (why, Vec::new()),
            None => {
                let groups = group_verdicts(census, templates, layout, batch.sample(), limits);
                (Why::new(Reason::NoGroupFits, summary(&groups)), groups)
            }
        };
        let pods = batch.pods[seated.len()..].iter().map(|pod| pod.id());
        match findings.last_mut().filter(|last| last.why == why && last.groups == groups) {
            Some(last) => last.pods.extend(pods),
            None => findings.push(PodFinding { pods: pods.collect(), why, groups }),
        }
    }
    census.plan.pods.extend(findings);
}

/// Each group's answer to this pod, were it the only one.
pub(crate) fn ask_each_group<'a>(
    census: &Census,
    templates: &'a Templates,
    layout: &mut ClusterSnapshot<'a>,
    pod: &'a Pod,
) -> Vec<GroupVerdict> {
    let mut limits = Limits::new(census, templates);
    limits.charge_for_deleting(census);
    group_verdicts(census, templates, layout, pod, &limits)
}

fn group_verdicts<'a>(
    census: &Census,
    templates: &'a Templates,
    layout: &mut ClusterSnapshot<'a>,
    pod: &'a Pod,
    limits: &Limits,
) -> Vec<GroupVerdict> {
    let mut verdicts = Vec::new();
    for (g, (view, template)) in census.groups.iter().zip(templates).enumerate() {
        let misfit = match template {
            Err(why) => Some(why.clone()),
            Ok(template) => {
                let before = layout.checkpoint();
                let refusals: Option<Vec<_>> = zone_choices(template)
                    .into_iter()
                    .map(|zone| try_new_node(template, zone, pod, layout).err())
                    .collect();
                layout.roll_back(before);
                refusals.and_then(|refusals| match refusals.first()? {
                    refusal @ FilterFailure::Taint(taint) if template.remembered_taints.contains(&taint.key) => {
                        let message = format!("{refusal}, which the group's last nodes had");
                        Some(Why::new(Reason::Taint, message).with(Fact::RememberedTaint))
                    }
                    refusal => Some(refusal.why()),
                })
            }
        };
        let why = misfit
            .or_else(|| letdown::objection(view, pod, census.now))
            .or_else(|| growth_obstacle(view, g, limits))
            .unwrap_or_else(|| Why::new(Reason::Fits, "a new node would fit it"));
        verdicts.push(GroupVerdict { group: view.id().to_owned(), why });
    }
    let unreadable = census.snapshot.inventory.unreadable.iter();
    verdicts
        .extend(unreadable.map(|problem| GroupVerdict { group: problem.target.to_string(), why: problem.why.clone() }));
    verdicts
}

/// Why the group cannot have one more node, whatever it is for.
pub(crate) fn growth_obstacle(view: &GroupView, g: usize, limits: &Limits) -> Option<Why> {
    let max = &view.terms.max;
    let at_maximum = || {
        let fact = match view.deleting_beyond_size + view.group.held_by_deleting() {
            0 => "it is at its maximum of".to_owned(),
            deleting => format!("with {} being deleted, it is at its maximum of", counted(deleting, "machine")),
        };
        (view.size_with_deleting() >= max.size).then(|| max.why(Reason::AtMaximum, &fact))
    };
    let at_limit = || {
        let mut why = limits.obstacle(g)?.clone();
        why.message.insert_str(0, "one more node would break ");
        Some(why)
    };
    view.growth_block().cloned().or_else(at_maximum).or_else(at_limit)
}

pub(crate) fn paced(settings: &Settings) -> Why {
    let most = settings.max_nodes_per_scaleup;
    Why::new(Reason::ClusterLimit, format!("one pass adds at most --max-nodes-per-scaleup={most}"))
}

fn summary(verdicts: &[GroupVerdict]) -> String {
    let mut counts: BTreeMap<Reason, u32> = BTreeMap::new();
    verdicts.iter().for_each(|verdict| *counts.entry(verdict.why.reason).or_default() += 1);
    let parts: Vec<String> =
        counts.into_iter().map(|(reason, count)| format!("{reason} in {}", counted(count, "group"))).collect();
    format!("no group can take it: {}", if parts.is_empty() { "there is none".into() } else { parts.join(", ") })
}
