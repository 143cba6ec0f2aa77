//! Each kind of Cluster API group.

use std::collections::BTreeMap;

use autoscale::provider::{Setup, registry};

use super::Connection;
use crate::support::capi::{Group, Kind, group};
use crate::support::cluster::TestCluster;

fn check_kind(kind: Kind) {
    let cluster = TestCluster::new();
    cluster.capi.add(Group { kind, ..group("web", 3) });
    cluster.capi.add(Group { kind: Kind::Set, min: 5, max: 1, ..group("broken", 0) });
    let connection = Connection::new(&cluster, "clusterapi:");
    let variables = BTreeMap::new();
    let setup = Setup::new(&connection.settings, &variables);
    let provider = connection.runtime.block_on(registry::connect(&setup, &connection.api)).unwrap();
    connection.check(&*provider, &|| cluster.capi.reconcile());
}

#[test]
fn machine_deployment() {
    check_kind(Kind::Deployment);
}

#[test]
fn machine_set() {
    check_kind(Kind::Set);
}

#[test]
fn machine_pool_with_machines() {
    check_kind(Kind::PoolWithMachines);
}

#[test]
fn machine_pool_without_machines() {
    check_kind(Kind::PoolWithoutMachines);
}
