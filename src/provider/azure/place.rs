//! Completes where the machines are from the cluster, so that the CronJob and a run by hand agree.

use anyhow::anyhow;
use serde::Deserialize;

use super::config::{Place, Sources};
use super::machines::id_key;
use super::store::Store;
use crate::kube::api::Path;
use crate::model::INSTALLATION;
use crate::provider::SetupError;
use crate::runtime::failure::Fallible;

/// Beside the settings.
const KEY: &str = "azure.json";

pub(super) async fn locate(local: &Sources, store: &Store) -> Result<Place, SetupError> {
    let (mut place, origin) = match local.place()? {
        Some(place) if !place.subscription.is_empty() => return Ok(place),
        Some(place) => (place, None),
        None => {
            let name = format!("{KEY} in the ConfigMap {}/{INSTALLATION}", store.namespace);
            let text = store.read(INSTALLATION).await?.and_then(|mut map| map.data.remove(KEY));
            let shared = text.map(|text| local.shared_place(&name, &text));
            (shared.transpose()?.flatten().ok_or_else(|| local.lacks_place())?, Some(name))
        }
    };
    // Whoever can edit a ConfigMap must not be able to point a person's credentials at other VMs.
    place.subscription = subscription_of_a_node_in(&place, store).await?.ok_or_else(|| match origin {
        Some(name) => anyhow!(
            "{name} names a resource group that holds none of this cluster's nodes; correct it, or set ARM_SUBSCRIPTION_ID and ARM_RESOURCE_GROUP"
        ),
        None => local.lacks_subscription(),
    })?;
    Ok(place)
}

async fn subscription_of_a_node_in(place: &Place, store: &Store) -> Fallible<Option<String>> {
    #[derive(Deserialize)]
    struct Page {
        items: Vec<Node>,
    }
    #[derive(Deserialize)]
    struct Node {
        #[serde(default)]
        spec: Spec,
    }
    #[derive(Default, Deserialize)]
    struct Spec {
        #[serde(default, rename = "providerID")]
        provider_id: String,
    }
    let subscription =
        |node: &Node| match id_key(&node.spec.provider_id).split('/').collect::<Vec<_>>()[..] {
            ["subscriptions", subscription, "resourcegroups", group, ..] => {
                let is_named = place.subscription.is_empty()
                    || place.subscription.eq_ignore_ascii_case(subscription);
                (is_named && place.resource_group.to_lowercase() == group)
                    .then(|| subscription.to_owned())
            }
            _ => None,
        };
    // The first few nodes nearly always tell, and the whole list is slow to read.
    let path = Path::new("v1", "nodes");
    let first: Page = store.api.get(&path.clone().query("limit", "10")).await?;
    match first.items.iter().find_map(subscription) {
        None => Ok(store.api.list_json(&path).await?.iter().find_map(subscription)),
        found => Ok(found),
    }
}
