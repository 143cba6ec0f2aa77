//! Sorts the part of a group's size that has no Node into what is still in time and what has timed
//! out.

use std::collections::BTreeSet;

use super::Recovery;
use super::machine::{Machine, names};
use crate::model::{Joined, MOST_INSTANCES_NAMED, ScaleUpRequest};

#[derive(Default)]
pub(super) struct Unregistered<'a> {
    pub in_time: Vec<Machine<'a>>,
    pub timed_out: Vec<Machine<'a>>,
    pub timed_out_placeholders: u32,
    /// How many of those placeholders time out in this pass.
    pub newly_timed_out_placeholders: u32,
}

enum Wait {
    InTime,
    TimedOut,
    /// Its age says nothing, and it has no timer yet.
    NewlyMissing,
}

impl<'a> Recovery<'_, 'a> {
    /// `expired` is the open scale-up if it has timed out, and `failed` if the provider has given
    /// up on it.
    pub(super) fn sort_unregistered(
        &mut self,
        expired: Option<ScaleUpRequest>,
        failed: Option<ScaleUpRequest>,
    ) -> Unregistered<'a> {
        let mut sorted = self.sort_machines(expired);
        self.sort_placeholders(expired.or(failed), &mut sorted);
        self.time_out_shortage(&mut sorted);
        sorted
    }

    /// Leaves out the machines that an earlier pass has already reported.
    pub(super) fn newly_timed_out(&self, machines: &[Machine<'a>]) -> Vec<Machine<'a>> {
        let record = &self.status.stored.state.unregistered;
        let is_full = record.timed_out().len() >= MOST_INSTANCES_NAMED;
        let is_known = |machine: &Machine| {
            record.timed_out().contains(machine.id())
                || record.covers_unnamed(machine.instance.created)
                || (is_full && !machine.is_merely_late())
        };
        machines.iter().copied().filter(|machine| !is_known(machine)).collect()
    }

    /// A date stands for the machines that there is no room to name.
    pub(super) fn store_timed_out(&mut self, mut machines: Vec<Machine>) {
        let record = &mut self.status.stored.state.unregistered;
        machines.sort_by_key(|machine| {
            (record.missing_since(machine.id()).is_none(), machine.is_merely_late())
        });
        let (named, unnamed) = machines.split_at(machines.len().min(MOST_INSTANCES_NAMED));
        let late = unnamed.iter().filter(|machine| machine.is_merely_late());
        let newest_unnamed = late.map(|machine| machine.instance.created.unwrap_or_default()).max();
        record.time_out(names(named).into_iter().collect(), newest_unnamed);
    }

    fn sort_machines(&mut self, expired: Option<ScaleUpRequest>) -> Unregistered<'a> {
        let mut sorted = Unregistered::default();
        let mut newly_missing = Vec::new();
        for &machine in &self.machines {
            let is_going = machine.is_deleting()
                || self.status.stored.state.deletion.is_requested(machine.id());
            if machine.instance.node.is_some() || is_going {
                continue;
            }
            match self.classify(machine, expired) {
                Wait::InTime => sorted.in_time.push(machine),
                Wait::TimedOut => sorted.timed_out.push(machine),
                Wait::NewlyMissing => newly_missing.push(machine),
            }
        }

        // Those that find no room in the record share one timer. Once it has run they are not
        // counted on, and they are not deleted before they have had a timer of their own.
        let state = &mut self.status.stored.state;
        let judged: BTreeSet<&str> =
            sorted.in_time.iter().chain(&sorted.timed_out).map(|machine| machine.id()).collect();
        let new: Vec<&str> = newly_missing.iter().map(|machine| machine.id()).collect();
        let shared_since = state.unregistered.track_missing(&judged, &new, self.now);
        if self.now - shared_since < self.status.settings.provision_time
            || state.provisioning.request().is_some()
        {
            sorted.in_time.extend(newly_missing);
        } else {
            sorted
                .in_time
                .retain(|machine| state.unregistered.missing_since(machine.id()).is_none());
        }
        sorted
    }

    fn classify(&self, machine: Machine, expired: Option<ScaleUpRequest>) -> Wait {
        let (limit, record) =
            (self.status.settings.provision_time, &self.status.stored.state.unregistered);
        let created = machine.instance.created;
        let is_part_of_expired_request = expired.is_some_and(|request| match machine.joined {
            Joined::Never => true,
            Joined::Yes => false,
            Joined::Unknown => created.is_none_or(|created| request.at - created < limit),
        });
        let had_timed_out = record.timed_out().contains(machine.id())
            || (machine.joined == Joined::Never && record.covers_unnamed(created));
        if machine.has_failed() || is_part_of_expired_request || had_timed_out {
            return Wait::TimedOut;
        }
        match (machine.joined, created) {
            (Joined::Never | Joined::Unknown, Some(created)) if self.now - created < limit => {
                Wait::InTime
            }
            (Joined::Never, Some(_)) => Wait::TimedOut,
            // Its Node may be about to register again, so the wait starts when it is first missed.
            _ => match record.missing_since(machine.id()) {
                Some(since) if since < self.now && self.now - since >= limit => Wait::TimedOut,
                Some(_) => Wait::InTime,
                None => Wait::NewlyMissing,
            },
        }
    }

    fn sort_placeholders(&mut self, ended: Option<ScaleUpRequest>, sorted: &mut Unregistered) {
        let (count, provisioning) =
            (self.status.group.placeholders(), &mut self.status.stored.state.provisioning);
        let before =
            provisioning.timed_out_placeholders().map_or(0, |known| known.count.min(count));
        match ended {
            Some(request) if count > 0 => provisioning.time_out_placeholders(count, request.at),
            _ => provisioning.observe_placeholders(
                count,
                self.now,
                self.status.settings.provision_time,
            ),
        }
        sorted.timed_out_placeholders =
            provisioning.timed_out_placeholders().map_or(0, |known| known.count);
        sorted.newly_timed_out_placeholders = sorted.timed_out_placeholders - before;
    }

    /// Where nodes have been lacking for too long, young machines and placeholders time out too,
    /// the oldest first.
    fn time_out_shortage(&mut self, sorted: &mut Unregistered<'a>) {
        let lacking = self
            .follow_shortage()
            .saturating_sub(sorted.timed_out.len() as u32 + sorted.timed_out_placeholders);
        sorted
            .in_time
            .sort_by_key(|machine| (!machine.has_yet_to_join(), machine.instance.created));
        let machines = sorted
            .in_time
            .iter()
            .take(lacking as usize)
            .take_while(|machine| machine.has_yet_to_join())
            .count();
        sorted.timed_out.extend(sorted.in_time.drain(..machines));
        let placeholders = (lacking - machines as u32)
            .min(self.status.group.placeholders() - sorted.timed_out_placeholders);
        if placeholders > 0 {
            sorted.timed_out_placeholders += placeholders;
            sorted.newly_timed_out_placeholders += placeholders;
            self.status
                .stored
                .state
                .provisioning
                .time_out_placeholders(sorted.timed_out_placeholders, self.now);
        }
    }
}
