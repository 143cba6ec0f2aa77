//! Claims that hold devices, and pending pods with claims of every kind.

use std::cell::RefCell;

use serde_json::{Value, json};

use super::Mode;
use super::slices::{EXTENDED, FABRIC, GPU, MODELS, NIC, Published, ROOT};
use crate::oracle::random::Random;
use crate::oracle::sample::{RESOURCE_CLAIMS, Sample};
use crate::support::{cluster, merged};

pub const FEATURES: [&str; 15] = [
    "gpu",
    "partition",
    "nic",
    "fabric",
    "selector",
    "count",
    "all",
    "first available",
    "match",
    "distinct",
    "admin access",
    "toleration",
    "capacity",
    "allocated claim",
    "extended resource",
];

/// Returns the claims' names.
pub fn add_allocated(random: &Random, published: &[Published], sample: &mut Sample) -> Vec<String> {
    let mut names = Vec::new();
    let mut partitioned: Vec<&String> = Vec::new();
    for (serial, it) in published.iter().enumerate().filter(|_| random.one_in(4)) {
        // Two parts of one GPU might overlap.
        let has_partitions =
            published.iter().any(|other| other.pool == it.pool && other.device.starts_with("part"));
        if it.driver == GPU && has_partitions {
            if partitioned.contains(&&it.pool) {
                continue;
            }
            partitioned.push(&it.pool);
        }
        let is_admin = random.sometimes(8, true);
        let mut result = json!({ "request": "r", "driver": it.driver, "pool": it.pool, "device": it.device, "adminAccess": is_admin });
        if it.is_shared {
            result["shareID"] = json!(format!("00000000-0000-4000-8000-{serial:012}"));
            result["consumedCapacity"] = json!({ "bandwidth": random.pick(&["4G", "7G", "10G"]) });
        }
        let on_node = it.node.as_ref().map(|node| {
            json!({ "nodeSelectorTerms": [{ "matchFields": [{ "key": "metadata.name", "operator": "In", "values": [node] }] }] })
        });
        let name = format!("held-{serial}");
        let request = json!({ "name": "r", "exactly": { "deviceClassName": "gpu", "adminAccess": is_admin } });
        let status = json!({
            "allocation": { "devices": { "results": [result] }, "nodeSelector": on_node },
            "reservedFor": [{ "resource": "pods", "name": "holder", "uid": "holder" }],
        });
        sample.add(RESOURCE_CLAIMS, json!({ "metadata": { "name": name }, "spec": { "devices": { "requests": [request] } }, "status": status }));
        names.push(name);
    }
    names
}

struct Probe<'r> {
    random: &'r Random,
    mode: Mode,
    features: RefCell<Vec<&'static str>>,
}

/// Returns the features that it uses.
pub fn add_probe(
    random: &Random,
    mode: Mode,
    name: &str,
    shared: &[String],
    sample: &mut Sample,
) -> Vec<&'static str> {
    let probe = Probe { random, mode, features: RefCell::default() };
    let mut pod = merged(cluster::pod("probe", "1"), json!({ "metadata": { "name": name } }));
    let (mut entries, mut statuses) = (Vec::new(), Vec::new());
    let specs = match random.number(0..=19) {
        0 => vec![probe.lone_request()],
        1 => Vec::new(),
        2..=5 => vec![probe.spec(), probe.spec()],
        _ => vec![probe.spec()],
    };
    let may_mix = mode != Mode::DevicePlugin;
    if specs.is_empty() || (may_mix && specs.len() == 2 && random.one_in(4)) {
        // The scheduler of 1.34.3 lets a resource that is named after a class pass on every node.
        let amounts = json!({ EXTENDED: probe.one_or_two().to_string() });
        pod["spec"]["containers"][0]["resources"] =
            json!({ "requests": amounts, "limits": amounts });
        probe.uses("extended resource");
    }
    let mut claims = Vec::new();
    for (position, spec) in specs.into_iter().enumerate() {
        let (entry, claim) = (format!("c{position}"), format!("{name}-c{position}"));
        let mut metadata = json!({ "name": claim });
        if random.one_in(2) {
            entries.push(json!({ "name": entry, "resourceClaimName": claim }));
        } else {
            entries.push(json!({ "name": entry, "resourceClaimTemplateName": "gone" }));
            statuses.push(json!({ "name": entry, "resourceClaimName": claim }));
            metadata["ownerReferences"] =
                json!([{ "apiVersion": "v1", "kind": "Pod", "name": name, "controller": true }]);
        }
        claims.push(json!({ "metadata": metadata, "spec": { "devices": spec } }));
    }
    if !shared.is_empty()
        && (claims.len() == 2 || (may_mix && claims.is_empty()))
        && random.one_in(3)
    {
        entries.push(json!({ "name": "shared", "resourceClaimName": random.pick(shared) }));
        probe.uses("allocated claim");
    }
    if !entries.is_empty() {
        pod["spec"]["resourceClaims"] = entries.into();
        pod["status"] = json!({ "resourceClaimStatuses": statuses });
    }
    sample.add_pod(pod);
    for claim in claims {
        sample.add(RESOURCE_CLAIMS, claim);
    }
    probe.features.into_inner()
}

impl Probe<'_> {
    fn uses(&self, feature: &'static str) {
        let mut features = self.features.borrow_mut();
        if !features.contains(&feature) {
            features.push(feature);
        }
    }

    fn one_or_two(&self) -> u64 {
        if self.mode == Mode::Sharing { 1 } else { self.random.number(1..=2) }
    }

    fn sometimes(&self, one_in: u64, feature: &'static str, value: impl Into<Value>) -> Value {
        if !self.random.one_in(one_in) {
            return Value::Null;
        }
        self.uses(feature);
        value.into()
    }

    /// One on which the scheduler may fail. Alone, it is sure to be looked at.
    fn lone_request(&self) -> Value {
        let selector = |expression: String| json!([{ "cel": { "expression": expression } }]);
        let (exactly, constraint) = match self.random.number(0..=3) {
            0 => (json!({ "deviceClassName": "missing" }), Value::Null),
            1 if self.mode != Mode::Sharing => (
                json!({ "deviceClassName": "gpu", "allocationMode": "All" }),
                json!({ "matchAttribute": ROOT }),
            ),
            _ => {
                let selectors = selector(format!("device.attributes['{GPU}'].colour == 'red'"));
                (json!({ "deviceClassName": "gpu", "selectors": selectors }), Value::Null)
            }
        };
        json!({ "requests": [{ "name": "r0", "exactly": exactly }], "constraints": [constraint] })
    }

    fn spec(&self) -> Value {
        let random = self.random;
        match random.number(0..=9) {
            // The scheduler of 1.34.3 lets equal values pass, so only values that differ are judged.
            0 if self.mode == Mode::Sharing => self.constrained(
                "distinct",
                "distinctAttribute",
                &format!("{GPU}/index"),
                [("gpu", 1), ("gpu", 1)],
            ),
            1 => self.constrained(
                "match",
                "matchAttribute",
                ROOT,
                [("gpu", self.one_or_two()), ("nic", 1)],
            ),
            2 => self.constrained(
                "match",
                "matchAttribute",
                &format!("{GPU}/nvlink"),
                [("gpu", 1), ("gpu", 1)],
            ),
            3 if self.mode != Mode::Sharing => self.constrained(
                "match",
                "matchAttribute",
                &format!("{GPU}/parent"),
                [("partition", 1), ("partition", 1)],
            ),
            _ => {
                let count = if random.one_in(4) { 2 } else { 1 };
                json!({ "requests": (0..count).map(|position| self.request(position)).collect::<Value>() })
            }
        }
    }

    fn constrained(
        &self,
        feature: &'static str,
        kind: &str,
        attribute: &str,
        wanted: [(&'static str, u64); 2],
    ) -> Value {
        self.uses(feature);
        let requests = wanted.into_iter().enumerate().map(|(position, (class, count))| {
            self.uses(class);
            let selector = if self.random.one_in(4) { self.selector(class) } else { Value::Null };
            json!({ "name": format!("r{position}"), "exactly": { "deviceClassName": class, "count": count, "selectors": [selector] } })
        });
        let covered = self.random.pick(&[
            Value::Null,
            json!(["r0", "r1"]),
            json!(["r0", "r1"]),
            json!(["r1"]),
        ]);
        json!({ "requests": requests.collect::<Value>(), "constraints": [{ "requests": covered, kind: attribute }] })
    }

    fn request(&self, position: usize) -> Value {
        let name = format!("r{position}");
        if self.random.one_in(4) {
            self.uses("first available");
            // The scheduler of 1.34.3 mixes up the alternatives when a later one asks for all devices.
            let alternative =
                |serial| merged(self.exactly(serial == 0), json!({ "name": format!("a{serial}") }));
            return json!({ "name": name, "firstAvailable": (0..self.random.number(2..=3)).map(alternative).collect::<Value>() });
        }
        let mut exactly = self.exactly(true);
        exactly["adminAccess"] = self.sometimes(8, "admin access", true);
        json!({ "name": name, "exactly": exactly })
    }

    fn exactly(&self, may_want_all: bool) -> Value {
        let random = self.random;
        let special = if self.mode == Mode::Sharing { "nic" } else { "partition" };
        let class = random.pick(&["gpu", "gpu", "gpu", special, "nic", "fabric"]);
        self.uses(class);
        let toleration = random.pick(&[
            json!({ "operator": "Exists" }),
            json!({ "key": "hot", "operator": "Exists" }),
            json!({ "key": "worn", "value": "a" }),
            json!({ "operator": "Exists", "effect": "NoExecute" }),
        ]);
        let amount = match class {
            "nic" => {
                json!({ "bandwidth": random.pick(&["500M", "2G", "3500M", "5G", "8G", "9G"]) })
            }
            _ => json!({ "memory": random.pick(&["15Gi", "40Gi", "41Gi"]) }),
        };
        let mut exactly = json!({
            "deviceClassName": class,
            "selectors": [if random.one_in(2) { self.selector(class) } else { Value::Null }],
            "tolerations": [self.sometimes(4, "toleration", toleration)],
        });
        if self.mode == Mode::Sharing {
            let one_in = if class == "nic" { 2 } else { 4 };
            exactly["capacity"] = self.sometimes(one_in, "capacity", json!({ "requests": amount }));
        } else {
            exactly["count"] = self.sometimes(3, "count", random.number(2..=3));
            if may_want_all && exactly["count"].is_null() {
                exactly["allocationMode"] = self.sometimes(5, "all", "All");
            }
        }
        exactly
    }

    fn selector(&self, class: &str) -> Value {
        self.uses("selector");
        let random = self.random;
        let (a, c) = (format!("device.attributes['{GPU}']"), format!("device.capacity['{GPU}']"));
        let (model, size) = (random.pick(&MODELS), random.pick(&["20Gi", "40Gi", "0.08Ti", "85G"]));
        let options = match class {
            "nic" => vec![
                format!("device.attributes['{NIC}'].ifName.startsWith('eth1')"),
                format!("!has({a}.model)"),
                match self.mode {
                    Mode::Sharing => "device.allowMultipleAllocations".into(),
                    _ => "true".into(),
                },
            ],
            "fabric" => vec![format!("device.attributes['{FABRIC}']['speed'] > 200")],
            "partition" => vec![
                format!("{a}.size == {}", random.number(1..=2)),
                format!("{c}.memory.isLessThan(quantity('20Gi'))"),
            ],
            _ => vec![
                format!("{a}.model == '{model}'"),
                format!("{a}.model in ['{model}', 'H100'] && {a}.index <= 1"),
                format!("{a}.model.lowerAscii().matches('^[ah]100$')"),
                format!("{a}.model.contains('100') != {a}.ecc"),
                format!("{a}.ecc"),
                format!("{a}.nvlink == 1 || {a}.index >= 0"),
                format!("has({a}.nvlink) && {a}.nvlink == 1"),
                format!("{a}.?nvlink.orValue(0) == 0"),
                format!("{c}.memory.compareTo(quantity('{size}')) >= 0"),
                format!("{c}.memory == quantity('40Gi')"),
                format!("{c}.memory.sub(quantity('1Gi')).add(5).isGreaterThan(quantity('{size}'))"),
                format!("{c}.memory.asApproximateFloat() / 1e9 > 42.5"),
                format!("{c}.memory.isInteger() && {c}.memory.asInteger() % 1000 == 0"),
                format!("{a}.driverVersion.compareTo(semver('550.0.0')) >= 0"),
                format!(
                    "{a}.driverVersion == semver('570.2.1') || {a}.driverVersion.major() < 540"
                ),
                format!("{a}.driverVersion.isLessThan(semver('v550', true))"),
                format!("cel.bind(gpu, {a}, gpu.model != '{model}' && gpu.index < 2)"),
                format!("{a}.exists(name, name == 'nvlink')"),
                format!("[0, 1].map(n, n * 2)[1] == {a}.index"),
                format!("[1, 0].all(i, n, {a}.index + i != n)"),
                format!("sets.contains(['T4', 'A100'], [{a}.model])"),
                format!("{a}.model + '-x' == '{model}-x'"),
                format!("size(device.attributes['other.example.com']) == 0 && {a}.index == 1"),
                "'resource.kubernetes.io' in device.attributes".to_owned(),
                "device.attributes['resource.kubernetes.io'].?pcieRoot.hasValue()".to_owned(),
            ],
        };
        json!({ "cel": { "expression": random.pick(&options) } })
    }
}
