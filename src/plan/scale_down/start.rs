//! Runs the unneeded nodes' timers, and starts the removals that are due and allowed.

use super::OnObjection;
use super::candidates::{Candidate, check_victim};
use crate::model::{MOST_WORKLOADS, Marks, Reason, Removal, RemovalCause, RemovalPhase, Span, Timestamp, Why, counted};
use crate::plan::census::{Census, GroupView, NodeView};
use crate::plan::drain_rules::{DrainRules, Drainability};
use crate::plan::stranded::Stranded;
use crate::plan::totals::Totals;
use crate::plan::{backoff, recheck};

/// What may still be started in this pass.
struct Pace {
    removals: u32,
    /// Drains that have pods to move.
    drains_under_way: u32,
    /// One of them moves a pod that must not meet those of another.
    is_draining_alone: bool,
    stranded: Stranded,
    soft_taints: u32,
    totals: Totals,
    /// By group: the instances chosen so far.
    victims: Vec<Vec<String>>,
}

pub(crate) fn removals(census: &mut Census, rules: &DrainRules, mut unneeded: Vec<Candidate>) {
    for view in census.groups.iter_mut().filter(|view| view.shrink_wait.is_none()) {
        view.shrink_wait = recheck::check_settled(view.group).err();
    }
    // A group whose removals keep failing must not keep the only drain slot from the others.
    unneeded.sort_by_key(|candidate| (candidate.moved > 0, census.groups[candidate.group].state.last_failure));
    let mut pace = Pace::new(census);
    for candidate in &unneeded {
        let since = census.nodes[candidate.node].unneeded_since().unwrap_or(census.now);
        let outcome = check_due(census, candidate, since, &mut Err).and_then(|()| pace.admit(census, candidate));
        let (now, settings, view) = (census.now, census.settings, &mut census.nodes[candidate.node]);
        let Some(marks) = &mut view.marks else { continue };
        marks.state.unneeded_since = Some(since);
        match outcome {
            Ok(()) => {
                let pods_left = view.pods.iter().filter(|pod| rules.fate(pod, now).needs_eviction()).count() as u32;
                let moved =
                    view.pods.iter().filter(|pod| candidate.is_ready && rules.fate(pod, now) == Drainability::Moved);
                let cordoned = settings.cordon_node_before_terminating && !view.node.cordoned;
                marks.state.removal = Some(Removal {
                    since: now,
                    cause: candidate.cause(),
                    phase: RemovalPhase::Draining,
                    cordoned,
                    pods_left,
                    progress_at: now,
                    workloads: moved.take(MOST_WORKLOADS).map(|pod| pod.workload()).collect(),
                });
                view.verdict = Some(describe(candidate));
            }
            Err(why) => {
                if !marks.soft_taint && pace.soft_taints > 0 {
                    (marks.soft_taint, pace.soft_taints) = (true, pace.soft_taints - 1);
                }
                marks.soft_taint &= settings.max_bulk_soft_taint_count > 0;
                view.marks_why = Some(describe(candidate));
                view.verdict = Some(why);
            }
        }
    }
}

fn describe(candidate: &Candidate) -> Why {
    match candidate.cause() {
        RemovalCause::Empty => Why::new(Reason::Empty, "it runs no pod that needs another place"),
        RemovalCause::Unready => Why::new(Reason::Unready, "it is not ready, and nothing needs it"),
        RemovalCause::Underutilized => Why::new(
            Reason::Underutilized,
            format!(
                "{}, and there is room elsewhere for its {}",
                candidate.utilization,
                counted(candidate.moved, "pod")
            ),
        ),
    }
}

pub(crate) fn check_due(
    census: &Census,
    candidate: &Candidate,
    since: Timestamp,
    object: OnObjection,
) -> Result<(), Why> {
    let group = &census.groups[candidate.group];
    let is_in_the_way = group.gives_way && candidate.cause() == RemovalCause::Empty;
    let wait = match candidate.is_ready {
        _ if candidate.is_stopped || is_in_the_way => Span::ZERO,
        true => group.settings.unneeded_time,
        false => group.settings.unready_time,
    };
    if wait > Span::ZERO && census.now < since + wait {
        object(Why::new(Reason::Unneeded, format!("unneeded since {since}; it may go at {}", since + wait)))?;
    }
    candidate.postponed.iter().chain(&group.shrink_wait).cloned().try_for_each(&mut *object)?;
    check_cooldowns(census, group, is_in_the_way, object)
}

fn check_cooldowns(census: &Census, group: &GroupView, is_urgent: bool, object: OnObjection) -> Result<(), Why> {
    let settings = census.settings;
    let peers = || {
        census
            .groups
            .iter()
            .filter(|other| !is_urgent && (!settings.scale_down_delay_type_local || other.id() == group.id()))
    };
    let last_scale_up = |peer: &GroupView| {
        let grows_now = peer.size > peer.group.target_size;
        // Failing groups that take turns must not keep a healthy one from ever shrinking.
        let has_failed = peer.state.backoff.as_ref().is_some_and(|it| backoff::is_remembered(it, census.now, settings));
        let is_retrying = (has_failed || peer.state.trial) && (grows_now || peer.state.scale_up.is_some());
        let last = if grows_now { Some(census.now) } else { peer.state.last_scale_up };
        last.filter(|_| !is_retrying || peer.id() == group.id())
    };
    let cooldowns = [
        ("add", settings.scale_down_delay_after_add, peers().filter_map(last_scale_up).max()),
        ("delete", settings.scale_down_delay_after_delete, peers().filter_map(|peer| peer.state.last_deletion).max()),
        // Always the group's own: one group's failures must not hold back the others.
        ("failure", settings.scale_down_delay_after_failure, group.state.last_failure),
    ];
    for (event, delay, last) in cooldowns {
        if let Some(until) = last.map(|last| last + delay).filter(|until| delay > Span::ZERO && census.now < *until) {
            object(Why::new(Reason::Cooldown, format!("--scale-down-delay-after-{event}={delay} runs until {until}")))?;
        }
    }
    Ok(())
}

impl Pace {
    fn new(census: &Census) -> Self {
        let settings = census.settings;
        let under_way: Vec<_> = census.nodes.iter().filter(|view| view.is_draining()).collect();
        let is_evicting = |marks: &Marks| {
            marks
                .state
                .removal
                .as_ref()
                .is_some_and(|removal| removal.cause == RemovalCause::Underutilized || removal.pods_left > 0)
        };
        let evicting = under_way.iter().filter(|view| view.marks.as_ref().is_some_and(is_evicting)).count();
        let staying = census.nodes.iter().filter(|view| view.is_staying());
        let stranded = Stranded::recall(census);
        let mut victims = vec![Vec::new(); census.groups.len()];
        for (group, instance) in under_way.iter().filter_map(|view| view.group.zip(view.instance)) {
            victims[group].push(instance.id.clone());
        }
        Self {
            removals: settings.max_scale_down_parallelism.saturating_sub(under_way.len() as u32),
            drains_under_way: evicting as u32,
            is_draining_alone: under_way.iter().any(|view| holds_any(view, &stranded)),
            stranded,
            soft_taints: settings.max_bulk_soft_taint_count,
            totals: Totals::of(staying.map(|view| view.node), settings),
            victims,
        }
    }

    fn admit(&mut self, census: &Census, candidate: &Candidate) -> Result<(), Why> {
        let (view, settings) = (&census.nodes[candidate.node], census.settings);
        let full = |flag: &str, most: u32| {
            Err(Why::new(Reason::ParallelismLimit, format!("it is due, and waits for its turn under --{flag}={most}")))
        };
        if self.removals == 0 {
            return full("max-scale-down-parallelism", settings.max_scale_down_parallelism);
        }
        if candidate.moved > 0 && self.drains_under_way >= settings.max_drain_parallelism {
            return full("max-drain-parallelism", settings.max_drain_parallelism);
        }
        let is_draining_alone = self.is_draining_alone || (candidate.moved > 0 && holds_any(view, &self.stranded));
        if candidate.moved > 0 && is_draining_alone && self.drains_under_way > 0 {
            let message = "it is due, and waits for its turn: a workload that a drain has left pending is moved alone";
            return Err(Why::new(Reason::ParallelismLimit, message));
        }
        check_victim(census, view, &census.groups[candidate.group], &self.victims[candidate.group])?;
        self.totals.give_up(view.node)?;
        self.removals -= 1;
        self.drains_under_way += u32::from(candidate.moved > 0);
        self.is_draining_alone = is_draining_alone;
        self.victims[candidate.group].extend(view.instance.map(|instance| instance.id.clone()));
        Ok(())
    }
}

fn holds_any(view: &NodeView, stranded: &Stranded) -> bool {
    view.pods.iter().any(|pod| stranded.includes(pod))
}
