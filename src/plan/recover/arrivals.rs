//! Sorts a group's missing nodes into those still on their way and those given up on.

use std::collections::BTreeMap;

use super::Recovery;
use super::shortage::has_yet_to_join;
use crate::model::{
    Backoff, CLOCK_SLACK, CloudError, Instance, InstancePhase, Joined, MOST_INSTANCES_NAMED, Reason, RemovalMethod,
    ScaleUpRequest, Shortfall, Timestamp, Why, counted, listed,
};
use crate::plan::readiness::is_idle;
use crate::plan::{NodeReadiness, backoff};

/// The part of a group's size that is no longer waited for.
pub(crate) struct Overdue<'a> {
    pub instances: Vec<&'a Instance>,
    pub unlisted: u32,
    /// Set in the pass that gives up on them.
    pub news: Option<Why>,
}

impl<'a> Recovery<'_, 'a> {
    pub(crate) fn follow_arrivals(&mut self) -> Overdue<'a> {
        let group = self.view.group;
        let expired =
            self.view.state.scale_up.filter(|request| self.now - request.at >= self.view.settings.provision_time);
        let (mut instances, mut in_time) = self.sort_instances(expired);
        let failed = self.view.state.scale_up.filter(|_| group.scale_up_failure.is_some());
        let (mut unlisted, mut newly_unlisted) = self.sort_unlisted(expired.or(failed));

        let mut lacking = self.follow_shortage().saturating_sub(instances.len() as u32 + unlisted);
        in_time.sort_by_key(|instance| (!has_yet_to_join(instance), instance.created));
        let renewed = in_time.iter().take(lacking as usize).take_while(|instance| has_yet_to_join(instance)).count();
        instances.extend(in_time.drain(..renewed));
        lacking = (lacking - renewed as u32).min(group.placeholders() - unlisted);
        if lacking > 0 {
            unlisted += lacking;
            newly_unlisted += lacking;
            self.view.state.shortfall = Some(Shortfall { count: unlisted, since: self.now, overdue: true });
        }
        self.report_provisioning_errors(&in_time);
        let in_time = in_time.len() as u32;

        let pending_deletions = match group.removal_method {
            RemovalMethod::DeleteById => self.view.state.removing.len() as u32,
            RemovalMethod::MarkAndLower => 0,
        };
        let counts = &mut self.view.counts;
        counts.overdue = instances.len() as u32 + unlisted;
        let unfilled = group.target_size.saturating_sub(counts.registered() + counts.overdue + pending_deletions);
        let soon_free = if self.view.awaits_deletions { group.held_by_deleting() } else { 0 };
        counts.awaited = unfilled.min(in_time + group.placeholders() - unlisted + soon_free);
        self.view.upcoming = self.view.counts.awaited + self.starting();

        let stopped: Vec<&Instance> =
            group.live().filter(|instance| instance.node.is_some() && failure(instance).is_some()).collect();
        let (fresh, freshly_stopped) = (self.not_known_as_overdue(&instances), self.not_known_as_overdue(&stopped));
        self.remember_overdue(&[instances.as_slice(), &stopped].concat());
        let news = match failed.zip(group.scale_up_failure.as_ref()) {
            Some((request, error)) => Some(self.admit_failure(request, error)),
            None => self.give_up_on(&fresh, newly_unlisted, expired),
        };
        // An evicted or stopped machine keeps its Node, and leaves by the rules for unready nodes.
        self.give_up_on(&freshly_stopped, 0, None);
        if news.is_some() {
            self.view.state.shortage = None;
        }
        self.start_shortage();
        if self.view.upcoming == 0 {
            self.close_request();
        }
        self.view.state.trial &= self.view.state.scale_up.is_some();
        Overdue { instances, unlisted, news }
    }

    /// For a group that gets no write. With no timer to start, only what is plainly in time is counted on.
    pub(crate) fn watch_arrivals(&mut self) {
        let (group, limit) = (self.view.group, self.view.settings.provision_time);
        self.view.counts.awaited = group.target_without(self.view.counts.registered());
        if group.hold.as_ref().is_some_and(|why| why.reason == Reason::Paused) {
            return;
        }
        let is_in_time = |since: Timestamp| since <= self.now + CLOCK_SLACK && self.now - since < limit;
        let is_booting = |instance: &&Instance| {
            instance.node.is_none() && failure(instance).is_none() && instance.created.is_some_and(is_in_time)
        };
        let is_asked_for = self.view.state.scale_up.is_some_and(|request| is_in_time(request.at));
        let coming =
            group.live().filter(is_booting).count() as u32 + if is_asked_for { group.placeholders() } else { 0 };
        self.view.upcoming = coming.min(self.view.counts.awaited) + self.starting();
    }

    fn starting(&self) -> u32 {
        let members = self.view.members.iter().map(|i| &self.nodes[*i]);
        let starting = members.filter(|view| view.standing == NodeReadiness::Starting && !view.is_draining());
        starting.filter(|view| !view.node.cordoned || is_idle(&view.pods)).count() as u32
    }

    /// The instances without a Node: those that are overdue, and those that are still in time.
    fn sort_instances(&mut self, expired: Option<ScaleUpRequest>) -> (Vec<&'a Instance>, Vec<&'a Instance>) {
        let (now, limit, state) = (self.now, self.view.settings.provision_time, &mut self.view.state);
        let (mut overdue, mut in_time, mut newly_missed) = (Vec::new(), Vec::new(), Vec::new());
        let mut missing = BTreeMap::new();
        let unregistered = self.view.group.live().filter(|instance| instance.node.is_none());
        for instance in unregistered.filter(|instance| !state.removing.contains_key(&instance.id)) {
            let missed_since = state.missing.get(&instance.id).copied();
            let is_part_of_expired_request = expired.is_some_and(|request| match instance.joined {
                Joined::Never => true,
                Joined::Yes => false,
                Joined::Unknown => instance.created.is_none_or(|created| request.at - created < limit),
            });
            let was_overdue = state.overdue.contains(&instance.id)
                || (instance.joined == Joined::Never && is_made_by(instance, state.more_overdue_until));
            let is_overdue = match (instance.joined, instance.created.map(|created| now - created >= limit)) {
                _ if failure(instance).is_some() || is_part_of_expired_request || was_overdue => true,
                (Joined::Never, Some(is_old)) => is_old,
                (Joined::Unknown, Some(false)) => false,
                // Its Node may be about to register again, so the wait starts when it is first missed.
                _ => match missed_since {
                    Some(since) => since < now && now - since >= limit,
                    None => {
                        newly_missed.push(instance);
                        continue;
                    }
                },
            };
            missing.extend(missed_since.map(|since| (instance.id.clone(), since)));
            if is_overdue { overdue.push(instance) } else { in_time.push(instance) }
        }

        // Those that find no room in the record share one timer. Once it has run they are not counted on,
        // and they are not deleted before they have had a timer of their own.
        let unnamed =
            newly_missed.split_off(MOST_INSTANCES_NAMED.saturating_sub(missing.len()).min(newly_missed.len()));
        missing.extend(newly_missed.iter().map(|instance| (instance.id.clone(), now)));
        state.missing = missing;
        let since = state.more_missing_since.unwrap_or(now);
        state.more_missing_since = (!unnamed.is_empty()).then_some(since);
        if now - since < limit || state.scale_up.is_some() {
            in_time.extend(newly_missed.into_iter().chain(unnamed));
        } else {
            in_time.retain(|instance| !state.missing.contains_key(&instance.id));
        }
        (overdue, in_time)
    }

    fn not_known_as_overdue(&self, instances: &[&'a Instance]) -> Vec<&'a Instance> {
        let state = &self.view.state;
        let is_full = state.overdue.len() >= MOST_INSTANCES_NAMED;
        let is_known = |it: &Instance| {
            state.overdue.contains(&it.id)
                || is_made_by(it, state.more_overdue_until)
                || (is_full && !is_merely_late(it))
        };
        instances.iter().copied().filter(|instance| !is_known(instance)).collect()
    }

    /// A date stands for those that there is no room to name.
    fn remember_overdue(&mut self, instances: &[&Instance]) {
        let state = &mut self.view.state;
        let mut instances = instances.to_vec();
        instances.sort_by_key(|instance| (!state.missing.contains_key(&instance.id), is_merely_late(instance)));
        let (named, unnamed) = instances.split_at(instances.len().min(MOST_INSTANCES_NAMED));
        state.overdue = named.iter().map(|instance| instance.id.clone()).collect();
        state.more_overdue_until = unnamed
            .iter()
            .filter(|instance| is_merely_late(instance))
            .map(|instance| instance.created.unwrap_or_default())
            .max();
    }

    fn report_provisioning_errors(&mut self, awaited: &[&Instance]) {
        let Some(error) = awaited.iter().find_map(|instance| instance.provisioning_error.as_ref()) else { return };
        let troubled = awaited.iter().filter(|instance| instance.provisioning_error.is_some());
        let names = listed(troubled.map(|instance| &instance.id));
        self.report(Reason::ProvisioningError, format!("{names} has no Node yet, and the provider reports {error}"));
    }

    /// How much of the size with no instance is overdue, and how much of that is news.
    fn sort_unlisted(&mut self, expired: Option<ScaleUpRequest>) -> (u32, u32) {
        let (gap, state) = (self.view.group.placeholders(), &mut self.view.state);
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
        let (reason, mut message) = match (failure, expired) {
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
            _ if instances.iter().any(|instance| instance.created.is_some_and(|made| self.now - made < limit))
                && !lost_their_node =>
            {
                let nodes = counted(instances.len(), "node");
                let message = format!(
                    "it has lacked {nodes} for {limit}, and no machine has joined in that time; the latest is {names}"
                );
                (Reason::InstancesUnregistered, message)
            }
            _ => (Reason::InstancesUnregistered, format!("{names} had no Node for {limit}")),
        };
        if let Some(error) = instances.iter().find_map(|instance| instance.provisioning_error.as_ref())
            && failure.is_none()
        {
            message += &format!("; the provider reports {error}");
        }
        if failure.is_some() || !lost_their_node {
            self.back_off(failure.map_or(Backoff::TIMEOUT, |(code, _)| code), &message);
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

    fn close_request(&mut self) {
        let Some(request) = self.view.state.scale_up.take() else { return };
        self.view.state.shortage = self.view.state.shortage.or(self.view.unrecorded_shortage);
        let members = self.view.members.iter().map(|i| &self.nodes[*i]);
        let stillborn =
            members.filter(|view| view.standing == NodeReadiness::Unready && view.node.created >= request.at);
        let names = listed(stillborn.map(|view| &view.node.name));
        if names.is_empty() {
            let message = format!("the scale-up from {} to {} is over", request.from, request.to);
            self.view.state_why.get_or_insert(Why::new(Reason::ScaleUpFinished, message));
        } else {
            let message = format!("{names} joined but did not become ready within {}", self.view.settings.startup_time);
            self.back_off(Backoff::TIMEOUT, &message);
            self.report_and_remember(Reason::ScaleUpTimedOut, message);
        }
    }

    fn back_off(&mut self, code: &str, message: &str) {
        let state = &mut self.view.state;
        state.backoff = Some(backoff::after_failure(state.backoff.as_ref(), code, message, self.now, self.settings));
    }

    /// Whether an instance without a Node is known to have had one, or is old enough to have.
    pub(crate) fn has_joined(&self, instance: &Instance) -> bool {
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

/// An instance of unknown age counts as the oldest.
fn is_made_by(instance: &Instance, time: Option<Timestamp>) -> bool {
    time.is_some_and(|time| instance.created.unwrap_or_default() <= time)
}

/// Only then does its being overdue say anything of the instances that were made before it.
fn is_merely_late(instance: &Instance) -> bool {
    instance.joined == Joined::Never && failure(instance).is_none()
}
