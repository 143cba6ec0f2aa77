//! `--with`: the pods that some manifests would make, added to a snapshot as pending.

mod devices;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Context, anyhow, bail};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::File;
use super::objects::Object;
use crate::input::json::{NullItems, items, without_nulls};
use crate::kube::wire::{self, Shapes};
use crate::model::{Placement, Pod, Pvc, Reason, Resources, Role, Snapshot, Timestamp};
use crate::plan::{CostFinding, Plan, PodFinding};
use crate::report::{AddedWorkload, WhatIf};
use crate::settings::check_resource_name;
use devices::AddedDevices;

/// Kubernetes' own limit for a cluster.
const MOST_PODS: u64 = 150_000;
const SYSTEM_PRIORITIES: [(&str, i64); 2] =
    [("system-cluster-critical", 2_000_000_000), ("system-node-critical", 2_000_001_000)];

#[derive(Default)]
pub struct Additions {
    /// Each as `Kind/namespace/name`, with its pods.
    workloads: Vec<(String, Vec<Pod>)>,
    daemon_sets: Vec<Pod>,
    claims: Vec<(String, String, Pvc)>,
    /// Claims that name no class, as `namespace/name`.
    unplaced_claims: BTreeSet<String>,
    devices: AddedDevices,
    /// What was assumed or left out.
    notes: BTreeSet<String>,
}

impl Additions {
    pub fn of(files: &[File]) -> anyhow::Result<Self> {
        let mut objects = Vec::new();
        for file in files {
            for object in file.objects()? {
                let value: Value =
                    serde_json::from_str(object.json.get()).with_context(|| file.name.clone())?;
                objects.push((&file.name, object, value));
            }
        }
        let classes = objects.iter().filter(|(_, object, _)| object.kind == "PriorityClass");
        let classes = classes.filter_map(|(_, object, value)| {
            Some((object.name.as_str(), value["value"].as_i64()?))
        });
        let priorities: BTreeMap<&str, i64> = classes.chain(SYSTEM_PRIORITIES).collect();

        let mut additions = Self::default();
        for (file, object, value) in &objects {
            additions
                .add(object, value, &priorities)
                .with_context(|| format!("{file}: {} {}", object.kind, object.name))?;
        }
        if additions.workloads.is_empty() && additions.daemon_sets.is_empty() {
            let names = files.iter().map(|file| file.name.as_str()).collect::<Vec<_>>().join(", ");
            bail!(
                "{names} has no Deployment, StatefulSet, ReplicaSet, DaemonSet, Job, CronJob or Pod"
            );
        }
        Ok(additions)
    }

    fn add(
        &mut self,
        object: &Object,
        value: &Value,
        priorities: &BTreeMap<&str, i64>,
    ) -> anyhow::Result<()> {
        let namespace = if object.namespace.is_empty() { "default" } else { &object.namespace };
        let spec = if object.kind == "CronJob" {
            &value["spec"]["jobTemplate"]["spec"]
        } else {
            &value["spec"]
        };
        let (template, count) = match object.kind.as_str() {
            "Pod" => (value, 1),
            "Deployment" | "StatefulSet" | "ReplicaSet" | "ReplicationController" => {
                (&spec["template"], count(spec, "replicas")?.unwrap_or(1))
            }
            "Job" | "CronJob" => {
                let at_once = count(spec, "parallelism")?.unwrap_or(1);
                (
                    &spec["template"],
                    count(spec, "completions")?.map_or(at_once, |all| all.min(at_once)),
                )
            }
            "DaemonSet" => (&spec["template"], 0),
            "PersistentVolumeClaim" => return self.add_claim(namespace, &object.name, spec),
            "PriorityClass" => return Ok(()),
            kind if AddedDevices::KINDS.contains(&kind) => {
                return self.devices.add(object, namespace, value);
            }
            other => {
                self.notes
                    .insert(format!("objects of kind {other} make no pods here, and are left out"));
                return Ok(());
            }
        };
        let id = format!("{}/{namespace}/{}", object.kind, object.name);
        if self.workloads.iter().any(|(known, _)| *known == id) {
            bail!("it is given twice");
        }
        if count + self.workloads.iter().map(|(_, pods)| pods.len() as u64).sum::<u64>() > MOST_PODS
        {
            bail!("that makes more than the limit of {MOST_PODS} pods");
        }
        let mut model = self.sample(template, namespace, object, priorities)?;
        if object.kind == "DaemonSet" {
            Arc::make_mut(&mut model.shape).role = Role::Daemon;
            self.notes.insert(format!("{id} is counted on new nodes only"));
            self.daemon_sets.push(model);
            return Ok(());
        }
        let mut pods = Vec::new();
        for ordinal in 0..count {
            // No real pod can have a name with a `+` in it.
            let name = format!("{}+{}", object.name.trim_end_matches('-'), ordinal + 1);
            let mut pod = Pod { uid: format!("{id}+{ordinal}"), name, ..model.clone() };
            let own = items(&spec["volumeClaimTemplates"])
                .map(|claim| (&claim["metadata"]["name"], &claim["spec"]));
            let ephemeral = items(&template["spec"]["volumes"])
                .filter(|volume| volume["ephemeral"].is_object());
            let ephemeral = ephemeral.map(|volume| {
                (&volume["name"], &volume["ephemeral"]["volumeClaimTemplate"]["spec"])
            });
            for (volume, claim) in own.chain(ephemeral) {
                let volume = volume.as_str().unwrap_or_default();
                let name = format!("{volume}-{}-{}", object.kind.to_lowercase(), pod.name);
                self.add_claim(namespace, &name, claim)?;
                pod.claims.retain(|claim| *claim != format!("{}-{volume}", model.name));
                pod.claims.push(name);
            }
            pods.push(pod);
        }
        self.workloads.push((id, pods));
        Ok(())
    }

    /// One pod of the template, read by the code that reads real ones.
    fn sample(
        &mut self,
        template: &Value,
        namespace: &str,
        object: &Object,
        priorities: &BTreeMap<&str, i64>,
    ) -> anyhow::Result<Pod> {
        let mut spec = template["spec"].clone();
        check_containers(&spec)?;
        if spec["priority"].is_null()
            && let Some(class) = template["spec"]["priorityClassName"].as_str()
        {
            spec["priority"] = json!(priorities.get(class).unwrap_or(&0));
            if !priorities.contains_key(class) {
                self.notes.insert(format!(
                    "the PriorityClass {class} is not in the manifests, and counts as 0"
                ));
            }
        }
        let metadata = json!({
            "namespace": namespace,
            "name": object.name,
            "labels": template["metadata"]["labels"],
            "annotations": template["metadata"]["annotations"],
        });
        let pod = decode::<wire::Pod>(&json!({ "metadata": metadata, "spec": spec }))?;
        let mut pod = pod.into_model(&Shapes::default()).context("it has finished")?;
        // Each gets a claim of its own below, so there is no owner to check.
        Arc::make_mut(&mut Arc::make_mut(&mut pod.shape).rules).ephemeral_volumes.clear();
        // Made long ago, so that no scale-up delay hides what they need.
        Ok(Pod { placement: Placement::Unschedulable, created: Timestamp::default(), ..pod })
    }

    fn add_claim(&mut self, namespace: &str, name: &str, spec: &Value) -> anyhow::Result<()> {
        if spec["storageClassName"].is_null() {
            self.notes.insert(
                "claims that name no storageClassName are taken to be usable from any node".into(),
            );
            self.unplaced_claims.insert(format!("{namespace}/{name}"));
            return Ok(());
        }
        let claim = json!({ "metadata": { "namespace": namespace, "name": name, "uid": name }, "spec": spec });
        self.claims.extend(decode::<wire::Pvc>(&claim)?.into_model());
        Ok(())
    }

    pub fn add_to(&self, snapshot: &mut Snapshot) {
        let workloads = &mut snapshot.workloads;
        self.devices.add_to(workloads);
        for (namespace, name, claim) in self.claims.iter().cloned() {
            workloads.storage.claims.entry(namespace).or_default().entry(name).or_insert(claim);
        }
        for mut pod in self.workloads.iter().flat_map(|(_, pods)| pods).cloned() {
            let namespace = &pod.shape.namespace;
            pod.claims.retain(|name| {
                workloads.storage.claim(namespace, name).is_some()
                    || !self.unplaced_claims.contains(&format!("{namespace}/{name}"))
            });
            workloads.pods.push(pod);
        }
        workloads.daemon_sets.extend(self.daemon_sets.iter().cloned());
    }

    /// Compares the plans made without and with the additions.
    pub fn outcome(&self, without: &Plan, with: &Plan) -> WhatIf {
        let fates: BTreeMap<&String, &PodFinding> = with
            .pods
            .iter()
            .flat_map(|finding| finding.pods.iter().map(move |pod| (pod, finding)))
            .collect();
        let describe = |(name, pods): &(String, Vec<Pod>)| {
            let served: Vec<Reason> = pods
                .iter()
                .filter_map(|pod| {
                    fates
                        .get(&pod.id())
                        .filter(|finding| finding.is_served())
                        .map(|finding| finding.why.reason)
                })
                .collect();
            let on_new_nodes =
                served.iter().filter(|reason| **reason == Reason::PendingPods).count();
            AddedWorkload {
                name: name.clone(),
                pods: pods.len(),
                on_present_nodes: served.len() - on_new_nodes,
                on_new_nodes,
                unplaced: pods.len() - served.len(),
            }
        };
        let cost = |plan: &Plan| CostFinding::of(&plan.groups).map(|cost| cost.after);
        let (before, after) = (growth(without), growth(with));
        let extra = after
            .into_iter()
            .map(|(id, nodes)| (id.clone(), nodes.saturating_sub(*before.get(id).unwrap_or(&0))));
        WhatIf {
            workloads: self.workloads.iter().map(describe).collect(),
            extra_nodes: extra.filter(|(_, nodes)| *nodes > 0).collect(),
            extra_hourly_cost: cost(with)
                .zip(cost(without))
                .map(|(with, without)| [with, without.times(-1)].into_iter().sum()),
            notes: self.notes.iter().cloned().collect(),
        }
    }
}

fn growth(plan: &Plan) -> BTreeMap<&String, u32> {
    let added = plan.group_actions.iter().map(|action| {
        (&action.group, action.change.size_after(action.size).saturating_sub(action.size))
    });
    added.filter(|(_, nodes)| *nodes > 0).collect()
}

fn count(spec: &Value, field: &str) -> anyhow::Result<Option<u64>> {
    let value = &spec[field];
    if value.is_null() {
        return Ok(None);
    }
    let count = value
        .as_u64()
        .with_context(|| format!("{field} is {value}; write a whole number of 0 or more"))?;
    Ok(Some(count.min(MOST_PODS + 1)))
}

/// Checks the resources. The API server has not vetted a manifest, and a mistake would pass for a
/// pod that needs nothing.
fn check_containers(spec: &Value) -> anyhow::Result<()> {
    if items(&spec["containers"]).next().is_none() {
        bail!("its pods have no containers; check the indentation");
    }
    for container in items(&spec["containers"]).chain(items(&spec["initContainers"])) {
        for (section, amounts) in container["resources"].as_object().into_iter().flatten() {
            if !["requests", "limits", "claims"].contains(&section.as_str()) {
                bail!("resources has the field {section:?}; write requests or limits");
            }
            for (name, amount) in amounts.as_object().into_iter().flatten() {
                check_resource_name(name, &[]).map_err(|error| anyhow!("{section}: {error}"))?;
                let text = amount.as_str().map_or_else(|| amount.to_string(), str::to_owned);
                Resources::default()
                    .set_quantity(name, &text)
                    .map_err(|error| anyhow!("{section}.{name}: {error}"))?;
            }
        }
    }
    Ok(())
}

/// Templates often leave a key without a value.
fn decode<T: DeserializeOwned>(value: &Value) -> serde_json::Result<T> {
    T::deserialize(without_nulls(value, NullItems::Kept))
}
