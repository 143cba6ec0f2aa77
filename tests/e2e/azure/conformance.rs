//! Each kind of Azure group, through the checks that every provider must pass.

use std::collections::BTreeMap;

use autoscale::provider::azure::{Azure, Sources};
use serde_json::json;

use super::cluster::AzureCluster;
use super::stand_in::{Group, Kind, group, trusted_certificate};
use crate::provider::conformance::Connection;

fn check_kind(kind: Kind) {
    let mut cluster = AzureCluster::with([
        Group { kind, ..group("web", 3) },
        Group { min: 5, max: 1, ..group("broken", 0) },
    ]);
    cluster.configure(json!({ "resourceManagerEndpoint": cluster.cloud.endpoint() }));
    let variables =
        BTreeMap::from([("AZURE_AUTHORITY_HOST".to_owned(), cluster.cloud.authority())]);
    let sources =
        Sources::new(Some(("azure.json", &cluster.config.to_string())), &variables).unwrap();
    let sources = sources.trusting(trusted_certificate()).unwrap();
    let connection = Connection::new(&cluster, "label:autoscale=on");
    let provider = connection
        .runtime
        .block_on(Azure::new(&sources, &connection.settings, &connection.api))
        .unwrap();
    connection.check(&provider, &|| cluster.cloud.reconcile());
}

#[test]
fn uniform_scale_set() {
    check_kind(Kind::Uniform);
}

#[test]
fn flexible_scale_set() {
    check_kind(Kind::Flexible);
}

#[test]
fn aks_scale_set_pool() {
    check_kind(Kind::Pool);
}

#[test]
fn aks_virtual_machines_pool() {
    check_kind(Kind::VmPool("web"));
}
