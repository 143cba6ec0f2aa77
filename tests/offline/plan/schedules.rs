//! Time windows: when they are open, and what they do.

use autoscale::model::{NodeCondition, PodShape, Reason, Span, Timestamp};

use crate::support::builder::*;

fn with(schedules: &str) -> String {
    format!("{AT_ONCE}groups: [{{match: web, schedules: [{schedules}]}}]")
}

/// The stretches of UTC during which the window is open, over `days` days from the midnight of
/// `date`.
fn open_times(window: &str, date: &str, days: i64) -> Vec<String> {
    let schedule = settings(&with(&format!("{{min: 1, {window}}}"))).groups[0]
        .schedules
        .clone()
        .unwrap()
        .remove(0);
    let start: Timestamp = format!("{date}T00:00:00Z").parse().unwrap();
    let minute = |n: i64| start + Span::minutes(n);
    let is_open = |n: i64| (0..days * 1440).contains(&n) && schedule.is_open(minute(n));
    let edges: Vec<i64> = (0..=days * 1440).filter(|n| is_open(*n) != is_open(n - 1)).collect();
    let text = |n: i64| minute(n).to_jiff().strftime("%a %H:%M").to_string();
    edges.chunks(2).map(|edges| format!("{}-{}", text(edges[0]), text(edges[1]))).collect()
}

const MONDAY: &str = "2026-01-05";

#[test]
fn a_window_follows_the_local_clock() {
    let window = "days: 'Mon,Wed', from: '07:30', to: '19:00', timezone: Europe/Berlin";
    assert_eq!(open_times(window, MONDAY, 7), ["Mon 06:30-Mon 18:00", "Wed 06:30-Wed 18:00"]);
    assert_eq!(open_times(window, "2026-07-06", 1), ["Mon 05:30-Mon 17:00"]);
    assert_eq!(
        open_times("days: Tue, to: '06:00', timezone: Asia/Kolkata", MONDAY, 7),
        ["Mon 18:30-Tue 00:30"]
    );
}

#[test]
fn a_window_that_crosses_midnight_belongs_to_the_day_it_opens() {
    assert_eq!(
        open_times("days: Fri, from: '22:00', to: '06:00'", MONDAY, 7),
        ["Fri 22:00-Sat 06:00"]
    );
    assert_eq!(
        open_times("days: Fri, from: '22:00', to: '00:00'", MONDAY, 7),
        ["Fri 22:00-Sat 00:00"]
    );
    assert_eq!(
        open_times("days: Fri, from: '22:00', to: '24:00'", MONDAY, 7),
        ["Fri 22:00-Sat 00:00"]
    );
}

#[test]
fn days_and_times_are_read_as_people_write_them() {
    for days in ["Sat-Mon", "[Sat, Sun, Mon]", "'saturday, sunday, MON'"] {
        assert_eq!(
            open_times(&format!("days: {days}"), "2026-01-06", 7),
            ["Sat 00:00-Tue 00:00"],
            "{days}"
        );
    }
    assert_eq!(open_times("days: Mon, from: 7:30, to: 19:00", MONDAY, 7), ["Mon 07:30-Mon 19:00"]);
}

#[test]
fn the_hour_that_spring_skips_never_comes_and_the_one_that_autumn_repeats_counts_twice() {
    let in_berlin = |from: &str, to: &str, date: &str| {
        open_times(
            &format!("days: Sun, from: '{from}', to: '{to}', timezone: Europe/Berlin"),
            date,
            2,
        )
    };
    // At 01:00 UTC on these Sundays, 02:00 becomes 03:00, and 03:00 becomes 02:00.
    let (spring, autumn) = ("2026-03-28", "2026-10-24");
    assert_eq!(in_berlin("02:00", "02:30", spring), [""; 0]);
    assert_eq!(in_berlin("02:30", "04:00", spring), ["Sun 01:00-Sun 02:00"]);
    assert_eq!(in_berlin("01:00", "04:00", spring), ["Sun 00:00-Sun 02:00"]);
    assert_eq!(in_berlin("02:00", "02:30", autumn), ["Sun 00:00-Sun 00:30", "Sun 01:00-Sun 01:30"]);
    assert_eq!(in_berlin("01:00", "04:00", autumn), ["Sat 23:00-Sun 03:00"]);
}

fn web(size: u32) -> SnapshotBuilder {
    let mut cluster = SnapshotBuilder::at("2026-01-05T12:00:00Z");
    cluster.add_group("web", size, SMALL);
    cluster
}

#[test]
fn a_min_is_enforced_while_the_window_is_open_whenever_a_pass_happens_to_run() {
    let settings = with("{from: '09:00', to: '13:00', min: 4}");
    assert_eq!(web(1).plan(&settings).growth(), "web +3");
    let mut cluster = web(5);
    let verdict = cluster.plan(&settings);
    assert_eq!((verdict.drained().len(), verdict.node("web-5").reason), (1, Reason::Schedule));
    cluster.wait(60);
    assert_eq!(cluster.plan(&settings).drained().len(), 5);
}

#[test]
fn a_max_caps_growth_and_removes_no_busy_node() {
    let mut cluster = web(2);
    for node in ["web-1", "web-2"] {
        cluster.running(node, pod("old", "cpu=4"));
    }
    cluster.pending(5, pod("web", "cpu=4"));
    let verdict = cluster.plan(&with("{max: 3}"));
    assert_eq!(
        (verdict.growth().as_str(), verdict.refusal("web").reason),
        ("web +1", Reason::Schedule)
    );
    let verdict = cluster.plan(&with("{max: 1}"));
    assert_eq!((verdict.growth().as_str(), verdict.drained()), ("", vec![]));
}

#[test]
fn overlaps_take_the_highest_min_and_the_lowest_max_within_the_groups_own_bounds() {
    let mut cluster = web(2);
    cluster.group("web").min = 2;
    cluster.group("web").max = 10;
    for (schedules, bounds) in [
        ("{min: 5, max: 9}, {min: 3, max: 7}", (5, 7)),
        ("{min: 6}, {max: 4}", (6, 6)),
        ("{min: 50}", (10, 10)),
        ("{min: 0, max: 50}", (2, 10)),
        ("{max: 0}", (2, 2)),
        ("{min: 3}, {days: Sun, min: 8}", (3, 10)),
    ] {
        let verdict = cluster.plan(&with(schedules));
        let schedule = verdict.group("web").schedule.clone().unwrap();
        assert_eq!((schedule.min, schedule.max), bounds, "{schedules}");
        assert_eq!(verdict.group("web").planned_size, Some(bounds.0), "{schedules}");
    }
}

#[test]
fn the_last_open_windows_headroom_replaces_the_groups_own() {
    let growth = |schedules: &str| {
        web(0)
            .plan(&format!(
                "groups: [{{match: web, headroom: {{nodes: 1}}, schedules: [{schedules}]}}]"
            ))
            .growth()
    };
    assert_eq!(growth("{days: Sun, headroom: {nodes: 5}}"), "web +1");
    assert_eq!(growth("{headroom: {nodes: 5}}, {headroom: {nodes: 3}}"), "web +3");
    assert_eq!(growth("{headroom: {nodes: 0}}"), "");
}

#[test]
fn without_drains_only_empty_nodes_go_and_a_drain_under_way_is_called_off() {
    let settings = with("{from: '12:01', to: '13:00', drain: false}");
    let mut cluster = web(3);
    cluster.running("web-1", pod("small", "cpu=1"));
    cluster.running("web-2", pod("large", "cpu=3"));
    assert_eq!(cluster.pass(&settings).drained(), ["web-1", "web-3"]);
    cluster.wait(1);
    let verdict = cluster.pass(&settings);
    assert_eq!(
        (verdict.drained(), verdict.node("web-1").reason),
        (vec!["web-3"], Reason::Schedule)
    );
    assert!(!cluster.node("web-1").cordoned);
    cluster.wait(59);
    assert!(cluster.pass(&settings).drained().contains(&"web-1"));
}

#[test]
fn without_drains_neither_a_blip_in_readiness_nor_a_low_priority_gets_a_pod_evicted() {
    let mut cluster = web(3);
    cluster.running("web-1", pod("small", "cpu=1"));
    cluster.node("web-1").condition = NodeCondition::Unready;
    cluster.running("web-2", PodShape { priority: -100, ..pod("filler", "cpu=4") });
    cluster.node("web-3").scale_down_disabled = true;
    let verdict = cluster.plan(&format!("scale-down-unready-time: 0s\n{}", with("{drain: false}")));
    assert_eq!(["web-1", "web-2"].map(|node| verdict.node(node).reason), [Reason::Schedule; 2]);
}

#[test]
fn a_node_that_may_not_be_drained_books_no_room_that_another_could_use() {
    let mut cluster = web(1);
    cluster.add_group("other", 1, SMALL);
    cluster.running("web-1", pod("tiny", "cpu=100m"));
    cluster.running("other-1", pod("small", "cpu=1"));
    assert_eq!(cluster.plan(&with("{drain: false}")).drained(), ["other-1"]);
}
