//! Answers that are easy to get wrong, and the words of each refusal. The scheduler judges these
//! too.

use autoscale::model::{HOSTNAME_LABEL, ZONE_LABEL};
use serde_json::{Value, json};

use super::sample::{ATTACHMENTS, CLAIMS, CLASSES, CSI_NODES, DELETED, Sample, VOLUMES};
use super::scheduler::{LoadedSample, NAMESPACES};
use super::storage::{
    AZURE, BY_HAND, LIMITED, UNLIMITED, attachment, azure_disk, azure_uri, bound_claim, claim,
    class, csi, csi_node, mount, volume,
};
use crate::support::kube::NODES;
use crate::support::{cluster, merged};

const FITS: &str = "it fits";

/// Probes of the node `here`, each with the answer it must get. The node `there` is empty and in
/// another zone.
struct Cases {
    sample: Sample,
    expected: Vec<(String, String)>,
}

impl Cases {
    fn new() -> Self {
        let mut sample = Sample::default();
        for (name, zone) in [("here", "east"), ("there", "west")] {
            let metadata =
                json!({ "name": name, "labels": { HOSTNAME_LABEL: name, ZONE_LABEL: zone } });
            let capacity =
                json!({ "cpu": "4", "memory": "2Gi", "pods": "110", "example.com/gpu": "1" });
            sample.add(NODES, json!({ "metadata": metadata, "status": { "capacity": capacity } }));
        }
        Self { sample, expected: Vec::new() }
    }

    fn resident(&mut self, name: &str, spec: Value) {
        self.sample.add_pod(cluster::bound_pod("here", name, "", json!({ "spec": spec })));
    }

    fn probe(&mut self, name: &str, spec: Value, answer: &str) {
        self.sample.add_pod(merged(
            cluster::pod(name, ""),
            json!({ "metadata": { "name": name }, "spec": spec }),
        ));
        self.expected.push((name.into(), answer.into()));
    }

    /// A probe that mounts a claim bound to such a volume.
    fn volume_probe(&mut self, name: &str, source: Value, details: Value, answer: &str) {
        self.sample.add(VOLUMES, merged(volume(name, source), details));
        self.sample.add(CLAIMS, bound_claim(name));
        self.probe(name, mounting(mount(name)), answer);
    }

    fn judge(mut self) {
        let loaded = LoadedSample::of(&self.sample);
        let (theirs, mut answers) = (loaded.scheduler_answers(), Vec::new());
        loaded.our_answers(|pod, node, ours| {
            assert_eq!(
                ours.is_ok(),
                theirs[pod].fits.contains(node),
                "{pod} on {node}: {}",
                theirs[pod].message
            );
            let words = ours.map_or_else(|refusal| refusal.to_string(), |()| FITS.into());
            if node == "here" {
                answers.push((pod.to_owned(), words));
            }
        });
        self.expected.sort();
        answers.sort();
        assert_eq!(answers, self.expected);
    }
}

fn asking(requests: &[Value]) -> Value {
    let container = |(position, limits)| json!({ "name": format!("c{position}"), "image": "none", "resources": { "limits": limits } });
    json!({ "containers": requests.iter().enumerate().map(container).collect::<Value>() })
}

fn mounting(source: Value) -> Value {
    json!({ "volumes": [merged(source, json!({ "name": "data" }))] })
}

fn requiring(kind: &str, app: &str) -> Value {
    let term =
        json!({ "topologyKey": ZONE_LABEL, "labelSelector": { "matchLabels": { "app": app } } });
    json!({ "affinity": { kind: { "requiredDuringSchedulingIgnoredDuringExecution": [term] } } })
}

#[test]
fn every_refusal_carries_its_numbers() {
    let mut cases = Cases::new();
    let port = json!({ "containers": [{ "name": "main", "image": "none", "ports": [{ "containerPort": 80, "hostPort": 80 }] }] });
    cases.resident("big", asking(&[json!({ "cpu": "2500m", "memory": "1.5Gi" })]));
    cases.resident("proxy", port.clone());
    cases.resident("hermit", requiring("podAntiAffinity", "shunned"));
    cases.probe("cpu", asking(&[json!({ "cpu": "2" })]), "the pod needs 2 cpu and 1500m is free");
    cases.probe(
        "memory",
        asking(&[json!({ "memory": "1Gi" })]),
        "the pod needs 1Gi memory and 512Mi is free",
    );
    cases.probe(
        "gpu",
        asking(&[json!({ "example.com/gpu": "2" })]),
        "the pod needs 2 example.com/gpu and 1 is free",
    );
    cases.probe(
        "label",
        json!({ "nodeSelector": { "disk": "ssd" } }),
        "the pod needs the node label disk=ssd",
    );
    cases.probe("port", port, "host port 80/TCP is taken by default/proxy");
    let same_zone = format!("in the same {ZONE_LABEL}");
    cases.probe(
        "lonely",
        requiring("podAffinity", "db"),
        &format!("the pod needs a pod with app=db {same_zone}, and there are 0"),
    );
    cases.probe(
        "shy",
        requiring("podAntiAffinity", "big"),
        &format!("the pod avoids 1 pod with app=big {same_zone}"),
    );
    cases.probe(
        "shunned",
        json!({}),
        &format!("the anti-affinity of 1 pod {same_zone} keeps the pod away"),
    );
    let everyone = json!({ "matchExpressions": [{ "key": "app", "operator": "Exists" }] });
    let spread = json!({ "topologyKey": ZONE_LABEL, "maxSkew": 2, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": everyone });
    cases.probe(
        "spread",
        json!({ "topologySpreadConstraints": [spread] }),
        &format!("the pod would make 4 pods with app in this {ZONE_LABEL} against 0 in the emptiest, and maxSkew is 2"),
    );
    cases.sample.add(CSI_NODES, csi_node("here", &[(LIMITED, Some(1))]));
    cases.sample.add(VOLUMES, volume("left-over", csi(LIMITED, "left-over")));
    cases.sample.add(ATTACHMENTS, attachment("left-over", LIMITED, "here"));
    cases.volume_probe(
        "disk",
        csi(LIMITED, "disk"),
        json!({}),
        &format!("the pod needs 1 attachment of {LIMITED} and 1 of 1 are in use"),
    );
    let in_west = json!({ "metadata": { "labels": { ZONE_LABEL: "west" } } });
    cases.volume_probe(
        "zonal",
        csi(UNLIMITED, "zonal"),
        in_west,
        "the volume of the pod's claim zonal is in west",
    );
    cases.judge();
}

#[test]
fn a_namespace_selector_that_goes_by_absence_is_read_as_this_version_reads_it() {
    let mut cases = Cases::new();
    let outside_teams = |kind: &str, app: &str| {
        let mut spec = requiring(kind, app);
        spec["affinity"][kind]["requiredDuringSchedulingIgnoredDuringExecution"][0]["namespaceSelector"] =
            json!({ "matchExpressions": [{ "key": "team", "operator": "DoesNotExist" }] });
        spec
    };
    let in_team = json!({ "metadata": { "namespace": NAMESPACES[0].0 } });
    cases.sample.add_pod(cluster::bound_pod("here", "db", "", in_team.clone()));
    cases.probe("follower", outside_teams("podAffinity", "db"), FITS);
    let refusal = format!("the pod avoids 1 pod with app=db in the same {ZONE_LABEL}");
    cases.probe("avoider", outside_teams("podAntiAffinity", "db"), &refusal);
    // The selector of a pod that already runs is read as documented.
    cases.resident("hermit", outside_teams("podAntiAffinity", "guest"));
    cases.sample.add_pod(merged(
        merged(cluster::pod("guest", ""), in_team),
        json!({ "metadata": { "name": "guest" } }),
    ));
    cases.expected.push(("guest".into(), FITS.into()));
    cases.judge();
}

#[test]
fn the_schedulers_fine_print_holds() {
    let mut cases = Cases::new();
    cases.probe(
        "rounded-once",
        asking(&[json!({ "memory": "1.1Gi" }), json!({ "memory": "0.9Gi" })]),
        FITS,
    );

    let aws =
        mounting(json!({ "awsElasticBlockStore": { "volumeID": "vol-1", "readOnly": true } }));
    let gce = |read_only| {
        mounting(json!({ "gcePersistentDisk": { "pdName": "pd-1", "readOnly": read_only } }))
    };
    cases.resident("on-aws", aws.clone());
    cases.resident("on-gce", gce(true));
    cases.probe("aws-reader", aws, "the pod's disk vol-1 is mounted there by default/on-aws");
    cases.probe("gce-reader", gce(true), FITS);
    cases.probe("gce-writer", gce(false), "the pod's disk pd-1 is mounted there by default/on-gce");

    cases.sample.add(CLASSES, class("plain", UNLIMITED));
    cases.sample.add(CLAIMS, claim("namesake-data", "plain"));
    let ephemeral =
        json!({ "ephemeral": { "volumeClaimTemplate": { "spec": claim("", "plain")["spec"] } } });
    cases.probe(
        "namesake",
        mounting(ephemeral),
        "the pod's PersistentVolumeClaim namesake-data was not made for this pod",
    );

    let elsewhere = json!({ "matchFields": [{ "key": "metadata.name", "operator": "In", "values": ["there"] }] });
    let by_name =
        json!({ "spec": { "nodeAffinity": { "required": { "nodeSelectorTerms": [elsewhere] } } } });
    cases.volume_probe("by-node-name", csi(UNLIMITED, "a"), by_name, FITS);
    let garbled = json!({ "metadata": { "labels": { ZONE_LABEL: "north____west" } } });
    cases.volume_probe("garbled-zones", csi(UNLIMITED, "b"), garbled, FITS);

    // One disk under two spellings is one attachment, and an in-tree volume that no pod uses is
    // none.
    cases.sample.add(CSI_NODES, csi_node("here", &[(AZURE, Some(2))]));
    cases.resident("on-azure", mounting(azure_disk("shared")));
    cases.sample.add(VOLUMES, volume("left-over", azure_disk("left-over")));
    cases.sample.add(ATTACHMENTS, attachment("left-over", AZURE, "here"));
    cases.volume_probe("second-disk", csi(AZURE, &azure_uri("second")), json!({}), FITS);
    cases.volume_probe("same-disk", csi(AZURE, &azure_uri("shared")), json!({}), FITS);
    let both =
        ["second-disk", "same-disk"].map(|name| merged(mount(name), json!({ "name": name })));
    cases.probe("both-disks", json!({ "volumes": both }), FITS);

    let reserved = |name, uid: Option<&str>| json!({ "claimRef": { "namespace": "default", "name": name, "uid": uid } });
    let offers = [
        ("reserved", json!({ "spec": reserved("reserved", None) }), true),
        ("reborn", json!({ "spec": reserved("reborn", Some("an-earlier-claim")) }), false),
        (
            "dying",
            json!({ "metadata": { "deletionTimestamp": DELETED }, "spec": reserved("dying", None) }),
            false,
        ),
        ("tuned", json!({ "spec": { "volumeAttributesClassName": "fast" } }), false),
    ];
    for (name, details, fits) in offers {
        let offered =
            json!({ "spec": { "storageClassName": name }, "status": { "phase": "Available" } });
        cases.sample.add(CLASSES, class(name, BY_HAND));
        cases
            .sample
            .add(VOLUMES, merged(merged(volume(name, csi(UNLIMITED, name)), offered), details));
        cases.sample.add(CLAIMS, claim(name, name));
        let refusal = format!("no volume of 1Gi can be had on the node for the pod's claim {name}");
        cases.probe(name, mounting(mount(name)), if fits { FITS } else { &refusal });
    }
    cases.judge();
}
