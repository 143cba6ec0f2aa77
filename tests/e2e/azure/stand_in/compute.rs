//! Microsoft.Compute: scale sets and VMs.

use serde_json::{Value, json};

use super::catalogue::size_named;
use super::fleet::{Fleet, Kind, Vm};
use super::{ERROR_MESSAGE, LOCATION, Links, World, error, with_header};
use crate::support::http::{Request, Response};
use crate::support::{items, merged};

impl Fleet {
    pub fn as_scale_set(&self) -> Value {
        let group = &self.group;
        let disk = json!({
            "osType": "Linux", "createOption": "FromImage", "caching": "ReadWrite", "diskSizeGB": 128,
            "managedDisk": { "storageAccountType": "Premium_LRS" },
        });
        let profile = json!({
            "priority": if group.is_spot { "Spot" } else { "Regular" },
            "osProfile": { "computerNamePrefix": format!("{}-", group.name), "linuxConfiguration": {} },
            "storageProfile": { "osDisk": disk },
        });
        let set = json!({
            "id": self.set_id(), "name": group.set_name(), "type": "Microsoft.Compute/virtualMachineScaleSets",
            "location": LOCATION, "etag": format!("\"{}\"", self.etag),
            "tags": merged(group.all_tags(), json!({ "aks-managed-poolName": group.pool_name() })),
            "sku": { "name": group.vm_size, "tier": "Standard", "capacity": self.capacity },
            "properties": {
                "provisioningState": self.state, "virtualMachineProfile": profile,
                "orchestrationMode": if group.kind == Kind::Flexible { "Flexible" } else { "Uniform" },
            },
        });
        merged(set, group.set.clone())
    }

    pub fn as_vms(&self, is_expanded: bool) -> Vec<Value> {
        let describe = |vm: &Vm| {
            let object = json!({
                "id": self.vm_id(vm), "name": self.vm_name(vm), "location": LOCATION,
                "properties": {
                    "provisioningState": vm.state, "timeCreated": vm.created,
                    "hardwareProfile": { "vmSize": vm.size }, "osProfile": { "computerName": self.computer_name(vm) },
                },
            });
            let optional = json!({
                "instanceId": (!self.has_standard_vms()).then(|| vm.number.to_string()),
                "sku": (!self.has_standard_vms()).then(|| json!({ "name": vm.size, "tier": "Standard" })),
                "tags": self.group.pool_name().map(|pool| json!({ "aks-managed-poolName": pool })),
                "properties": { "instanceView": is_expanded.then(|| vm.instance_view()) },
            });
            merged(object, optional)
        };
        let standby = (1000..1000 + self.standby).map(|number| {
            let (created, size) = ("2001-02-03T04:05:06Z".to_owned(), self.group.vm_size);
            let vm = Vm {
                number,
                state: "Succeeded",
                power: Some("deallocated"),
                failure: None,
                created,
                size,
            };
            let view = is_expanded.then(|| json!({ "isVMInStandbyPool": true }));
            merged(describe(&vm), json!({ "properties": { "instanceView": view } }))
        });
        self.vms.iter().map(describe).chain(standby).collect()
    }

    pub(super) fn instance_view(&self) -> Value {
        let status = match self.error {
            Some(code) => {
                json!({ "code": format!("ProvisioningState/failed/{code}"), "level": "Error", "message": ERROR_MESSAGE })
            }
            None => json!({ "code": "ProvisioningState/succeeded", "level": "Info" }),
        };
        json!({ "statuses": [status] })
    }
}

impl Vm {
    pub(super) fn instance_view(&self) -> Value {
        let provisioning = match self.failure.as_ref().filter(|_| self.state == "Failed") {
            Some((code, time)) => json!({
                "code": format!("ProvisioningState/failed/{code}"), "level": "Error", "time": time,
                "message": ERROR_MESSAGE,
            }),
            None => {
                json!({ "code": format!("ProvisioningState/{}", self.state.to_lowercase()), "level": "Info" })
            }
        };
        let power = self
            .power
            .map(|power| json!({ "code": format!("PowerState/{power}"), "level": "Info" }));
        json!({ "statuses": Vec::from_iter([provisioning].into_iter().chain(power)) })
    }
}

impl World {
    pub(super) fn update_set(&mut self, f: usize, request: &Request) -> Result<Response, Response> {
        let (fleet, body) = (&self.fleets[f], request.json());
        let is_stale =
            request.header("if-match").is_some_and(|etag| etag != format!("\"{}\"", fleet.etag));
        if is_stale && self.patch_obeys_if_match {
            return Err(error(412, "PreconditionFailed", "The etag does not match."));
        }
        let capacity = body["sku"]["capacity"].as_u64().unwrap_or(fleet.capacity);
        self.check_quota(f, capacity)
            .map_err(|message| error(409, "OperationNotAllowed", &message))?;
        let operation = self.resize(f, capacity);
        let reply = Response::json(200, &self.fleets[f].as_scale_set());
        Ok(with_header(
            reply,
            "azure-asyncoperation",
            &self.operation_link("Microsoft.Compute", operation),
        ))
    }

    pub(super) fn delete_instances(
        &mut self,
        f: usize,
        request: &Request,
    ) -> Result<Response, Response> {
        let (fleet, body) = (&self.fleets[f], request.json());
        let handle = |vm: &Vm| {
            if fleet.has_standard_vms() { fleet.vm_name(vm) } else { vm.number.to_string() }
        };
        let find = |id: &Value| fleet.vms.iter().find(|vm| *id == handle(vm)).map(|vm| vm.number);
        let numbers: Option<Vec<u64>> = match items(&body["instanceIds"]) {
            [all] if all == "*" => Some(fleet.vms.iter().map(|vm| vm.number).collect()),
            ids => ids.iter().map(find).collect(),
        };
        let numbers = numbers.filter(|numbers| !numbers.is_empty());
        let numbers = numbers.ok_or_else(|| {
            error(400, "InvalidParameter", "An instance id is not an active one.")
        })?;
        let operation = self.begin(f);
        numbers.into_iter().for_each(|number| self.fleets[f].vm(number).state = "Deleting");
        self.fleets[f].is_deleting = true;
        let link = self.operation_link("Microsoft.Compute", operation);
        Ok(self.accepted(&link, &format!("{link}&monitor=true")))
    }

    pub(super) fn accepted(&self, operation: &str, result: &str) -> Response {
        let reply = with_header(
            Response { status: 202, headers: Vec::new(), body: Vec::new() },
            "location",
            result,
        );
        match self.links {
            Links::Both => with_header(reply, "azure-asyncoperation", operation),
            Links::LocationOnly => reply,
        }
    }

    /// The whole increase is refused if any of it does not fit.
    pub(super) fn check_quota(&self, f: usize, capacity: u64) -> Result<(), String> {
        let fleet = &self.fleets[f];
        let more =
            capacity.saturating_sub(fleet.vms.len() as u64) * size_named(fleet.group.vm_size).cpus;
        fleet.group.quotas().into_iter().try_for_each(|quota| match self.usage(quota) {
            (used, limit) if used + more > limit => {
                Err(format!("It would exceed the approved {quota} quota of {limit}."))
            }
            _ => Ok(()),
        })
    }
}
