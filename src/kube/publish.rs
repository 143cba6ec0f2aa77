//! Writes Events and the status ConfigMap.

use serde::de::IgnoredAny;
use serde_json::json;

use super::api::{Api, Path};
use super::wire::ConfigMap;
use crate::model::Timestamp;
use crate::report::events::{Event, Subject};
use crate::runtime::failure::Fallible;
use crate::settings::Settings;

/// `kubectl describe` finds an object's Events by its UID.
pub async fn event(
    api: &Api,
    event: &Event,
    status_uid: Option<&str>,
    now: Timestamp,
    settings: &Settings,
) -> Fallible<()> {
    let (kind, namespace, name, uid) = match &event.subject {
        Subject::Status => {
            ("ConfigMap", Some(settings.namespace.0.as_str()), &settings.status_config_map_name.0, status_uid)
        }
        // `kubectl describe node` finds events by the node's name in place of its UID.
        Subject::Node(name) => ("Node", None, name, Some(name.as_str())),
        Subject::Pod(pod) => ("Pod", Some(pod.namespace.as_str()), &pod.name, Some(pod.uid.as_str())),
    };
    let object = json!({
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": { "generateName": "autoscale-" },
        "involvedObject": { "apiVersion": "v1", "kind": kind, "namespace": namespace, "name": name, "uid": uid },
        "type": if event.is_warning { "Warning" } else { "Normal" },
        "reason": event.reason,
        "message": event.message,
        // Existing dashboards and runbooks select on this source.
        "source": { "component": "cluster-autoscaler" },
        "reportingComponent": "autoscale",
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    });
    api.create::<IgnoredAny>(&Path::new("v1", "events").within(namespace.unwrap_or("default")), &object).await.map(drop)
}

/// Returns the ConfigMap's UID.
pub async fn status(api: &Api, settings: &Settings, exists: bool, updated: &str, text: &str) -> Fallible<String> {
    let (namespace, name) = (settings.namespace.0.as_str(), &settings.status_config_map_name.0);
    let object = json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": { "name": name, "annotations": { "cluster-autoscaler.kubernetes.io/last-updated": updated } },
        "data": { "status": text },
    });
    let maps = Path::new("v1", "configmaps").within(namespace);
    let written: ConfigMap =
        if exists { api.patch(&maps.named(name), &object).await? } else { api.create(&maps, &object).await? };
    Ok(written.metadata.uid)
}
