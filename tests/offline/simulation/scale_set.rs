//! Azure, each way where no source settles what it does, and the records that its provider keeps.
//! Those are read by the provider's own rules.

use autoscale::model::{
    self, CloudError, Format, GroupState, Reason, ScaleUpRequest, Timestamp, Why,
};
use autoscale::provider::azure::size_rules::{self, Answer, Evidence, Outcome, ScaleUpProgress};
use autoscale::runtime::failure::{Failure, FailureKind, Fallible};

use super::faults::Fault;
use super::world::World;
use super::writes::Write;

#[derive(Default)]
pub struct ScaleSet {
    /// A scale-up that fails without a VM leaves the capacity raised.
    keeps_capacity: bool,
    /// An operation's link still answers when a pass follows it.
    keeps_links: bool,
    /// Capacity beyond the group's target, for which no VM is coming.
    unfilled: u32,
    /// Its last operation failed.
    has_failed: bool,
    pub notes: Notes,
    /// What Azure said to the last scale-up. It is stored only as a pass ends.
    reply: Option<Reply>,
    stored_reply: Option<Reply>,
    /// A scale-up of this pass that was refused or never sent.
    void: Option<ScaleUpRequest>,
    /// The unfilled capacity that the provider found at its last read.
    found_unfilled: u32,
}

/// The provider's annotations, which are written together with the state.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Notes {
    sent: Option<ScaleUpRequest>,
    unfilled: u32,
}

#[derive(Clone)]
struct Reply {
    request: ScaleUpRequest,
    answer: Answer,
    outcome: Option<Outcome>,
}

impl ScaleSet {
    pub fn of_seed(seed: u64) -> Self {
        Self { keeps_capacity: seed & 1 == 0, keeps_links: seed & 2 == 0, ..Self::default() }
    }

    pub fn end_pass(&mut self, was_killed: bool) {
        if was_killed {
            self.reply.clone_from(&self.stored_reply);
        } else {
            self.stored_reply.clone_from(&self.reply);
        }
        self.void = None;
    }

    pub fn note_resize(&mut self) {
        self.unfilled = 0;
        self.has_failed = false;
    }

    /// The state no longer tells that the rest of the capacity is unfilled.
    pub fn note_deletion(&mut self) {
        self.has_failed = false;
    }

    /// For a write that only stores the state.
    pub fn current_notes(&self) -> Notes {
        Notes { unfilled: self.found_unfilled, ..self.notes }
    }

    fn growth(&self, shown: u32, state: &GroupState, now: Timestamp) -> ScaleUpProgress {
        let reply_to = |request: ScaleUpRequest| {
            self.reply.as_ref().filter(|reply| reply.request.at == request.at)
        };
        let is_unanswered =
            |request: &_| reply_to(*request).is_none_or(|reply| reply.answer != Answer::Accepted);
        let request =
            size_rules::request_to_follow(state, self.notes.sent.filter(is_unanswered), now);
        let Some(request) = request.filter(|request| self.void != Some(*request)) else {
            return ScaleUpProgress::AsShown;
        };
        let evidence = Evidence {
            request,
            answer: reply_to(request).map_or(Answer::Unknown, |reply| reply.answer.clone()),
            outcome: reply_to(request).and_then(|reply| reply.outcome.clone()),
            has_shown: shown >= request.to
                || state.cooldowns.last_deletion().is_some_and(|time| time > request.at),
            has_failed: self.has_failed,
        };
        evidence.progress(now)
    }
}

impl World {
    /// Puts what the provider makes of Azure's numbers in place of the truth. Returns how the last
    /// scale-up stands.
    pub fn read_scale_set(&mut self, g: usize, shown: &mut model::NodeGroup) -> ScaleUpProgress {
        let (group, state) =
            (&mut self.groups[g], shown.state.valid().cloned().unwrap_or_default());
        let set = &mut group.scale_set;
        set.found_unfilled =
            size_rules::unfilled_capacity(set.unfilled, set.has_failed, set.notes.unfilled, &state);
        shown.target_size = group.target_size + set.unfilled - set.found_unfilled;
        let growth = set.growth(shown.target_size, &state, self.now);
        match &growth {
            ScaleUpProgress::AsShown => {}
            ScaleUpProgress::Unseen { to, .. } => {
                shown.target_size = shown.target_size.max((*to).min(shown.max));
                shown.scale_up_block =
                    Some(Why::new(Reason::Settling, "its scale-up does not show yet"));
                shown.deletion_wait.clone_from(&shown.scale_up_block);
            }
            ScaleUpProgress::Failed(error) => {
                shown.scale_up_failure = Some(error.clone().unwrap_or_default())
            }
        }
        growth
    }

    /// `read` is the revision and the ETag that the pass read. Returns the new revision.
    pub fn grow_scale_set(
        &mut self,
        g: usize,
        read: (u32, u32),
        size: u32,
        state: &GroupState,
    ) -> Fallible<u32> {
        let ((revision, etag), request) = (read, state.provisioning.request().unwrap());
        let (earlier_state, earlier_notes) =
            (self.groups[g].state.valid().cloned(), self.groups[g].scale_set.notes);
        self.groups[g].scale_set.void = Some(request);
        let revision = self.store_intent(g, revision, state, Some(request))?;
        let sent = self.submit(Write::Grow { group: g, etag, size, asked_at: self.pass.began });

        let set = &mut self.groups[g].scale_set;
        let reply = match &sent {
            Ok(()) => {
                let outcome = if set.has_failed {
                    Outcome::Failed(CloudError::default())
                } else {
                    Outcome::Succeeded
                };
                Reply {
                    request,
                    answer: Answer::Accepted,
                    outcome: set.keeps_links.then_some(outcome),
                }
            }
            Err(Failure { kind: FailureKind::OutcomeUnknown, .. }) => {
                Reply { request, answer: Answer::Doubtful(CloudError::default()), outcome: None }
            }
            Err(failure) => {
                let restored =
                    self.store(g, revision, &earlier_state.unwrap_or_default(), earlier_notes);
                if failure.kind == FailureKind::Conflict {
                    restored?;
                }
                return Err(failure.clone());
            }
        };
        set.reply = Some(reply);
        set.void = None;
        sent.map(|()| revision)
    }

    pub fn store_intent(
        &mut self,
        g: usize,
        revision: u32,
        state: &GroupState,
        sent: Option<ScaleUpRequest>,
    ) -> Fallible<u32> {
        self.store(g, revision, state, Notes { sent, ..self.groups[g].scale_set.current_notes() })
    }

    pub fn store(
        &mut self,
        group: usize,
        revision: u32,
        state: &GroupState,
        notes: Notes,
    ) -> Fallible<u32> {
        self.submit(Write::Store {
            group,
            revision,
            state: state.encode(),
            size: None,
            victims: Vec::new(),
            notes,
        })?;
        Ok(self.groups[group].revision)
    }

    /// Azure has accepted the new capacity. Returns whether it will make the VMs.
    pub fn accept_growth(&mut self, g: usize, size: u32) -> bool {
        let is_dropped = self.strikes(Fault::DroppedGrowth);
        let group = &mut self.groups[g];
        group.etag += 1;
        group.scale_set.note_resize();
        group.scale_set.has_failed = is_dropped;
        if is_dropped && group.scale_set.keeps_capacity {
            group.scale_set.unfilled = size.saturating_sub(group.target_size);
            self.count("capacity left raised", 1);
        } else if is_dropped {
            self.count("capacity put back", 1);
        }
        !is_dropped
    }

    /// The nodes that a request still on its way will add, and when the pass that sent it began.
    pub fn growth_in_flight(&self, g: usize) -> Option<(u32, Timestamp)> {
        self.in_flight.iter().find_map(|(_, write)| match write {
            Write::Grow { group, etag, size, asked_at }
                if *group == g && *etag == self.groups[g].etag =>
            {
                Some((size.saturating_sub(self.groups[g].target_size), *asked_at))
            }
            _ => None,
        })
    }
}
