//! Claims, volumes, and the objects of CSI drivers.

use std::collections::BTreeMap;

use super::pod::Present;
use super::pod_requests::Requirements;
use super::{LabelSelector, Metadata, NodeSelector, Quantities, Quantity, non_empty, or_default};
use crate::model::{
    self, Binding, Disk, NodeAffinity, NodeTerm, Operator, Requirement, SAFE_TO_EVICT, Selector,
    quantity,
};

/// In-tree provisioners and the CSI drivers that serve their volumes now.
const MIGRATED: [(&str, &str); 4] = [
    ("kubernetes.io/azure-disk", "disk.csi.azure.com"),
    ("kubernetes.io/aws-ebs", "ebs.csi.aws.com"),
    ("kubernetes.io/gce-pd", "pd.csi.storage.gke.io"),
    ("kubernetes.io/cinder", "cinder.csi.openstack.org"),
];

messages! {
    pub struct Pvc {
        metadata: Metadata = [message, required, tag = "1"],
        spec: ClaimSpec = [message, required, tag = "2"],
        status: Phase = [message, required, tag = "3"],
    }

    struct ClaimSpec {
        access_modes: Vec<String> = [string, repeated, tag = "1"],
        resources: Requirements = [message, required, tag = "2"],
        volume_name: String = [string, tag = "3"],
        selector: Option<LabelSelector> = [message, optional, tag = "4"],
        storage_class_name: Option<String> = [string, optional, tag = "5"],
        volume_mode: String = [string, tag = "6"],
        volume_attributes_class_name: String = [string, tag = "9"],
    }

    struct Phase {
        phase: String = [string, tag = "1"],
    }

    pub struct Volume {
        metadata: Metadata = [message, required, tag = "1"],
        spec: VolumeSpec = [message, required, tag = "2"],
        status: Phase = [message, required, tag = "3"],
    }

    struct VolumeSpec {
        capacity: Quantities = [btree_map = "string, message", tag = "1"],
        #[serde(flatten)]
        source: VolumeSource = [message, required, tag = "2"],
        access_modes: Vec<String> = [string, repeated, tag = "3"],
        claim_ref: Option<ClaimRef> = [message, optional, tag = "4"],
        storage_class_name: String = [string, tag = "6"],
        volume_mode: String = [string, tag = "8"],
        node_affinity: Option<VolumeAffinity> = [message, optional, tag = "9"],
        volume_attributes_class_name: String = [string, tag = "10"],
    }

    struct VolumeSource {
        gce_persistent_disk: Option<GceDisk> = [message, optional, tag = "1"],
        aws_elastic_block_store: Option<DiskSource> = [message, optional, tag = "2"],
        host_path: Option<Present> = [message, optional, tag = "3"],
        cinder: Option<DiskSource> = [message, optional, tag = "8"],
        azure_disk: Option<AzureDisk> = [message, optional, tag = "16"],
        local: Option<Present> = [message, optional, tag = "20"],
        csi: Option<CsiSource> = [message, optional, tag = "22"],
    }

    pub(super) struct DiskSource {
        #[serde(rename = "volumeID")]
        id: String = [string, tag = "1"],
    }

    pub(super) struct AzureDisk {
        #[serde(rename = "diskURI")]
        uri: String = [string, tag = "2"],
    }

    pub(super) struct GceDisk {
        pd_name: String = [string, tag = "1"],
        pub read_only: bool = [bool, tag = "4"],
    }

    struct CsiSource {
        driver: String = [string, tag = "1"],
        volume_handle: String = [string, tag = "2"],
    }

    struct ClaimRef {
        namespace: String = [string, tag = "2"],
        name: String = [string, tag = "3"],
        uid: String = [string, tag = "4"],
    }

    struct VolumeAffinity {
        required: Option<NodeSelector> = [message, optional, tag = "1"],
    }

    pub struct StorageClass {
        metadata: Metadata = [message, required, tag = "1"],
        provisioner: String = [string, tag = "2"],
        volume_binding_mode: String = [string, tag = "7"],
        allowed_topologies: Vec<TopologyTerm> = [message, repeated, tag = "8"],
    }

    struct TopologyTerm {
        match_label_expressions: Vec<TopologyLabel> = [message, repeated, tag = "1"],
    }

    struct TopologyLabel {
        key: String = [string, tag = "1"],
        values: Vec<String> = [string, repeated, tag = "2"],
    }

    pub struct CsiNode {
        metadata: Metadata = [message, required, tag = "1"],
        spec: CsiNodeSpec = [message, required, tag = "2"],
    }

    struct CsiNodeSpec {
        #[serde(deserialize_with = "or_default")]
        drivers: Vec<CsiNodeDriver> = [message, repeated, tag = "1"],
    }

    struct CsiNodeDriver {
        name: String = [string, tag = "1"],
        allocatable: Option<VolumeCount> = [message, optional, tag = "4"],
    }

    struct VolumeCount {
        count: Option<i32> = [int32, optional, tag = "1"],
    }

    pub struct CsiDriver {
        metadata: Metadata = [message, required, tag = "1"],
        spec: CsiDriverSpec = [message, required, tag = "2"],
    }

    struct CsiDriverSpec {
        storage_capacity: bool = [bool, tag = "4"],
    }

    pub struct StorageCapacity {
        node_topology: Option<LabelSelector> = [message, optional, tag = "2"],
        storage_class_name: String = [string, tag = "3"],
        capacity: Option<Quantity> = [message, optional, tag = "4"],
        maximum_volume_size: Option<Quantity> = [message, optional, tag = "5"],
    }

    pub struct Attachment {
        spec: AttachmentSpec = [message, required, tag = "2"],
    }

    struct AttachmentSpec {
        source: AttachmentSource = [message, required, tag = "2"],
        node_name: String = [string, tag = "3"],
    }

    struct AttachmentSource {
        persistent_volume_name: Option<String> = [string, optional, tag = "1"],
    }
}

/// The disk behind an in-tree source. The arguments are in the order of [`MIGRATED`].
pub(super) fn migrated_disk(
    azure: &Option<AzureDisk>,
    aws: &Option<DiskSource>,
    gce: &Option<GceDisk>,
    cinder: &Option<DiskSource>,
) -> Option<Disk> {
    let handles = [
        azure.as_ref().map(|disk| &disk.uri),
        aws.as_ref().map(|disk| &disk.id),
        gce.as_ref().map(|disk| &disk.pd_name),
        cinder.as_ref().map(|disk| &disk.id),
    ];
    let disk = |(handle, (_, driver)): (Option<&String>, (_, &str))| {
        Some(Disk { handle: handle?.clone(), driver: driver.into() })
    };
    handles.into_iter().zip(MIGRATED).find_map(disk)
}

fn bytes(quantity: Option<&Quantity>) -> i64 {
    quantity.and_then(|quantity| quantity::parse(&quantity.text).ok()).unwrap_or(0)
}

/// The older annotation outranks the field.
fn class_of(metadata: &Metadata, field: String) -> String {
    metadata.annotation("volume.beta.kubernetes.io/storage-class").map_or(field, str::to_owned)
}

impl Pvc {
    /// With its namespace and name.
    pub fn into_model(self) -> Option<(String, String, model::Pvc)> {
        let Self { metadata, spec, status } = self;
        let binding = match non_empty(spec.volume_name) {
            _ if metadata.deletion_timestamp.is_some() || status.phase == "Lost" => {
                Binding::Unusable
            }
            Some(volume) if metadata.annotation("pv.kubernetes.io/bind-completed").is_some() => {
                Binding::Bound(volume)
            }
            Some(_) => Binding::Unusable,
            None => Binding::Unbound,
        };
        let claim = model::Pvc {
            class: class_of(&metadata, spec.storage_class_name.unwrap_or_default()),
            owner: metadata
                .owner_references
                .iter()
                .find(|owner| owner.controller)
                .map(|owner| owner.uid.clone()),
            attributes_class: spec.volume_attributes_class_name,
            binding,
            size: bytes(spec.resources.requests.get("storage")),
            access_modes: spec.access_modes,
            block: spec.volume_mode == "Block",
            selector: spec.selector.map(LabelSelector::into_model).unwrap_or_default(),
            selected_node: metadata
                .annotation("volume.kubernetes.io/selected-node")
                .map(str::to_owned),
            safe_to_evict: metadata.annotation(SAFE_TO_EVICT) == Some("true"),
            uid: metadata.uid,
        };
        Some((metadata.namespace, metadata.name, claim))
    }
}

impl Volume {
    pub fn into_model(self) -> Option<(String, model::Volume)> {
        let Self { metadata, spec, status } = self;
        let VolumeSource {
            gce_persistent_disk,
            aws_elastic_block_store,
            cinder,
            azure_disk,
            csi,
            host_path,
            local,
        } = spec.source;
        let csi = csi.map(|csi| Disk { driver: csi.driver, handle: csi.volume_handle });
        let migrated =
            migrated_disk(&azure_disk, &aws_elastic_block_store, &gce_persistent_disk, &cinder);
        // One that is being deleted is no longer offered, even to the claim it was reserved for.
        let claim = if metadata.deletion_timestamp.is_some() { None } else { spec.claim_ref };
        let volume = model::Volume {
            node_affinity: spec
                .node_affinity
                .and_then(|affinity| affinity.required)
                .map(NodeSelector::into_model),
            migrated: migrated.is_some(),
            disk: csi.or(migrated),
            attributes_class: spec.volume_attributes_class_name,
            class: class_of(&metadata, spec.storage_class_name),
            size: bytes(spec.capacity.get("storage")),
            access_modes: spec.access_modes,
            block: spec.volume_mode == "Block",
            available: status.phase == "Available" && metadata.deletion_timestamp.is_none(),
            claim: claim.as_ref().map(|claim| format!("{}/{}", claim.namespace, claim.name)),
            claim_uid: claim.and_then(|claim| non_empty(claim.uid)),
            local: local.is_some() || host_path.is_some(),
            safe_to_evict: metadata.annotation(SAFE_TO_EVICT) == Some("true"),
            labels: metadata.labels,
        };
        Some((metadata.name, volume))
    }
}

impl StorageClass {
    pub fn into_model(self) -> Option<(String, model::StorageClass)> {
        let migrated = MIGRATED
            .iter()
            .find(|(in_tree, _)| *in_tree == self.provisioner)
            .map(|(_, driver)| (*driver).to_owned());
        let term = |term: TopologyTerm| {
            let labels = term.match_label_expressions.into_iter().map(|label| Requirement {
                key: label.key,
                operator: Operator::In,
                values: label.values,
            });
            NodeTerm { labels: Selector(labels.collect()), name: Vec::new() }
        };
        let topologies: Vec<NodeTerm> = self.allowed_topologies.into_iter().map(term).collect();
        let class = model::StorageClass {
            driver: migrated
                .or(non_empty(self.provisioner))
                .filter(|driver| driver != "kubernetes.io/no-provisioner"),
            waits_for_pod: self.volume_binding_mode == "WaitForFirstConsumer",
            allowed_topologies: (!topologies.is_empty()).then_some(NodeAffinity(topologies)),
        };
        Some((self.metadata.name, class))
    }
}

impl CsiNode {
    pub fn into_model(self) -> Option<(String, BTreeMap<String, u32>)> {
        let limits = self.spec.drivers.into_iter().filter_map(|driver| {
            Some((driver.name, driver.allocatable?.count?.max(0).unsigned_abs()))
        });
        Some((self.metadata.name, limits.collect()))
    }
}

impl CsiDriver {
    /// Its name, if it publishes capacities.
    pub fn into_model(self) -> Option<String> {
        self.spec.storage_capacity.then_some(self.metadata.name)
    }
}

impl StorageCapacity {
    pub fn into_model(self) -> Option<model::StorageCapacity> {
        Some(model::StorageCapacity {
            class: self.storage_class_name,
            nodes: self.node_topology.map(LabelSelector::into_model),
            largest_volume: bytes(self.maximum_volume_size.or(self.capacity).as_ref()),
        })
    }
}

impl Attachment {
    /// The node and the volume.
    pub fn into_model(self) -> Option<(String, String)> {
        Some((self.spec.node_name, self.spec.source.persistent_volume_name?))
    }
}
