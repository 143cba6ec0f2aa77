//! The simulated device drivers, and the controller that makes and deletes claims.

use std::collections::BTreeSet;

use serde::Deserialize;

use super::pods::NAMESPACE;
use super::scenario::{Scenario, WorkloadSpec};
use super::world::World;
use crate::model::{
    Amounts, ClaimAllocation, ClaimSource, ClaimSpec, DeviceClass, DeviceCount, DeviceObjects,
    DeviceRequest, DeviceSpec, ExactRequest, GeneratedClaims, Pod, PodClaim, ResourceClaim,
};

/// A pod's name for its one claim.
const CLAIM: &str = "devices";

/// One entry of a workload's `devices`.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct RequestSpec {
    pub driver: String,
    #[serde(default = "one")]
    pub count: u64,
    pub selector: Option<String>,
    #[serde(default)]
    pub capacity: Amounts,
}

fn one() -> u64 {
    1
}

/// A class for each driver, and a template for each workload. Nothing if no devices are in play.
pub(super) fn declare(scenario: &Scenario) -> Option<DeviceObjects> {
    let mut objects = DeviceObjects::default();
    for devices in scenario.groups.iter().flat_map(|group| &group.devices) {
        let selectors = vec![format!("device.driver == {:?}", devices.driver())];
        let class = DeviceClass { selectors, ..DeviceClass::default() };
        objects.classes.insert(devices.driver().to_owned(), class);
    }
    for workload in scenario.workloads.iter().filter(|workload| !workload.devices.is_empty()) {
        let requests = workload.devices.iter().zip(1..).map(|(request, number)| {
            let exactly = ExactRequest {
                class: request.driver.clone(),
                selectors: request.selector.iter().cloned().collect(),
                count: DeviceCount::Exactly(request.count),
                capacity: request.capacity.clone(),
                ..ExactRequest::default()
            };
            DeviceRequest { name: format!("request-{number}"), alternatives: vec![exactly] }
        });
        let spec = ClaimSpec { requests: requests.collect(), ..ClaimSpec::default() };
        objects.templates.entry(NAMESPACE.into()).or_default().insert(workload.name.clone(), spec);
    }
    (!objects.classes.is_empty()).then_some(objects)
}

pub(super) fn claims_of(workload: &WorkloadSpec) -> Vec<PodClaim> {
    let claim =
        PodClaim { name: CLAIM.into(), source: ClaimSource::Template(workload.name.clone()) };
    if workload.devices.is_empty() { Vec::new() } else { vec![claim] }
}

/// Makes the claim of a pod that has just been given its devices.
pub(super) fn record(pod: &mut Pod, allocation: ClaimAllocation, objects: &mut DeviceObjects) {
    let name = format!("{}-{CLAIM}", pod.name);
    let template = pod.shape.owner.as_ref().and_then(|it| objects.template(NAMESPACE, &it.name));
    let claim = ResourceClaim {
        spec: template.cloned().unwrap_or_default(),
        allocation: Some(allocation),
        reserved_for: vec![pod.uid.clone()],
        is_deleting: false,
    };
    objects.claims.entry(NAMESPACE.into()).or_default().insert(name.clone(), claim);
    let from_templates = [(CLAIM.to_owned(), Some(name))].into();
    pod.generated_claims = Some(Box::new(GeneratedClaims { from_templates, ..<_>::default() }));
}

impl World<'_> {
    /// Publishes the devices of new nodes, and deletes what belonged to nodes and pods that are gone.
    pub fn run_drivers(&mut self) {
        let Some(objects) = &mut self.objects.devices else { return };
        objects.local_pools.retain(|node, _| self.nodes.contains_key(node));
        for group in self.groups.iter().filter(|group| !group.spec.devices.is_empty()) {
            let nodes = group.machines.iter().filter_map(|machine| self.nodes.get(&machine.name));
            for node in nodes.filter(|node| self.now - node.created >= group.spec.driver_time) {
                if !objects.local_pools.contains_key(&node.name) {
                    let pools = DeviceSpec::pools(&group.spec.devices, &node.name);
                    objects.local_pools.insert(node.name.clone(), pools);
                }
            }
        }
        let in_use: BTreeSet<&String> =
            self.objects.pods.iter().flat_map(Pod::resource_claim_names).collect();
        for claims in objects.claims.values_mut() {
            claims.retain(|name, _| in_use.contains(name));
        }
    }
}
