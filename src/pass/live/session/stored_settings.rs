//! Finds the settings in the cluster: in the workload cluster's ConfigMap, or beside a CronJob on the
//! management cluster. Settings that cannot be read end the pass, as they may protect some nodes.

use std::collections::BTreeMap;

use crate::input;
use crate::kube::api::Api;
use crate::kube::installation::CronJobPlace;
use crate::model::INSTALLATION;
use crate::pass::live::Error;
use crate::settings::{Layers, Name, Settings, Source, Value};

const SETTINGS_KEY: &str = "config.yaml";
/// In the workload cluster's ConfigMap, it names the CronJob on the management cluster. It is only
/// ever compared: whoever may edit it must not steer what is read or repaired over there.
const MANAGEMENT_KEY: &str = "management-cronjob";
const MANAGEMENT_VARIABLE: &str = "AUTOSCALE_MANAGEMENT_CRONJOB";

/// The namespace and name of the CronJob on the management cluster, if one was named.
pub(super) fn management_cron_job(local: &Settings) -> Result<Option<(String, String)>, Error> {
    let Some(text) = &local.management_cronjob else { return Ok(None) };
    match text.split_once('/').map(|(namespace, name)| (Name::parse(namespace), Name::parse(name)))
    {
        Some((Ok(namespace), Ok(name))) => Ok(Some((namespace.0, name.0))),
        _ => Err(Error::Usage(format!("--management-cronjob: {text:?} is not NAMESPACE/NAME"))),
    }
}

pub(super) async fn add(
    layers: &mut Layers,
    workload: &Api,
    namespace: &str,
    on_management: Option<&CronJobPlace>,
) -> Result<(), Error> {
    let source = Source::ConfigMap(format!("{namespace}/{INSTALLATION}"));
    let map = workload.config_map(namespace, INSTALLATION).await?;
    let data = map.map(|map| map.data).unwrap_or_default();
    let named = on_management.map(CronJobPlace::id);
    if let Some(owner) = data.get(MANAGEMENT_KEY).filter(|owner| Some(*owner) != named.as_ref()) {
        return Err(Error::Usage(format!(
            "{source} says that the settings are on the management cluster, with the CronJob {owner}; pass --management-cronjob={owner} or set {MANAGEMENT_VARIABLE}={owner}, and pass that cluster's kubeconfig as --cloud-config"
        )));
    }
    let Some(place) = on_management else { return add_data(layers, &data, &source) };

    let id = place.id();
    if data.contains_key(SETTINGS_KEY) {
        return Err(Error::Usage(format!(
            "there are settings in two places: {source} of the workload cluster, and ConfigMap {id} of the management cluster; move them to the latter, and delete the former"
        )));
    }
    let map = place.api.config_map(&place.namespace, &place.name).await?;
    let Some(map) = map.filter(|map| map.data.contains_key(SETTINGS_KEY)) else {
        return Err(Error::Usage(format!(
            "the management cluster has no ConfigMap {id} with the key {SETTINGS_KEY}; check --management-cronjob and --cloud-config"
        )));
    };
    add_data(layers, &map.data, &Source::ConfigMap(id))
}

fn add_data(
    layers: &mut Layers,
    data: &BTreeMap<String, String>,
    source: &Source,
) -> Result<(), Error> {
    match (data.get(SETTINGS_KEY), data.keys().next()) {
        (Some(text), _) => input::add_settings(layers, text, source).map_err(Error::usage),
        (None, Some(other)) => Err(Error::Usage(format!(
            "{source} has the key {other}; put the settings under the key {SETTINGS_KEY}"
        ))),
        (None, None) => Ok(()),
    }
}
