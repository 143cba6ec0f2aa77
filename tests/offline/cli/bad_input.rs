//! Each mistake gets one message that names it, before any cluster is asked.

use serde_json::{Value, json};

use crate::support::commands::{DUMP, MANIFEST, PLAN, SNAPSHOT, fixture, read, run, text};

#[track_caller]
fn assert_refused(words: &str, stdin: impl AsRef<[u8]>, complaint: &str) {
    let message = run(words, stdin).refusal();
    assert!(message.contains(complaint) && message.lines().count() == 1, "{words}: {message}");
}

fn edited(path: &str, pointer: &str, value: Value) -> String {
    let mut document = fixture(path);
    *document.pointer_mut(pointer).unwrap() = value;
    document.to_string()
}

#[test]
fn arguments_that_do_not_go_together() {
    for (words, complaint) in [
        (format!("apply {PLAN} --from {SNAPSHOT}"), "apply does not take --from"),
        (format!("snapshot --with {MANIFEST}"), "snapshot does not take --with"),
        (format!("--yes --from {SNAPSHOT} unstick"), "a file cannot be repaired"),
        (format!("--from {SNAPSHOT} --from {DUMP}"), "give --from once"),
        ("explain web-1".into(), "write pod/NAMESPACE/NAME, node/NAME or group/NAME"),
        ("explain pod/cart-1 -n shop".into(), "write pod/NAMESPACE/cart-1"),
        ("--pushgateway-url=gateway:9091".into(), "write it like http://HOST:9091"),
    ] {
        assert_refused(&words, "", complaint);
    }
}

#[test]
fn names_that_do_not_exist() {
    for (question, hint) in
        [("pod/shop/cart-2", "shop/cart-1"), ("node/wob-2", "web-2"), ("group/sopt", "spot")]
    {
        let outcome = run(&format!("explain {question} --from {SNAPSHOT}"), "");
        assert_eq!(outcome.code, Some(1));
        assert!(outcome.stderr.contains(&format!("did you mean {hint}?")), "{}", outcome.stderr);
    }
}

#[test]
fn files_that_are_no_snapshot_or_dump() {
    for (content, complaint) in [
        (String::new(), "is empty"),
        ("NAME  STATUS\nweb-1 Ready\n".into(), "write it with -o json or -o yaml"),
        (read(SNAPSHOT)[..2000].into(), "cut short"),
        (read(PLAN), "is a report or a plan"),
        (read(MANIFEST), "has no node group"),
        ("name: web".into(), "no Kubernetes object"),
        (edited(SNAPSHOT, "/formatVersion", json!(2)), "upgrade autoscale"),
        (edited(SNAPSHOT, "/snapshot/nodes/1/name", json!("web-1")), "two nodes are named web-1"),
        (edited(SNAPSHOT, "/formatVersion", json!("1")), "no whole number"),
        (edited(SNAPSHOT, "/snapshot/now", json!("noon")), "\"noon\" is not a time"),
    ] {
        assert_refused("--from -", content, complaint);
    }
    assert_refused("--from nowhere.json", "", "cannot read nowhere.json");
}

#[test]
fn a_saved_file_cannot_name_endpoints_paths_or_how_to_run() {
    for setting in [
        json!({ "kubeconfig": "other" }),
        json!({ "metrics-file": "other" }),
        json!({ "ignore-cluster-autoscaler": true }),
    ] {
        let key = setting.as_object().unwrap().keys().next().unwrap();
        assert_refused("--from -", edited(SNAPSHOT, "/settings", setting.clone()), key);
        assert_refused("--from -", edited(SNAPSHOT, "/clusterSettings", setting.clone()), key);
        assert_refused("apply -", edited(PLAN, "/basis/settings", setting.clone()), key);
    }
}

#[test]
fn files_that_are_no_plan() {
    for (content, complaint) in [
        (read(SNAPSHOT), "make one with --dry-run -o json"),
        (text(&format!("status --from {SNAPSHOT} -o json"), ""), "make one with --dry-run -o json"),
        (
            text(&format!("--from {SNAPSHOT} --with {MANIFEST} -o json"), ""),
            "workloads from --with",
        ),
        (edited(PLAN, "/dryRun", json!(false)), "has already run"),
        (edited(PLAN, "/basis", Value::Null), "which cluster"),
        (edited(PLAN, "/formatVersion", json!(2)), "upgrade autoscale"),
    ] {
        assert_refused("apply -", content, complaint);
    }
}

#[test]
fn manifests_with_a_mistake_that_would_pass_for_a_small_pod() {
    let manifest = read(MANIFEST);
    for (content, complaint) in [
        (manifest.replace("requests:", "request:"), "write requests or limits"),
        (manifest.replace("1Gi", "1 GB"), "requests.memory"),
        (manifest.replace("memory:", "memroy:"), "did you mean memory?"),
        (manifest.replace("containers:", "container:"), "have no containers"),
        (manifest.replace("replicas: 4", "replicas: -4"), "replicas is -4"),
        (manifest.replace("replicas: 4", "replicas: 4000000000"), "limit of 150000 pods"),
        (format!("{manifest}---\n{manifest}"), "given twice"),
        (manifest.split("---").next().unwrap().into(), "has no Deployment"),
    ] {
        assert_refused(&format!("--from {SNAPSHOT} --with -"), content, complaint);
    }
}

#[test]
fn the_name_of_a_plan_has_no_bearing_on_the_remedy() {
    let file = tempfile::Builder::new().prefix("upgrade").tempfile().unwrap();
    std::fs::write(&file, "{}").unwrap();
    assert_refused(
        &format!("apply {}", file.path().display()),
        "",
        "make one with --dry-run -o json",
    );
    assert_refused("apply -", edited(PLAN, "/formatVersion", json!(2)), "upgrade autoscale\n");
}

#[test]
fn a_key_is_taken_for_a_misplaced_flag_only_in_the_settings() {
    assert_refused(
        "simulate -",
        "duration: 1m\ngroups: [{name: web, max: 1, nodes: {cpu: 1}}]",
        "did you mean node?",
    );
    assert_refused(
        "simulate -",
        "settings: {groups: [{match: web, expander: price}]}",
        "applies to the whole cluster",
    );
}

#[test]
fn standard_input_is_called_that() {
    assert_refused("simulate -", "colour: red", "standard input: ");
    assert_refused("simulate -", b"\xff", "standard input is not UTF-8");
    assert_refused("simulate --config -", "colour: red", "standard input: ");
}
