//! When an unneeded node is due: its own timer, and the `--scale-down-delay-after-*` cooldowns.

use super::context::Context;
use super::methods::Command;
use super::reasons::UnremovableReasons;
use crate::model::{NodeCause, Span, Timestamp, Why};
use crate::plan::state::{GroupId, backoff_policy};

/// `since` is when the node's timer started.
pub(super) fn check_due(
    context: &Context,
    command: &Command,
    since: Timestamp,
    reasons: &mut UnremovableReasons,
) -> Result<(), Why> {
    let until = since + command.unneeded_time;
    if command.unneeded_time > Span::ZERO && context.state.now < until {
        reasons.add(NodeCause::Unneeded { since, until })?;
    }
    if let Some(why) = &command.candidate.postponed {
        reasons.add(why.clone())?;
    }
    if let Some(why) = context.deletion_wait(command.candidate.group) {
        reasons.add(why.clone())?;
    }
    check_cooldowns(context, command, reasons)
}

fn check_cooldowns(
    context: &Context,
    command: &Command,
    reasons: &mut UnremovableReasons,
) -> Result<(), Why> {
    let (state, settings, g) = (context.state, context.state.settings, command.candidate.group);
    let mut check = |flag: &'static str, delay: Span, last: Option<Timestamp>| match last {
        Some(last) if delay > Span::ZERO && state.now < last + delay => {
            reasons.add(NodeCause::Cooldown { flag, delay, until: last + delay })
        }
        _ => Ok(()),
    };
    if !command.is_urgent {
        let peers = || {
            state.groups.keys().filter(|peer| !settings.scale_down_delay_type_local || *peer == g)
        };
        let last_scale_up = peers().filter_map(|peer| last_scale_up(context, peer, g)).max();
        check("scale-down-delay-after-add", settings.scale_down_delay_after_add, last_scale_up)?;
        let last_deletion =
            peers().filter_map(|peer| context.stored[peer].state.cooldowns.last_deletion()).max();
        check(
            "scale-down-delay-after-delete",
            settings.scale_down_delay_after_delete,
            last_deletion,
        )?;
    }
    // Always the group's own: one group's failures must not hold back the others.
    check(
        "scale-down-delay-after-failure",
        settings.scale_down_delay_after_failure,
        context.stored[g].state.cooldowns.last_failure(),
    )
}

/// The peer's last scale-up, if it delays scale-down in group `g`.
fn last_scale_up(context: &Context, peer: GroupId, g: GroupId) -> Option<Timestamp> {
    let (now, stored) = (context.state.now, &context.stored[peer].state);
    let scales_up_now = context.reserved.groups.scales_up(peer);
    // Failing groups that take turns must not keep a healthy one from ever scaling down.
    let has_failed = stored
        .provisioning
        .backoff()
        .is_some_and(|backoff| backoff.is_recent(now, backoff_policy(context.state.settings)));
    let is_retrying = (has_failed || stored.provisioning.is_trial())
        && (scales_up_now || stored.provisioning.request().is_some());
    if is_retrying && peer != g {
        return None;
    }
    if scales_up_now { Some(now) } else { stored.cooldowns.last_scale_up() }
}
