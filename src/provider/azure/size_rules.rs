//! How far Azure's numbers can be taken for a group's size. No I/O, so the seeded histories run
//! these very rules.

use crate::model::{CLOCK_SLACK, CloudError, GroupState, ScaleUpRequest, Span, Timestamp};

/// Resource Manager waits a minute for the service behind it, which may then still act.
pub(super) const LANDS_WITHIN: Span = Span::minutes(2);

/// What Azure said to a scale-up request.
#[derive(Debug, Clone, PartialEq)]
pub enum Answer {
    /// The pass that sent it, or was about to, left no word.
    Unknown,
    Accepted,
    /// What came in place of a clear answer.
    Doubtful(CloudError),
}

/// How an accepted write stands.
#[derive(Debug, Clone, PartialEq)]
pub enum Outcome {
    Running,
    Succeeded,
    Failed(CloudError),
}

/// The last scale-up, where Azure's own numbers do not tell the whole of it.
#[derive(Debug, Clone, Default, PartialEq)]
pub enum ScaleUpProgress {
    #[default]
    AsShown,
    /// It was sent or may have been, and does not show yet.
    Unseen { to: u32, doubt: Option<CloudError> },
    /// Without an error, only the resource itself can say why.
    Failed(Option<CloudError>),
}

/// What is known of one scale-up.
pub struct Evidence {
    pub request: ScaleUpRequest,
    pub answer: Answer,
    pub outcome: Option<Outcome>,
    /// Azure's own numbers include it.
    pub has_shown: bool,
    /// The group's last operation failed, whichever that was.
    pub has_failed: bool,
}

impl Evidence {
    pub fn progress(self, now: Timestamp) -> ScaleUpProgress {
        let (to, is_accepted) = (self.request.to, self.answer == Answer::Accepted);
        let doubt = match self.answer {
            Answer::Doubtful(error) => Some(error),
            Answer::Unknown | Answer::Accepted => None,
        };
        match self.outcome {
            // A newer operation has taken the scale-up over.
            Some(Outcome::Failed(error))
                if self.has_shown && error.code.ends_with("OperationPreempted") =>
            {
                ScaleUpProgress::AsShown
            }
            Some(Outcome::Failed(error)) => ScaleUpProgress::Failed(Some(error)),
            _ if self.has_shown => ScaleUpProgress::AsShown,
            Some(Outcome::Running) => ScaleUpProgress::Unseen { to, doubt },
            None if is_accepted && self.has_failed => ScaleUpProgress::Failed(None),
            _ if now - self.request.at < LANDS_WITHIN => ScaleUpProgress::Unseen { to, doubt },
            None if self.has_failed => ScaleUpProgress::Failed(None),
            _ if doubt.is_some() => ScaleUpProgress::Failed(doubt),
            _ => ScaleUpProgress::AsShown,
        }
    }
}

/// The scale-up to follow. The planner may close its record, or lose it, while the request is still
/// on its way, so `unanswered` is the provider's own record of the last one that Azure is not known
/// to have answered.
pub fn request_to_follow(
    state: &GroupState,
    unanswered: Option<ScaleUpRequest>,
    now: Timestamp,
) -> Option<ScaleUpRequest> {
    let may_land = |request: &ScaleUpRequest| {
        request.at <= now + CLOCK_SLACK && now - request.at < LANDS_WITHIN
    };
    unanswered.filter(may_land).or(state.provisioning.request())
}

/// How much of an idle scale set's capacity Azure will make no VM for by itself: all of `gap`, or
/// none. An operation that succeeds clears the `Failed` state and may leave that capacity, so the
/// last result must be `remembered`.
pub fn unfilled_capacity(gap: u32, has_failed: bool, remembered: u32, state: &GroupState) -> u32 {
    let is_overdue = state.provisioning.request().is_none()
        && state.provisioning.timed_out_placeholders().is_some_and(|known| known.count >= gap);
    if has_failed || is_overdue || gap <= remembered { gap } else { 0 }
}
