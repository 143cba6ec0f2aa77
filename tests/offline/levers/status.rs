//! What `status` and `unstick` say about levers and switches.

use autoscale::diagnose::explain::{Case, Shell};
use autoscale::diagnose::unstick::{Finding, RepairKind, Scope, Severity, examine};
use autoscale::model::*;
use autoscale::report::Report;
use autoscale::report::overview::Overview;

use super::{minimum, pause, removal, set};
use crate::support::builder::*;

fn findings(
    cluster: &SnapshotBuilder,
    yaml: &str,
    installation: &Installation,
    scope: &Scope,
) -> Vec<Finding> {
    let (settings, plan) = (settings(yaml), cluster.plan(yaml).0);
    let shell = Shell::new("autoscale", Vec::new(), Vec::new(), &settings);
    let case = Case { snapshot: &cluster.0, settings: &settings, plan: &plan, shell: &shell };
    examine(case, installation, scope).unwrap()
}

fn status(cluster: &SnapshotBuilder, yaml: &str, installation: &Installation) -> String {
    let attention = findings(cluster, yaml, installation, &Scope::default());
    let report = Report::of_dry_run(cluster.0.now, cluster.plan(yaml).0);
    Overview::new(report, &cluster.0, installation, attention).render()
}

#[track_caller]
fn assert_names(text: &str, facts: &[&str]) {
    for fact in facts {
        assert!(text.contains(fact), "{fact:?} is not in {text}");
    }
}

#[test]
fn status_names_every_switch_and_what_the_last_pass_did() {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("web", 1, SMALL);
    cluster.add_group("closed", 0, SMALL).max = 0;
    cluster.node("web-1").scale_down_disabled = true;
    cluster.0.inventory.switched_off.push("off".into());
    let summary = PassSummary { nodes_added: 2, nodes_removed: 1, ..PassSummary::default() };
    cluster.0.last_pass.as_mut().unwrap().tally.last_pass = Some(summary);
    let installation =
        Installation { dry_run_set_by: Some("the ConfigMap".into()), ..Installation::default() };
    let yaml = "scale-down-enabled: false\nmax-drain-parallelism: 0\ngroups: [{match: web, scale-down-unready-enabled: false}]";
    assert_names(
        &status(&cluster, yaml, &installation),
        &[
            "it asked for 2 nodes, removed 1 node",
            "the ConfigMap sets dry-run",
            "--scale-down-enabled is false",
            "--max-drain-parallelism is 0",
            "unready nodes are kept in web",
            "the group is not scaled: its maximum is 0",
            "the group gets no node: its maximum is 0",
            "scale-down-disabled keeps 1 node: web-1",
        ],
    );
}

#[test]
fn status_shows_each_lever_with_what_holds_it_up_and_a_reason_stays_text() {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("web", 1, SMALL).max = 3;
    cluster.running("web-1", pod("shop", "cpu=1"));
    cluster.budget("shop", 0);
    set(&mut cluster, pause(Some("web"), Direction::Up)).reason = Some("one\n\u{1b}[2Jtwo".into());
    set(&mut cluster, minimum("web", 14));
    set(&mut cluster, removal("web-1"));
    let text = status(&cluster, "", &Installation::default());
    assert_names(
        &text,
        &[
            r"scale-up of web is paused for another 1h, by alice: one\n\u{1b}[2Jtwo",
            "$ autoscale resume group/web",
            "maximum of 3 cuts short the minimum of 14",
            "the requested removal is held up",
        ],
    );
    assert!(!text.contains("\u{1b}[2J"));
}

#[test]
fn unstick_makes_only_the_chosen_repairs_and_none_that_a_pause_forbids() {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("web", 0, SMALL);
    cluster.pending(1, pod("shop", "cpu=3"));
    let cron_job = Some(CronJob { suspended: true, ..CronJob::default() });
    let installation = Installation { cron_job, ..Installation::default() };
    let repairs = |cluster: &SnapshotBuilder, scope: Scope| -> Vec<RepairKind> {
        let findings = findings(cluster, "", &installation, &scope);
        findings.iter().filter(|it| it.step.is_some()).filter_map(|it| it.repair_kind).collect()
    };
    let (resume, scale_up) = (RepairKind::ResumeCronjob, RepairKind::ScaleUp);
    assert_eq!(repairs(&cluster, Scope::default()), [resume, scale_up]);
    assert_eq!(repairs(&cluster, Scope { skipped: vec![resume], ..Scope::default() }), [scale_up]);
    assert_eq!(repairs(&cluster, Scope { only: vec![resume], ..Scope::default() }), [resume]);

    set(&mut cluster, pause(None, Direction::Both));
    assert_eq!(repairs(&cluster, Scope { groups: vec!["web".into()], ..Scope::default() }), []);
    for kind in RepairKind::ALL {
        assert_eq!(serde_json::json!(kind), kind.name());
    }
}

#[test]
fn status_names_a_node_once_it_has_long_been_not_ready() {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("web", 3, SMALL);
    let time_added = Some(cluster.ago(9));
    let node = cluster.node("web-2");
    node.condition = NodeCondition::Unready;
    node.taints.push(Taint {
        time_added,
        ..Taint::new("node.kubernetes.io/unreachable", "", Effect::NoExecute)
    });
    assert!(!status(&cluster, "", &Installation::default()).contains("NotReady"));
    cluster.wait(1);
    assert_names(
        &status(&cluster, "", &Installation::default()),
        &["node has been NotReady for 10m", "$ autoscale remove node/web-2"],
    );
}

#[test]
fn a_shadow_is_named_and_is_critical_with_no_other_autoscaler() {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("web", 0, SMALL);
    cluster.0.last_pass = None;
    for (holder, severity) in [(None, Severity::Critical), (Some("ca".into()), Severity::Note)] {
        let installation = Installation { cluster_autoscaler: holder, ..Installation::default() };
        let found = findings(&cluster, "shadow: true", &installation, &Scope::default());
        assert_eq!(found.iter().map(|it| it.severity).collect::<Vec<_>>(), [severity]);
        assert_names(&found[0].why.message(), &["the setting shadow is on"]);
    }
}

#[test]
fn a_drain_whose_owner_is_unknown_is_named() {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("web", 1, SMALL);
    assert_eq!(cluster.pass(AT_ONCE).drained(), ["web-1"]);
    cluster.0.inventory.groups.clear();
    cluster.0.levers.ownership.foreign.insert("long-gone".into(), "old".into());
    assert_names(
        &status(&cluster, "", &Installation::default()),
        &["its drain is left as it is", "taint node web-1"],
    );
}
