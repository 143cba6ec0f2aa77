//! A shadow's metrics. They have names of their own, so that no dashboard adds them to the other
//! autoscaler's, and no alert takes a shadow for an autoscaler that acts.

use super::metrics::Page;
use crate::report::shadow::{Comparison, DifferenceKind};

const PREFIX: &str = "autoscale_shadow_";

pub(super) fn of_comparison(Comparison { differences, totals }: &Comparison) -> String {
    let mut page = Page::default();
    page.gauge("autoscale_differences", "Differences that the last pass found, or that last.")
        .value(differences.len() as f64);
    page.begin("counter", "autoscale_agreements_total", "Scale-ups and removals agreed with.")
        .value(totals.agreements as f64);
    let counts = DifferenceKind::ALL.map(|kind| kind.to_string()).map(|kind| {
        let count = totals.differences.get(&kind).copied().unwrap_or(0);
        (kind, count as f64)
    });
    page.begin("counter", "autoscale_differences_total", "Differences found.").by("kind", counts);
    page.text
}

/// Gives every metric of the page the shadow's prefix.
pub(super) fn rename(page: &str) -> String {
    let rename_line = |line: &str| {
        let comment = ["# HELP ", "# TYPE "].into_iter().find(|it| line.starts_with(it));
        let (comment, name) = line.split_at(comment.map_or(0, str::len));
        let rest = name.strip_prefix("cluster_autoscaler_").or(name.strip_prefix("autoscale_"));
        format!("{comment}{PREFIX}{}\n", rest.unwrap_or(name))
    };
    page.lines().map(rename_line).collect()
}

/// Keeps the shadow's samples of an earlier page, under the names that they were made with.
pub(super) fn restore_names(page: &str) -> String {
    let own = page.lines().filter_map(|line| line.strip_prefix(PREFIX));
    own.map(|rest| format!("autoscale_{rest}\n")).collect()
}
