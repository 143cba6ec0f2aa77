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
    let (settings, g) = (context.state.settings, command.candidate.group);
    if !command.is_urgent {
        // A move has waited for that before it began, and its new nodes are being paid for.
        if !command.cause.is_replacement() {
            reasons.check(check_delay_after_add(context, g))?;
        }
        let last_deletion = peers(context, g)
            .filter_map(|peer| context.stored[peer].state.cooldowns.last_deletion())
            .max();
        let delay = settings.scale_down_delay_after_delete;
        reasons.check(check_delay(
            context,
            "scale-down-delay-after-delete",
            delay,
            last_deletion,
        ))?;
    }
    // Always the group's own: one group's failures must not hold back the others.
    reasons.check(check_delay(
        context,
        "scale-down-delay-after-failure",
        settings.scale_down_delay_after_failure,
        context.stored[g].state.cooldowns.last_failure(),
    ))
}

pub(super) fn check_delay_after_add(context: &Context, g: GroupId) -> Result<(), Why> {
    let delay = context.state.settings.scale_down_delay_after_add;
    let last_scale_up = peers(context, g).filter_map(|peer| last_scale_up(context, peer, g)).max();
    check_delay(context, "scale-down-delay-after-add", delay, last_scale_up)
}

fn check_delay(
    context: &Context,
    flag: &'static str,
    delay: Span,
    last: Option<Timestamp>,
) -> Result<(), Why> {
    match last {
        Some(last) if delay > Span::ZERO && context.state.now < last + delay => {
            Err(NodeCause::Cooldown { flag, delay, until: last + delay }.into())
        }
        _ => Ok(()),
    }
}

/// The groups whose changes delay scale-down in this one.
fn peers(context: &Context, g: GroupId) -> impl Iterator<Item = GroupId> {
    let is_local = context.state.settings.scale_down_delay_type_local;
    context.state.groups.keys().filter(move |peer| !is_local || *peer == g)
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
