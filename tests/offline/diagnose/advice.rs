//! The commands that `explain` prints, from a dump and from a snapshot of it.

use serde_json::{Value, json};

use crate::support::commands::{DUMP, SNAPSHOT, fixture, group, json, read};
use crate::support::{binary, finish};

fn commands(answer: &Value) -> Vec<&str> {
    answer["blockers"]
        .as_array()
        .unwrap()
        .iter()
        .filter_map(|blocker| blocker["command"].as_str())
        .collect()
}

/// The snapshot is read with no `CAPI_GROUP` set.
#[track_caller]
fn assert_advised(question: &str, dump: &str, api_group: &str, command: &str) {
    let ask = |words: &[&str], input: &str, api_group: &str| {
        finish(
            binary().env("CAPI_GROUP", api_group).args(words).args(["--from=-", "-o", "json"]),
            input,
        )
        .stdout()
    };
    let snapshot = ask(&["snapshot"], dump, api_group);
    for (input, api_group) in [(dump, api_group), (&snapshot, "")] {
        let answer = serde_json::from_str(&ask(&["explain", question], input, api_group)).unwrap();
        assert!(commands(&answer).contains(&command), "{command} is not in {answer}");
    }
}

#[test]
fn each_kind_of_pause_gets_the_command_that_lifts_it() {
    let patch = r#"--type=merge -p '{"spec":{"paused":false}}'"#;
    let (cluster, state) = ("name: prod, namespace: fleet", "autoscale/group-state:");
    for (old, new, command) in [
        (
            cluster,
            format!("{cluster}, annotations: {{cluster.x-k8s.io/paused: ''}}"),
            "annotate cluster prod cluster.x-k8s.io/paused-".into(),
        ),
        ("spec: {}}", "spec: {paused: true}}".into(), format!("patch cluster prod {patch}")),
        (
            state,
            format!("cluster.x-k8s.io/paused: ''\n        {state}"),
            "annotate machineset web cluster.x-k8s.io/paused-".into(),
        ),
        (
            "replicas: 3}",
            "replicas: 3, paused: true}".into(),
            format!("patch machineset web {patch}"),
        ),
    ] {
        assert_advised(
            "group/web",
            &read(DUMP).replace(old, &new),
            "",
            &format!("kubectl -n fleet {command}"),
        );
    }
}

#[test]
fn a_group_without_a_size_is_told_to_set_one() {
    assert_advised(
        "group/gpu",
        &read(DUMP),
        "",
        "kubectl -n fleet scale machineset gpu --replicas=NUMBER_OF_MACHINES",
    );
}

#[test]
fn annotations_are_named_under_the_api_group_in_use() {
    let dump = read(DUMP)
        .replace("cluster.x-k8s.io", "capi.test")
        .replace(r#"max-size: "6""#, r#"max-size: "3""#);
    let key = "capi.test/cluster-api-autoscaler-node-group-max-size";
    assert_advised(
        "group/web",
        &dump,
        "capi.test",
        &format!("kubectl -n fleet annotate machineset web --overwrite {key}=4"),
    );
}

#[test]
fn the_mark_to_take_off_is_the_one_that_someone_else_set() {
    let mut snapshot = fixture(SNAPSHOT);
    snapshot["snapshot"]["inventory"]["clusterApiGroup"] = json!("capi.test");
    let machines = &mut group(&mut snapshot, "web")["instances"];
    machines[0]["mark"] = json!("ours");
    machines[1]["mark"] = json!("foreign");
    let answer = json("explain node/web-3 --from -", snapshot.to_string());
    assert!(
        commands(&answer)
            .contains(&"kubectl -n fleet annotate machine web-2 capi.test/delete-machine-"),
        "{answer}"
    );
}

#[test]
fn only_the_annotation_is_to_be_taken_off_a_node_that_the_flag_keeps_too() {
    let mut snapshot = fixture(SNAPSHOT);
    snapshot["snapshot"]["nodes"][2]["scaleDownDisabled"] = json!(true);
    let answer =
        json("explain node/web-3 --from - --scale-down-enabled=false", snapshot.to_string());
    assert_eq!(
        commands(&answer),
        ["kubectl annotate node web-3 cluster-autoscaler.kubernetes.io/scale-down-disabled-"]
    );
}

#[test]
fn a_snapshot_of_an_azure_group_keeps_its_names_and_gives_its_az_command() {
    let mut snapshot = fixture(SNAPSHOT);
    let web = group(&mut snapshot, "web");
    let name = json!({ "subscription": "sub", "resourceGroup": "my nodes", "cluster": null, "name": "web" });
    let lost = json!({ "id": "web_7", "handle": "7", "node": null, "created": "2026-03-01T00:00:00Z", "joined": "yes" });
    web["id"] = json!("web");
    web["azureName"] = name.clone();
    web["target"] = json!(4);
    web["state"]["valid"]["missing"] = json!({ "web_7": "2026-03-02T08:00:00Z" });
    web["instances"].as_array_mut().unwrap().push(lost.clone());

    let rewritten = json("snapshot --from -", snapshot.to_string());
    let groups = rewritten["snapshot"]["inventory"]["groups"].as_array().unwrap();
    let web = groups.iter().find(|group| group["id"] == "web").unwrap();
    assert_eq!(
        (&web["azureName"], web["instances"].as_array().unwrap().last()),
        (&name, Some(&lost))
    );

    let shown = json("unstick --from - --scale-down-unready-enabled=false", snapshot.to_string())
        .to_string();
    let command =
        "az vmss delete-instances --instance-ids 7 --subscription sub -g 'my nodes' -n web";
    assert!(shown.contains(command), "{shown}");
}
