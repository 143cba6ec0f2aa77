//! Sorts a group's missing nodes into those still on their way and those given up on.

use std::collections::{BTreeMap, BTreeSet};

use super::Recovery;
use crate::model::{
    CLOCK_SLACK, CloudError, Instance, InstancePhase, Joined, Reason, RemovalMethod, ScaleUpRequest, Shortfall,
    Timestamp, Why, counted, listed,
};
use crate::plan::{Standing, backoff};

const TIMEOUT_CODE: &str = "timeout";

/// The part of a group's size that is no longer waited for.
pub(super) struct Overdue<'a> {
    pub instances: Vec<&'a Instance>,
    pub unlisted: u32,
    /// Set in the pass that gives up on them.
    pub news: Option<Why>,
}

impl<'a> Recovery<'_, 'a> {
    pub(super) fn follow_arrivals(&mut self) -> Overdue<'a> {
        let group = self.view.group;
        let expired =
            self.view.state.scale_up.filter(|request| self.now - request.at >= self.view.settings.provision_time);
        let known_overdue = self.view.state.overdue.clone();
        let (instances, in_time) = self.sort_instances(expired);
        let failed = self.view.state.scale_up.filter(|_| group.scale_up_failure.is_some());
        let (unlisted, newly_unlisted) = self.sort_unlisted(expired.or(failed));

        let pending_deletions = match group.removal_method {
            RemovalMethod::DeleteById => self.view.state.removing.len() as u32,
            RemovalMethod::MarkAndLower => 0,
        };
        let counts = &mut self.view.counts;
        counts.overdue = instances.len() as u32 + unlisted;
        let unfilled = group.target.saturating_sub(counts.registered() + counts.overdue + pending_deletions);
        counts.awaited = unfilled.min(in_time + group.unlisted() - unlisted);
        self.view.upcoming = self.view.counts.awaited + self.starting();

        let fresh: Vec<&Instance> =
            instances.iter().copied().filter(|instance| !known_overdue.contains(&instance.id)).collect();
        let news = match failed.zip(group.scale_up_failure.as_ref()) {
            Some((request, error)) => Some(self.admit_failure(request, error)),
            None => self.give_up_on(&fresh, newly_unlisted, expired),
        };
        self.notice_stopped_nodes(&known_overdue);
        if self.view.upcoming == 0 {
            self.close_request();
        }
        Overdue { instances, unlisted, news }
    }

    /// For a group that gets no write. With no timer to start, only what is plainly in time is counted on.
    pub(super) fn watch_arrivals(&mut self) {
        let (group, limit) = (self.view.group, self.view.settings.provision_time);
        self.view.counts.awaited = self.view.size.saturating_sub(self.view.counts.registered());
        if group.hold.as_ref().is_some_and(|why| why.reason == Reason::Paused) {
            return;
        }
        let is_in_time = |since: Timestamp| since <= self.now + CLOCK_SLACK && self.now - since < limit;
        let is_booting = |instance: &&Instance| {
            instance.node.is_none() && failure(instance).is_none() && instance.created.is_some_and(is_in_time)
        };
        let is_asked_for = self.view.state.scale_up.is_some_and(|request| is_in_time(request.at));
        let coming = group.live().filter(is_booting).count() as u32 + if is_asked_for { group.unlisted() } else { 0 };
        self.view.upcoming = coming.min(self.view.counts.awaited) + self.starting();
    }

    fn starting(&self) -> u32 {
        let members = self.view.members.iter().map(|i| &self.nodes[*i]);
        members.filter(|view| view.standing == Standing::Starting && !view.node.cordoned && !view.is_draining()).count()
            as u32
    }

    /// The overdue instances among those without a Node, and how many of the others there are.
    fn sort_instances(&mut self, expired: Option<ScaleUpRequest>) -> (Vec<&'a Instance>, u32) {
        let (now, limit, state) = (self.now, self.view.settings.provision_time, &mut self.view.state);
        let (mut overdue, mut in_time, mut missing) = (Vec::new(), 0, BTreeMap::new());
        for instance in self
            .view
            .group
            .live()
            .filter(|instance| instance.node.is_none() && !state.removing.contains_key(&instance.id))
        {
            let is_old = instance.created.map(|created| now - created >= limit);
            let is_part_of_expired_request = expired.is_some_and(|request| match instance.joined {
                Joined::Never => true,
                Joined::Yes => false,
                Joined::Unknown => instance.created.is_none_or(|created| request.at - created < limit),
            });
            let is_overdue = match (instance.joined, is_old) {
                _ if matches!(instance.phase, InstancePhase::Failed { .. }) => true,
                _ if is_part_of_expired_request || state.overdue.contains(&instance.id) => true,
                (Joined::Never, Some(is_old)) => is_old,
                (Joined::Unknown, Some(false)) => false,
                // Its Node may be about to register again, so the wait starts when it is first missed.
                _ => {
                    let since = state.missing.get(&instance.id).copied().unwrap_or(now);
                    missing.insert(instance.id.clone(), since);
                    since < now && now - since >= limit
                }
            };
            if is_overdue { overdue.push(instance) } else { in_time += 1 }
        }
        let still_known = overdue.iter().filter_map(|instance: &&Instance| state.missing.remove_entry(&instance.id));
        missing.extend(still_known);
        state.missing = missing;
        state.overdue = overdue.iter().map(|instance| instance.id.clone()).collect();
        (overdue, in_time)
    }

    /// How much of the size with no instance is overdue, and how much of that is news.
    fn sort_unlisted(&mut self, expired: Option<ScaleUpRequest>) -> (u32, u32) {
        let (gap, state) = (self.view.group.unlisted(), &mut self.view.state);
        let known = state
            .shortfall
            .map(|known| Shortfall { count: known.count.min(gap), ..known })
            .filter(|known| known.count > 0);
        let known_overdue = known.filter(|known| known.overdue).map_or(0, |known| known.count);
        state.shortfall = match (known, expired) {
            _ if gap == 0 => None,
            (_, Some(request)) => Some(Shortfall { count: gap, since: request.at, overdue: true }),
            (Some(known), None) => Some(Shortfall {
                overdue: known.overdue || self.now - known.since >= self.view.settings.provision_time,
                ..known
            }),
            (None, None) if state.scale_up.is_some() => None,
            (None, None) => Some(Shortfall { count: gap, since: self.now, overdue: false }),
        };
        let overdue = state.shortfall.filter(|shortfall| shortfall.overdue).map_or(0, |shortfall| shortfall.count);
        (overdue, overdue - known_overdue)
    }

    fn give_up_on(&mut self, instances: &[&Instance], unlisted: u32, expired: Option<ScaleUpRequest>) -> Option<Why> {
        if instances.is_empty() && unlisted == 0 {
            return None;
        }
        let limit = self.view.settings.provision_time;
        let names = listed(instances.iter().map(|instance| &instance.id));
        let failure = instances.iter().find_map(|instance| failure(instance));
        let lost_their_node = unlisted == 0 && instances.iter().all(|instance| self.has_joined(instance));
        let (reason, message) = match (failure, expired) {
            (Some((code, message)), _) => (Reason::InstancesFailed, format!("{names} failed: {code}: {message}")),
            (None, Some(ScaleUpRequest { from, to, .. })) if !lost_their_node => {
                let missing = counted(instances.len() as u32 + unlisted, "node");
                (
                    Reason::ScaleUpTimedOut,
                    format!("{missing} of the scale-up from {from} to {to} did not arrive within {limit}"),
                )
            }
            _ if unlisted > 0 => (
                Reason::ScaleUpTimedOut,
                format!("{} asked for did not appear within {limit}", counted(unlisted, "machine")),
            ),
            _ => (Reason::InstancesUnregistered, format!("{names} had no Node for {limit}")),
        };
        if failure.is_some() || !lost_their_node {
            self.back_off(failure.map_or(TIMEOUT_CODE, |(code, _)| code), &message);
            if failure.is_some() || expired.is_some() {
                self.withdraw_request();
            }
        }
        self.report_and_remember(reason, message.clone());
        Some(Why::new(reason, message))
    }

    /// The cloud may fail a scale-up without leaving a failed machine to show for it.
    fn admit_failure(&mut self, ScaleUpRequest { from, to, .. }: ScaleUpRequest, error: &CloudError) -> Why {
        let message = format!("the scale-up from {from} to {to} failed: {}: {}", error.code, error.message);
        self.back_off(&error.code, &message);
        self.withdraw_request();
        self.report_and_remember(Reason::InstancesFailed, message.clone());
        Why::new(Reason::InstancesFailed, message)
    }

    /// A scale-up that brought nothing must not keep other groups from shrinking.
    fn withdraw_request(&mut self) {
        let (state, counts) = (&mut self.view.state, self.view.counts);
        if state.scale_up.take().is_some_and(|request| counts.registered() + counts.awaited <= request.from) {
            state.last_scale_up = None;
        }
    }

    /// An evicted or stopped machine keeps its Node, and leaves by the rules for unready nodes.
    fn notice_stopped_nodes(&mut self, known: &BTreeSet<String>) {
        let stopped: Vec<&Instance> =
            self.view.group.live().filter(|instance| instance.node.is_some() && failure(instance).is_some()).collect();
        self.view.state.overdue.extend(stopped.iter().map(|instance| instance.id.clone()));
        let fresh: Vec<&Instance> = stopped.into_iter().filter(|instance| !known.contains(&instance.id)).collect();
        self.give_up_on(&fresh, 0, None);
    }

    fn close_request(&mut self) {
        let Some(request) = self.view.state.scale_up.take() else { return };
        let members = self.view.members.iter().map(|i| &self.nodes[*i]);
        let stillborn = members.filter(|view| view.standing == Standing::Unready && view.node.created >= request.at);
        let names = listed(stillborn.map(|view| &view.node.name));
        if names.is_empty() {
            let message = format!("the scale-up from {} to {} is over", request.from, request.to);
            self.view.state_why.get_or_insert(Why::new(Reason::ScaleUpFinished, message));
        } else {
            let message = format!("{names} joined but did not become ready within {}", self.view.settings.startup_time);
            self.back_off(TIMEOUT_CODE, &message);
            self.report_and_remember(Reason::ScaleUpTimedOut, message);
        }
    }

    fn back_off(&mut self, code: &str, message: &str) {
        let state = &mut self.view.state;
        state.backoff = Some(backoff::after_failure(state.backoff.as_ref(), code, message, self.now, self.settings));
    }

    /// Whether an instance without a Node is known to have had one, or is old enough to have.
    pub(super) fn has_joined(&self, instance: &Instance) -> bool {
        match instance.joined {
            Joined::Yes => true,
            Joined::Never => false,
            Joined::Unknown => instance.created.is_some() && self.view.state.missing.contains_key(&instance.id),
        }
    }
}

fn failure(instance: &Instance) -> Option<(&str, &str)> {
    match &instance.phase {
        InstancePhase::Failed { code, message } => Some((code, message)),
        _ => None,
    }
}
