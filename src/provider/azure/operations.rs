//! Finds out what became of a group's last scale-up and its last deletion.

use super::Azure;
use super::discovery::Backing;
use super::machines::NodeIndex;
use super::memory::{DeletionStage, OperationRecord};
use super::objects::{ErrorDetail, InstanceView, Vm};
use super::read::Reading;
use super::size_rules::{self, Answer, Evidence, LANDS_WITHIN, Outcome, ScaleUpProgress};
use crate::model::{CLOCK_SLACK, CloudError, GroupState, ScaleUpRequest, Timestamp};

#[derive(Debug, Clone)]
pub(super) struct DeletionFailure {
    pub vms: Vec<String>,
    pub error: CloudError,
    /// It is the request that the group's state still waits for.
    pub is_awaited: bool,
}

/// The failure of a scale-up whose VMs exist.
#[derive(Debug, Clone)]
pub(super) struct CreationFailure {
    /// When the scale-up was requested, if that is known.
    requested_at: Option<Timestamp>,
    error: CloudError,
}

impl Reading {
    /// The VM's own error, or else that of the scale-up which created it.
    pub(super) fn error_of(&self, vm: &Vm, has_joined: bool) -> Option<CloudError> {
        if let Some(error) = vm.error() {
            return Some(error);
        }
        let failure = self.creation_failure.as_ref()?;
        (!has_joined && self.may_share_failure(vm, failure.requested_at))
            .then(|| failure.error.clone())
    }

    fn may_share_failure(&self, vm: &Vm, requested_at: Option<Timestamp>) -> bool {
        let is_older = requested_at
            .zip(vm.properties.time_created.0)
            .is_some_and(|(at, made)| made + CLOCK_SLACK < at);
        if is_older || vm.is_deleting() || vm.error().is_some() {
            return false;
        }
        // Where some VMs are marked as failed, the others are merely booting.
        vm.has_failed()
            || (requested_at.is_some() && self.has_failed() && !self.vms.iter().any(Vm::has_failed))
    }
}

impl Azure {
    /// The intent is stored before the request, so even a pass that was killed leaves enough to go
    /// by.
    pub(super) async fn follow_scale_up(
        &self,
        reading: &Reading,
        state: &GroupState,
    ) -> ScaleUpProgress {
        let id = &reading.source.id;
        let known = self.memory.operation(id);
        let record_of =
            |request: ScaleUpRequest| known.as_ref().filter(|known| known.at == request.at);
        let is_unanswered = |request: &ScaleUpRequest| {
            record_of(*request).is_none_or(|known| known.doubt.is_some())
        };
        let in_doubt = known.as_ref().and_then(|known| Some(known.doubt.as_ref()?.request));
        let sent = reading.record.sent.or(in_doubt);
        let Some(request) =
            size_rules::request_to_follow(state, sent.filter(is_unanswered), self.now())
        else {
            return ScaleUpProgress::AsShown;
        };
        let has_shown = has_shown(request, reading, state);
        if reading.vms.len() as u32 >= request.to
            || (has_shown && reading.source.backing.state().is_busy())
            || self.unsent.borrow().get(id) == Some(&request)
        {
            return ScaleUpProgress::AsShown;
        }
        let (answer, outcome) = match record_of(request) {
            None => (Answer::Unknown, None),
            Some(OperationRecord { doubt: Some(doubt), .. }) => {
                (Answer::Doubtful(doubt.error.clone()), None)
            }
            Some(OperationRecord { link, .. }) => (Answer::Accepted, self.arm.outcome(link).await),
        };
        match (Evidence { request, answer, outcome, has_shown, has_failed: reading.has_failed() })
            .progress(self.now())
        {
            ScaleUpProgress::Failed(None) => {
                ScaleUpProgress::Failed(Some(self.last_error(&reading.source.backing).await))
            }
            progress => progress,
        }
    }

    /// Asks the operation, and failing that the resource, but only if a VM without a Node needs the
    /// answer.
    pub(super) async fn find_creation_failure(
        &self,
        reading: &Reading,
        state: &GroupState,
        nodes: &NodeIndex<'_>,
    ) -> Option<CreationFailure> {
        let operation = self.memory.operation(&reading.source.id);
        let requested_at = operation
            .as_ref()
            .map(|known| known.at)
            .or(state.provisioning.request().map(|request| request.at));
        let mut unregistered = reading.vms.iter().filter(|vm| !nodes.has_joined(vm, reading));
        if !unregistered.any(|vm| reading.may_share_failure(vm, requested_at)) {
            return None;
        }
        let link = operation.map(|known| known.link).unwrap_or_default();
        let error = match self.arm.outcome(&link).await {
            Some(Outcome::Failed(error)) => error,
            None if reading.has_failed() => self.last_error(&reading.source.backing).await,
            Some(Outcome::Running | Outcome::Succeeded) | None => return None,
        };
        Some(CreationFailure { requested_at, error })
    }

    /// Why the resource's last operation failed, for when that operation's link is unknown or has
    /// lapsed.
    async fn last_error(&self, backing: &Backing) -> CloudError {
        if let Some(error) =
            backing.pool().and_then(|pool| pool.properties.status.provisioning_error.as_ref())
        {
            return self.arm.words(error);
        }
        let mut error = ErrorDetail::default();
        if let Some(set) = backing.set().filter(|set| !set.is_flexible()) {
            let path = self.place.scale_sets().child(&set.name).child("instanceView");
            let view: InstanceView =
                self.arm.get("read why the scale set failed", &path).await.unwrap_or_default();
            if let Some((code, status)) = view.failure() {
                error =
                    ErrorDetail { code: code.to_owned(), message: status.message.clone(), ..error };
            }
        }
        self.arm.words(&error)
    }

    /// Brings the record of the last deletion up to date. Returns whether Azure is still working on
    /// it.
    pub(super) async fn follow_deletion(&self, reading: &Reading, state: &GroupState) -> bool {
        let (id, resource_state) = (&reading.source.id, reading.source.backing.state());
        // This needs no record, so it also covers a pass that was killed just after its request.
        let pool_is_deleting =
            resource_state.is("DeletingMachines") && !state.deletion.requested().is_empty();
        let Some(mut record) = self.memory.deletion(id) else { return pool_is_deleting };
        let left: Vec<&Vm> =
            reading.vms.iter().filter(|vm| record.vms.contains(&vm.name)).collect();
        if left.is_empty() {
            self.memory.set_deletion(id, None);
            return pool_is_deleting;
        }
        if left.iter().all(|vm| vm.is_deleting()) {
            return pool_is_deleting;
        }
        let error_on_a_vm =
            left.iter().filter(|vm| !vm.is_deleting()).find_map(|vm| failure_since(vm, record.at));
        let outcome = match &record.stage {
            DeletionStage::Accepted { link, .. } => match self.arm.outcome(link).await {
                Some(outcome) => Some(outcome),
                None if error_on_a_vm.is_none() && resource_state.is_busy() => {
                    Some(Outcome::Running)
                }
                None => error_on_a_vm.map(Outcome::Failed),
            },
            DeletionStage::Unanswered { error }
                if self.now() - record.at >= LANDS_WITHIN && !pool_is_deleting =>
            {
                Some(Outcome::Failed(error_on_a_vm.unwrap_or_else(|| error.clone())))
            }
            DeletionStage::Unanswered { .. } | DeletionStage::Failed { .. } => None,
        };
        let is_running = pool_is_deleting || outcome == Some(Outcome::Running);
        if let Some(Outcome::Failed(error)) = outcome {
            record.stage = DeletionStage::Failed { error };
            self.memory.set_deletion(id, Some(record));
        }
        is_running
    }

    /// A failed deletion is reported for as long as one of its VMs is left, even while it is
    /// retried.
    pub(super) fn deletion_failure(
        &self,
        reading: &Reading,
        state: &GroupState,
    ) -> Option<DeletionFailure> {
        let record = self.memory.deletion(&reading.source.id)?;
        let left: Vec<&Vm> =
            reading.vms.iter().filter(|vm| record.vms.contains(&vm.name)).collect();
        let is_awaited = |vm: &&Vm| {
            !vm.is_deleting()
                && state
                    .deletion
                    .requested()
                    .get(&vm.name)
                    .is_some_and(|asked_at| *asked_at <= record.at)
        };
        let (error, is_awaited) = match &record.stage {
            DeletionStage::Failed { error } => (error, left.iter().any(is_awaited)),
            DeletionStage::Accepted { earlier_error, .. } => (earlier_error.as_ref()?, false),
            DeletionStage::Unanswered { .. } => return None,
        };
        Some(DeletionFailure {
            vms: left.iter().map(|vm| vm.name.clone()).collect(),
            error: error.clone(),
            is_awaited,
        })
    }
}

/// No VM is deleted while a scale-up is unseen, so a later deletion of ours also proves that it has
/// shown.
fn has_shown(request: ScaleUpRequest, reading: &Reading, state: &GroupState) -> bool {
    reading.shown_target() + reading.deleting_count() >= request.to
        || state.cooldowns.last_deletion().is_some_and(|time| time > request.at)
}

fn failure_since(vm: &Vm, time: Timestamp) -> Option<CloudError> {
    let (code, status) = vm.failure()?;
    (status.time.0? >= time)
        .then(|| CloudError { code: code.to_owned(), message: status.message.clone() })
}
