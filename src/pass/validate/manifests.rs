//! Finds the ConfigMap and Cluster Autoscaler's container among Kubernetes objects. It reads no
//! Secret and no variable.

use std::collections::BTreeMap;

use anyhow::bail;
use serde_json::Value;

use super::files::words;
use super::{SETTINGS_KEY, add_config_map, checked, convert_arguments};
use crate::input::json::items;
use crate::model::INSTALLATION;
use crate::report::validation::CheckedInput;
use crate::settings::{Fault, Layers, Source};

pub(super) fn check(file: &str, documents: &[Value]) -> anyhow::Result<Vec<CheckedInput>> {
    let objects: Vec<&Value> = documents
        .iter()
        .flat_map(|it| it["items"].as_array().map_or(std::slice::from_ref(it), Vec::as_slice))
        .collect();
    // An object that is given alone is meant, whatever its name.
    let is_alone = objects.len() == 1;
    let mut inputs = Vec::new();
    for object in objects {
        let (kind, name) = (text(&object["kind"]), text(&object["metadata"]["name"]));
        let title = format!("{kind} {name} in {file}");
        let has_our_name = name == INSTALLATION || name.ends_with(&format!("-{INSTALLATION}"));
        if kind == "ConfigMap" && (is_alone || has_our_name) {
            inputs.extend(check_config_map(title, name, object));
            continue;
        }
        let spec =
            if kind == "Pod" { &object["spec"] } else { &object["spec"]["template"]["spec"] };
        for container in items(&spec["containers"]) {
            let command = [words(&container["command"]), words(&container["args"])].concat();
            let marks = [
                text(&container["image"]),
                text(&container["name"]),
                text(&container["command"][0]),
            ];
            if marks.iter().any(|mark| mark.contains("cluster-autoscaler")) {
                inputs.push(convert_arguments(title.clone(), &command));
            }
        }
    }
    if inputs.is_empty() {
        bail!(
            "{file} has no ConfigMap {INSTALLATION} with the key {SETTINGS_KEY}, and no container of Cluster Autoscaler"
        );
    }
    Ok(inputs)
}

/// Nothing for one that only points to the settings on a management cluster.
fn check_config_map(title: String, name: &str, object: &Value) -> Option<CheckedInput> {
    let (mut layers, source) = (Layers::default(), Source::ConfigMap(name.to_owned()));
    let (mut data, mut faults) = (BTreeMap::new(), Vec::new());
    for (key, value) in object["data"].as_object().into_iter().flatten() {
        if !value.is_string() && !value.is_null() {
            faults.push(Fault::of_text(format!("{source}: {key} must be text; write `{key}: |`")));
        }
        data.insert(key.clone(), text(value).to_owned());
    }
    if data.keys().eq([super::MANAGEMENT_KEY]) {
        return None;
    }
    if object.get(SETTINGS_KEY).is_some() {
        faults.push(Fault::of_text(format!(
            "{source}: {SETTINGS_KEY} belongs under data; indent it"
        )));
    }
    faults.extend(add_config_map(&mut layers, &data, &source));
    Some(checked(title, &layers, faults))
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
