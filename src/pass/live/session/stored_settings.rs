//! Finds the settings in the cluster: in the workload cluster's ConfigMap, or beside a CronJob on the
//! management cluster. A ConfigMap that cannot be fetched is an error, as it may protect some nodes.

use crate::kube::api::Api;
use crate::kube::installation::CronJobPlace;
use crate::model::INSTALLATION;
use crate::pass::live::Error;
use crate::pass::validate::{MANAGEMENT_KEY, SETTINGS_KEY, add_config_map};
use crate::settings::{Fault, Layers, Name, Settings, Source, Value};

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

/// Adds the settings that are good, and returns what is wrong with the others.
pub(super) async fn add(
    layers: &mut Layers,
    workload: &Api,
    namespace: &str,
    on_management: Option<&CronJobPlace>,
) -> Result<Vec<Fault>, Error> {
    let source = Source::ConfigMap(format!("{namespace}/{INSTALLATION}"));
    let map = workload.config_map(namespace, INSTALLATION).await?;
    let data = map.map(|map| map.data).unwrap_or_default();
    let named = on_management.map(CronJobPlace::id);
    if let Some(owner) = data.get(MANAGEMENT_KEY).filter(|owner| Some(*owner) != named.as_ref()) {
        return Err(Error::Usage(format!(
            "{source} says that the settings are on the management cluster, with the CronJob {owner}; pass --management-cronjob={owner} or set {MANAGEMENT_VARIABLE}={owner}, and pass that cluster's kubeconfig as --cloud-config"
        )));
    }
    let Some(place) = on_management else { return Ok(add_config_map(layers, &data, &source)) };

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
    Ok(add_config_map(layers, &map.data, &Source::ConfigMap(id)))
}
