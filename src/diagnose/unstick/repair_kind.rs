//! The kinds of repair, by which a person picks or skips them.

use schemars::JsonSchema;
use serde::Serialize;

use super::Step;
use crate::model::Change;

/// It names a write, so findings that share one have the same kind.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum RepairKind {
    ScaleUp,
    UndoScaleUp,
    UnmarkMachines,
    /// Lifts a backoff, or stores rebuilt state, and leaves the group's size alone.
    UpdateState,
    ReleaseNode,
    RestorePod,
    FreeLock,
    ForgetLastPass,
    ResumeCronjob,
    DeleteJob,
}

impl RepairKind {
    pub const ALL: [Self; 10] = [
        Self::ScaleUp,
        Self::UndoScaleUp,
        Self::UnmarkMachines,
        Self::UpdateState,
        Self::ReleaseNode,
        Self::RestorePod,
        Self::FreeLock,
        Self::ForgetLastPass,
        Self::ResumeCronjob,
        Self::DeleteJob,
    ];

    pub(super) fn of(step: &Step) -> Self {
        match step {
            Step::Group(action) => match action.change {
                Change::Increase { .. } => Self::ScaleUp,
                Change::Decrease { .. } | Change::Replace { .. } => Self::UndoScaleUp,
                Change::Unmark { .. } => Self::UnmarkMachines,
                Change::Remember => Self::UpdateState,
            },
            Step::Node(_) => Self::ReleaseNode,
            Step::Restore(_) => Self::RestorePod,
            Step::FreeLock(_) => Self::FreeLock,
            Step::ForgetLastPass => Self::ForgetLastPass,
            Step::ResumeCronJob => Self::ResumeCronjob,
            Step::DeleteJob(_) => Self::DeleteJob,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::ScaleUp => "scale-up",
            Self::UndoScaleUp => "undo-scale-up",
            Self::UnmarkMachines => "unmark-machines",
            Self::UpdateState => "update-state",
            Self::ReleaseNode => "release-node",
            Self::RestorePod => "restore-pod",
            Self::FreeLock => "free-lock",
            Self::ForgetLastPass => "forget-last-pass",
            Self::ResumeCronjob => "resume-cronjob",
            Self::DeleteJob => "delete-job",
        }
    }
}
