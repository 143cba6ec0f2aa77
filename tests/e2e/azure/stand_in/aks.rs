//! Microsoft.ContainerService: agent pools. AKS keeps a count of its own, and runs one operation on
//! a pool at a time.

use serde_json::{Value, json};

use super::fleet::{Group, Kind};
use super::{
    CLUSTER, CLUSTER_RESOURCE_GROUP, ERROR_MESSAGE, Leftover, NodesStatus, SUBSCRIPTION, World,
    with_header,
};
use crate::support::http::{Request, Response};
use crate::support::{items, merged};

const MANUAL: &str = "/virtualMachinesProfile/scale/manual";
pub(super) const VERSION: &str = "1.34.1";
pub const NODE_IMAGE: &str = "AKSUbuntu-2204gen2containerd-202601.27.0";

#[derive(Clone)]
pub struct Pool {
    /// What a PUT replaces.
    pub properties: Value,
    pub state: &'static str,
    pub etag: u64,
    /// The code of its last operation's failure.
    pub error: Option<&'static str>,
    pub node_image: &'static str,
    operation: Option<usize>,
}

impl Pool {
    pub(super) fn new(group: &Group) -> Self {
        let common = json!({
            "mode": "User", "osType": "Linux", "osSKU": "Ubuntu", "osDiskSizeGB": 128, "osDiskType": "Managed",
            "maxPods": 110, "orchestratorVersion": "1.34", "enableAutoScaling": false, "scaleDownMode": "Delete",
            "powerState": { "code": "Running" }, "upgradeSettings": { "maxSurge": "10%" },
            "scaleSetPriority": if group.is_spot { "Spot" } else { "Regular" },
            "nodeLabels": { "group": group.name }, "tags": group.all_tags(),
        });
        let own = match group.kind {
            Kind::Pool => json!({ "type": "VirtualMachineScaleSets", "vmSize": group.vm_size }),
            _ => {
                json!({ "type": "VirtualMachines", "vmSize": "", "virtualMachinesProfile": { "scale": { "manual": [] } } })
            }
        };
        Self {
            properties: merged(merged(common, own), group.pool.clone()),
            state: "Succeeded",
            etag: 1,
            error: None,
            node_image: NODE_IMAGE,
            operation: None,
        }
    }

    pub(super) fn set_count(&mut self, group: &Group, count: u64) {
        match self.properties.pointer_mut(MANUAL).and_then(Value::as_array_mut) {
            Some(sizes) => {
                sizes.retain(|scale| scale["size"] != group.vm_size);
                sizes.push(json!({ "size": group.vm_size, "count": count }));
            }
            None if group.kind != Kind::Pool => {}
            None => self.properties["count"] = count.into(),
        }
    }

    fn describe(&self, name: &str) -> Value {
        let cluster = format!(
            "{CLUSTER_RESOURCE_GROUP}/providers/Microsoft.ContainerService/managedClusters/{CLUSTER}"
        );
        // The current version is the goal from the moment an upgrade starts.
        let goal = self.properties["orchestratorVersion"].as_str().unwrap();
        let current =
            if goal.split('.').count() == 2 { format!("{goal}.1") } else { goal.to_owned() };
        let error = self
            .error
            .map(|code| json!({ "provisioningError": { "code": code, "message": ERROR_MESSAGE } }));
        let read_only = json!({
            "provisioningState": self.state, "eTag": format!("tag-{}", self.etag), "status": error,
            "currentOrchestratorVersion": current, "nodeImageVersion": self.node_image,
        });
        json!({
            "id": format!("/subscriptions/{SUBSCRIPTION}/resourcegroups/{cluster}/agentPools/{name}"), "name": name,
            "type": "Microsoft.ContainerService/managedClusters/agentPools",
            "properties": merged(self.properties.clone(), read_only),
        })
    }

    fn check_idle(&self) -> Result<(), Response> {
        match ["Succeeded", "Failed"].contains(&self.state) {
            true => Ok(()),
            false => Err(refusal(
                409,
                "OperationNotAllowed",
                "Another operation on the agent pool is in progress.",
            )),
        }
    }
}

/// A size that a PUT leaves out is emptied.
fn count_of(properties: &Value, group: &Group) -> u64 {
    let sizes = properties.pointer(MANUAL).map_or(&[][..], items);
    let own = sizes.iter().find(|scale| scale["size"] == group.vm_size).unwrap_or(properties);
    own["count"].as_u64().unwrap_or(0)
}

/// AKS's errors have no envelope.
fn refusal(status: u16, code: &str, message: &str) -> Response {
    Response::json(
        status,
        &json!({ "code": code, "message": message, "details": null, "subcode": "" }),
    )
}

impl World {
    fn fleets_of(&self, pool: &str) -> Vec<usize> {
        (0..self.fleets.len()).filter(|f| self.fleets[*f].group.pool_name() == Some(pool)).collect()
    }

    pub(super) fn describe_pool(&self, name: &str) -> Value {
        let pool = &self.pools[name];
        let mut described = pool.describe(name);
        if pool.properties["type"] == "VirtualMachines" && self.nodes_status != NodesStatus::Absent
        {
            let status = |f: usize| {
                let fleet = &self.fleets[f];
                let count = match self.nodes_status {
                    NodesStatus::RequestedCount => count_of(&pool.properties, &fleet.group),
                    _ => fleet.vms.len() as u64,
                };
                json!({ "size": fleet.group.vm_size, "count": count })
            };
            described["properties"]["virtualMachineNodesStatus"] =
                self.fleets_of(name).into_iter().map(status).collect();
        }
        described
    }

    pub(super) fn put_pool(&mut self, name: &str, request: &Request) -> Result<Response, Response> {
        let (pool, properties) = (&self.pools[name], request.json()["properties"].take());
        if request.header("if-match").is_some_and(|etag| etag != format!("tag-{}", pool.etag)) {
            return Err(refusal(412, "PreconditionFailed", "The eTag does not match."));
        }
        pool.check_idle()?;
        if ["mode", "type"].iter().any(|key| properties[key] != pool.properties[key]) {
            return Err(refusal(
                400,
                "PropertyChangeNotAllowed",
                "The mode and the type must stay as they are.",
            ));
        }
        if !properties["nodeImageVersion"].is_null() {
            return Err(refusal(
                400,
                "InvalidParameter",
                "Only a recently used node image can be rolled back to.",
            ));
        }
        for f in self.fleets_of(name) {
            let count = count_of(&properties, &self.fleets[f].group);
            self.check_quota(f, count)
                .map_err(|message| refusal(400, "ErrCode_InsufficientVCPUQuota", &message))?;
        }
        let link = self.occupy(name, "Scaling");
        self.pool(name).properties = properties;
        Ok(with_header(
            Response::json(200, &self.describe_pool(name)),
            "azure-asyncoperation",
            &link,
        ))
    }

    pub(super) fn delete_machines(
        &mut self,
        name: &str,
        request: &Request,
    ) -> Result<Response, Response> {
        self.pools[name].check_idle()?;
        let find = |machine: &Value| {
            self.fleets_of(name).into_iter().find_map(|f| {
                let fleet = &self.fleets[f];
                Some((f, fleet.vms.iter().find(|vm| *machine == fleet.node_name(vm))?.number))
            })
        };
        let victims: Option<Vec<_>> =
            items(&request.json()["machineNames"]).iter().map(find).collect();
        let victims = victims
            .ok_or_else(|| refusal(400, "InvalidParameter", "The pool has no such machine."))?;
        for (f, number) in victims {
            if self.fleets[f].operation.is_none() {
                self.begin(f);
            }
            self.fleets[f].is_deleting = true;
            self.fleets[f].vm(number).state = "Deleting";
        }
        let link = self.occupy(name, "DeletingMachines");
        Ok(self.accepted(&link, &link.replace("/operations/", "/operationresults/")))
    }

    fn occupy(&mut self, name: &str, state: &'static str) -> String {
        let operation = self.new_operation();
        let pool = self.pools.get_mut(name).unwrap();
        pool.state = state;
        pool.operation = Some(operation);
        pool.error = None;
        pool.etag += 1;
        self.operation_link("Microsoft.ContainerService", operation)
    }

    /// Only now does AKS pass its count on to the scale set.
    pub(super) fn start_pool_work(&mut self, f: usize) {
        let group = &self.fleets[f].group;
        let pool = group.pool_name().map(|name| &self.pools[name]);
        if let Some(pool) = pool.filter(|pool| pool.operation.is_some() && pool.state == "Scaling")
        {
            self.resize(f, count_of(&pool.properties, group));
        }
    }

    pub(super) fn finish_pool_work(&mut self) {
        for (name, pool) in &mut self.pools {
            let Some(operation) = pool.operation.take() else { continue };
            let was_deleting = pool.state == "DeletingMachines";
            for fleet in self.fleets.iter().filter(|fleet| fleet.group.pool_name() == Some(name)) {
                if was_deleting && !self.deletion_resets_count {
                    pool.set_count(&fleet.group, fleet.capacity);
                } else if was_deleting || self.leftover == Leftover::Nothing {
                    pool.set_count(&fleet.group, fleet.vms.len() as u64);
                }
                if fleet.is_deleting == was_deleting {
                    pool.error = pool.error.or(fleet.error);
                }
            }
            pool.state = if pool.error.is_some() { "Failed" } else { "Succeeded" };
            let error = pool.error.map(|code| json!({ "code": code, "message": ERROR_MESSAGE }));
            self.operations[operation] =
                merged(json!({ "status": pool.state }), json!({ "error": error }));
        }
    }
}
