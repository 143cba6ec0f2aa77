//! What keeps a node, and for how long: storage, timers that nobody checked, and pods that do not
//! stop.

use autoscale::diagnose::explain::{Case, Question, Shell, explain};
use autoscale::model::*;
use autoscale::settings::Layers;

use crate::support::builder::*;

/// Two idle nodes, and a bound volume for nodes with this label.
fn with_volume(key: &str, value: &str) -> SnapshotBuilder {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("web", 2, SMALL);
    cluster.node("web-1").labels.insert(key.into(), value.into());
    let term =
        NodeTerm { labels: Selector::from_labels([(key.into(), value.into())]), name: Vec::new() };
    let volume = Volume {
        node_affinity: Some(NodeAffinity(vec![term])),
        claim: Some("shop/db".into()),
        ..<_>::default()
    };
    cluster.0.workloads.storage.volumes.insert("pv".into(), volume);
    cluster
}

fn volume(cluster: &mut SnapshotBuilder) -> &mut Volume {
    cluster.0.workloads.storage.volumes.get_mut("pv").unwrap()
}

#[test]
fn a_volume_with_data_on_a_node_keeps_it_with_no_pod_there() {
    for (key, value) in [
        (HOSTNAME_LABEL, "web-1"),
        ("example.com/owner", "web-1"),
        ("lvm.example.com/node", "1f3a"),
    ] {
        let verdict = with_volume(key, value).plan(AT_ONCE);
        assert_eq!(
            (verdict.drained(), verdict.node("web-1").reason),
            (vec!["web-2"], Reason::LocalStorage),
            "{key}"
        );
    }
    let mut cluster = with_volume("disks", "ssd");
    assert_eq!(cluster.plan(AT_ONCE).drained().len(), 2, "a network disk for such nodes");
    volume(&mut cluster).local = true;
    assert_eq!(cluster.plan(AT_ONCE).drained(), ["web-2"]);
    cluster.node("web-1").condition = NodeCondition::Unready;
    assert_eq!(
        cluster.plan("scale-down-unready-time: 0s").node("web-1").reason,
        Reason::LocalStorage
    );
    assert_eq!(
        with_volume(ZONE_LABEL, "a").plan(AT_ONCE).drained().len(),
        2,
        "a zone outlives its last node"
    );
}

#[test]
fn a_flag_or_an_annotation_gives_local_data_up_and_an_unused_volume_has_none() {
    let cluster = with_volume(HOSTNAME_LABEL, "web-1");
    assert_eq!(
        cluster.plan(&format!("{AT_ONCE}skip-nodes-with-local-storage: false")).drained().len(),
        2
    );
    let edits: [fn(&mut SnapshotBuilder); 4] = [
        |cluster| volume(cluster).safe_to_evict = true,
        |cluster| volume(cluster).available = true,
        |cluster| {
            let claim = Pvc { safe_to_evict: true, ..Pvc::default() };
            cluster.0.workloads.storage.claims.insert("shop".into(), [("db".into(), claim)].into());
        },
        |cluster| {
            let claim = Pvc {
                owner: Some(cluster.running("web-1", daemon("logs", "")).uid.clone()),
                ..<_>::default()
            };
            cluster.0.workloads.storage.claims.insert("shop".into(), [("db".into(), claim)].into());
        },
    ];
    for (number, edit) in edits.into_iter().enumerate() {
        let mut cluster = cluster.clone();
        edit(&mut cluster);
        assert_eq!(cluster.plan(AT_ONCE).drained().len(), 2, "edit {number}");
    }
}

#[test]
fn a_pool_that_picks_its_victim_does_not_shrink_while_any_node_has_data() {
    let mut cluster = with_volume(HOSTNAME_LABEL, "web-1");
    for instance in &mut cluster.group("web").instances {
        instance.anonymous = true;
    }
    assert_eq!(cluster.plan(AT_ONCE).node("web-2").reason, Reason::ProtectedPeer);
}

#[test]
fn a_node_on_which_a_volume_is_being_made_stays() {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("web", 2, SMALL);
    let claim = Pvc { selected_node: Some("web-1".into()), ..Pvc::default() };
    cluster.0.workloads.storage.claims.insert("default".into(), [("db".into(), claim)].into());
    cluster.add_pod(Placement::Unjudged, pod("db", "cpu=1")).claims = vec!["db".into()];
    assert_eq!(
        cluster.plan(&format!("{AT_ONCE}skip-nodes-with-local-storage: false")).drained(),
        ["web-2"]
    );
}

#[test]
fn a_timer_that_no_pass_confirmed_for_too_long_starts_again() {
    let blind_spots: [fn(&mut SnapshotBuilder); 4] = [
        |cluster| {
            let group = cluster.0.inventory.groups.remove(0);
            cluster.0.inventory.unreadable.push(Problem::group(
                &group.id,
                Reason::GroupUnreadable,
                "down",
            ));
        },
        |cluster| cluster.group("web").hold = Some(Why::new(Reason::Paused, "paused")),
        |cluster| {
            cluster.0.workloads.gaps.push(Problem::cluster(Reason::IncompleteView, "no budgets"))
        },
        // The node is busy, and the write that would clear its timer fails.
        |cluster| _ = cluster.running("web-1", pod("shop", "cpu=4")),
    ];
    for (number, blind) in blind_spots.into_iter().enumerate() {
        for (minutes, expected) in [(12, Reason::Empty), (60, Reason::Unneeded)] {
            let mut cluster = SnapshotBuilder::new();
            cluster.add_group("web", 1, SMALL);
            cluster.pass("");
            for _ in 0..minutes {
                cluster.0.now = cluster.ago(-1);
                let mut seen = cluster.clone();
                blind(&mut seen);
                cluster.0.last_pass.as_mut().unwrap().unconfirmed =
                    seen.plan("").0.unconfirmed_timers;
                cluster.wait(0);
            }
            assert_eq!(cluster.pass("").node("web-1").reason, expected, "blind spot {number}");
            cluster.wait(1);
            cluster.pass("");
            cluster.wait(9);
            assert_eq!(cluster.plan("").drained(), ["web-1"]);
        }
    }
}

/// `web-1` is being drained, and its pod, whose grace period is a day, has until so many minutes
/// from now.
fn stopping_for(minutes: i64) -> SnapshotBuilder {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("web", 2, SMALL);
    let eviction = EvictionTraits { grace_seconds: Some(86_400), ..EvictionTraits::default() };
    cluster.running("web-1", PodShape { eviction, ..pod("slow", "cpu=1") });
    cluster.running("web-2", pod("old", "cpu=3"));
    assert_eq!(cluster.pass(AT_ONCE).drained(), ["web-1"]);
    cluster.0.workloads.pods[0].deletion_timestamp = Some(cluster.ago(-minutes));
    cluster
}

#[test]
fn a_pod_on_a_node_that_died_in_its_drain_is_waited_for_no_longer_than_an_eviction_allows() {
    for deadline in [10, 1440] {
        let mut cluster = stopping_for(deadline);
        cluster.node("web-1").condition = NodeCondition::Unready;
        cluster.wait(12);
        let verdict = cluster.plan(AT_ONCE);
        assert_eq!(
            (verdict.drained(), verdict.problems()),
            (vec!["web-1"], vec![Reason::DrainTimedOut])
        );
        let settings = settings("");
        let rules = autoscale::plan::drainability::DrainRules::new(&cluster.0, &settings);
        assert!(rules.is_given_up(&cluster.0.workloads.pods[0], cluster.0.now));
        assert!(!rules.is_given_up(&cluster.0.workloads.pods[0], cluster.ago(2)));
    }
}

#[test]
fn a_pod_that_someone_gave_a_day_to_stop_keeps_its_day_and_frees_the_drain_slot() {
    let mut cluster = stopping_for(1440);
    let verdict = cluster.pass(AT_ONCE);
    assert_eq!(
        (verdict.returned_to_service(), verdict.problems()),
        (vec!["web-1"], vec![Reason::DrainTimedOut])
    );
    cluster.wait(600);
    assert_eq!(cluster.plan(AT_ONCE).node("web-1").reason, Reason::AwaitingCompletion);
}

#[test]
fn a_spent_budget_keeps_the_node_of_an_expendable_pod_since_the_eviction_would_be_refused() {
    for (disruptions_allowed, expected) in [(0, Reason::DisruptionBudget), (1, Reason::Empty)] {
        let mut cluster = SnapshotBuilder::new();
        cluster.add_group("web", 1, SMALL);
        cluster.running("web-1", PodShape { priority: -1000, ..pod("filler", "cpu=4") });
        cluster.0.workloads.budgets.push(Pdb {
            namespace: "default".into(),
            name: "all".into(),
            selector: Some(Selector::default()),
            disruptions_allowed,
            unready_pods_are_free: false,
            is_short: false,
        });
        assert_eq!(cluster.plan(AT_ONCE).node("web-1").reason, expected);
    }
}

#[test]
fn explain_names_a_cluster_minimum_and_headroom_behind_the_first_blocker() {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("web", 1, SMALL);
    cluster.node("web-1").scale_down_disabled = true;
    let yaml = "cores-total: '4:100'\ngroups: [{match: web, headroom: {nodes: 1}}]";
    let (settings, plan) = (settings(yaml), cluster.plan(yaml).0);
    let case = Case {
        snapshot: &cluster.0,
        settings: &settings,
        plan: &plan,
        shell: &Shell::new("autoscale", Vec::new(), Vec::new(), &settings),
    };
    let blockers =
        explain(&Question::Node("web-1".into()), case, &Layers::default()).unwrap().blockers;
    let reasons: Vec<Reason> = blockers.iter().map(|blocker| blocker.why.reason).collect();
    assert_eq!(reasons, [Reason::ScaleDownDisabled, Reason::ClusterLimit, Reason::Headroom]);
}

#[test]
fn a_label_that_differs_on_every_node_ties_a_volume_and_one_that_all_have_does_not() {
    let mut cluster = with_volume("topology.example.com/vm", "i-1");
    cluster.node("web-2").labels.insert("topology.example.com/vm".into(), "i-2".into());
    assert_eq!(cluster.plan(AT_ONCE).drained(), ["web-2"]);
    let mut cluster = with_volume(OS_LABEL, "linux");
    volume(&mut cluster).local = true;
    assert_eq!(cluster.plan(AT_ONCE).drained().len(), 2);
}

#[test]
fn a_host_path_volume_without_affinity_keeps_the_node_whose_pod_mounts_it() {
    for (safe_to_evict, expected) in
        [(None, Reason::LocalStorage), (Some(SafeToEvict::Yes), Reason::Underutilized)]
    {
        let mut cluster = with_volume(HOSTNAME_LABEL, "web-1");
        *volume(&mut cluster) =
            Volume { local: true, claim: Some("default/db".into()), ..Volume::default() };
        let claim = Pvc { binding: Binding::Bound("pv".into()), ..Pvc::default() };
        cluster.0.workloads.storage.claims.insert("default".into(), [("db".into(), claim)].into());
        let eviction = EvictionTraits { safe_to_evict, ..EvictionTraits::default() };
        cluster.running("web-1", PodShape { eviction, ..pod("db", "cpu=1") }).claims =
            vec!["db".into()];
        cluster.running("web-2", pod("old", "cpu=3"));
        assert_eq!(cluster.plan(AT_ONCE).node("web-1").reason, expected);
    }
}

#[test]
fn a_machine_that_lost_its_node_is_kept_while_a_volume_may_be_on_it() {
    for (node_name, is_kept) in [
        (Some("web-1"), true),
        (Some("web-1.ec2.internal"), true),
        (None, true),
        (Some("another"), false),
    ] {
        let mut cluster = with_volume(HOSTNAME_LABEL, "web-1");
        cluster.0.nodes.remove(0);
        let lost = &mut cluster.group("web").instances[0];
        lost.node = None;
        lost.node_name = node_name.map(str::to_owned);
        cluster.fill("web");
        cluster.pass("");
        cluster.wait(15);
        let verdict = cluster.plan("");
        assert_eq!(verdict.changes().is_empty(), is_kept, "{node_name:?}");
        assert_eq!(verdict.problems().contains(&Reason::LocalStorage), is_kept);
    }
}
