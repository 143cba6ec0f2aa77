//! How entries apply to groups, and how bad ones are refused.

use autoscale::model::{GroupOptions, NodeCondition, NodeGroup, Reason, Span};
use autoscale::settings::Pattern;

use crate::support::autoscale;
use crate::support::builder::*;

#[test]
fn the_groups_own_option_outranks_the_last_matching_entry_which_outranks_the_flag() {
    let settings = settings(
        "
scale-down-unneeded-time: 1m
groups:
  - {match: '.*', scale-down-unneeded-time: 2m, hourly-price: 1}
  - {match: '^web$', scale-down-unneeded-time: 3m}
",
    );
    let resolved = |id: &str, own: Option<i64>| {
        let options = GroupOptions {
            scale_down_unneeded_time: own.map(Span::minutes),
            ..GroupOptions::default()
        };
        let resolved =
            settings.for_group(&NodeGroup { id: id.into(), options, ..NodeGroup::default() });
        format!("{} at {}", resolved.unneeded_time, resolved.hourly_price.unwrap())
    };
    assert_eq!(resolved("MachineDeployment/default/batch", None), "2m at 1.00");
    assert_eq!(resolved("MachineDeployment/default/web", None), "3m at 1.00");
    assert_eq!(resolved("MachineDeployment/default/web", Some(4)), "4m at 1.00");
}

#[test]
fn one_group_can_keep_its_unready_nodes() {
    let mut cluster = SnapshotBuilder::new();
    for name in ["db", "web"] {
        cluster.add_group(name, 2, SMALL);
        cluster.node(&format!("{name}-1")).condition = NodeCondition::Unready;
        cluster.node(&format!("{name}-2")).scale_down_disabled = true;
    }
    let plan = |cluster: &SnapshotBuilder, flag: bool, db: bool| {
        cluster.plan(&format!(
            "{AT_ONCE}scale-down-unready-time: 0s\nscale-down-unready-enabled: {flag}\ngroups: [{{match: db, scale-down-unready-enabled: {db}}}]"
        ))
    };
    let kept = plan(&cluster, true, false);
    assert_eq!((kept.drained(), kept.node("db-1").reason), (vec!["web-1"], Reason::UnreadyKept));
    assert_eq!(plan(&cluster, false, true).drained(), ["db-1"]);
    cluster.group("web").options.scale_down_unready_enabled = Some(false);
    assert_eq!(plan(&cluster, true, true).drained(), ["db-1"]);
}

#[test]
fn a_pattern_matches_names_as_it_would_with_all_of_unicode() {
    let patterns = [
        r"^\w{1,40}$",
        r"^\p{L}{1,40}-\d$",
        "^(a+)?$",
        "^(?:a|web-)(1)?$",
        "(?i)^WEB",
        r"\b1",
        "[é]|^a",
        "[^a]",
        "",
    ];
    for pattern in patterns {
        let (ours, plain) =
            (pattern.parse::<Pattern>().unwrap(), regex::Regex::new(pattern).unwrap());
        for name in ["", "a", "aa", "web-1", "web_1", "MachineSet/default/web"] {
            assert_eq!(ours.is_match(name), plain.is_match(name), "{pattern} on {name}");
        }
    }
}

#[test]
fn an_entry_that_matches_no_group_is_reported() {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("web", 0, SMALL);
    assert_eq!(
        cluster.plan("groups: [{match: wbe, headroom: {nodes: 1}}]").problems(),
        [Reason::InvalidConfiguration]
    );
}

#[test]
fn a_bad_value_is_refused_with_its_line() {
    let schedule = |fields: &str| format!("schedules: [{{min: 1, {fields}}}]");
    for (line, cause) in [
        ("match: 'web('".into(), "is not a regular expression"),
        (r"match: '(\w{1,900}){1,900}'".into(), "is too large"),
        ("hourly-price: $0.19".into(), "is not a price"),
        ("hourly-price: 0,19".into(), "is not a price"),
        ("hourly-price: -1".into(), "is not a price"),
        ("hourly-price: .nan".into(), "is not a price"),
        ("hourly_prise: 1".into(), "did you mean hourly-price?"),
        ("headroom: {nodes: -1}".into(), "is not a whole number"),
        ("headroom: {nodes: 1, percent: 5}".into(), "write headroom as"),
        ("headroom: {pods: 4}".into(), "write headroom as"),
        ("headroom: {pods: 4, memroy: 1Gi}".into(), "did you mean memory?"),
        ("scale-down-utilization-threshold: 50".into(), "is not a number from 0 to 1"),
        ("scale-down-unneeded-time: 30".into(), "is not a duration"),
        ("scale-down-enabled: false".into(), "applies to the whole cluster"),
        ("headroom: 2".into(), "expected keys and values"),
        ("schedules: {min: 2}".into(), "expected a list"),
        (schedule("max: '6'"), "a whole number of 0 or more, without quotes"),
        (schedule("timezone: Europe/Berlim"), "did you mean Europe/Berlin?"),
        (schedule("from: '7.30'"), "is not a time"),
        (schedule("to: '24:01'"), "is not a time"),
        (schedule("from: '08:00', to: '08:00'"), "a whole day is from 00:00 to 24:00"),
        (schedule("days: Mo-Fr"), "is not a list of days"),
        (schedule("max: 0"), "min 1 is above its max 0"),
        ("schedules: [{days: Sun}]".into(), "sets nothing"),
    ] {
        let other_key = if line.starts_with("match") { "hourly-price: 1" } else { "match: web" };
        let text = format!("expander: price\ngroups:\n  - {other_key}\n    {line}\n");
        let message = autoscale(&["simulate", "--config=-"], text).refusal();
        assert!(message.contains(cause) && message.contains("line 4"), "{line}: {message}");
    }
}
