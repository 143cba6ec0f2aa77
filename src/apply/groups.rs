//! Writes to groups, and finds out what became of a write that got no clear answer.

use super::unanswered::may_pass;
use super::{ATTEMPTS, Applier, Closure, is_scale_up};
use crate::model::{
    Change, DeletionMark, GroupState, InstancePhase, Node, NodeGroup, Reason, Stored, Why,
};
use crate::plan::state::backoff_policy;
use crate::plan::{GroupAction, validation};
use crate::runtime::failure::{Failure, FailureKind};

/// Why a write did not happen.
pub(super) enum WriteError {
    /// The facts it was planned on have changed.
    Stale(String),
    Failed(Failure),
}

impl From<Failure> for WriteError {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

/// What is known of a write that failed.
#[derive(PartialEq)]
pub(super) enum WriteOutcome {
    Landed,
    /// It did not land and no longer can.
    Void,
    Unknown,
}

impl Applier<'_> {
    pub(super) async fn change_group(
        &self,
        action: &GroupAction,
        planned: &NodeGroup,
        nodes: &[Node],
    ) -> Result<(), WriteError> {
        if matches!(action.change, Change::Unmark { .. }) {
            return self.unmark(action, planned, nodes).await;
        }
        let now = self.env.clock.now();
        let state = action.state_to_store(planned, now);
        let failure = match self.write_as_planned(planned, &action.change, &state, nodes).await {
            Err(WriteError::Failed(failure)) if failure.kind != FailureKind::NotSent => failure,
            Err(stale @ WriteError::Stale(_)) if is_scale_up(action) => {
                self.needs_new_plan.set(true);
                return Err(stale);
            }
            result => return result,
        };
        if action.change == Change::Remember {
            return Err(failure.into());
        }

        let gives_up = !may_pass(&failure) || self.is_long_unanswered(&action.group);
        let is_throttled = failure.kind == FailureKind::Throttled;
        let mut fallback = action.state.clone();
        if is_scale_up(action) && gives_up && !is_throttled {
            fallback.provisioning.back_off(
                &failure.code,
                &failure.message,
                now,
                backoff_policy(self.env.settings),
            );
        }
        let outcome =
            self.recover_from(&failure, planned, &action.change, &state, &fallback, nodes).await;
        if outcome == WriteOutcome::Landed {
            return Ok(());
        }
        // While the nodes may be coming after all, scaling up another group could add them twice.
        let goes_elsewhere = is_scale_up(action) && gives_up && outcome == WriteOutcome::Void;
        let closure = if goes_elsewhere && is_throttled {
            Closure::Held(Why::new(Reason::Throttled, &failure.message))
        } else if goes_elsewhere || !is_scale_up(action) {
            Closure::Refused(Box::new(fallback))
        } else {
            Closure::Postponed
        };
        self.closed.borrow_mut().insert(action.group.clone(), closure);
        if goes_elsewhere {
            self.needs_new_plan.set(true);
        }
        Err(failure.into())
    }

    /// Lifts deletion marks, after a write that fences off the one they were set for. That one may
    /// still be on its way, and without the marks would take any machine.
    async fn unmark(
        &self,
        action: &GroupAction,
        planned: &NodeGroup,
        nodes: &[Node],
    ) -> Result<(), WriteError> {
        self.write_as_planned(planned, &Change::Remember, &action.state.fenced(planned), nodes)
            .await?;
        self.write_as_planned(&self.group(&action.group), &action.change, &action.state, nodes)
            .await
    }

    async fn write_as_planned(
        &self,
        planned: &NodeGroup,
        change: &Change,
        state: &GroupState,
        nodes: &[Node],
    ) -> Result<(), WriteError> {
        let is_destructive = matches!(change, Change::Decrease { .. } | Change::Replace { .. });
        let mut attempt = 0;
        loop {
            attempt += 1;
            let group = match change {
                // A machine may have joined since the nodes were listed.
                Change::Decrease { .. } | Change::Replace { .. } => {
                    self.env.provider.refresh(&planned.id, &self.env.cluster.nodes().await?).await?
                }
                _ if attempt == 1 => planned.clone(),
                _ => self.env.provider.refresh(&planned.id, nodes).await?,
            };
            check_unchanged(planned, &group).map_err(WriteError::Stale)?;
            if let (Change::Increase { .. }, Some(why)) = (change, &group.scale_up_block) {
                return Err(WriteError::Stale(why.message()));
            }
            if is_destructive {
                check_still_absent(planned, &group, change).map_err(WriteError::Stale)?;
            }
            self.check_levers(&group.id, change).await?;
            match self.write(group, change, state).await {
                Err(failure) if failure.kind == FailureKind::Conflict && attempt < ATTEMPTS => {}
                result => return Ok(result?),
            }
        }
    }

    pub(super) async fn write(
        &self,
        mut group: NodeGroup,
        change: &Change,
        state: &GroupState,
    ) -> Result<(), Failure> {
        group.revision = self.env.provider.write(&group, change, state).await?;
        if !matches!(change, Change::Unmark { .. }) {
            group.target_size = change.size_after(group.target_size);
            group.state = Stored::Valid(state.clone());
        }
        self.groups.borrow_mut().insert(group.id.clone(), group);
        Ok(())
    }

    /// Checks whether the write landed after all. If not, stores `fallback` and lifts the marks it
    /// left.
    pub(super) async fn recover_from(
        &self,
        failure: &Failure,
        planned: &NodeGroup,
        change: &Change,
        state: &GroupState,
        fallback: &GroupState,
        nodes: &[Node],
    ) -> WriteOutcome {
        let is_doubtful = matches!(
            failure.kind,
            FailureKind::OutcomeUnknown | FailureKind::Conflict | FailureKind::NotSent
        );
        let if_unseen = if is_doubtful { WriteOutcome::Unknown } else { WriteOutcome::Void };
        let Ok(group) = self.env.provider.refresh(&planned.id, nodes).await else {
            return if_unseen;
        };
        if has_landed(&group, planned, change, state) {
            self.groups.borrow_mut().insert(group.id.clone(), group);
            return WriteOutcome::Landed;
        }
        // A cloud may show a deletion late, so the record of it must stay for the next pass to
        // judge.
        let may_show_late =
            is_doubtful && group.capabilities().deletes_by_id && !change.instances().is_empty();
        let is_off_limits = group.hold.is_some() || matches!(group.state, Stored::Newer(_));
        if may_show_late || is_off_limits || group.target_size != planned.target_size {
            return if_unseen;
        }
        self.groups.borrow_mut().insert(group.id.clone(), group.clone());
        // With no intent to take back, a server that asked for a pause gets no further write.
        if failure.kind == FailureKind::Throttled && group.state == planned.state {
            return WriteOutcome::Void;
        }
        // This write moves the revision, so the lost one can no longer land behind it.
        let stored = if is_doubtful { fallback.fenced(&group) } else { fallback.clone() };
        if self.write(group.clone(), &Change::Remember, &stored).await.is_err() && is_doubtful {
            // A group that answers no write must not keep pods waiting for good.
            return if matches!(change, Change::Increase { .. }) {
                WriteOutcome::Void
            } else {
                WriteOutcome::Unknown
            };
        }
        // A cloud's request is not fenced by our record, so only the next pass can tell.
        if failure.kind == FailureKind::OutcomeUnknown && group.capabilities().deletes_by_id {
            return WriteOutcome::Unknown;
        }
        let marked = change.instances().iter().filter(|id| {
            group.instance(id).is_some_and(|instance| instance.mark == Some(DeletionMark::Ours))
        });
        let instances: Vec<String> = marked.cloned().collect();
        if !instances.is_empty() {
            // Should this fail too, the next pass finds the marks and lifts them.
            let _ =
                self.write(self.group(&group.id), &Change::Unmark { instances }, fallback).await;
        }
        // A mark that lands late would send a node that is back in service in the next victim's
        // place.
        let mut victims = change.instances().iter().filter_map(|id| group.instance(id));
        let awaits_mark = victims.any(|instance| !instance.anonymous && instance.mark.is_none());
        if is_doubtful && awaits_mark { WriteOutcome::Unknown } else { WriteOutcome::Void }
    }
}

fn has_landed(group: &NodeGroup, planned: &NodeGroup, change: &Change, state: &GroupState) -> bool {
    let is_going = |id: &String| {
        group.instance(id).is_none_or(|instance| instance.phase == InstancePhase::Deleting)
    };
    let is_recorded = group.state.valid() == Some(state);
    let is_shown = match change {
        Change::Replace { instances } => instances.iter().all(is_going),
        Change::Decrease { instances, .. } if group.capabilities().deletes_by_id => {
            instances.iter().all(is_going)
        }
        _ => group.target_size == change.size_after(planned.target_size),
    };
    is_recorded && is_shown
}

/// Checks the facts that every action on a group was planned on.
pub(super) fn check_unchanged(planned: &NodeGroup, fresh: &NodeGroup) -> Result<(), String> {
    if let Some(why) = &fresh.hold {
        Err(why.message())
    } else if fresh.target_size != planned.target_size {
        Err(format!(
            "the group's size went from {} to {} after the plan was made",
            planned.target_size, fresh.target_size
        ))
    } else if (fresh.min, fresh.max) != (planned.min, planned.max) {
        Err("the group's minimum or maximum changed after the plan was made".into())
    } else if fresh.state != planned.state {
        Err("the group's stored state changed after the plan was made".into())
    } else {
        Ok(())
    }
}

/// Checks that what is to be taken back has still not arrived.
fn check_still_absent(
    planned: &NodeGroup,
    fresh: &NodeGroup,
    change: &Change,
) -> Result<(), String> {
    if let Some(why) = fresh.scale_down_block.as_ref().or(fresh.deletion_wait.as_ref()) {
        return Err(why.message());
    }
    let joined =
        |group: &NodeGroup| group.live().filter(|instance| instance.node.is_some()).count();
    let provider_picks = fresh.live().any(|instance| instance.anonymous);
    let counts = |group: &NodeGroup| (group.live_count(), group.held_by_deleting());
    if counts(fresh) != counts(planned) || (provider_picks && joined(fresh) != joined(planned)) {
        return Err("the group's machines changed after the plan was made".into());
    }
    for id in change.instances() {
        let is_as_planned =
            fresh.instance(id).zip(planned.instance(id)).is_some_and(|(now, then)| {
                now.node.is_none()
                    && now.joined == then.joined
                    && std::mem::discriminant(&now.phase) == std::mem::discriminant(&then.phase)
            });
        if !is_as_planned {
            return Err(format!("machine {id} joined or changed after the plan was made"));
        }
    }
    match change {
        Change::Decrease { instances, .. } => {
            validation::check_marks(fresh, instances, &[]).map_err(|why| why.message())
        }
        _ => Ok(()),
    }
}
