//! Real replies of Azure's, from the folder that `AZURE_RECORDINGS` names. Without it these tests
//! are skipped.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Value, json};

use super::cluster::{AzureCluster, assert_says, finding};
use super::stand_in::{Group, Interception, Kind, RESOURCE_GROUP, group, pool, with_header};
use crate::support::cluster::AT_ONCE;
use crate::support::http::Response;
use crate::support::{items, kubelet};

fn recordings() -> Option<impl Fn(&str) -> Value> {
    let Some(folder) = std::env::var_os("AZURE_RECORDINGS") else {
        eprintln!("skipped: AZURE_RECORDINGS is not set");
        return None;
    };
    Some(move |name: &str| {
        let path = Path::new(&folder).join(format!("{name}.json"));
        std::fs::read_to_string(&path)
            .unwrap_or_else(|error| panic!("{}: {error}", path.display()))
            .parse()
            .unwrap()
    })
}

/// Each request whose method and path match gets that reply, the first match first.
fn replay(cluster: &AzureCluster, replies: Vec<(&'static str, &'static str, Response)>) {
    cluster.cloud.intercept(move |request, _| {
        let found = replies.iter().find(|(method, path_part, _)| request.is(method, path_part));
        found.map(|(_, _, reply)| Interception::Reply(reply.clone()))
    });
}

fn ok(body: &Value) -> Response {
    Response::json(200, body)
}

/// A cluster that serves the recorded scale set, whose one VM is the node `vmss000000`.
fn with_recorded_set(recorded: &impl Fn(&str) -> Value, to_a_write: Response) -> AzureCluster {
    let mut cluster = AzureCluster::with([]);
    cluster.selection = "--nodes=0:5:testResource";
    let (sets, vms) = (recorded("vmss-list"), recorded("vmss-vm-list-with-instance-view"));
    let provider_id = format!("azure://{}", vms["value"][0]["id"].as_str().unwrap());
    kubelet::register(
        &cluster.kube,
        "vmss000000",
        json!({ "spec": { "providerID": provider_id } }),
    );
    let replies = vec![
        ("GET", "/skus", ok(&recorded("skus-excerpt"))),
        ("GET", "/usages", ok(&recorded("usages-excerpt"))),
        ("GET", "testResource/virtualMachines", ok(&vms)),
        ("GET", "/testResource?", ok(&sets["value"][0])),
        ("GET", "ScaleSets?", ok(&sets)),
        ("PATCH", "/testResource", to_a_write.clone()),
        ("POST", "/testResource", to_a_write),
    ];
    replay(&cluster, replies);
    cluster
}

#[test]
fn a_recorded_scale_set_scales_down_by_id() {
    let Some(recorded) = recordings() else { return };
    let cluster = with_recorded_set(&recorded, Response::json(202, &json!({})));
    cluster.run(AT_ONCE).cleanly();
    assert_eq!(cluster.cloud.take_writes(), [r#"POST testResource/delete {"instanceIds":["0"]}"#]);
}

#[test]
fn a_recorded_scale_set_scales_up_and_neither_recorded_refusal_is_taken_for_a_scale_up() {
    let Some(recorded) = recordings() else { return };
    let throttled =
        with_header(Response::json(429, &recorded("compute-429")), "retry-after", "1200");
    let conflict = Response::json(412, &recorded("vmss-412"));
    for (reply, is_accepted) in
        [(ok(&recorded("vmss-list")["value"][0]), true), (conflict, false), (throttled, false)]
    {
        let cluster = with_recorded_set(&recorded, reply);
        cluster.deploy("shop", 2, "3", json!({}));
        cluster.await_pods(1, 1);

        let run = cluster.run("");
        assert_eq!(
            run.actions().contains(&"scale-up testResource 1->2 done".to_owned()),
            is_accepted,
            "{}",
            run.stdout
        );
        let write = cluster
            .cloud
            .take_requests()
            .into_iter()
            .find(|request| request.method == "PATCH")
            .unwrap();
        assert_eq!(
            (write.header("if-match"), write.json()),
            (Some("\"1\""), json!({ "sku": { "capacity": 2 } }))
        );
    }
}

#[test]
fn the_recorded_throttle_stops_every_read() {
    let Some(recorded) = recordings() else { return };
    let cluster = AzureCluster::with([group("a", 0), group("b", 0)]);
    let throttled =
        with_header(Response::json(429, &recorded("compute-429")), "retry-after", "1200");
    cluster.cloud.reply("GET", "/a/virtualMachines", throttled);
    cluster.run("");
    cluster.cloud.take_requests();
    cluster.advance(19);
    assert_says(&cluster.run(""), "Azure asked for no such request until");
    assert_eq!(cluster.cloud.take_requests().len(), 0);
}

#[test]
fn recorded_sizes_give_their_cpus_gpus_and_restrictions() {
    let Some(recorded) = recordings() else { return };
    let of_size = |name, vm_size| Group { vm_size, ..group(name, 0) };
    let cluster = AzureCluster::with([
        of_size("constrained", "Standard_E8-4s_v3"),
        of_size("gpu", "Standard_NC6s_v3"),
        of_size("promo", "Standard_DS2_v2_Promo"),
        Group { set: json!({ "zones": ["1"] }), ..of_size("zoned", "Standard_NC6s_v3") },
    ]);
    cluster.cloud.reply("GET", "/skus", ok(&recorded("skus-excerpt")));
    let new_node = |name: &str| {
        cluster.run(&format!("explain group/{name}")).report["group"]["newNode"].take()
    };
    assert_eq!(new_node("constrained")["allocatable"]["cpu"], "4");
    assert_eq!(new_node("gpu")["allocatable"]["nvidia.com/gpu"], "1");

    let run = cluster.run("--dry-run").cleanly();
    let is_skipped = |name| {
        finding(&run, name)["scaleUpBlocked"].to_string().contains("NotAvailableForSubscription")
    };
    assert_eq!(
        ["constrained", "gpu", "promo", "zoned"].map(is_skipped),
        [false, false, true, true]
    );
}

#[test]
fn a_recorded_pool_is_sent_back_whole_and_a_recorded_autoscaled_one_is_left_to_aks() {
    let Some(recorded) = recordings() else { return };
    let mut cluster = AzureCluster::with([pool("nodepool1", 3)]);
    cluster.selection = "--nodes=1:5:nodepool1 --nodes=0:5:vmspool";
    let (mut page, mut managed_cluster) =
        (recorded("aks-pool-list-page1"), recorded("aks-cluster"));
    // Only what names the recording's own endpoint and resource group is changed.
    page["nextLink"] = page["nextLink"]
        .as_str()
        .unwrap()
        .replace("https://management.azure.com", &cluster.cloud.endpoint())
        .into();
    managed_cluster["properties"]["nodeResourceGroup"] = RESOURCE_GROUP.into();
    let pool = page["value"][0].clone();
    page["value"].as_array_mut().unwrap().push(recorded("aks-vms-pool-autoscaled"));
    let replies = vec![
        ("GET", "skipToken", ok(&json!({ "value": [] }))),
        ("GET", "/agentPools?", ok(&page)),
        ("GET", "/agentPools/nodepool1", ok(&pool)),
        ("PUT", "/agentPools/nodepool1", ok(&pool)),
        ("GET", "managedClusters/shop?", ok(&managed_cluster)),
    ];
    replay(&cluster, replies);
    cluster.deploy("shop", 4, "3", json!({}));
    cluster.await_pods(3, 1);

    let run = cluster.run("").exits(0);
    assert_eq!(run.actions(), ["scale-up nodepool1 3->4 done"]);
    assert_eq!(run.errors(), ["other-owner vmspool"]);
    let mut expected = pool["properties"].as_object().unwrap().clone();
    expected.retain(|key, _| {
        !["provisioningState", "currentOrchestratorVersion", "nodeImageVersion"]
            .contains(&key.as_str())
    });
    expected["count"] = 4.into();
    let put =
        cluster.cloud.take_requests().into_iter().find(|request| request.method == "PUT").unwrap();
    assert_eq!(put.json(), json!({ "properties": expected }));
}

/// The type of each field, by its path. The items of a list share one path.
fn note_types(value: &Value, path: &str, types: &mut BTreeMap<String, &'static str>) {
    let kind = match value {
        Value::Null => return,
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(list) => {
            list.iter().for_each(|item| note_types(item, path, types));
            "list"
        }
        Value::Object(fields) => {
            fields
                .iter()
                .for_each(|(key, field)| note_types(field, &format!("{path}/{key}"), types));
            "object"
        }
    };
    types.insert(path.to_owned(), kind);
}

/// Fields of Azure's specs that the recorded resources happen not to have.
const UNRECORDED: [&str; 7] = [
    "/tags",
    "/properties/tags",
    "/properties/nodeLabels",
    "/properties/scaleSetPriority",
    "/properties/virtualMachineProfile/priority",
    "/properties/virtualMachineProfile/osProfile/linuxConfiguration",
    "/properties/virtualMachinesProfile/scale/manual",
];

#[test]
fn every_field_that_the_stand_in_sends_has_the_place_and_type_of_a_recorded_one() {
    let Some(recorded) = recordings() else { return };
    let cluster =
        AzureCluster::with([pool("a", 1), Group { kind: Kind::VmPool("b"), ..group("b", 0) }]);
    cluster.cloud.world().page_size = 100;
    cluster.deploy("shop", 2, "3", json!({}));
    cluster.await_pods(1, 1);
    cluster.run("--dry-run").cleanly();
    let requests = cluster.cloud.take_requests();
    let resources = |body: Value| {
        if body["value"].is_array() { items(&body["value"]).to_vec() } else { vec![body] }
    };

    for (path_part, names) in [
        ("ScaleSets?", &["vmss-list"][..]),
        ("vmss/virtualMachines?", &["vmss-vm-list-with-instance-view"]),
        ("/skus?", &["skus-excerpt"]),
        ("/usages?", &["usages-excerpt"]),
        ("managedClusters/shop?", &["aks-cluster"]),
        ("/agentPools?", &["aks-pool-list-page1", "aks-vms-pool-autoscaled"]),
    ] {
        let request = requests.iter().find(|request| request.is("GET", path_part)).unwrap();
        let (mut real, mut ours) = (BTreeMap::new(), BTreeMap::new());
        names
            .iter()
            .flat_map(|name| resources(recorded(name)))
            .for_each(|it| note_types(&it, "", &mut real));
        resources(cluster.cloud.read(&request.path))
            .iter()
            .for_each(|it| note_types(it, "", &mut ours));
        ours.retain(|path, _| !UNRECORDED.iter().any(|start| path.starts_with(start)));
        assert!(ours.len() > 3, "{path_part}");
        for (path, kind) in &ours {
            assert_eq!(real.get(path), Some(kind), "{path} of {path_part}");
        }
    }
    let mut pools = requests.iter().filter(|request| request.is("GET", "/agentPools?"));
    assert_eq!(
        cluster.cloud.read(&pools.next_back().unwrap().path),
        json!({ "value": [] }),
        "as in the recording"
    );
}
