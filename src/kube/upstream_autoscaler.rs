//! Finds a Cluster Autoscaler that is at work, by its Lease.

use super::api::Api;
use super::lease::{self, Lease};
use crate::model::{Reason, Why};
use crate::runtime::clock::Clock;
use crate::runtime::failure::{Fallible, optional};
use crate::settings::Settings;

const USUAL_NAMESPACE: &str = "kube-system";

pub struct UpstreamAutoscaler {
    pub holder: String,
    /// `namespace/name`.
    lease: String,
}

impl UpstreamAutoscaler {
    pub fn why_stand_back(&self) -> Why {
        let Self { holder, lease } = self;
        let message = format!(
            "Cluster Autoscaler ({holder}) holds the Lease {lease}, so nothing is changed; stop it, or pass --ignore-cluster-autoscaler"
        );
        Why::new(Reason::ClusterAutoscalerRunning, message)
    }
}

pub async fn find(api: &Api, settings: &Settings) -> Fallible<Option<UpstreamAutoscaler>> {
    let name = &settings.leader_elect_resource_name.0;
    let configured = settings.leader_elect_resource_namespace.as_ref().unwrap_or(&settings.namespace).0.as_str();
    let look = async |namespace: &str| -> Fallible<Option<UpstreamAutoscaler>> {
        let lease: Option<Lease> = optional(api.get(&lease::leases(namespace).named(name)).await)?;
        let hold = lease.and_then(|lease| lease.live_hold(api.gate().now()));
        Ok(hold.map(|hold| UpstreamAutoscaler { holder: hold.holder, lease: format!("{namespace}/{name}") }))
    };
    match look(configured).await? {
        // A courtesy: an installation in another namespace may have no right to look there.
        None if configured != USUAL_NAMESPACE && settings.leader_elect_resource_namespace.is_none() => {
            Ok(look(USUAL_NAMESPACE).await.ok().flatten())
        }
        found => Ok(found),
    }
}
