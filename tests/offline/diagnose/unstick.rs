//! What `unstick` makes of machines where the provider does not say whether they have had a Node.

use autoscale::model::NodeTemplateSpec;
use serde_json::{Value, json};

use crate::support::builder::{AT_ONCE, SMALL, SnapshotBuilder, pod_for};
use crate::support::commands::{SNAPSHOT, fixture, group, json};

/// The repairs to `web`, given one more machine that has no Node. Its others were made at 07:30.
fn repairs(created: &str, joined: &str, flags: &str) -> Vec<Value> {
    repairs_after(created, joined, flags, |_| {})
}

/// Cluster Autoscaler's status says that it has been growing `web` since 05:00.
fn repairs_after(created: &str, joined: &str, flags: &str, edit: fn(&mut Value)) -> Vec<Value> {
    let mut snapshot = fixture(SNAPSHOT);
    snapshot["installation"]["foreignScaleUps"] =
        json!({ "MachineSet/fleet/web": "2026-03-02T05:00:00Z" });
    edit(&mut snapshot);
    let web = group(&mut snapshot, "web");
    web["target"] = json!(4);
    web["removalMethod"] = json!("delete-by-id");
    let machine =
        json!({ "id": "vm", "created": format!("2026-03-02T{created}:00Z"), "joined": joined });
    web["instances"].as_array_mut().unwrap().push(machine);
    let findings =
        json(&format!("unstick --from - --group web {flags}"), snapshot.to_string())["findings"]
            .take();
    let deletions = findings.as_array().unwrap().iter().map(|finding| finding["repair"].clone());
    deletions
        .filter(|repair| repair.as_str().is_some_and(|repair| repair.contains("delete")))
        .collect()
}

#[test]
fn one_that_came_after_every_node_and_is_overdue_is_deleted() {
    assert_eq!(repairs("08:30", "unknown", ""), ["delete vm and lower its size from 4 to 3"]);
}

#[test]
fn one_that_is_in_time_or_may_have_had_a_node_stays() {
    assert_eq!(repairs("08:50", "unknown", ""), [""; 0], "in time");
    assert_eq!(repairs("06:00", "unknown", ""), [""; 0], "older than the nodes");
    assert_eq!(repairs("07:30", "unknown", ""), [""; 0], "made together with the nodes");
    assert_eq!(repairs("08:30", "yes", ""), [""; 0], "known to have joined");
    assert_eq!(repairs("08:30", "unknown", "--scale-down-unready-enabled=false"), [""; 0]);
}

#[test]
fn one_as_old_as_the_nodes_is_deleted_once_the_provider_says_that_it_never_joined() {
    assert_eq!(repairs("07:30", "never", "").len(), 1);
}

#[test]
fn one_stays_unless_a_scale_up_is_seen_to_be_behind_it() {
    let doubts: [fn(&mut Value); 4] = [
        |snapshot| snapshot["installation"]["foreignScaleUps"] = json!({}),
        |snapshot| {
            snapshot["installation"]["foreignScaleUps"]["MachineSet/fleet/web"] =
                json!("2026-03-02T08:40:00Z")
        },
        |snapshot| snapshot["installation"]["rivalIsUnknown"] = json!(true),
        |snapshot| {
            snapshot["snapshot"]["workloads"]["pods"][0]["placement"] =
                json!({ "bound": "vanished" })
        },
    ];
    for (number, doubt) in doubts.into_iter().enumerate() {
        assert_eq!(repairs_after("08:30", "unknown", "", doubt), [""; 0], "doubt {number}");
    }
}

#[test]
fn the_printed_deletion_spares_machines_that_are_still_booting() {
    let mut snapshot = fixture(SNAPSHOT);
    let web = group(&mut snapshot, "web");
    web["target"] = json!(5);
    web["state"]["valid"]["missing"] = json!({ "lost": "2026-03-02T08:00:00Z" });
    let machines = [("lost", "yes"), ("booting", "never")];
    let machines = machines.map(
        |(id, joined)| json!({ "id": id, "created": "2026-03-02T08:58:00Z", "joined": joined }),
    );
    web["instances"].as_array_mut().unwrap().extend(machines);
    let shown =
        crate::support::commands::text("unstick --from - --group web", snapshot.to_string());
    assert!(shown.contains("lost: no Node, but may have had one"), "{shown}");
    assert!(shown.contains("delete machine lost\n") && !shown.contains("booting"), "{shown}");
}

#[test]
fn pods_date_only_the_request_of_the_group_that_they_wait_for() {
    let mut cluster = SnapshotBuilder::new();
    // A word of the sentence that the waiting pods are given.
    cluster.add_group("node", 0, SMALL).target_size = 1;
    cluster.add_group("web", 0, SMALL).target_size = 1;
    cluster.pending(1, pod_for(("group", "web"), "shop", "cpu=3"));
    let mut snapshot = fixture(SNAPSHOT);
    snapshot["snapshot"] = json!(cluster.0);
    snapshot["installation"] = json!({});
    let findings = json("unstick --from -", snapshot.to_string())["findings"].take();
    let lowered = findings
        .as_array()
        .unwrap()
        .iter()
        .filter(|it| it["repair"] == "lower its size from 1 to 0");
    assert_eq!(lowered.map(|finding| &finding["target"]["name"]).collect::<Vec<_>>(), ["web"]);
}

/// What `unstick` says of a wait that was recorded under this digest, if anything.
fn letdown_repair(digest: fn(&NodeTemplateSpec) -> String, flags: &str) -> Option<Value> {
    let mut snapshot = fixture(SNAPSHOT);
    let (now, web) = (snapshot["snapshot"]["now"].clone(), group(&mut snapshot, "web"));
    let definition = digest(&serde_json::from_value(web["definition"].clone()).unwrap());
    let letdown = json!({ "nodeCreated": now, "length": "1h", "definition": definition, "workloads": [], "message": "no GPU" });
    web["state"] = json!({ "valid": { "letdown": letdown } });
    let findings =
        json(&format!("unstick --from - {flags}"), snapshot.to_string())["findings"].take();
    findings
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["reason"] == "new-node-refused")
        .map(|it| it["repair"].clone())
}

#[test]
fn the_wait_after_a_node_that_refused_its_pod_is_lifted_like_a_backoff() {
    let repair = |flags| letdown_repair(NodeTemplateSpec::digest_with_taints, flags).unwrap();
    assert_eq!([repair(""), repair("--group web")], [Value::Null, json!("lift the backoff")]);
}

#[test]
fn a_wait_that_a_new_definition_has_ended_is_not_reported() {
    assert_eq!(
        ["", "--group web"].map(|flags| letdown_repair(|_| "an older one".into(), flags)),
        [None, None]
    );
}

#[test]
fn giving_up_waiting_outranks_the_groups_own_timeout() {
    let patient: fn(&mut Value) =
        |snapshot| group(snapshot, "web")["options"] = json!({ "max-node-provision-time": "1h" });
    assert_eq!(repairs_after("08:50", "never", "--max-node-provision-time=0s", patient), [""; 0]);
    assert_eq!(
        repairs_after("08:50", "never", "--give-up-waiting", patient),
        ["delete vm and lower its size from 4 to 3"]
    );
    assert_eq!(repairs_after("08:50", "yes", "--give-up-waiting", patient), [""; 0]);
}

/// The findings of `unstick` with these flags, as targets and repairs.
fn repairs_of(cluster: &SnapshotBuilder, installation: Value, flags: &str) -> Vec<(Value, Value)> {
    let mut snapshot = fixture(SNAPSHOT);
    snapshot["snapshot"] = json!(cluster.0);
    snapshot["installation"] = installation;
    snapshot["clusterSettings"] = json!({});
    snapshot["settings"] = json!({});
    let findings =
        json(&format!("unstick --from - {flags}"), snapshot.to_string())["findings"].take();
    let repaired =
        findings.as_array().unwrap().iter().filter(|finding| !finding["repair"].is_null());
    repaired.map(|finding| (finding["target"]["name"].clone(), finding["repair"].clone())).collect()
}

#[test]
fn giving_up_on_a_machine_leaves_a_drain_to_the_passes_that_still_run() {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("web", 1, SMALL);
    assert_eq!(cluster.pass(AT_ONCE).drained(), ["web-1"]);
    cluster.group("web").target_size = 2;
    cluster.add_machine("web", "booting");
    cluster.pending(1, pod_for(("group", "web"), "shop", "cpu=3"));
    let targets = |installation| -> Vec<Value> {
        repairs_of(&cluster, installation, "--give-up-waiting")
            .into_iter()
            .map(|(target, _)| target)
            .collect()
    };
    assert_eq!(targets(json!({})), ["web"]);
    assert!(targets(json!({ "cronJob": { "suspended": true } })).contains(&json!("web-1")));
}

#[test]
fn a_pool_is_known_by_the_name_that_cluster_autoscaler_gives_its_scale_set() {
    let is_lowered = |name: &str| {
        let mut cluster = SnapshotBuilder::new();
        let pool = cluster.add_group("web", 0, SMALL);
        pool.target_size = 1;
        pool.provider_data.set(
            "azureName",
            json!({ "subscription": "s", "resourceGroup": "g", "cluster": "c", "name": "web" }),
        );
        let installation = json!({ "foreignScaleUps": { name: cluster.ago(60) } });
        repairs_of(&cluster, installation, "")
            .contains(&(json!("web"), json!("lower its size from 1 to 0")))
    };
    assert_eq!(
        ["aks-web-1234-vmss", "aksweb", "aks-webshop-1234-vmss"].map(is_lowered),
        [true, true, false]
    );
}
