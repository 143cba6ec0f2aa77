//! What prices change: the mix that is bought, the node that goes, and the sum that is shown.

use autoscale::model::*;
use autoscale::plan::CostFinding;

use crate::support::builder::*;

const PRICES: &str =
    "groups: [{match: large, hourly-price: 0.7}, {match: small, hourly-price: 0.2}]\n";

fn by_price(more: &str) -> String {
    format!("expander: price\n{PRICES}{more}")
}

/// A large node holds four times as many pods as a small one, at three and a half times the price.
fn two_sizes(pods: usize) -> SnapshotBuilder {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("large", 0, "cpu=16,memory=64Gi");
    cluster.add_group("small", 0, SMALL);
    cluster.pending(pods, pod("web", "cpu=1,memory=2Gi"));
    cluster
}

#[test]
fn the_mix_beats_either_group_alone_and_the_plan_shows_its_cost() {
    let verdict = two_sizes(36).plan(&by_price(""));
    assert_eq!(verdict.growth(), "large +2, small +1");
    assert_eq!(
        CostFinding::of(&verdict.0.groups).unwrap().to_string(),
        "0.00 -> 1.60 an hour (+1.60)"
    );
    assert_eq!(two_sizes(3).plan(&by_price("")).growth(), "small +1");
}

#[test]
fn the_mix_keeps_to_bounds_and_limits() {
    let mut cluster = two_sizes(36);
    cluster.group("large").max = 1;
    assert_eq!(cluster.plan(&by_price("")).growth(), "large +1, small +5");
    // Serving every pod comes before saving money.
    assert_eq!(two_sizes(24).plan(&by_price("max-nodes-total: 2")).growth(), "large +2");
}

#[test]
fn the_mix_obeys_the_schedulers_rules() {
    let mut cluster = two_sizes(0);
    let mut shape = pod("lonely", "cpu=1");
    let selector = Some(Selector::from_labels(shape.labels.clone()));
    let pods =
        PodMatcher { selector, namespaces: vec!["default".into()], namespace_selector: None };
    std::sync::Arc::make_mut(&mut shape.rules)
        .anti_affinity
        .push(AffinityTerm { pods, topology_key: HOSTNAME_LABEL.into() });
    cluster.pending(8, shape);
    assert_eq!(cluster.plan(&by_price("")).growth(), "small +8");
}

#[test]
fn a_group_without_a_price_is_the_last_resort_and_is_left_out_of_the_sum() {
    let mut cluster = two_sizes(8);
    cluster.add_group("mystery", 0, "cpu=8,memory=16Gi");
    assert_eq!(cluster.plan(&by_price("")).growth(), "small +2");
    cluster.group("large").max = 0;
    cluster.group("small").max = 1;
    let verdict = cluster.plan(&by_price(""));
    assert_eq!(verdict.growth(), "mystery +1, small +1");
    assert_eq!(CostFinding::of(&verdict.0.groups).unwrap().unpriced_groups, ["mystery"]);
    assert_eq!(CostFinding::of(&cluster.plan("").0.groups), None);
}

#[test]
fn a_price_on_the_group_outranks_the_settings() {
    let mut cluster = two_sizes(3);
    cluster.group("large").options.set("hourlyprice", "0.1").unwrap();
    assert_eq!(cluster.plan(&by_price("")).growth(), "large +1");
}

#[test]
fn priority_before_price_narrows_the_mix() {
    let mut cluster = two_sizes(36);
    cluster.0.workloads.priorities = Some("10: [small]".into());
    assert_eq!(cluster.plan(&format!("expander: priority,price\n{PRICES}")).growth(), "small +9");
}

#[test]
fn of_equal_candidates_the_dearest_goes() {
    for (prices, victim) in [("[0.2, 0.7]", "b-1"), ("[0.7, 0.2]", "a-1")] {
        let mut cluster = SnapshotBuilder::new();
        for (name, price) in
            ["a", "b"].into_iter().zip(serde_json::from_str::<Vec<f64>>(prices).unwrap())
        {
            cluster
                .add_group(name, 1, SMALL)
                .options
                .set("hourlyprice", &price.to_string())
                .unwrap();
            cluster.running(&format!("{name}-1"), pod("web", "cpu=1"));
        }
        let verdict = cluster.plan(AT_ONCE);
        assert_eq!(verdict.drained(), [victim]);
        assert_eq!(
            CostFinding::of(&verdict.0.groups).unwrap().to_string(),
            "0.90 -> 0.20 an hour (-0.70)"
        );
    }
}

#[test]
fn scale_down_keeps_zones_even_within_a_group_and_between_groups() {
    let zones = ["a", "b", "b", "c", "c", "c"];
    let zones_left = |mut cluster: SnapshotBuilder| {
        for (node, zone) in cluster.0.nodes.iter_mut().zip(zones) {
            node.labels.insert(ZONE_LABEL.into(), zone.into());
        }
        let verdict = cluster.plan(&format!("{AT_ONCE}cores-total: '12:100'"));
        let left =
            cluster.0.nodes.iter().filter(|node| !verdict.drained().contains(&node.name.as_str()));
        left.map(|node| node.labels[ZONE_LABEL].as_str()).collect::<String>()
    };
    let (mut one, mut three) = (SnapshotBuilder::new(), SnapshotBuilder::new());
    one.add_group("web", 6, SMALL);
    for (name, size) in [("a", 1), ("b", 2), ("c", 3)] {
        three.add_group(name, size, SMALL);
    }
    assert_eq!([zones_left(one), zones_left(three)], ["abc", "abc"]);
}

#[test]
fn choosing_by_price_with_no_price_at_all_is_reported_and_still_serves_the_pods() {
    let verdict = two_sizes(3).plan("expander: price,least-waste");
    assert_eq!(
        (verdict.growth().as_str(), verdict.problems()),
        ("small +1", vec![Reason::InvalidConfiguration])
    );
}

#[test]
fn under_zone_spread_the_cheaper_size_is_bought_in_every_zone() {
    let mut cluster = SnapshotBuilder::new();
    for zone in ["a", "b", "c"] {
        for (kind, size, node) in
            [("large", 0, "cpu=16,memory=64Gi"), ("small", 1, "cpu=2,memory=8Gi")]
        {
            cluster.add_group(&format!("{kind}-{zone}"), size, node);
            cluster.label(&format!("{kind}-{zone}"), ZONE_LABEL, zone);
        }
    }
    cluster.pending(102, spread_over_zones(pod("shop", "cpu=1")));
    assert_eq!(
        [(); 2].map(|()| cluster.pass(&by_price("")).growth()),
        ["large-a +2, large-b +2, large-c +2", ""]
    );
}
