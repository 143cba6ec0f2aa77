//! Planning for pods with claims, beside the same pods with a plain extended resource.

use std::sync::Arc;

use autoscale::model::{
    AllocatedDevice, ClaimAllocation, ClaimSource, ClaimSpec, DeviceAttribute, DeviceClass,
    DeviceObjects, DeviceRequest, DeviceSpec, ExactRequest, GeneratedClaims, PodClaim, PodShape,
    ResourceClaim, Snapshot, only_node,
};
use autoscale::plan::plan;

use super::{DRIVER, Workload};
use crate::planning::{Direction, settings};
use crate::snapshots::{self, Variant};
use crate::{median, process};

const RESOURCE: &str = "example.com/gpu";
const GOAL: f64 = 3.0;

pub fn measure_and_print(filter: &str, runs: usize, percent: usize) {
    if !"devices".contains(filter) {
        return;
    }
    println!("| Planning with devices | Nodes | Extended resource | Claims | Ratio | Goal |");
    println!("|---|--:|--:|--:|--:|--:|");
    for workload in Workload::both(percent) {
        let [plain, claims] =
            [with_resource, with_claims].map(|make| time(workload, &make(workload), runs) * 1e3);
        let (name, answer) = (workload.name(), workload.answer());
        println!(
            "| {name} | {answer} | {plain:.1} ms | {claims:.1} ms | {:.1} | {GOAL} |",
            claims / plain
        );
    }
    println!();
}

fn time(workload: Workload, snapshot: &Snapshot, runs: usize) -> f64 {
    let settings = settings("");
    median((0..runs).map(|_| {
        let start = process::own_cpu_seconds();
        let plan = plan(snapshot, &settings);
        let seconds = process::own_cpu_seconds() - start;
        let answer = match workload.direction {
            Direction::Up => plan.groups[0].planned_size.unwrap_or(0) as usize,
            Direction::Down => plan.drains.len(),
        };
        assert_eq!(answer, workload.answer(), "{}", workload.name());
        seconds
    }))
}

/// The usual workload with fewer pods, which `change` makes ask for a device.
fn base(workload: Workload, change: impl Fn(&mut PodShape)) -> Snapshot {
    let mut snapshot = match workload.direction {
        Direction::Up => snapshots::pending(workload.nodes, Variant::default()),
        Direction::Down => snapshots::underused(workload.nodes, Variant::default()),
    };
    let pods = &mut snapshot.workloads.pods;
    pods.truncate(workload.pods());
    let mut shape = pods[0].shape.clone();
    change(Arc::make_mut(&mut shape));
    for pod in pods {
        pod.shape = shape.clone();
    }
    snapshot
}

fn with_resource(workload: Workload) -> Snapshot {
    let mut snapshot = base(workload, |shape| shape.requests.set(RESOURCE, 1));
    let nodes = snapshot.nodes.iter_mut().flat_map(|it| [&mut it.capacity, &mut it.allocatable]);
    for resources in nodes.chain([&mut snapshot.inventory.groups[0].template_spec.capacity]) {
        resources.set(RESOURCE, workload.devices_per_node as i64);
    }
    snapshot
}

/// Each pod has a claim that was made from a template, and each device a serial number.
fn with_claims(workload: Workload) -> Snapshot {
    let entry = PodClaim { name: "gpu".into(), source: ClaimSource::Template("gpu".into()) };
    let mut snapshot = base(workload, |shape| shape.resource_claims = vec![entry.clone()]);
    let devices = vec![DeviceSpec::gpus(DRIVER, workload.devices_per_node as u32).unwrap()];
    let selector =
        format!("device.driver == '{DRIVER}' && device.attributes['{DRIVER}'].type == 'gpu'");
    let exactly = ExactRequest { class: "gpu".into(), ..ExactRequest::default() };
    let requests = vec![DeviceRequest { name: "gpu".into(), alternatives: vec![exactly] }];
    let spec = ClaimSpec { requests, ..ClaimSpec::default() };
    let mut objects = DeviceObjects {
        classes: [("gpu".into(), DeviceClass { selectors: vec![selector], ..<_>::default() })]
            .into(),
        templates: [("default".into(), [("gpu".into(), spec.clone())].into())].into(),
        ..DeviceObjects::default()
    };
    for node in &snapshot.nodes {
        let mut pools = DeviceSpec::pools(&devices, &node.name);
        for device in &mut pools[0].devices {
            let uuid = DeviceAttribute::String(format!("{}-{}", node.name, device.name));
            device.attributes.insert("uuid".into(), uuid);
        }
        objects.local_pools.insert(node.name.clone(), pools);
    }
    for (serial, pod) in snapshot.workloads.pods.iter_mut().enumerate() {
        let mut claim = ResourceClaim { spec: spec.clone(), ..ResourceClaim::default() };
        if let Some(node) = pod.node() {
            let device = format!("device-{}", serial / workload.nodes);
            let given =
                AllocatedDevice { driver: DRIVER.into(), pool: node.into(), device, share: None };
            claim.allocation =
                Some(ClaimAllocation { devices: vec![given], nodes: Some(only_node(node)) });
            claim.reserved_for.push(pod.uid.clone());
        }
        let name = format!("{}-gpu", pod.name);
        objects.claims.entry("default".into()).or_default().insert(name.clone(), claim);
        let from_templates = [("gpu".into(), Some(name))].into();
        pod.generated_claims = Some(GeneratedClaims { from_templates, ..<_>::default() }.into());
    }
    snapshot.inventory.groups[0].template_spec.devices = devices;
    snapshot.workloads.devices = Some(objects);
    snapshot
}
