//! Finds out what became of a group's last scale-up and its last deletion.

use super::Azure;
use super::discovery::Backing;
use super::memory::{DeletionRecord, DeletionStage, OperationRecord};
use super::objects::{ErrorDetail, InstanceView, Vm};
use super::read::Reading;
use super::size_rules::{self, Answer, Evidence, Growth, LANDS_WITHIN, Outcome};
use crate::model::{CloudError, GroupState, ScaleUpRequest, Timestamp};

#[derive(Debug, Clone)]
pub(super) struct DeletionFailure {
    pub vms: Vec<String>,
    pub error: CloudError,
    /// It is the request that the group's state still waits for.
    pub is_awaited: bool,
}

impl Azure {
    /// The intent is stored before the request, so even a pass that was killed leaves enough to go by.
    pub(super) async fn follow_growth(&self, reading: &Reading, state: &GroupState) -> Growth {
        let id = &reading.source.id;
        let known = self.memory.operation(id);
        let record_of = |request: ScaleUpRequest| known.as_ref().filter(|known| known.at == request.at);
        let is_unanswered = |request: &ScaleUpRequest| record_of(*request).is_none_or(|known| known.doubt.is_some());
        let in_doubt = known.as_ref().and_then(|known| Some(known.doubt.as_ref()?.request));
        let sent = reading.record.sent.or(in_doubt);
        let Some(request) = size_rules::request_to_follow(state, sent.filter(is_unanswered), self.now()) else {
            return Growth::AsShown;
        };
        let has_shown = has_shown(request, reading, state);
        if reading.vms.len() as u32 >= request.to
            || (has_shown && reading.source.backing.state().is_busy())
            || self.void.borrow().get(id) == Some(&request)
        {
            return Growth::AsShown;
        }
        let (answer, outcome) = match record_of(request) {
            None => (Answer::Unknown, None),
            Some(OperationRecord { doubt: Some(doubt), .. }) => (Answer::Doubtful(doubt.error.clone()), None),
            Some(OperationRecord { link, .. }) => (Answer::Accepted, self.arm.outcome(link).await),
        };
        match (Evidence { request, answer, outcome, has_shown, has_failed: reading.has_failed() }).growth(self.now()) {
            Growth::Failed(None) => Growth::Failed(Some(self.last_error(&reading.source.backing).await)),
            growth => growth,
        }
    }

    /// Why the resource's last operation failed, for when that operation's link is unknown or has lapsed.
    async fn last_error(&self, backing: &Backing) -> CloudError {
        if let Some(error) = backing.pool().and_then(|pool| pool.properties.status.provisioning_error.as_ref()) {
            return self.arm.words(error);
        }
        let mut error = ErrorDetail::default();
        if let Some(set) = backing.set().filter(|set| !set.is_flexible()) {
            let path = self.place.scale_sets().child(&set.name).child("instanceView");
            let view: InstanceView = self.arm.get("read why the scale set failed", &path).await.unwrap_or_default();
            if let Some((code, status)) = view.failure() {
                error = ErrorDetail { code: code.to_owned(), message: status.message.clone(), ..error };
            }
        }
        self.arm.words(&error)
    }

    /// A deletion that failed is told of for as long as it leaves a VM, even while it is tried again.
    pub(super) async fn follow_deletion(&self, reading: &Reading, state: &GroupState) -> Option<DeletionFailure> {
        let id = &reading.source.id;
        let mut record = self.memory.deletion(id)?;
        let left: Vec<&Vm> = reading.vms.iter().filter(|vm| record.vms.contains(&vm.name)).collect();
        if left.is_empty() {
            self.memory.set_deletion(id, None);
            return None;
        }
        let staying: Vec<&Vm> = left.iter().copied().filter(|vm| !vm.is_deleting()).collect();
        if let Some(error) = self.new_deletion_error(&record, &staying).await {
            record.stage = DeletionStage::Failed { error };
            self.memory.set_deletion(id, Some(record.clone()));
        }
        let was_asked_for = |vm: &&Vm| state.removing.get(&vm.name).is_some_and(|asked_at| *asked_at <= record.at);
        let (error, is_awaited) = match &record.stage {
            DeletionStage::Failed { error } => (error, staying.iter().any(was_asked_for)),
            DeletionStage::Accepted { earlier_error, .. } => (earlier_error.as_ref()?, false),
            DeletionStage::Unanswered { .. } => return None,
        };
        Some(DeletionFailure { vms: left.iter().map(|vm| vm.name.clone()).collect(), error: error.clone(), is_awaited })
    }

    async fn new_deletion_error(&self, record: &DeletionRecord, staying: &[&Vm]) -> Option<CloudError> {
        if staying.is_empty() {
            return None;
        }
        let on_a_vm = staying.iter().find_map(|vm| failure_since(vm, record.at));
        match &record.stage {
            DeletionStage::Accepted { link, .. } => match self.arm.outcome(link).await {
                Some(Outcome::Failed(error)) => Some(error),
                Some(Outcome::Running | Outcome::Succeeded) => None,
                None => on_a_vm,
            },
            DeletionStage::Unanswered { error } if self.now() - record.at >= LANDS_WITHIN => {
                Some(on_a_vm.unwrap_or_else(|| error.clone()))
            }
            DeletionStage::Unanswered { .. } | DeletionStage::Failed { .. } => None,
        }
    }
}

/// No VM is deleted while a scale-up is unseen, so a later deletion of ours also proves that it has shown.
fn has_shown(request: ScaleUpRequest, reading: &Reading, state: &GroupState) -> bool {
    reading.shown_target() + reading.deleting_count() >= request.to
        || state.last_deletion.is_some_and(|time| time > request.at)
}

fn failure_since(vm: &Vm, time: Timestamp) -> Option<CloudError> {
    let (code, status) = vm.failure()?;
    (status.time.0? >= time).then(|| CloudError { code: code.to_owned(), message: status.message.clone() })
}
