//! Every decision, and every reason for not acting. Synchronous and deterministic: no I/O, no
//! clock, no randomness.

pub(crate) mod actions;
pub mod backoff;
pub(crate) mod census;
pub mod drain_rules;
pub(crate) mod findings;
pub(crate) mod finish;
pub(crate) mod headroom;
pub(crate) mod health;
pub(crate) mod local_storage;
pub(crate) mod marks;
pub(crate) mod readiness;
pub mod recheck;
pub(crate) mod recover;
pub(crate) mod scale_down;
pub(crate) mod scale_up;
pub(crate) mod seating;
pub(crate) mod stranded;
pub(crate) mod template;
pub(crate) mod terms;
pub(crate) mod totals;

pub use actions::*;
pub use findings::*;

use crate::model::{Problem, Snapshot, UnconfirmedTimers};
use crate::settings::Settings;
use census::Census;

/// The actions are listed in the order in which they are carried out.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Plan {
    pub group_actions: Vec<GroupAction>,
    pub mark_actions: Vec<MarkAction>,
    pub drains: Vec<Drain>,
    pub removals: Vec<NodeRemoval>,
    pub groups: Vec<GroupFinding>,
    pub nodes: Vec<NodeFinding>,
    pub pods: Vec<PodFinding>,
    pub problems: Vec<Problem>,
    pub unconfirmed_timers: UnconfirmedTimers,
}

pub fn plan(snapshot: &Snapshot, settings: &Settings) -> Plan {
    let mut census = survey(snapshot, settings);
    let templates = template::for_each_group(&mut census);
    let mut layout = seating::lay_out(&mut census, &templates);
    let reserves = scale_up::serve_pending_pods(&mut census, &mut layout, &templates);
    scale_down::remove_unneeded_nodes(&mut census, &mut layout, reserves);
    stranded::forget_old(&mut census);
    finish::into_plan(census)
}

/// How things stand before any pod is tried anywhere.
pub(crate) fn survey<'a>(snapshot: &'a Snapshot, settings: &'a Settings) -> Census<'a> {
    let mut census = Census::take(snapshot, settings);
    recover::groups(&mut census);
    health::apply_gates(&mut census);
    marks::settle(&mut census);
    census
}
