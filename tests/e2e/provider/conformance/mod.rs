//! What every provider must do, checked by calling the `Provider` trait with no planner in between.
//! Azure's groups go through the same checks in [`crate::azure`].

mod checks;
mod cluster_api;
mod simulator;

use std::collections::BTreeMap;
use std::rc::Rc;

use autoscale::kube::api::Api;
use autoscale::kube::{Cluster, LiveCluster, Need, connect};
use autoscale::model::{Node, Span};
use autoscale::provider::{Provider, registry};
use autoscale::runtime::context::{PassContext, Permit};
use autoscale::settings::{Layers, ProviderName, Settings};
use tokio::runtime::{Builder, Runtime};

pub use checks::check;

use crate::support::cluster::TestCluster;
use crate::support::control_plane::AUTOSCALE_TOKEN;

/// A provider with one healthy group of three nodes, and one group that cannot be read.
pub struct Subject<'a> {
    pub runtime: &'a Runtime,
    pub provider: &'a dyn Provider,
    pub nodes: &'a dyn Fn() -> Vec<Node>,
    /// Lets the cloud finish everything that it was asked to do.
    pub settle: &'a dyn Fn(),
    /// The simulator has no commands to suggest.
    pub has_hints: bool,
}

fn runtime() -> Runtime {
    Builder::new_current_thread().enable_all().build().unwrap()
}

/// A connection to a test's cluster, with the shipped RBAC and the right to write.
pub struct Connection {
    pub runtime: Runtime,
    pub settings: Settings,
    pub api: Api,
}

impl Connection {
    pub fn new(cluster: &TestCluster, discovery: &str) -> Self {
        let kubeconfig =
            cluster.plane.kubeconfig("autoscale", &cluster.proxy.url(), AUTOSCALE_TOKEN);
        let variables = BTreeMap::from([(
            "AUTOSCALE_NODE_GROUP_AUTO_DISCOVERY".to_owned(),
            discovery.to_owned(),
        )]);
        let mut layers = Layers::default();
        layers.add_environment(&variables).unwrap();
        let settings = layers.settings().unwrap();

        let long_enough = Span::minutes(10);
        let context = Rc::new(PassContext::new(long_enough));
        context.set_permit(Some(Permit::from_now(long_enough.to_duration())));
        let runtime = runtime();
        let address = connect::Address { kubeconfig: Some(&kubeconfig), context: None, url: None };
        let api = runtime.block_on(connect::workload(address, &context)).unwrap();
        Self { runtime, settings, api }
    }

    pub fn check(&self, provider: &dyn Provider, settle: &dyn Fn()) {
        let cluster = LiveCluster {
            api: &self.api,
            priorities_namespace: None,
            deployments: Need::None,
            own_pod: None,
            on_pods: &|_| {},
        };
        let nodes = || self.runtime.block_on(cluster.nodes()).unwrap();
        check(&Subject {
            runtime: &self.runtime,
            provider,
            nodes: &nodes,
            settle,
            has_hints: true,
        });
    }
}

#[test]
fn every_registered_provider_is_checked() {
    assert_eq!(
        registry::names(),
        [ProviderName::ClusterApi, ProviderName::Azure],
        "run `check` on the new provider, then list it here"
    );
}
