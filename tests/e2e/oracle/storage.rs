//! Generates storage classes, volumes and the claims that pods share.

use std::collections::BTreeMap;

use autoscale::model::{LEGACY_ZONE_LABEL, REGION_LABEL, ZONE_LABEL};
use serde_json::{Value, json};

use super::nodes::{self, ZONES};
use super::random::Random;
use super::rules::Rule;
use super::sample::{
    ATTACHMENTS, CAPACITIES, CLAIMS, CLASSES, CSI_DRIVERS, CSI_NODES, DELETED, Sample, VOLUMES,
};
use crate::support::merged;

pub const LIMITED: &str = "limited.example.com";
pub const AZURE: &str = "disk.csi.azure.com";
pub const UNLIMITED: &str = "unlimited.example.com";
pub const BY_HAND: &str = "kubernetes.io/no-provisioner";
const TRACKED: &str = "tracked.example.com";
const MIGRATED: &str =
    "kubernetes.io/aws-ebs,kubernetes.io/azure-disk,kubernetes.io/cinder,kubernetes.io/gce-pd";

/// Adds what the claim of this name needs and returns it, or null if it is to be missing.
type MakeClaim = fn(&Random, &str, &mut Sample) -> Value;

/// The names of the claims made for each rule.
pub struct Claims(BTreeMap<Rule, Vec<String>>);

impl Claims {
    /// Sources for a pod's volumes.
    pub fn volumes(&self, random: &Random, rule: Rule) -> Vec<Value> {
        let id = random.pick(&["a", "b"]);
        match rule {
            Rule::EphemeralVolumes => {
                vec![json!({ "ephemeral": { "volumeClaimTemplate": { "spec": claim("", "plain")["spec"] } } })]
            }
            Rule::InlineDisks => vec![random.pick(&[
                azure_disk(random.pick(&["a", "attachlimits-0"])),
                json!({ "awsElasticBlockStore": { "volumeID": format!("vol-{id}"), "readOnly": random.one_in(2) } }),
                json!({ "gcePersistentDisk": { "pdName": id, "readOnly": random.one_in(2) } }),
                json!({ "cinder": { "volumeID": id } }),
            ])],
            Rule::AttachLimits | Rule::StaticVolumes | Rule::StorageCapacity => {
                random.some(&self.0[&rule]).iter().map(|name| mount(name)).collect()
            }
            _ => vec![mount(&random.pick(&self.0[&rule]))],
        }
    }
}

pub fn mount(claim: &str) -> Value {
    json!({ "persistentVolumeClaim": { "claimName": claim } })
}

pub fn class(name: &str, provisioner: &str) -> Value {
    json!({ "metadata": { "name": name }, "provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer" })
}

pub fn claim(name: &str, class: &str) -> Value {
    let spec = json!({ "storageClassName": class, "accessModes": ["ReadWriteOnce"], "resources": { "requests": { "storage": "1Gi" } } });
    json!({ "metadata": { "name": name }, "spec": spec })
}

/// Bound to the volume of the same name.
pub fn bound_claim(name: &str) -> Value {
    let metadata = json!({ "annotations": { "pv.kubernetes.io/bind-completed": "yes" } });
    merged(claim(name, ""), json!({ "metadata": metadata, "spec": { "volumeName": name } }))
}

pub fn volume(name: &str, source: Value) -> Value {
    let spec = json!({ "capacity": { "storage": "1Gi" }, "accessModes": ["ReadWriteOnce"] });
    json!({ "metadata": { "name": name }, "spec": merged(spec, source) })
}

pub fn csi(driver: &str, handle: &str) -> Value {
    json!({ "csi": { "driver": driver, "volumeHandle": handle } })
}

pub fn azure_disk(name: &str) -> Value {
    json!({ "azureDisk": { "kind": "Managed", "diskName": name, "diskURI": azure_uri(name) } })
}

pub fn azure_uri(name: &str) -> String {
    format!("/subscriptions/s/resourceGroups/g/providers/Microsoft.Compute/disks/{name}")
}

/// With the annotation by which a kubelet says that in-tree volumes go through CSI.
pub fn csi_node(node: &str, limits: &[(&str, Option<u64>)]) -> Value {
    let driver = |(name, limit): &(&str, Option<u64>)| json!({ "name": name, "nodeID": node, "allocatable": limit.map(|count| json!({ "count": count })) });
    json!({
        "metadata": { "name": node, "annotations": { "storage.alpha.kubernetes.io/migrated-plugins": MIGRATED } },
        "spec": { "drivers": limits.iter().map(driver).collect::<Value>() },
    })
}

pub fn attachment(volume: &str, driver: &str, node: &str) -> Value {
    let spec = json!({ "attacher": driver, "nodeName": node, "source": { "persistentVolumeName": volume } });
    json!({ "metadata": { "name": format!("{volume}-{node}") }, "spec": spec })
}

pub fn add(random: &Random, sample: &mut Sample) -> Claims {
    add_drivers(random, sample);
    let mut claims = BTreeMap::new();
    let kinds: [(Rule, usize, MakeClaim); 8] = [
        (Rule::VolumeNodeAffinity, 4, with_node_affinity),
        (Rule::VolumeZone, 4, with_zone),
        (Rule::AllowedTopologies, 3, with_allowed_topologies),
        (Rule::StaticVolumes, 5, with_static_volumes),
        (Rule::StorageCapacity, 3, with_capacity),
        (Rule::ClaimState, 5, in_odd_state),
        (Rule::AttachLimits, 7, attachable),
        (Rule::ReadWriteOncePod, 4, for_one_pod),
    ];
    for (rule, count, make) in kinds {
        let names: Vec<String> =
            (0..count).map(|serial| format!("{rule:?}-{serial}").to_lowercase()).collect();
        for name in &names {
            let claim = make(random, name, sample);
            (!claim.is_null()).then(|| sample.add(CLAIMS, claim));
        }
        claims.insert(rule, names);
    }
    Claims(claims)
}

/// Plays the controller that makes a claim for a pod's ephemeral volume, which may lag or meet a
/// namesake.
pub fn add_ephemeral_claim(random: &Random, pod: &str, sample: &mut Sample) {
    let name = format!("{pod}-ephemeralvolumes-0");
    let owner = json!({ "apiVersion": "v1", "kind": "Pod", "name": pod, "controller": true, "uid": random.sometimes(8, "another") });
    let mut claim = claim(&name, random.pick(&["plain", "limited", "allowedtopologies-0"]));
    claim["metadata"]["ownerReferences"] = random.mostly(8, vec![owner]);
    (!random.one_in(8)).then(|| sample.add(CLAIMS, claim));
}

fn add_drivers(random: &Random, sample: &mut Sample) {
    sample.add(CLASSES, class("plain", UNLIMITED));
    sample.add(CLASSES, class("limited", LIMITED));
    sample.add(CLASSES, class("in-tree", "kubernetes.io/azure-disk"));
    sample.add(CLASSES, class("by-hand", BY_HAND));
    sample.add(
        CLASSES,
        merged(class("at-once", UNLIMITED), json!({ "volumeBindingMode": "Immediate" })),
    );
    sample
        .add(CSI_DRIVERS, json!({ "metadata": { "name": TRACKED }, "spec": { "storageCapacity": !random.one_in(8) } }));
    for node in nodes::NAMES {
        if random.one_in(8) {
            continue;
        }
        let drivers = [
            LIMITED,
            AZURE,
            "ebs.csi.aws.com",
            "pd.csi.storage.gke.io",
            "cinder.csi.openstack.org",
        ];
        sample.add(
            CSI_NODES,
            csi_node(
                node,
                &drivers.map(|driver| (driver, (!random.one_in(6)).then(|| random.number(0..=2)))),
            ),
        );
    }
}

fn with_node_affinity(random: &Random, name: &str, sample: &mut Sample) -> Value {
    let affinity = json!({ "spec": { "nodeAffinity": { "required": nodes::selector(random) } } });
    sample.add(VOLUMES, merged(volume(name, csi(UNLIMITED, name)), affinity));
    bound_claim(name)
}

fn with_zone(random: &Random, name: &str, sample: &mut Sample) -> Value {
    let zones =
        if random.one_in(8) { "east____west".into() } else { random.some(&ZONES).join("__") };
    let labels = json!({ random.pick(&[ZONE_LABEL, LEGACY_ZONE_LABEL]): zones, REGION_LABEL: random.sometimes(4, "earth") });
    sample.add(
        VOLUMES,
        merged(volume(name, csi(UNLIMITED, name)), json!({ "metadata": { "labels": labels } })),
    );
    bound_claim(name)
}

fn with_allowed_topologies(random: &Random, name: &str, sample: &mut Sample) -> Value {
    let zones = json!({ "key": ZONE_LABEL, "values": random.some(&ZONES) });
    let disks = json!({ "key": "disk", "values": ["ssd"] });
    let racks = json!({ "matchLabelExpressions": [{ "key": "rack", "values": ["r1"] }] });
    let terms = json!([{ "matchLabelExpressions": [zones, random.sometimes(3, disks)] }, random.sometimes(3, racks)]);
    sample.add(CLASSES, merged(class(name, UNLIMITED), json!({ "allowedTopologies": terms })));
    claim(name, name)
}

fn with_static_volumes(random: &Random, name: &str, sample: &mut Sample) -> Value {
    let traits = || {
        json!({
            "volumeMode": random.sometimes(8, "Block"),
            "volumeAttributesClassName": random.sometimes(10, "fast"),
            "accessModes": if random.one_in(5) { json!(["ReadWriteOnce", "ReadOnlyMany"]) } else { json!(["ReadWriteOnce"]) },
        })
    };
    for serial in 0..2 {
        let name_here = format!("{name}-{serial}");
        // Sizes differ, as the scheduler's choice between equals is not fixed.
        let mut made =
            merged(volume(&name_here, csi(UNLIMITED, &name_here)), json!({ "spec": traits() }));
        made["spec"]["capacity"]["storage"] =
            format!("{}Ki", random.number(1 << 20..=5 << 20)).into();
        let nodes = json!({ "key": "kubernetes.io/hostname", "operator": "In", "values": random.some(&nodes::NAMES) });
        let required = if random.one_in(3) {
            nodes::selector(random)
        } else {
            json!({ "nodeSelectorTerms": [{ "matchExpressions": [nodes] }] })
        };
        let reservation = json!({ "namespace": "default", "name": name, "uid": random.sometimes(2, "an-earlier-claim") });
        let details = json!({
            "metadata": { "labels": { "tier": random.pick(&["gold", "tin"]) }, "deletionTimestamp": random.sometimes(10, DELETED) },
            "spec": { "storageClassName": "by-hand", "nodeAffinity": { "required": required }, "claimRef": (serial == 0 && random.one_in(3)).then_some(reservation) },
            "status": { "phase": if random.one_in(8) { "Released" } else { "Available" } },
        });
        sample.add(VOLUMES, merged(made, details));
    }
    let mut wants = traits();
    wants["resources"] =
        json!({ "requests": { "storage": format!("{}Mi", random.number(500..=3000)) } });
    wants["selector"] = random.sometimes(5, json!({ "matchLabels": { "tier": "gold" } }));
    merged(claim(name, "by-hand"), json!({ "spec": wants }))
}

fn with_capacity(random: &Random, name: &str, sample: &mut Sample) -> Value {
    sample.add(CLASSES, class(name, TRACKED));
    for serial in 0..random.number(1..=3) {
        let nodes = if random.one_in(8) {
            json!({})
        } else {
            json!({ "matchLabels": { ZONE_LABEL: random.pick(&ZONES) } })
        };
        let record = json!({
            "metadata": { "name": format!("{name}-{serial}") },
            "storageClassName": name,
            "nodeTopology": random.mostly(8, nodes),
            "capacity": random.mostly(8, random.bytes(3..=15)),
            "maximumVolumeSize": random.sometimes(3, random.bytes(3..=8)),
        });
        sample.add(CAPACITIES, record);
    }
    claim(name, name)
}

fn in_odd_state(random: &Random, name: &str, sample: &mut Sample) -> Value {
    (!random.one_in(5)).then(|| sample.add(VOLUMES, volume(name, csi(UNLIMITED, name))));
    let annotated = |class, key: &str, value: &str| {
        merged(claim(name, class), json!({ "metadata": { "annotations": { key: value } } }))
    };
    match random.number(0..=9) {
        0 => Value::Null,
        1 => claim(name, random.pick(&["at-once", "absent", ""])),
        2 => merged(bound_claim(name), json!({ "metadata": { "deletionTimestamp": DELETED } })),
        3 => merged(bound_claim(name), json!({ "status": { "phase": "Lost" } })),
        4 => merged(claim(name, "plain"), json!({ "spec": { "volumeName": name } })),
        5 | 6 => {
            annotated("plain", "volume.kubernetes.io/selected-node", random.pick(&nodes::NAMES))
        }
        7 => merged(
            annotated("", "volume.beta.kubernetes.io/storage-class", "plain"),
            json!({ "spec": { "storageClassName": null } }),
        ),
        _ => bound_claim(name),
    }
}

fn attachable(random: &Random, name: &str, sample: &mut Sample) -> Value {
    let (driver, source) = match random.number(0..=6) {
        0 => return claim(name, random.pick(&["limited", "in-tree"])),
        1 => (AZURE, csi(AZURE, &azure_uri(random.pick(&[name, "a"])))),
        2 | 3 => (AZURE, azure_disk(name)),
        _ => (LIMITED, csi(LIMITED, name)),
    };
    sample.add(VOLUMES, volume(name, source));
    random
        .one_in(2)
        .then(|| sample.add(ATTACHMENTS, attachment(name, driver, random.pick(&nodes::NAMES))));
    bound_claim(name)
}

fn for_one_pod(random: &Random, name: &str, sample: &mut Sample) -> Value {
    let single = json!({ "spec": { "accessModes": ["ReadWriteOncePod"] } });
    sample.add(VOLUMES, merged(volume(name, csi(UNLIMITED, name)), single.clone()));
    merged(if random.one_in(4) { claim(name, "plain") } else { bound_claim(name) }, single)
}
