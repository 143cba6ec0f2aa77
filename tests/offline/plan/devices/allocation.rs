//! How many nodes claims need, and what becomes of those that cannot be met.

use autoscale::model::*;
use serde_json::{Value, json};

use super::*;

/// For one pending pod beside a full node: the group's growth, or its refusal.
fn outcome(devices: Value) -> Result<String, (Reason, String)> {
    let mut cluster = with_gpus(1);
    occupy(&mut cluster, "gpu-1", 4);
    let shape = cluster.claiming("probe", devices);
    cluster.pending(1, shape);
    let verdict = cluster.plan("");
    if verdict.growth().is_empty() {
        return Err((verdict.refusal("gpu").reason, verdict.refusal("gpu").message()));
    }
    Ok(verdict.growth())
}

#[track_caller]
fn assert_refused(devices: Value, reason: Reason, words: &str) {
    let refusal = outcome(devices).unwrap_err();
    assert!(refusal.0 == reason && refusal.1.contains(words), "{refusal:?}");
}

#[test]
fn free_devices_are_used_first_and_nodes_are_added_for_the_rest() {
    let mut cluster = with_gpus(1);
    occupy(&mut cluster, "gpu-1", 3);
    let shape = cluster.claiming("train", one_gpu());
    cluster.pending(10, shape);
    let verdict = cluster.pass("");
    assert_eq!(verdict.growth(), "gpu +3");
    assert!(verdict.pods().contains(&(1, Reason::FitsExistingNode)), "{:?}", verdict.pods());
    assert_eq!(cluster.plan("").growth(), "");
}

#[test]
fn an_extended_resource_comes_from_its_class_where_the_node_does_not_offer_it() {
    let mut cluster = with_gpus(1);
    occupy(&mut cluster, "gpu-1", 3);
    cluster.pending(2, pod("plain", "example.com/gpu=2"));
    cluster.pending(1, pod("by-class", "deviceclass.resource.kubernetes.io/gpu=2"));
    assert_eq!(cluster.plan("").growth(), "gpu +2");
}

#[test]
fn pods_that_share_a_claim_need_one_node_and_an_allocated_claim_buys_none() {
    let shared = |cpu| with_claim(ClaimSource::Claim("shared".into()), pod("reader", cpu));
    let mut cluster = with_gpus(1);
    occupy(&mut cluster, "gpu-1", 4);
    cluster.add_claim("shared", one_gpu());
    cluster.pending(9, shared("cpu=4"));
    let verdict = cluster.plan("");
    assert_eq!(verdict.growth(), "gpu +1");
    assert!(verdict.pods().contains(&(8, Reason::PendingPods)), "{:?}", verdict.pods());

    let mut cluster = with_gpus(1);
    cluster.running_on_device("gpu-1", (GPU_DRIVER, "gpu-0"), shared("cpu=30"));
    cluster.pending(1, shared("cpu=30"));
    let verdict = cluster.plan("");
    assert_eq!((verdict.growth().as_str(), verdict.refusal("gpu").reason), ("", Reason::Device));
}

#[test]
fn shares_of_a_device_are_added_up() {
    let mut devices = gpus(1, "A100", "80Gi");
    devices[0]["allowMultipleAllocations"] = json!(true);
    devices[0]["capacity"]["memory"]["requestPolicy"] =
        json!({ "default": "10Gi", "validRange": { "min": "10Gi", "step": "10Gi" } });
    let mut cluster = SnapshotBuilder::new();
    cluster.add_gpu_group("gpu", 1, devices);
    let shape = cluster.claiming(
        "infer",
        gpu_request(json!({ "capacity": { "requests": { "memory": "11Gi" } } })),
    );
    cluster.pending(9, shape);
    assert_eq!(cluster.plan("").growth(), "gpu +2");
}

#[test]
fn partitions_exclude_each_other_on_new_nodes_too() {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("gpu", 1, "cpu=32,memory=128Gi");
    let part = |name: &str, memory: &str| json!({ "name": name, "consumesCounters": [{ "counterSet": "gpu", "counters": { "memory": { "value": memory } } }] });
    let slice = |key: &str, items: Value| json!({ "driver": GPU_DRIVER, "nodeName": "gpu-1", "pool": { "name": "gpu-1", "resourceSliceCount": 2 }, key: items });
    cluster.publish_slices([
        slice(
            "sharedCounters",
            json!([{ "name": "gpu", "counters": { "memory": { "value": "80Gi" } } }]),
        ),
        slice(
            "devices",
            json!([part("left", "40Gi"), part("right", "40Gi"), part("whole", "80Gi")]),
        ),
    ]);
    let shape = cluster.claiming("infer", one_gpu());
    cluster.pending(6, shape);
    assert_eq!(cluster.plan("").growth(), "gpu +2");
}

#[test]
fn constraints_compare_an_attribute_over_the_devices_of_a_claim() {
    let is_met = |kind: &str, attribute: &str| {
        let mut devices = gpu_request(json!({ "count": 3 }));
        devices["constraints"] = json!([{ kind: format!("{GPU_DRIVER}/{attribute}") }]);
        outcome(devices).is_ok()
    };
    let attributes = ["model", "index", "uuid", "absent"];
    assert_eq!(attributes.map(|it| is_met("matchAttribute", it)), [true, false, false, false]);
    assert_eq!(attributes.map(|it| is_met("distinctAttribute", it)), [false, true, true, false]);
}

#[test]
fn the_first_alternative_that_can_be_met_is_taken() {
    let mut cluster = with_gpus(1);
    let alternatives = json!([
        { "name": "many", "deviceClassName": "gpu", "count": 5 },
        { "name": "all", "deviceClassName": "gpu", "allocationMode": "All" },
        { "name": "one", "deviceClassName": "gpu" },
    ]);
    let shape = cluster.claiming(
        "any",
        json!({ "requests": [{ "name": "gpu", "firstAvailable": alternatives }] }),
    );
    cluster.pending(4, shape);
    assert_eq!(cluster.plan("").growth(), "gpu +3");
    occupy(&mut cluster, "gpu-1", 1);
    assert_eq!(cluster.plan("").growth(), "gpu +1");
}

#[test]
fn a_claim_that_no_node_could_meet_is_named() {
    use Reason::{Device, DeviceClaim};
    assert_refused(gpu_request(json!({ "count": 5 })), Device, "needs 5 devices of class gpu");
    assert_refused(gpu_request(json!({ "count": i64::MAX })), DeviceClaim, "limit of 32 devices");
    assert_refused(gpu_request(json!({ "count": -1 })), DeviceClaim, "negative count");
    assert_refused(gpu_request(json!({ "allocationMode": "Some" })), DeviceClaim, "allocationMode");
    assert_refused(json!({ "requests": [{ "name": "gpu" }] }), DeviceClaim, "neither exactly");
    let other_class =
        json!({ "requests": [{ "name": "gpu", "exactly": { "deviceClassName": "tpu" } }] });
    assert_refused(other_class, DeviceClaim, "DeviceClass tpu, which is missing");
    assert_refused(
        gpu_where(&format!("{ATTRIBUTES}.colour == 1")),
        DeviceClaim,
        "no attribute or capacity colour",
    );
    assert_refused(gpu_where("1 + 1"), DeviceClaim, "not true or false");
    assert_refused(
        gpu_where(&format!("{ATTRIBUTES}.uuid == 'GPU-1'")),
        Device,
        "too few that match",
    );
}

#[test]
fn a_selector_beyond_what_is_simulated_buys_no_node() {
    let doubled = |double: &str| {
        let binds = (0..11).map(|level| {
            format!("cel.bind(v{}, {}, ", level + 1, double.replace('v', &format!("v{level}")))
        });
        format!("cel.bind(v0, 'ab', {}size(v11) > 0{})", binds.collect::<String>(), ")".repeat(11))
    };
    let expressions = [
        ("device.driver ==".to_owned(), "cannot be parsed"),
        (format!("{}true{}", "(".repeat(3000), ")".repeat(3000)), "nested too deeply"),
        (format!("{}1 > 0", "1 + ".repeat(2500)), "nested too deeply"),
        (format!("device{}", ".a".repeat(5000)), "nested too deeply"),
        (format!("{}true", "true ? true : ".repeat(700)), "nested too deeply"),
        ("isURL(device.driver)".to_owned(), "isURL is not known"),
        (
            "lists.range(999).all(a, lists.range(999).all(b, a + b >= 0))".to_owned(),
            "too much work",
        ),
        (doubled("v + v"), "too much work"),
        (doubled("[v, v]"), "too much work"),
        (doubled("[1, 2].map(n, v)"), "too much work"),
    ];
    for (expression, words) in expressions {
        assert_refused(gpu_where(&expression), Reason::NotSimulated, words);
    }
    assert_eq!(
        outcome(gpu_where(&format!("cel.bind(gpu, {ATTRIBUTES}, gpu.index > 2)"))),
        Ok("gpu +1".into())
    );
}

#[test]
fn long_and_deep_selectors_within_the_limits_are_evaluated() {
    let models: Vec<String> = (0..=100).map(|n| format!("{ATTRIBUTES}.model == 'A{n}'")).collect();
    let nested = format!("{}true{}", "[1].all(n, ".repeat(8), ")".repeat(8));
    for expression in [models.join(" || "), nested, format!("{}true", "!".repeat(100))] {
        assert_eq!(outcome(gpu_where(&expression)), Ok("gpu +1".into()), "{expression:.40}");
    }
}

#[test]
fn a_search_with_too_many_combinations_ends() {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_gpu_group("gpu", 1, gpus(30, "A100", "80Gi"));
    let half = |name| json!({ "name": name, "exactly": { "deviceClassName": "gpu", "count": 16 } });
    let shape = cluster.claiming("greedy", json!({ "requests": [half("a"), half("b")] }));
    cluster.pending(1, shape);
    let verdict = cluster.plan("");
    assert_eq!(
        (verdict.growth().as_str(), verdict.refusal("gpu").reason),
        ("", Reason::NotSimulated)
    );
}

#[test]
fn a_broken_claim_or_pool_spoils_only_itself() {
    let mut cluster = with_gpus(2);
    cluster.devices().local_pools.remove("gpu-2");
    cluster.publish(
        "gpu-2",
        GPU_DRIVER,
        [gpus(1, "A100", "80Gi"), gpus(1, "A100", "80Gi")].concat(),
    );
    let (broken, sound) =
        (cluster.claiming("broken", gpu_where("][")), cluster.claiming("train", one_gpu()));
    cluster.pending(1, broken);
    cluster.pending(5, sound);
    let verdict = cluster.plan("");
    assert_eq!((verdict.growth(), verdict.problems()), ("gpu +1".into(), vec![Reason::Device]));
    assert!(verdict.0.problems[0].why.message().contains("two devices named gpu-0"));
}

#[test]
fn only_the_newest_generation_counts_and_only_once_it_is_complete() {
    let slice = |generation: u32, slices: u32, count| {
        let pool = json!({ "name": "p", "generation": generation, "resourceSliceCount": slices });
        json!({ "driver": GPU_DRIVER, "nodeName": "box", "pool": pool, "devices": gpus(count, "A100", "80Gi") })
    };
    for (newest, fitting) in [(slice(2, 1, 2), 2), (slice(2, 2, 2), 0)] {
        let mut cluster = SnapshotBuilder::new();
        cluster.add_unmanaged_node("box", SMALL);
        cluster.publish_slices([slice(1, 1, 4), newest]);
        let shape = cluster.claiming("train", one_gpu());
        cluster.pending(4, shape);
        assert!(cluster.plan("").pods().contains(&(4 - fitting, Reason::NoGroupFits)));
    }
}

#[test]
fn where_the_objects_were_not_read_a_claim_is_not_simulated() {
    let mut cluster = with_gpus(2);
    occupy(&mut cluster, "gpu-1", 1);
    let shape = cluster.claiming("train", one_gpu());
    cluster.pending(1, shape);
    cluster.0.workloads.devices = None;
    let verdict = cluster.plan(AT_ONCE);
    assert_eq!(
        (verdict.pods(), verdict.node("gpu-1").reason),
        (vec![(1, Reason::NotSimulated)], Reason::NotSimulated)
    );
}
