//! Generates the pods that run, and the probes that ask where they could.

use autoscale::model::{HOSTNAME_LABEL, ZONE_LABEL};
use serde_json::{Value, json};

use super::nodes::{self, GPU};
use super::random::Random;
use super::rules::Rule;
use super::sample::{DELETED, Sample};
use super::scheduler::{NAMESPACES, RUNTIME_CLASSES};
use super::storage::{self, Claims};
use crate::support::merged;

const APPS: [&str; 3] = ["api", "cache", "db"];
const TOPOLOGY_KEYS: [&str; 4] = [HOSTNAME_LABEL, ZONE_LABEL, ZONE_LABEL, "rack"];
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
/// What a running pod may have that bears on others.
const OF_RESIDENTS: [Rule; 14] = [
    Rule::Requests,
    Rule::Requests,
    Rule::InitContainers,
    Rule::Sidecars,
    Rule::Overhead,
    Rule::PodLevelResources,
    Rule::ExtendedResources,
    Rule::EphemeralStorage,
    Rule::HostPorts,
    Rule::HostPorts,
    Rule::AttachLimits,
    Rule::InlineDisks,
    Rule::ReadWriteOncePod,
    Rule::PodAffinity,
];

pub fn add_residents(random: &Random, claims: &Claims, sample: &mut Sample) {
    for serial in 0..random.number(20..=36) {
        let mut draft = Draft::new(random, claims, &format!("resident-{serial}"));
        let node = random.pick(&nodes::NAMES);
        draft.pod["spec"]["nodeName"] = node.into();
        let mut rules = random.some(&OF_RESIDENTS);
        // Containers must be there before the whole pod is sized.
        rules.sort_by_key(|rule| *rule == Rule::PodLevelResources);
        for rule in rules {
            draft.apply(rule);
        }
        if random.one_in(10) {
            let term = draft.term(random.pick(&[
                Rule::PodAntiAffinity,
                Rule::NamespaceSelectors,
                Rule::AffinityLabelKeys,
            ]));
            draft.require("podAntiAffinity", term);
            sample.note(node, Rule::AntiAffinityOfOthers);
        }
        match random.number(0..=11) {
            0 => draft.pod["metadata"]["deletionTimestamp"] = DELETED.into(),
            1 => draft.pod["status"] = json!({ "phase": random.pick(&["Succeeded", "Failed"]) }),
            2 | 3 => {
                draft.apply(Rule::InPlaceResize);
                sample.note(node, Rule::InPlaceResize);
            }
            _ => {}
        }
        sample.add_pod(draft.pod);
    }
}

/// Each rule leads in turn, mixed with up to two others.
pub fn add_probes(random: &Random, claims: &Claims, count: usize, sample: &mut Sample) {
    let of_pods: Vec<Rule> = Rule::ALL.iter().copied().filter(|rule| !rule.is_of_node()).collect();
    for (serial, lead) in of_pods.iter().cycle().take(count).enumerate() {
        let name = format!("probe-{serial}");
        let mut rules = [vec![*lead], random.repeat(0..=2, || random.pick(&of_pods))].concat();
        rules.sort_unstable();
        rules.dedup();
        let mut draft = Draft::new(random, claims, &name);
        for rule in &rules {
            draft.apply(*rule);
        }
        sample.add_pod(draft.pod);
        if rules.contains(&Rule::EphemeralVolumes) {
            storage::add_ephemeral_claim(random, &name, sample);
        }
        sample.rules.insert(name, rules);
    }
}

struct Draft<'a> {
    random: &'a Random,
    claims: &'a Claims,
    pod: Value,
}

fn push(list: &mut Value, item: Value) {
    match list {
        Value::Array(items) => items.push(item),
        _ => *list = json!([item]),
    }
}

impl<'a> Draft<'a> {
    fn new(random: &'a Random, claims: &'a Claims, name: &str) -> Self {
        let labels = json!({ "app": random.mostly(10, random.pick(&APPS)), "version": random.mostly(5, random.pick(&["1", "2"])) });
        let namespace = if random.one_in(4) { random.pick(&NAMESPACES).0 } else { "default" };
        let pod = json!({
            "metadata": { "name": name, "namespace": namespace, "labels": labels },
            "spec": { "containers": [{ "name": "main", "image": "none" }] },
        });
        Self { random, claims, pod }
    }

    fn apply(&mut self, rule: Rule) {
        let random = self.random;
        match rule {
            Rule::Requests => {
                for _ in 0..random.number(1..=3) {
                    self.add_container("containers", self.sized(4));
                }
            }
            Rule::InitContainers => {
                for _ in 0..random.number(1..=2) {
                    self.add_container("initContainers", self.sized(12));
                }
            }
            Rule::Sidecars => {
                for is_sidecar in [random.one_in(2), true, random.one_in(2)] {
                    let policy = json!({ "restartPolicy": is_sidecar.then_some("Always") });
                    self.add_container(
                        "initContainers",
                        merged(self.sized(if is_sidecar { 3 } else { 8 }), policy),
                    );
                }
            }
            Rule::Overhead => {
                self.pod["spec"]["runtimeClassName"] = random.pick(&RUNTIME_CLASSES).0.into()
            }
            Rule::PodLevelResources => self.size_whole_pod(),
            Rule::InPlaceResize => self.resize(),
            Rule::ExtendedResources => {
                let (name, amount) =
                    random.pick(&[(GPU, "1"), (GPU, "2"), (GPU, "0"), ("hugepages-2Mi", "4Mi")]);
                let limits = json!({ name: amount, "cpu": "0" });
                self.add_container(
                    random.pick(&["containers", "initContainers"]),
                    json!({ "resources": { "limits": limits } }),
                );
            }
            Rule::EphemeralStorage => {
                let requests = json!({ "ephemeral-storage": random.bytes(1..=10) });
                self.add_container("containers", json!({ "resources": { "requests": requests } }));
            }
            Rule::NodeSelector => self.pod["spec"]["nodeSelector"] = nodes::labels(random),
            Rule::NodeAffinity => {
                self.pod["spec"]["affinity"]["nodeAffinity"][REQUIRED] = nodes::selector(random)
            }
            Rule::Taints => {
                self.pod["spec"]["tolerations"] =
                    random.repeat(1..=2, || nodes::toleration(random)).into()
            }
            Rule::HostPorts => self.open_port(),
            Rule::PodAffinity => {
                for _ in 0..random.number(1..=2) {
                    self.require("podAffinity", self.term(rule));
                }
            }
            Rule::PodAntiAffinity => {
                for _ in 0..random.number(1..=2) {
                    self.require("podAntiAffinity", self.term(rule));
                }
            }
            Rule::NamespaceSelectors | Rule::AffinityLabelKeys => {
                self.require(random.pick(&["podAffinity", "podAntiAffinity"]), self.term(rule));
            }
            Rule::Spread
            | Rule::SpreadMinDomains
            | Rule::SpreadAffinityPolicy
            | Rule::SpreadTaintsPolicy
            | Rule::SpreadLabelKeys => self.spread(rule),
            Rule::PodCount | Rule::Cordon | Rule::AntiAffinityOfOthers => {
                unreachable!("{rule:?} is not a pod's")
            }
            _ => {
                self.pod["metadata"]["namespace"] = "default".into();
                for (position, source) in self.claims.volumes(random, rule).into_iter().enumerate()
                {
                    let name = format!("{rule:?}-{position}").to_lowercase();
                    push(&mut self.pod["spec"]["volumes"], merged(source, json!({ "name": name })));
                }
            }
        }
    }

    fn sized(&self, most: u64) -> Value {
        let random = self.random;
        let amounts = json!({ "cpu": random.mostly(4, random.cpu(0..=most)), "memory": random.mostly(4, random.bytes(0..=most)) });
        json!({ "resources": { if random.one_in(4) { "limits" } else { "requests" }: amounts } })
    }

    fn add_container(&mut self, list: &str, fields: Value) {
        let list_length = self.pod["spec"][list].as_array().map_or(0, Vec::len);
        let name = format!("{}-{list_length}", list.to_lowercase());
        push(&mut self.pod["spec"][list], merged(json!({ "name": name, "image": "none" }), fields));
    }

    /// The API refuses a pod that is smaller than its containers, so they give way.
    fn size_whole_pod(&mut self) {
        let resources = self.sized(12)["resources"].take();
        let (_, amounts) = resources.as_object().unwrap().iter().next().unwrap();
        for list in ["containers", "initContainers"] {
            for container in self.pod["spec"][list].as_array_mut().into_iter().flatten() {
                for stated in container["resources"]
                    .as_object_mut()
                    .into_iter()
                    .flat_map(|kinds| kinds.values_mut())
                {
                    // A container with huge pages must name a CPU amount, if only zero.
                    stated
                        .as_object_mut()
                        .unwrap()
                        .retain(|name, amount| amounts[name].is_null() || amount == "0");
                }
            }
        }
        self.pod["spec"]["resources"] = resources;
    }

    fn resize(&mut self) {
        let random = self.random;
        let amounts = || json!({ "cpu": random.mostly(4, random.cpu(0..=5)), "memory": random.mostly(4, random.bytes(0..=5)) });
        let statuses = |list: &str| -> Value {
            let status = |container: &Value| {
                let resources = random.mostly(4, json!({ "requests": amounts() }));
                json!({ "name": container["name"], "resources": resources, "allocatedResources": random.mostly(3, amounts()) })
            };
            crate::support::items(&self.pod["spec"][list]).iter().map(status).collect()
        };
        let pending = json!({ "type": "PodResizePending", "status": "True", "reason": random.pick(&["Infeasible", "Deferred"]) });
        self.pod["status"] = json!({
            "phase": "Running",
            "conditions": [random.mostly(3, pending)],
            "containerStatuses": statuses("containers"),
            "initContainerStatuses": statuses("initContainers"),
        });
    }

    fn open_port(&mut self) {
        let random = self.random;
        let (number, is_on_host_network) = (random.pick(&[80, 80, 443]), random.one_in(5));
        let port = json!({
            "containerPort": number,
            "hostPort": if is_on_host_network { Value::Null } else { random.mostly(8, number) },
            "protocol": random.sometimes(3, random.pick(&["TCP", "UDP", "SCTP"])),
            "hostIP": random.sometimes(2, random.pick(&["0.0.0.0", "127.0.0.1", "127.0.0.2", "::"])),
        });
        self.pod["spec"]["hostNetwork"] = is_on_host_network.into();
        match random.number(0..=5) {
            0 => self.add_container("initContainers", json!({ "ports": [port] })),
            1 => self.add_container(
                "initContainers",
                json!({ "ports": [port], "restartPolicy": "Always" }),
            ),
            _ => self.add_container("containers", json!({ "ports": [port] })),
        }
    }

    fn pod_selector(&self) -> Value {
        let random = self.random;
        let expression = |operator, values| json!({ "matchExpressions": [{ "key": "app", "operator": operator, "values": values }] });
        match random.number(0..=15) {
            0 => Value::Null,
            1 => json!({}),
            2 => expression(random.pick(&["Exists", "DoesNotExist"]), Value::Null),
            3..=5 => expression(random.pick(&["In", "NotIn"]), random.some(&APPS).into()),
            6..=9 => json!({ "matchLabels": { "app": random.pick(&APPS) } }),
            _ => json!({ "matchLabels": { "app": self.pod["metadata"]["labels"]["app"] } }),
        }
    }

    fn term(&self, rule: Rule) -> Value {
        let random = self.random;
        let mut term = json!({ "topologyKey": random.pick(&TOPOLOGY_KEYS), "labelSelector": self.pod_selector() });
        if rule == Rule::NamespaceSelectors {
            let by_team = json!({ "matchLabels": { "team": random.pick(&NAMESPACES).1 } });
            let others =
                json!({ "matchExpressions": [{ "key": "team", "operator": "DoesNotExist" }] });
            term["namespaceSelector"] =
                random.mostly(4, random.pick(&[json!({}), by_team, others]));
            term["namespaces"] =
                random.sometimes(2, random.some(&["default", NAMESPACES[0].0, "absent"]));
        }
        if rule == Rule::AffinityLabelKeys && !term["labelSelector"].is_null() {
            term[random.pick(&["matchLabelKeys", "mismatchLabelKeys"])] = json!(["version"]);
        }
        term
    }

    fn require(&mut self, kind: &str, term: Value) {
        push(&mut self.pod["spec"]["affinity"][kind][REQUIRED], term);
    }

    fn spread(&mut self, rule: Rule) {
        let (random, key) = (self.random, self.random.pick(&TOPOLOGY_KEYS));
        let constraints = self.pod["spec"]["topologySpreadConstraints"].as_array_mut();
        // The API allows one constraint for each key, so a second rule goes into the first one's.
        let earlier = constraints.and_then(|all| {
            Some(all.remove(all.iter().position(|one| one["topologyKey"] == key)?))
        });
        let mut constraint = earlier.unwrap_or_else(|| {
            let mode = if rule == Rule::Spread && random.one_in(6) { "ScheduleAnyway" } else { "DoNotSchedule" };
            json!({ "topologyKey": key, "maxSkew": random.pick(&[1, 1, 2]), "whenUnsatisfiable": mode, "labelSelector": self.pod_selector() })
        });
        match rule {
            Rule::SpreadMinDomains => {
                constraint["whenUnsatisfiable"] = "DoNotSchedule".into();
                constraint["minDomains"] = random.number(2..=5).into();
            }
            Rule::SpreadAffinityPolicy => {
                constraint["nodeAffinityPolicy"] =
                    random.mostly(3, random.pick(&["Honor", "Ignore"]));
                let (key, value) =
                    random.pick(&[(ZONE_LABEL, "east"), ("disk", "hdd"), ("rack", "r1")]);
                let term = json!({ "matchExpressions": [{ "key": key, "operator": "NotIn", "values": [value] }] });
                self.pod["spec"]["affinity"]["nodeAffinity"][REQUIRED] =
                    json!({ "nodeSelectorTerms": [term] });
            }
            Rule::SpreadTaintsPolicy => {
                constraint["nodeTaintsPolicy"] = random.pick(&["Honor", "Honor", "Ignore"]).into()
            }
            Rule::SpreadLabelKeys if !constraint["labelSelector"].is_null() => {
                constraint["matchLabelKeys"] = json!(["version", "absent"]);
            }
            _ => {}
        }
        push(&mut self.pod["spec"]["topologySpreadConstraints"], constraint);
    }
}
