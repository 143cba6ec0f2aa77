//! What the text for people leaves out, and how it words times.

use autoscale::model::TimeStyle;
use autoscale::model::{Reason, Span, Timestamp, Why};
use autoscale::report::{Action, ActionKind, Outcome, Report, text};

use crate::support::commands::{DUMP, json};

#[test]
fn an_update_of_stored_state_is_shown_only_if_it_failed_or_has_a_cause() {
    let mut report: Report = serde_json::from_value(json(&format!("--from {DUMP}"), "")).unwrap();
    let sample = report.actions.remove(0);
    for (reason, result, is_shown) in [
        (Reason::StateUpdated, None, false),
        (Reason::StateUpdated, Some(Outcome::Done), false),
        (Reason::StateUpdated, Some(Outcome::Failed("refused".into())), true),
        (Reason::StateDamaged, Some(Outcome::Done), true),
    ] {
        let why = Why::new(reason, "the sentence");
        report.actions = vec![Action { kind: ActionKind::Remember, why, result, ..sample.clone() }];
        let shown = text::render(&report);
        assert_eq!(
            [shown.contains("the sentence"), shown.contains("1 action")],
            [is_shown; 2],
            "{shown}"
        );
    }
}

#[test]
fn times_are_relative() {
    let now = Timestamp::from_unix(1_800_000_000);
    let worded = [-7500, -259, -59, 0, 240]
        .map(|seconds| TimeStyle::RelativeTo(now).at(now + Span::seconds(seconds)));
    assert_eq!(worded, ["2h5m ago", "4m ago", "59s ago", "0s ago", "in 4m"]);
}
