//! Real replies of Azure's, from the folder that `AZURE_RECORDINGS` names. Without it these tests are skipped.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Value, json};

use super::site::{Site, assert_says, finding};
use super::stand_in::{Group, Kind, RESOURCE_GROUP, Trouble, group, pool, with_header};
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
        std::fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display())).parse().unwrap()
    })
}

/// Each request whose method and path match gets that reply, the first match first.
fn replay(site: &Site, replies: Vec<(&'static str, &'static str, Response)>) {
    site.cloud.meddle(move |request, _| {
        let found = replies.iter().find(|(method, path_part, _)| request.is(method, path_part));
        found.map(|(_, _, reply)| Trouble::Reply(reply.clone()))
    });
}

fn ok(body: &Value) -> Response {
    Response::json(200, body)
}

/// A site that serves the recorded scale set, whose one VM is the node `vmss000000`.
fn with_recorded_set(recorded: &impl Fn(&str) -> Value, to_a_write: Response) -> Site {
    let mut site = Site::with([]);
    site.selection = "--nodes=0:5:testResource";
    let (sets, vms) = (recorded("vmss-list"), recorded("vmss-vm-list-with-instance-view"));
    let provider_id = format!("azure://{}", vms["value"][0]["id"].as_str().unwrap());
    kubelet::register(&site.kube, "vmss000000", json!({ "spec": { "providerID": provider_id } }));
    let replies = vec![
        ("GET", "/skus", ok(&recorded("skus-excerpt"))),
        ("GET", "/usages", ok(&recorded("usages-excerpt"))),
        ("GET", "testResource/virtualMachines", ok(&vms)),
        ("GET", "/testResource?", ok(&sets["value"][0])),
        ("GET", "ScaleSets?", ok(&sets)),
        ("PATCH", "/testResource", to_a_write.clone()),
        ("POST", "/testResource", to_a_write),
    ];
    replay(&site, replies);
    site
}

#[test]
fn a_recorded_scale_set_shrinks_by_id() {
    let Some(recorded) = recordings() else { return };
    let site = with_recorded_set(&recorded, Response::json(202, &json!({})));
    site.run(AT_ONCE).cleanly();
    assert_eq!(site.cloud.take_writes(), [r#"POST testResource/delete {"instanceIds":["0"]}"#]);
}

#[test]
fn a_recorded_scale_set_grows_and_neither_recorded_refusal_is_taken_for_growth() {
    let Some(recorded) = recordings() else { return };
    let throttled = with_header(Response::json(429, &recorded("compute-429")), "retry-after", "1200");
    let conflict = Response::json(412, &recorded("vmss-412"));
    for (reply, is_accepted) in [(ok(&recorded("vmss-list")["value"][0]), true), (conflict, false), (throttled, false)]
    {
        let site = with_recorded_set(&recorded, reply);
        site.deploy("shop", 2, "3", json!({}));
        site.await_pods(1, 1);

        let run = site.run("");
        assert_eq!(
            run.actions().contains(&"scale-up testResource 1->2 done".to_owned()),
            is_accepted,
            "{}",
            run.stdout
        );
        let write = site.cloud.take_requests().into_iter().find(|request| request.method == "PATCH").unwrap();
        assert_eq!((write.header("if-match"), write.json()), (Some("\"1\""), json!({ "sku": { "capacity": 2 } })));
    }
}

#[test]
fn the_recorded_throttle_stops_every_read() {
    let Some(recorded) = recordings() else { return };
    let site = Site::with([group("a", 0), group("b", 0)]);
    let throttled = with_header(Response::json(429, &recorded("compute-429")), "retry-after", "1200");
    site.cloud.reply("GET", "/a/virtualMachines", throttled);
    site.run("");
    site.cloud.take_requests();
    site.advance(19);
    assert_says(&site.run(""), "Azure asked for no such request until");
    assert_eq!(site.cloud.take_requests().len(), 0);
}

#[test]
fn recorded_sizes_give_their_cpus_gpus_and_restrictions() {
    let Some(recorded) = recordings() else { return };
    let of_size = |name, vm_size| Group { vm_size, ..group(name, 0) };
    let site = Site::with([
        of_size("constrained", "Standard_E8-4s_v3"),
        of_size("gpu", "Standard_NC6s_v3"),
        of_size("promo", "Standard_DS2_v2_Promo"),
        Group { set: json!({ "zones": ["1"] }), ..of_size("zoned", "Standard_NC6s_v3") },
    ]);
    site.cloud.reply("GET", "/skus", ok(&recorded("skus-excerpt")));
    let new_node = |name: &str| site.run(&format!("explain group/{name}")).report["group"]["newNode"].take();
    assert_eq!(new_node("constrained")["allocatable"]["cpu"], "4");
    assert_eq!(new_node("gpu")["allocatable"]["nvidia.com/gpu"], "1");

    let run = site.run("--dry-run").cleanly();
    let is_skipped = |name| finding(&run, name)["scaleUpBlocked"].to_string().contains("NotAvailableForSubscription");
    assert_eq!(["constrained", "gpu", "promo", "zoned"].map(is_skipped), [false, false, true, true]);
}

#[test]
fn a_recorded_pool_is_sent_back_whole_and_a_recorded_autoscaled_one_is_left_to_aks() {
    let Some(recorded) = recordings() else { return };
    let mut site = Site::with([pool("nodepool1", 3)]);
    site.selection = "--nodes=1:5:nodepool1 --nodes=0:5:vmspool";
    let (mut page, mut cluster) = (recorded("aks-pool-list-page1"), recorded("aks-cluster"));
    // Only what names the recording's own endpoint and resource group is changed.
    page["nextLink"] =
        page["nextLink"].as_str().unwrap().replace("https://management.azure.com", &site.cloud.endpoint()).into();
    cluster["properties"]["nodeResourceGroup"] = RESOURCE_GROUP.into();
    let pool = page["value"][0].clone();
    page["value"].as_array_mut().unwrap().push(recorded("aks-vms-pool-autoscaled"));
    let replies = vec![
        ("GET", "skipToken", ok(&json!({ "value": [] }))),
        ("GET", "/agentPools?", ok(&page)),
        ("GET", "/agentPools/nodepool1", ok(&pool)),
        ("PUT", "/agentPools/nodepool1", ok(&pool)),
        ("GET", "managedClusters/shop?", ok(&cluster)),
    ];
    replay(&site, replies);
    site.deploy("shop", 4, "3", json!({}));
    site.await_pods(3, 1);

    let run = site.run("").exits(0);
    assert_eq!(run.actions(), ["scale-up nodepool1 3->4 done"]);
    assert_eq!(run.errors(), ["other-owner vmspool"]);
    let mut expected = pool["properties"].as_object().unwrap().clone();
    expected.retain(|key, _| {
        !["provisioningState", "currentOrchestratorVersion", "nodeImageVersion"].contains(&key.as_str())
    });
    expected["count"] = 4.into();
    let put = site.cloud.take_requests().into_iter().find(|request| request.method == "PUT").unwrap();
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
            fields.iter().for_each(|(key, field)| note_types(field, &format!("{path}/{key}"), types));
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
    let site = Site::with([pool("a", 1), Group { kind: Kind::VmPool("b"), ..group("b", 0) }]);
    site.cloud.world().page_size = 100;
    site.deploy("shop", 2, "3", json!({}));
    site.await_pods(1, 1);
    site.run("--dry-run").cleanly();
    let requests = site.cloud.take_requests();
    let resources = |body: Value| if body["value"].is_array() { items(&body["value"]).to_vec() } else { vec![body] };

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
        names.iter().flat_map(|name| resources(recorded(name))).for_each(|it| note_types(&it, "", &mut real));
        resources(site.cloud.read(&request.path)).iter().for_each(|it| note_types(it, "", &mut ours));
        ours.retain(|path, _| !UNRECORDED.iter().any(|start| path.starts_with(start)));
        assert!(ours.len() > 3, "{path_part}");
        for (path, kind) in &ours {
            assert_eq!(real.get(path), Some(kind), "{path} of {path_part}");
        }
    }
    let mut pools = requests.iter().filter(|request| request.is("GET", "/agentPools?"));
    assert_eq!(site.cloud.read(&pools.next_back().unwrap().path), json!({ "value": [] }), "as in the recording");
}
