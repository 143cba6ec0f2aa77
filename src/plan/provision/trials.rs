//! Gets pods past groups that accept a scale-up and never deliver.
//!
//! Trying one group after another would cost a timeout each. So once a group has timed out on some
//! pods, several others get one trial node each, and the rest is added where a node arrives.

use rustc_hash::FxHashMap;

use super::expander::ExpansionOption;
use super::increases::Trigger;
use super::takers::PodsByConstraints;
use super::{ExpanderChain, NewNode, Placements, PlannedGroups, template_mismatch};
use crate::model::{Backoff, PendingPodCause, Span, Timestamp, Why};
use crate::plan::demand::PodEquivalenceGroup;
use crate::plan::state::{ByGroup, ClusterState, GroupId, GroupStatus, NextState};
use crate::scheduling::{ClusterSnapshot, Slot};

/// So many groups are tried at once for each that has timed out. The rounds then cover 4, 24 and
/// 124 groups.
const TRIALS_PER_TIMEOUT: usize = 4;

/// What earlier scale-ups say about each group, for each pod group.
pub(super) struct Trials<'r, 'a> {
    state: &'a ClusterState<'a>,
    pods: &'r [PodEquivalenceGroup<'a>],
    stored: &'r ByGroup<NextState>,
    /// Both lists are empty while no group has timed out.
    records: ByGroup<GroupRecord>,
    histories: Vec<PodHistory>,
}

/// How one group has done lately.
struct GroupRecord {
    /// By pod group: whether its new node could take such a pod.
    takes: Vec<bool>,
    timed_out_at: Option<Timestamp>,
    failed_at: Option<Timestamp>,
    /// When its newest ready node joined, if it has not failed since.
    delivered_at: Option<Timestamp>,
    /// Set while its upcoming nodes are a trial, or only refill the minimum of a group that times
    /// out.
    in_doubt_since: Option<Timestamp>,
}

/// How one pod group has fared.
struct PodHistory {
    /// The groups that timed out while these pods were waiting.
    timed_out: Vec<GroupId>,
    oldest_pod: Timestamp,
    /// A group has proved itself if it delivered a node after the latest request that timed out.
    proof_after: Timestamp,
    /// The newest delivery of a group that can take more of these pods.
    best_delivery: Option<Timestamp>,
    /// The one group that is left to try. It gets all the pods at once.
    last_resort: Option<GroupId>,
}

#[derive(Default)]
pub(super) struct Started {
    pub triggers: Vec<(GroupId, Trigger)>,
    /// By pod group: why its remaining pods wait.
    pub waits: FxHashMap<usize, Why>,
}

impl<'r, 'a> Trials<'r, 'a> {
    pub fn review(
        state: &'a ClusterState<'a>,
        pods: &'r [PodEquivalenceGroup<'a>],
        groups: &PlannedGroups,
        stored: &'r ByGroup<NextState>,
        cluster: &mut ClusterSnapshot<'a>,
    ) -> Self {
        let mut trials =
            Self { state, pods, stored, records: ByGroup::new(), histories: Vec::new() };
        let has_history = |group: &GroupStatus| {
            timed_out_at(group).is_some() || group.stored.state.provisioning.is_trial()
        };
        if pods.is_empty() || !state.groups.iter().any(has_history) {
            return trials;
        }
        let by_constraints = PodsByConstraints::new(pods);
        for (g, template) in state.templates.iter_enumerated() {
            let takes = match template {
                Ok(template) => by_constraints.could_ever_take(template, cluster),
                Err(_) => vec![false; pods.len()],
            };
            trials.records.push(GroupRecord::of(state, g, groups, takes));
        }
        trials.histories =
            (0..pods.len()).map(|pod_group| trials.history(pod_group, groups)).collect();
        trials
    }

    /// Without that, no pod is kept from any group.
    pub fn has_history(&self) -> bool {
        !self.records.is_empty()
    }

    /// Whether the pods should not wait for this group's nodes, since another group has delivered
    /// meanwhile.
    pub fn is_overtaken(&self, g: GroupId, pod_group: usize) -> bool {
        let Some(record) = self.records.get(g) else { return false };
        let is_beaten = |since| {
            record.delivered_at < Some(since)
                && self.histories[pod_group].best_delivery >= Some(since)
        };
        record.in_doubt_since.is_some_and(is_beaten)
    }

    /// Whether the group must deliver a trial node before it gets more for these pods.
    pub fn needs_trial(&self, g: GroupId, pod_group: usize) -> bool {
        let Some(history) = self.histories.get(pod_group) else { return false };
        let is_untested = !history.timed_out.is_empty()
            && !self.is_proven(g, pod_group)
            && history.last_resort != Some(g);
        is_untested || self.is_overtaken(g, pod_group)
    }

    /// Adds the trial nodes, once every other node for pending pods has been added.
    pub fn start(
        &self,
        placements: &Placements,
        upcoming_nodes: &[NewNode],
        expander: &ExpanderChain,
        groups: &mut PlannedGroups,
        cluster: &mut ClusterSnapshot<'a>,
    ) -> Started {
        let upcoming: FxHashMap<Slot, GroupId> =
            upcoming_nodes.iter().map(|node| (node.slot, node.group)).collect();
        let names = |ids: &[GroupId]| -> Vec<String> {
            ids.iter().map(|g| self.state.groups[*g].id().to_owned()).collect()
        };
        let mut started = Started::default();
        for (pod_group, history) in
            self.histories.iter().enumerate().filter(|(_, history)| !history.timed_out.is_empty())
        {
            let has_unplaced = placements.unplaced[pod_group] > 0;
            let is_unsure =
                |slot: &Slot| upcoming.get(slot).is_some_and(|g| !self.is_proven(*g, pod_group));
            if !has_unplaced && !placements.placed[pod_group].iter().any(is_unsure) {
                continue;
            }
            let unproven = self.takers(pod_group).filter(|g| !self.is_proven(*g, pod_group));
            let (mut under_way, mut idle): (Vec<GroupId>, Vec<GroupId>) =
                unproven.partition(|g| groups.upcoming(*g) > 0 || groups.scales_up(*g));
            idle.retain(|g| self.can_scale_up(*g, pod_group, groups));
            let mut options: Vec<ExpansionOption> = idle
                .into_iter()
                .filter_map(|g| self.option(g, pod_group, has_unplaced, cluster))
                .collect();

            let mut starts_now = false;
            while under_way.len() < TRIALS_PER_TIMEOUT * history.timed_out.len()
                && let Some(g) = self.take_best(&mut options, expander)
            {
                if groups.limits.take(g) {
                    groups.add_nodes(g, 1);
                    let pods =
                        self.pods[pod_group].pods.iter().map(|pod| pod.reference()).collect();
                    started
                        .triggers
                        .push((g, Trigger { pods, trial_after: Some(names(&history.timed_out)) }));
                    under_way.push(g);
                    starts_now = true;
                }
            }
            if has_unplaced && !under_way.is_empty() {
                let cause = PendingPodCause::AwaitsTrial {
                    timed_out: names(&history.timed_out),
                    groups: names(&under_way),
                    starts_now,
                };
                started.waits.insert(pod_group, cause.into());
            }
        }
        started
    }

    fn history(&self, pod_group: usize, groups: &PlannedGroups) -> PodHistory {
        let oldest_pod = self.pods[pod_group].sample().created;
        let timed_out: Vec<GroupId> = self
            .takers(pod_group)
            .filter(|g| self.records[*g].timed_out_at >= Some(oldest_pod))
            .collect();
        let asked_at = |g: &GroupId| {
            let waited = self.state.groups[*g].settings.provision_time.as_seconds();
            Some(self.records[*g].timed_out_at? + Span::seconds(-waited))
        };
        let open: Vec<GroupId> =
            self.takers(pod_group).filter(|g| self.can_scale_up(*g, pod_group, groups)).collect();
        let is_nothing_coming = self.takers(pod_group).all(|g| groups.upcoming(g) == 0);
        PodHistory {
            proof_after: timed_out.iter().filter_map(asked_at).fold(oldest_pod, Timestamp::max),
            timed_out,
            oldest_pod,
            best_delivery: open.iter().filter_map(|g| self.records[*g].delivered_at).max(),
            last_resort: match open.as_slice() {
                [only] if is_nothing_coming => Some(*only),
                _ => None,
            },
        }
    }

    fn takers(&self, pod_group: usize) -> impl Iterator<Item = GroupId> {
        self.records.keys().filter(move |g| self.records[*g].takes[pod_group])
    }

    fn is_proven(&self, g: GroupId, pod_group: usize) -> bool {
        self.records[g].delivered_at > Some(self.histories[pod_group].proof_after)
    }

    fn can_scale_up(&self, g: GroupId, pod_group: usize, groups: &PlannedGroups) -> bool {
        groups.room(g) > 0
            && groups.limits.exceeded(g).is_none()
            && template_mismatch::wait(
                &self.stored[g],
                self.pods[pod_group].sample(),
                self.state.now,
            )
            .is_none()
    }

    /// What the group would do for all the pods, if it is worth a trial.
    fn option(
        &self,
        g: GroupId,
        pod_group: usize,
        has_unplaced: bool,
        cluster: &mut ClusterSnapshot<'a>,
    ) -> Option<ExpansionOption> {
        let (template, pods) = (self.state.templates[g].as_ref().ok()?, &self.pods[pod_group].pods);
        let is_worth_trying = if has_unplaced {
            template.check(pods[0], cluster).is_ok()
        } else {
            // The pods have nodes to wait for, so a group that has failed them can wait for its
            // turn.
            self.records[g].failed_at < Some(self.histories[pod_group].oldest_pod)
        };
        if !is_worth_trying {
            return None;
        }
        let nodes =
            pods.len().div_ceil(template.free().holds(&pods[0].shape.requests).max(1) as usize);
        ExpansionOption::new(g.into(), g, &template.node, nodes, pods.iter().copied())
    }

    /// Groups that timed out come last whatever the pods' age, as a controller may replace its
    /// pending pods.
    fn take_best(
        &self,
        options: &mut Vec<ExpansionOption>,
        expander: &ExpanderChain,
    ) -> Option<GroupId> {
        let silent_since = |option: &ExpansionOption| self.records[option.group].silent_since();
        let earliest = options.iter().map(silent_since).min()?;
        let best = expander.choose(
            options.iter().filter(|option| silent_since(option) == earliest).cloned().collect(),
        )?;
        options.retain(|option| option.group != best.group);
        Some(best.group)
    }
}

impl GroupRecord {
    fn of(state: &ClusterState, g: GroupId, groups: &PlannedGroups, takes: Vec<bool>) -> Self {
        let group = &state.groups[g];
        let provisioning = &group.stored.state.provisioning;
        let failed_at = provisioning.backoff().map(|backoff| backoff.failed_at);
        let ready = state.members(group).filter(|member| member.is_ready());
        let delivered_at =
            ready.map(|member| member.node.created).max().filter(|time| Some(*time) > failed_at);
        let mut record = Self {
            takes,
            timed_out_at: timed_out_at(group),
            failed_at,
            delivered_at,
            in_doubt_since: None,
        };
        record.in_doubt_since = match provisioning.request() {
            _ if groups.upcoming(g) == 0 => None,
            Some(request) if provisioning.is_trial() => Some(request.at),
            Some(_) if groups.size(g) > group.limits.min.size => None,
            _ => record.silent_since(),
        };
        record
    }

    /// When it timed out, if it has delivered no node since.
    fn silent_since(&self) -> Option<Timestamp> {
        if self.delivered_at.is_some() { None } else { self.timed_out_at }
    }
}

fn timed_out_at(group: &GroupStatus) -> Option<Timestamp> {
    let backoff = group.stored.state.provisioning.backoff()?;
    (backoff.code == Backoff::TIMEOUT).then_some(backoff.failed_at)
}
