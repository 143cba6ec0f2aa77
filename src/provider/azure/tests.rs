//! The parts that need no server: settings, parsers, paths and stored formats.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use azure_core_v1::http::headers::Headers;
use azure_core_v1::http::{AsyncRawResponse, HttpClient, Request, StatusCode, Transport};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::access::Identity;
use super::compute::Composer;
use super::config::{Place, Sources};
use super::memory::{Memory, Records};
use super::objects::{self, AgentPool, ScaleSet, Sku, Vm};
use super::selection::{Bounds, Named, Selection};
use super::sign_in::SignIn;
use super::sizes::Size;
use super::tags::Tags;
use super::wait::Wait;
use super::{arm, store};
use crate::model::{Format, Span, Stored, Timestamp};
use crate::runtime::context::PassContext;

const TEMPLATE: &str = "k8s.io_cluster-autoscaler_node-template_";

fn sources(file: Value, variables: &[(&str, &str)]) -> Sources {
    let variables =
        variables.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
    Sources::new(Some(("azure.json", &file.to_string())), &variables).unwrap()
}

fn tags(pairs: &[(&str, &str)]) -> Tags {
    pairs
        .iter()
        .map(|(name, value)| (name.to_string(), json!(value)))
        .collect::<BTreeMap<_, _>>()
        .into()
}

fn place(resource_group: &str) -> Place {
    Place { subscription: "sub".into(), resource_group: resource_group.into(), ..Place::default() }
}

#[test]
fn variables_outrank_the_file_unless_blank_and_keys_ignore_case() {
    let file = json!({ "SubscriptionID": "file", "resourcegroup": "nodes", "routeTableName": 7, "vmType": "VMSS" });
    let variables =
        [("ARM_SUBSCRIPTION_ID", "sub\n"), ("ARM_RESOURCE_GROUP", " "), ("CLUSTER_NAME", "alone")];
    assert_eq!(sources(file, &variables).place().unwrap(), Some(place("nodes")));
}

#[test]
fn azure_is_detected_by_its_file_or_its_variable_but_not_beside_a_kubeconfig() {
    let (none, set) =
        (BTreeMap::new(), BTreeMap::from([("ARM_RESOURCE_GROUP".into(), "nodes".into())]));
    assert!(Sources::are_for_azure(Some(r#"{"ResourceGroup": "cut sho"#), &none));
    assert!(
        Sources::are_for_azure(None, &set)
            && Sources::are_for_azure(Some(r#"{"cloud": "AzureCloud"}"#), &set)
    );
    assert!(
        !Sources::are_for_azure(None, &none)
            && !Sources::are_for_azure(Some("kind: Config\nclusters: []"), &set)
    );
}

#[test]
fn each_cloud_has_its_own_endpoint_and_authority() {
    let hosts = |file: Value, variables| {
        sources(file, variables)
            .access()
            .map(|access| format!("{} {}", access.endpoint, access.authority))
    };
    assert_eq!(
        hosts(json!({}), &[]).unwrap(),
        "https://management.azure.com/ https://login.microsoftonline.com/"
    );
    assert_eq!(
        hosts(json!({ "cloud": "AZURECHINACLOUD" }), &[]).unwrap(),
        "https://management.chinacloudapi.cn/ https://login.chinacloudapi.cn/"
    );
    assert_eq!(
        hosts(json!({ "cloud": "AzureChinaCloud" }), &[("ARM_CLOUD", "AzureUSGovernmentCloud")])
            .unwrap(),
        "https://management.usgovcloudapi.net/ https://login.microsoftonline.us/"
    );
    let own =
        json!({ "cloud": "Own", "resourceManagerEndpoint": "https://user:word@arm.invalid/path" });
    assert!(
        hosts(own.clone(), &[]).unwrap_err().to_string().ends_with("or set AZURE_AUTHORITY_HOST")
    );
    let with_authority = hosts(own, &[("AZURE_AUTHORITY_HOST", "https://login.invalid/")]);
    assert_eq!(with_authority.unwrap(), "https://arm.invalid/ https://login.invalid/");
}

#[test]
fn managed_identity_is_used_only_when_asked_for() {
    let identity = |file: Value, variables| sources(file, variables).access().unwrap().identity;
    assert_eq!(
        identity(json!({ "userAssignedIdentityID": "id" }), &[]),
        Identity::Cli { tenant: None }
    );
    let of_an_aks_node = json!({ "aadClientId": "msi", "aadClientSecret": "msi", "useManagedIdentityExtension": true });
    assert_eq!(
        identity(of_an_aks_node.clone(), &[]),
        Identity::Managed { user_assigned: None, metadata_host: None }
    );
    let injected = [
        ("AZURE_FEDERATED_TOKEN_FILE", "/token"),
        ("AZURE_TENANT_ID", "t"),
        ("AZURE_CLIENT_ID", "c"),
    ];
    assert_eq!(
        identity(of_an_aks_node, &injected),
        Identity::Workload { tenant: "t".into(), client: "c".into(), token_file: "/token".into() }
    );
}

/// Stands in for the network, so that no socket is opened.
#[derive(Debug, Default)]
struct Recorder(Mutex<Vec<String>>);

#[async_trait]
impl HttpClient for Recorder {
    async fn execute_request(&self, request: &Request) -> azure_core_v1::Result<AsyncRawResponse> {
        self.0.lock().unwrap().push(request.url().to_string());
        Ok(AsyncRawResponse::from_bytes(StatusCode::BadRequest, Headers::new(), "{}"))
    }
}

#[tokio::test]
async fn the_metadata_host_variable_takes_every_managed_identity_request() {
    let variables = [("AZURE_POD_IDENTITY_AUTHORITY_HOST", "http://127.0.0.1:1")];
    let access =
        sources(json!({ "useManagedIdentityExtension": true }), &variables).access().unwrap();
    let recorder = Arc::<Recorder>::default();
    let sign_in = SignIn::new(&access, Transport::new(recorder.clone())).unwrap();
    assert!(sign_in.token(&PassContext::new(Span::minutes(1))).await.is_err());
    let asked = recorder.0.lock().unwrap();
    assert!(matches!(&asked[..], [url] if url.starts_with("http://127.0.0.1:1/")), "{asked:?}");
}

#[test]
fn discovery_flags_must_all_match_and_tags_outrank_their_bounds() {
    let flags = ["label:a=1,min=1,max=9".to_owned(), "label:b=x,min=2,max=5".to_owned()];
    let discover = |pairs| Selection::new(&[], &flags).unwrap().discover(&tags(pairs));
    assert_eq!(discover(&[("a", "1")]), None);
    assert_eq!(discover(&[("a", "1"), ("b", "X")]), None);
    assert_eq!(discover(&[("A", "1"), ("b", "x")]), Some(Ok(Bounds { min: 2, max: 5 })));
    assert_eq!(
        discover(&[("a", "1"), ("b", "x"), ("Max", "20")]),
        Some(Ok(Bounds { min: 2, max: 20 }))
    );
    assert!(discover(&[("a", "1"), ("b", "x"), ("max", "1")]).unwrap().is_err());
}

#[test]
fn template_tags_are_unescaped_and_bad_ones_are_named() {
    let pairs = [
        ("label_example.com_team~2name", "web"),
        ("taint_dedicated", ":NoExecute"),
        ("resources_nvidia.com~2gpu", "2"),
        ("resources_example.com_big~2disk", "1Ki"),
        ("resources_cpu", "1500m"),
        ("resources_memory", "lots"),
        ("autoscaling-options_scaleDownUnneededTime", "1H"),
    ]
    .map(|(name, value)| (format!("{TEMPLATE}{name}"), value));
    let template = tags(&pairs.each_ref().map(|(name, value)| (name.as_str(), *value))).template();
    assert_eq!(json!(template.labels), json!({ "example.com/team_name": "web" }));
    assert_eq!(template.taints, ["dedicated:NoExecute".parse().unwrap()]);
    assert_eq!(
        json!(template.resources),
        json!({ "cpu": 1500, "example.com/big_disk": 1024, "nvidia.com/gpu": 2 })
    );
    assert_eq!(template.options.scale_down_unneeded_time, Some(Span::minutes(60)));
    assert!(matches!(&template.faults[..], [fault] if fault.contains("resources_memory")));
}

#[test]
fn retry_after_is_seconds_or_a_date() {
    let now = Timestamp::from_unix(1000);
    assert_eq!(arm::retry_after("1200", now), Some(Timestamp::from_unix(2201)));
    assert_eq!(
        arm::retry_after("Thu, 01 Jan 1970 01:00:00 GMT", now),
        Some(Timestamp::from_unix(3601))
    );
    assert_eq!(arm::retry_after("soon", now), None);
}

#[test]
fn version_1_of_the_stored_formats_stays_readable() {
    fn check<T: Format>(name: &str) {
        let text = std::fs::read_to_string(format!("tests/fixtures/formats/{name}.json")).unwrap();
        let as_json = |text: &str| serde_json::from_str::<Value>(text).unwrap();
        assert_eq!(
            as_json(&Stored::<T>::decode(Some(&text)).valid().unwrap().encode()),
            as_json(&text)
        );
    }
    check::<Records>("azure-records-v1");
    check::<Records>("azure-records-v1-later-fields");
    check::<Records>("azure-records-v1-prices");
    check::<Records>("azure-records-v1-unfilled");
    check::<Records>("azure-records-v1-wait-key");
    check::<store::Sent>("azure-request-v1");
    check::<store::Unfilled>("azure-unfilled-v1");
    assert_eq!(
        store::map_name(&place("Nodes"), "Pool/Standard_D4"),
        "autoscale-group-pool-standard-d4-04fbbafb"
    );
}

#[test]
fn a_wait_is_reported_after_half_an_hour_of_the_same_cause() {
    let memory = Memory::default();
    let reports = |minute: i64, vm: &str| {
        let waits = [("web".to_owned(), Wait::DeletingVms(vec![vm.to_owned()]))];
        memory.time_waits(&waits, Timestamp::default() + Span::minutes(minute)).len()
    };
    assert_eq!([reports(0, "a"), reports(29, "a"), reports(30, "a")], [0, 0, 1]);
    assert_eq!([reports(31, "b"), reports(60, "b"), reports(61, "b")], [0, 0, 1]);
}

/// JSON made of the keys and words that the parsers look for, in any arrangement.
fn any_json() -> impl Strategy<Value = Value> {
    let key = "name|id|tags|sku|capacity|properties|count|capabilities|value|instanceView|statuses|code|timeCreated|resourceGroup|vmType|cloud|resourceManagerEndpoint|useManagedIdentityExtension|authMethod";
    let word = "vCPUs|MemoryGB|Failed|NaN|-1|1e400|https://|\\PC{0,8}".prop_map(Value::from);
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        word
    ];
    leaf.prop_recursive(4, 48, 6, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            prop::collection::btree_map(key, inner, 0..6).prop_map(|fields| json!(fields)),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_nodes_flag_reads_back_as_written(min: u32, max: u32, name in "[A-Za-z0-9_./-]{1,20}") {
        let parsed = format!("{min}:{max}:{name}").parse::<Named>().ok();
        prop_assert_eq!(parsed, (min <= max).then_some(Named { name, bounds: Bounds { min, max } }));
    }

    #[test]
    fn a_refused_flag_is_named(text in "(label:)?[0-9a-c:=, é-]{0,12}") {
        let flags = [text];
        prop_assert!(Selection::new(&flags, &[]).err().is_none_or(|error| error.to_string().starts_with("--nodes")));
        prop_assert!(Selection::new(&[], &flags).err().is_none_or(|error| error.to_string().starts_with("--node-group-auto")));
    }

    #[test]
    fn every_template_tag_is_used_or_reported(
        name in "(label_|taint_|resources_|autoscaling-options_)?\\PC{0,8}",
        value in "\\PC{0,6}(:NoSchedule)?|[0-9]{1,30}(Gi)?",
    ) {
        let template = tags(&[(&format!("{TEMPLATE}{name}"), &value)]).template();
        let used = template.labels.len() + template.taints.len() + template.resources.len();
        let is_unset_option = name.starts_with("autoscaling-options_") && value.trim().is_empty();
        prop_assert_eq!(used + template.faults.len() + template.option_faults.len(), usize::from(!is_unset_option));
    }

    #[test]
    fn any_reply_is_read_or_kept_as_malformed_under_its_name(mut item in any_json(), name in "\\PC{0,8}") {
        if let Some(fields) = item.as_object_mut() {
            fields.insert("name".into(), json!(name));
        }
        let expected = if item.is_object() { name.as_str() } else { return Ok(()) };
        let raw = serde_json::value::to_raw_value(&item).unwrap();
        prop_assert_eq!(objects::entry(&raw).map_or_else(|malformed| malformed.name, |set: ScaleSet| set.name), expected);
        prop_assert_eq!(objects::entry(&raw).map_or_else(|malformed| malformed.name, |vm: Vm| vm.name), expected);
        prop_assert_eq!(objects::entry(&raw).map_or_else(|malformed| malformed.name, |pool: AgentPool| pool.name), expected);
        let size = objects::entry::<Sku>(&raw).ok().and_then(|sku| Size::of(&sku));
        prop_assert!(size.is_none_or(|size| size.name == expected));
    }

    #[test]
    fn no_error_about_the_file_quotes_its_secret(other in any_json(), cut in 0..200usize) {
        let mut file = other.as_object().cloned().unwrap_or_default();
        file.insert("aadClientSecret".into(), json!("hunter2"));
        let text: String = json!(file).to_string().chars().take(cut).collect();
        let read = Sources::new(Some(("azure.json", &text)), &BTreeMap::new());
        let outcome = read.map(|sources| format!("{:?} {:?}", sources.place(), sources.access()));
        let text = outcome.unwrap_or_else(|error| format!("{error:#}"));
        prop_assert!(!text.contains("hunter2"));
    }

    #[test]
    fn no_name_can_steer_a_request(name in "([./\\\\?#%@' \t\n]|%2e|%2F|\\PC){1,8}") {
        let (endpoint, place) = ("https://arm.invalid".parse().unwrap(), place(&name));
        let delete = futures::executor::block_on(Composer::new(&endpoint, &place, &name).delete_instances(vec![], false));
        for (url, queries) in [(place.uniform_vms(&name).on(&endpoint), 2), (delete.unwrap().url, 1)] {
            let shape = (url.host_str(), url.path_segments().unwrap().count(), url.query_pairs().count(), url.fragment());
            prop_assert_eq!(shape, (Some("arm.invalid"), 9, queries, None));
        }
        let map = store::map_name(&place, &name);
        prop_assert!(map.len() <= 63 && map.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-')));
    }
}
