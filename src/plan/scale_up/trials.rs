//! Gets pods past groups that accept a scale-up and never deliver.
//!
//! Trying one group after another would cost a timeout each. So once a group has timed out on some pods,
//! several others get one trial node each, and the rest is added where a node arrives.

use rustc_hash::FxHashMap;

use super::demand::Demand;
use super::expander::{Chooser, Offer};
use super::limits::Limits;
use super::market::{Sale, could_ever_take, try_new_node, zone_choices};
use super::{letdown, room_to_grow};
use crate::model::{Backoff, Fact, Pod, Reason, Span, Timestamp, Why, listed};
use crate::plan::NodeReadiness;
use crate::plan::census::{Census, GroupView};
use crate::plan::headroom::places;
use crate::plan::template::Templates;
use crate::scheduling::{ClusterSnapshot, Slot};

/// So many groups are tried at once for each that has timed out. The rounds then cover 4, 24 and 124 groups.
const TRIALS_PER_TIMEOUT: usize = 4;

/// What earlier scale-ups say about each group, for each batch of pods. Empty while no group has timed out.
#[derive(Default)]
pub(crate) struct Trials {
    records: Vec<Record>,
    /// By batch.
    batches: Vec<BatchTrial>,
}

/// How one group has done lately.
struct Record {
    /// By batch: whether its new node could take such a pod.
    takes: Vec<bool>,
    timed_out_at: Option<Timestamp>,
    failed_at: Option<Timestamp>,
    /// When its newest ready node joined, if it has not failed since.
    delivered_at: Option<Timestamp>,
    /// Set while the nodes on their way are a trial, or only refill the minimum of a group that times out.
    in_doubt_since: Option<Timestamp>,
}

#[derive(Default)]
struct BatchTrial {
    /// The groups that timed out while these pods were waiting.
    silent: Vec<usize>,
    oldest_pod: Timestamp,
    /// A group has proved itself if it delivered a node after the latest request that timed out.
    proof_after: Timestamp,
    /// The newest delivery of a group that can take more of these pods.
    best_delivery: Option<Timestamp>,
    /// The one group that is left to try. It gets all the pods at once.
    last_resort: Option<usize>,
}

impl Trials {
    pub fn review<'s: 'a, 'a>(
        census: &Census<'s>,
        templates: &'a Templates,
        demand: &Demand<'s>,
        layout: &mut ClusterSnapshot<'a>,
        limits: &Limits,
    ) -> Self {
        let has_history = |view: &GroupView| timed_out_at(view).is_some() || view.state.trial;
        if demand.batches.is_empty() || !census.groups.iter().any(has_history) {
            return Self::default();
        }
        let mut trials = Self::default();
        for (view, template) in census.groups.iter().zip(templates) {
            let takes = match template {
                Ok(template) => could_ever_take(template, demand, layout),
                Err(_) => vec![false; demand.batches.len()],
            };
            trials.records.push(Record::of(view, takes, census));
        }
        for (b, batch) in demand.batches.iter().enumerate() {
            let oldest_pod = batch.sample().created;
            let takers: Vec<usize> = (0..census.groups.len()).filter(|g| trials.records[*g].takes[b]).collect();
            let open: Vec<usize> =
                takers.iter().copied().filter(|g| can_grow_for(census, *g, batch.sample(), limits)).collect();
            let is_silent = |g: &usize| trials.records[*g].timed_out_at >= Some(oldest_pod);
            let is_nothing_coming = takers.iter().all(|g| census.groups[*g].upcoming == 0);
            let silent: Vec<usize> = takers.iter().copied().filter(is_silent).collect();
            let asked_at = |g: &usize| {
                let waited = census.groups[*g].settings.provision_time.as_seconds();
                Some(trials.records[*g].timed_out_at? + Span::seconds(-waited))
            };
            trials.batches.push(BatchTrial {
                proof_after: silent.iter().filter_map(asked_at).max().unwrap_or(oldest_pod).max(oldest_pod),
                silent,
                oldest_pod,
                best_delivery: open.iter().filter_map(|g| trials.records[*g].delivered_at).max(),
                last_resort: match open.as_slice() {
                    [only] if is_nothing_coming => Some(*only),
                    _ => None,
                },
            });
        }
        trials
    }

    /// Whether the pods should not wait for this group's nodes, since another group has delivered meanwhile.
    pub fn is_overtaken(&self, group: usize, batch: usize) -> bool {
        let Some(record) = self.records.get(group) else { return false };
        let is_beaten = |since| record.delivered_at < Some(since) && self.batches[batch].best_delivery >= Some(since);
        record.in_doubt_since.is_some_and(is_beaten)
    }

    /// Whether the group must deliver a trial node before it gets more for these pods.
    pub fn needs_trial(&self, group: usize, batch: usize) -> bool {
        let Some(trial) = self.batches.get(batch) else { return false };
        let is_untested = !trial.silent.is_empty() && !self.is_proven(group, batch) && trial.last_resort != Some(group);
        is_untested || self.is_overtaken(group, batch)
    }

    fn is_proven(&self, group: usize, batch: usize) -> bool {
        self.records[group].delivered_at > Some(self.batches[batch].proof_after)
    }

    /// Asks for the trial nodes. Returns, by batch, why its remaining pods wait.
    pub fn start<'s: 'a, 'a>(&self, round: Round<'_, 's, 'a>) -> FxHashMap<usize, Why> {
        let Round { census, templates, demand, sale, promised, chooser, layout, limits } = round;
        let promised: FxHashMap<Slot, usize> = sale.nodes[..promised].iter().map(|it| (it.slot, it.group)).collect();
        let mut waits = FxHashMap::default();
        for (b, trial) in self.batches.iter().enumerate().filter(|(_, trial)| !trial.silent.is_empty()) {
            let (pods, is_looking) = (&demand.batches[b].pods, sale.is_looking(b));
            let is_unsure = |slot: &Slot| promised.get(slot).is_some_and(|g| !self.is_proven(*g, b));
            if !is_looking && !sale.seated[b].iter().any(is_unsure) {
                continue;
            }
            let unproven = (0..self.records.len()).filter(|g| self.records[*g].takes[b] && !self.is_proven(*g, b));
            let (mut under_way, idle): (Vec<usize>, Vec<usize>) =
                unproven.partition(|g| is_growing(&census.groups[*g]));

            let mut offers = Vec::new();
            for g in idle.into_iter().filter(|g| can_grow_for(census, *g, pods[0], limits)) {
                let Ok(template) = &templates[g] else { continue };
                let is_worth_trying = if is_looking {
                    let before = layout.checkpoint();
                    let fits =
                        zone_choices(template).into_iter().any(|z| try_new_node(template, z, pods[0], layout).is_ok());
                    layout.roll_back(before);
                    fits
                } else {
                    // The pods have nodes to wait for, so a group that has failed them can wait for its turn.
                    self.records[g].failed_at < Some(trial.oldest_pod)
                };
                if is_worth_trying {
                    let nodes = pods.len().div_ceil(places(&template.free(), &pods[0].shape.requests).max(1) as usize);
                    offers.extend(Offer::new(g, g, &template.node, nodes, pods.iter().copied()));
                }
            }

            let silent = listed(trial.silent.iter().map(|g| census.groups[*g].id()));
            let mut has_started = false;
            while under_way.len() < TRIALS_PER_TIMEOUT * trial.silent.len()
                && let Some(g) = self.take_best(&mut offers, chooser)
            {
                if limits.take(g) {
                    let view = &mut census.groups[g];
                    view.size += 1;
                    view.triggering_pods = pods.iter().map(|pod| pod.reference()).collect();
                    let message = format!("1 trial node, since {silent} timed out on these pending pods");
                    view.trial = Some(Why::new(Reason::PendingPods, message));
                    under_way.push(g);
                    has_started = true;
                }
            }
            if is_looking && let Some(&first) = under_way.first() {
                let groups = listed(under_way.iter().map(|g| census.groups[*g].id()));
                let message = format!("{silent} timed out, so more nodes are added only once one arrives in {groups}");
                let why = Why::new(if has_started { Reason::PendingPods } else { Reason::NodeOnItsWay }, message);
                waits.insert(b, why.with(Fact::AwaitsGroup(census.groups[first].id().to_owned())));
            }
        }
        waits
    }

    /// Groups that timed out come last whatever the pods' age, as a controller may replace its pending pods.
    fn take_best(&self, offers: &mut Vec<Offer>, chooser: &Chooser) -> Option<usize> {
        let last_silence = |offer: &Offer| self.records[offer.group].silent_since();
        let earliest = offers.iter().map(last_silence).min()?;
        let best = chooser.choose(offers.iter().filter(|offer| last_silence(offer) == earliest).cloned().collect())?;
        offers.retain(|offer| offer.group != best.group);
        Some(best.group)
    }
}

/// How the pass stands once every other purchase is made.
pub(crate) struct Round<'r, 's, 'a> {
    pub census: &'r mut Census<'s>,
    pub templates: &'a Templates,
    pub demand: &'r Demand<'s>,
    pub sale: &'r Sale,
    /// How many of the sale's nodes were already on their way.
    pub promised: usize,
    pub chooser: &'r Chooser,
    pub layout: &'r mut ClusterSnapshot<'a>,
    pub limits: &'r mut Limits,
}

impl Record {
    fn of(view: &GroupView, takes: Vec<bool>, census: &Census) -> Self {
        let failed_at = view.state.backoff.as_ref().map(|backoff| backoff.failed_at);
        let ready = view.members.iter().map(|i| &census.nodes[*i]).filter(|node| node.standing == NodeReadiness::Ready);
        let delivered_at = ready.map(|view| view.node.created).max().filter(|time| Some(*time) > failed_at);
        let mut record =
            Self { takes, timed_out_at: timed_out_at(view), failed_at, delivered_at, in_doubt_since: None };
        record.in_doubt_since = match view.state.scale_up {
            _ if view.upcoming == 0 => None,
            Some(request) if view.state.trial => Some(request.at),
            Some(_) if view.size > view.terms.min.size => None,
            _ => record.silent_since(),
        };
        record
    }

    /// When it timed out, if it has delivered no node since.
    fn silent_since(&self) -> Option<Timestamp> {
        if self.delivered_at.is_some() { None } else { self.timed_out_at }
    }
}

fn timed_out_at(view: &GroupView) -> Option<Timestamp> {
    view.state.backoff.as_ref().filter(|backoff| backoff.code == Backoff::TIMEOUT).map(|backoff| backoff.failed_at)
}

fn is_growing(view: &GroupView) -> bool {
    view.upcoming > 0 || view.size > view.group.target_size
}

fn can_grow_for(census: &Census, g: usize, pod: &Pod, limits: &Limits) -> bool {
    let view = &census.groups[g];
    room_to_grow(view) > 0 && limits.obstacle(g).is_none() && letdown::objection(view, pod, census.now).is_none()
}
