//! The few fields of Azure's resources that matter. The SDK's models fail a whole list on one new
//! enum value, so these take text, and treat null as absent.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, de};
use serde_json::Value;
use serde_json::value::RawValue;

use super::tags::Tags;
use crate::input::json::{NullItems, without_nulls};
use crate::model::{CloudError, Timestamp};

/// One item of a list.
pub(super) type Entry<T> = Result<T, Malformed>;

/// What can still be said of an item that cannot be parsed.
#[derive(Debug, Clone)]
pub(super) struct Malformed {
    pub name: String,
    pub tags: Tags,
    pub error: String,
}

pub(super) fn entry<T: DeserializeOwned>(item: &RawValue) -> Entry<T> {
    let item: Value = serde_json::from_str(item.get()).unwrap_or_default();
    parse(&item).map_err(|error| Malformed {
        name: item["name"].as_str().unwrap_or_default().to_owned(),
        tags: parse(item.get("tags").unwrap_or(&item["properties"]["tags"])).unwrap_or_default(),
        error,
    })
}

pub(super) fn parse<T: DeserializeOwned>(value: &Value) -> Result<T, String> {
    serde_json::from_value(without_nulls(value, NullItems::Dropped))
        .map_err(|error| error.to_string())
}

/// A name or state, which Azure spells in any case.
#[derive(Debug, Clone, Default, Deserialize)]
pub(super) struct Word(pub String);

impl Word {
    pub fn is(&self, other: &str) -> bool {
        self.0.eq_ignore_ascii_case(other)
    }

    /// Of a provisioning state: the last operation ended before its work was done.
    pub fn is_unfinished(&self) -> bool {
        self.is("Failed") || self.is("Canceled")
    }

    /// Of a provisioning state: an operation is running.
    pub fn is_busy(&self) -> bool {
        !["", "Succeeded", "Failed", "Canceled"].iter().any(|state| self.is(state))
    }
}

/// Structs whose every field may be absent.
macro_rules! lenient {
    ($($(#[$doc:meta])* $name:ident { $($(#[$attribute:meta])* $field:ident: $type:ty),* $(,)? })*) => {$(
        $(#[$doc])*
        #[derive(Debug, Clone, Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        pub(super) struct $name { $($(#[$attribute])* pub $field: $type),* }
    )*};
}

lenient! {
    ScaleSet {
        id: String, name: String, location: String, etag: Option<String>, tags: Tags, zones: Vec<String>,
        sku: SetSku, properties: SetProperties,
    }
    SetSku { name: String, capacity: Option<u32> }
    SetProperties {
        provisioning_state: Word, orchestration_mode: Word, virtual_machine_profile: VmProfile, host_group: Reference,
        sku_profile: SkuProfile, priority_mix_policy: Option<de::IgnoredAny>,
    }
    Reference { id: String }
    SkuProfile { vm_sizes: Vec<SizeName> }
    SizeName { name: String }
    VmProfile {
        priority: Word, os_profile: OsProfile, storage_profile: StorageProfile,
        capacity_reservation: CapacityReservation,
    }
    CapacityReservation { capacity_reservation_group: Reference }
    OsProfile { computer_name: String, computer_name_prefix: String, windows_configuration: Option<de::IgnoredAny> }
    StorageProfile { os_disk: OsDisk }
    OsDisk {
        os_type: Word, #[serde(rename = "diskSizeGB")] size: Option<u32>,
        diff_disk_settings: Option<de::IgnoredAny>, managed_disk: ManagedDisk,
    }
    ManagedDisk { storage_account_type: Option<String> }

    Vm { id: String, name: String, instance_id: Option<String>, tags: Tags, sku: SizeName, properties: VmProperties }
    VmProperties {
        provisioning_state: Word, time_created: Moment, os_profile: OsProfile, hardware_profile: HardwareProfile,
        instance_view: Option<InstanceView>,
    }
    HardwareProfile { vm_size: Word }
    InstanceView {
        statuses: Vec<Status>,
        #[serde(rename = "isVMInStandbyPool", alias = "isVmInStandbyPool")] is_in_standby_pool: bool,
    }
    Status { code: String, message: String, time: Moment }

    PoolProperties {
        e_tag: Option<String>, count: Option<u32>, vm_size: String, #[serde(rename = "type")] kind: Word, mode: Word,
        provisioning_state: Word, power_state: PowerState, status: PoolStatus, scale_down_mode: Word,
        enable_auto_scaling: bool, min_count: u32, max_count: u32, max_pods: Option<u32>, os_type: Word,
        #[serde(rename = "osSKU")] os_sku: Option<String>, #[serde(rename = "osDiskSizeGB")] os_disk_size: Option<u32>,
        os_disk_type: Word, availability_zones: Vec<String>, scale_set_priority: Word, tags: Tags,
        node_labels: BTreeMap<String, String>, node_taints: Vec<String>, virtual_machines_profile: VmsProfile,
        virtual_machine_nodes_status: Vec<ManualScale>, orchestrator_version: String,
        current_orchestrator_version: String, node_image_version: String, gpu_instance_profile: Word,
        kubelet_disk_type: Word, #[serde(rename = "enableFIPS")] enable_fips: bool,
        #[serde(rename = "vnetSubnetID")] subnet: String,
        #[serde(rename = "proximityPlacementGroupID")] proximity_placement_group: String,
        #[serde(rename = "capacityReservationGroupID")] capacity_reservation_group: String,
        #[serde(rename = "hostGroupID")] host_group: String,
    }
    Cluster { properties: ClusterProperties }
    ClusterProperties {
        node_resource_group: String, provisioning_state: Word, node_provisioning_profile: NodeProvisioningProfile,
    }
    NodeProvisioningProfile { mode: Word }
    PowerState { code: Word }
    PoolStatus { provisioning_error: Option<ErrorDetail> }
    VmsProfile { scale: Scale }
    Scale { manual: Vec<ManualScale>, autoscale: Vec<AutoScale> }
    AutoScale { size: Word, min_count: u32, max_count: u32 }
    ManualScale { size: Word, count: u32 }

    Sku { resource_type: Word, name: String, family: String, capabilities: Vec<Capability>, restrictions: Vec<Restriction> }
    Restriction { #[serde(rename = "type")] kind: Word, reason_code: String, restriction_info: RestrictionInfo }
    RestrictionInfo { zones: Vec<String> }
    Capability { name: Word, value: String }
    UsageName { value: Word }

    /// A long-running operation.
    Operation { status: Word, error: ErrorDetail }
    ErrorDetail { code: String, message: String, details: Vec<ErrorDetail> }
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Usage {
    pub name: UsageName,
    pub current_value: i64,
    pub limit: i64,
}

/// A time that is absent when it cannot be read.
#[derive(Debug, Clone, Copy, Default, Deserialize)]
#[serde(from = "Value")]
pub(super) struct Moment(pub Option<Timestamp>);

impl From<Value> for Moment {
    fn from(value: Value) -> Self {
        Self(value.as_str().and_then(|text| text.parse().ok()))
    }
}

#[derive(Debug, Clone)]
pub(super) struct AgentPool {
    pub name: String,
    pub properties: PoolProperties,
    /// A PUT replaces the pool, so it must carry the fields that we know nothing of.
    pub all_properties: Value,
}

impl<'de> Deserialize<'de> for AgentPool {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Whole {
            name: String,
            properties: Value,
        }
        let Whole { name, properties: all_properties } = Whole::deserialize(deserializer)?;
        Ok(Self {
            name,
            properties: parse(&all_properties).map_err(de::Error::custom)?,
            all_properties,
        })
    }
}

impl ScaleSet {
    pub fn is_flexible(&self) -> bool {
        self.properties.orchestration_mode.is("Flexible")
    }
}

impl AgentPool {
    pub fn has_own_vms(&self) -> bool {
        self.properties.kind.is("VirtualMachines")
    }

    /// Empty while AKS's own autoscaler owns a VirtualMachines pool.
    pub fn sizes(&self) -> &[ManualScale] {
        &self.properties.virtual_machines_profile.scale.manual
    }

    pub fn is_autoscaled(&self) -> bool {
        self.properties.enable_auto_scaling || !self.autoscaled_sizes().is_empty()
    }

    pub fn autoscaled_sizes(&self) -> &[AutoScale] {
        &self.properties.virtual_machines_profile.scale.autoscale
    }
}

impl InstanceView {
    /// The status whose code starts so, and the rest of that code.
    pub fn status(&self, prefix: &str) -> Option<(&str, &Status)> {
        self.statuses.iter().find_map(|status| {
            let (start, suffix) = status.code.split_at_checked(prefix.len())?;
            start.eq_ignore_ascii_case(prefix).then_some((suffix.trim_start_matches('/'), status))
        })
    }

    /// The code with which the last operation failed, and its status.
    pub fn failure(&self) -> Option<(&str, &Status)> {
        self.status("ProvisioningState/failed")
    }
}

impl Vm {
    pub fn is_deleting(&self) -> bool {
        self.properties.provisioning_state.is("Deleting")
    }

    pub fn is_in_standby_pool(&self) -> bool {
        self.properties.instance_view.as_ref().is_some_and(|view| view.is_in_standby_pool)
    }

    pub fn failure(&self) -> Option<(&str, &Status)> {
        self.properties.instance_view.as_ref()?.failure()
    }

    /// Its last operation failed. It may well be running.
    pub fn has_failed(&self) -> bool {
        self.properties.provisioning_state.is("Failed") || self.failure().is_some()
    }

    /// Why its last operation failed, if its own status says.
    pub fn error(&self) -> Option<CloudError> {
        let (code, status) = self.failure()?;
        if code.is_empty() && status.message.is_empty() {
            return None;
        }
        let code = if code.is_empty() { "ProvisioningFailed" } else { code };
        Some(CloudError { code: code.to_owned(), message: status.message.clone() })
    }

    pub fn is_running(&self) -> bool {
        let power =
            self.properties.instance_view.as_ref().and_then(|view| view.status("PowerState"));
        power.is_some_and(|(power, _)| power.eq_ignore_ascii_case("running"))
    }

    /// Empty if Azure does not say.
    pub fn size(&self) -> &str {
        let stated = &self.properties.hardware_profile.vm_size.0;
        if stated.is_empty() { &self.sku.name } else { stated }
    }
}
