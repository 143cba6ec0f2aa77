//! Devices and claims, written as the API has them.

use autoscale::kube::wire;
use autoscale::model::*;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{SnapshotBuilder, pod};

pub const GPU_DRIVER: &str = "gpu.example.com";
pub const NIC_DRIVER: &str = "dra.net";

fn decode<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

/// Named `gpu-0` and so on.
pub fn gpus(count: usize, model: &str, memory: &str) -> Vec<Value> {
    let gpu = |index: usize| {
        json!({
            "name": format!("gpu-{index}"),
            "attributes": { "model": { "string": model }, "index": { "int": index }, "uuid": { "string": format!("GPU-{index}") } },
            "capacity": { "memory": { "value": memory } },
        })
    };
    (0..count).map(gpu).collect()
}

/// A claim's `devices`, with one request for the class `gpu`. `exactly` is added to it.
pub fn gpu_request(mut exactly: Value) -> Value {
    exactly["deviceClassName"] = json!("gpu");
    json!({ "requests": [{ "name": "gpu", "exactly": exactly }] })
}

pub fn gpu_where(expression: &str) -> Value {
    gpu_request(json!({ "selectors": [{ "cel": { "expression": expression } }] }))
}

pub fn with_claim(source: ClaimSource, shape: PodShape) -> PodShape {
    PodShape { resource_claims: vec![PodClaim { name: "gpu".into(), source }], ..shape }
}

impl SnapshotBuilder {
    /// Has the classes `gpu`, which serves `example.com/gpu`, and `nic`.
    pub fn devices(&mut self) -> &mut DeviceObjects {
        let class = |driver: &str, resource: Option<&str>| DeviceClass {
            selectors: vec![format!("device.driver == '{driver}'")],
            extended_resource: resource.map(str::to_owned),
            ..DeviceClass::default()
        };
        let classes = [
            ("gpu".to_owned(), class(GPU_DRIVER, Some("example.com/gpu"))),
            ("nic".to_owned(), class(NIC_DRIVER, None)),
        ];
        let objects = DeviceObjects { classes: classes.into(), ..DeviceObjects::default() };
        self.0.workloads.devices.get_or_insert(objects)
    }

    /// A pool of one slice, named after the node.
    pub fn publish(&mut self, node: &str, driver: &str, devices: Vec<Value>) {
        let pool = json!({ "name": node, "resourceSliceCount": 1 });
        self.publish_slices([
            json!({ "driver": driver, "nodeName": node, "pool": pool, "devices": devices }),
        ]);
    }

    pub fn publish_slices(&mut self, specs: impl IntoIterator<Item = Value>) {
        let slices = specs.into_iter().map(|spec| decode(json!({ "spec": spec })));
        let (new, objects) = (wire::pools(slices.collect(), Vec::new()), self.devices());
        objects.network_pools.extend(new.network_pools);
        for (node, pools) in new.local_pools {
            objects.local_pools.entry(node).or_default().extend(pools);
        }
    }

    /// Its nodes have these GPUs.
    pub fn add_gpu_group(&mut self, name: &str, size: u32, devices: Vec<Value>) {
        self.add_group(name, size, "cpu=32,memory=128Gi");
        for serial in 1..=size {
            self.publish(&format!("{name}-{serial}"), GPU_DRIVER, devices.clone());
        }
    }

    /// Adds a template, and returns a small pod that uses it.
    pub fn claiming(&mut self, name: &str, devices: Value) -> PodShape {
        let template: wire::ClaimTemplate =
            decode(json!({ "spec": { "spec": { "devices": devices } } }));
        let templates = self.devices().templates.entry("default".into()).or_default();
        templates.insert(name.into(), template.into_model().2);
        with_claim(ClaimSource::Template(name.into()), pod(name, "cpu=100m"))
    }

    pub fn add_claim(&mut self, name: &str, devices: Value) -> &mut ResourceClaim {
        let claim: wire::ResourceClaim = decode(json!({ "spec": { "devices": devices } }));
        let claims = self.devices().claims.entry("default".into()).or_default();
        claims.entry(name.into()).or_insert(claim.into_model().2)
    }

    /// A running pod whose one claim has this device of its node's.
    pub fn running_on_device(
        &mut self,
        node: &str,
        (driver, device): (&str, &str),
        shape: PodShape,
    ) {
        let source = shape.resource_claims[0].source.clone();
        let pod = self.running(node, shape);
        let name = match source {
            ClaimSource::Claim(name) => name,
            ClaimSource::Template(_) => {
                let from_templates = [("gpu".to_owned(), Some(pod.name.clone()))].into();
                pod.generated_claims =
                    Some(GeneratedClaims { from_templates, ..<_>::default() }.into());
                pod.name.clone()
            }
        };
        let uid = pod.uid.clone();
        let claim = self.add_claim(&name, gpu_request(json!({})));
        let given = AllocatedDevice {
            driver: driver.into(),
            pool: node.into(),
            device: device.into(),
            share: None,
        };
        claim.allocation =
            Some(ClaimAllocation { devices: vec![given], nodes: Some(only_node(node)) });
        claim.reserved_for.push(uid);
    }
}
