//! The scenario file.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, ensure};
use serde::{Deserialize, Deserializer, de};

use super::TICK_SECONDS;
use super::devices::RequestSpec;
use super::levers::LeverSpec;
use crate::input;
use crate::kube::wire::Quantity;
use crate::model::{
    Amount, CPU, DeviceSpec, GroupOptions, Labels, MEMORY, Resources, Span, Taint, Timestamp,
};
use crate::settings::{Document, Layers, Settings, Source, check_resource_name, suggestion};

const VERSION: u32 = 1;
const LONGEST: Span = Span::minutes(31 * 24 * 60);
const MOST_NODES: u32 = 10_000;
const MOST_REPLICAS: u32 = 200_000;

#[derive(Debug, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Scenario {
    #[serde(default = "first_version")]
    version: u32,
    #[serde(default)]
    pub title: String,
    /// Matters only to schedules.
    #[serde(default = "a_monday")]
    pub start: Timestamp,
    pub duration: Span,
    #[serde(default = "every_minute")]
    pub pass_interval: Span,
    #[serde(default)]
    settings: Option<Document>,
    pub groups: Vec<GroupSpec>,
    #[serde(default)]
    pub workloads: Vec<WorkloadSpec>,
    #[serde(default)]
    pub faults: Vec<Fault>,
    #[serde(default)]
    pub levers: Vec<LeverSpec>,
    /// Remarks to show in the timeline, by their time.
    #[serde(default)]
    pub notes: BTreeMap<Span, String>,
    #[serde(skip)]
    source: String,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct GroupSpec {
    pub name: String,
    #[serde(default)]
    pub kind: GroupKind,
    #[serde(default)]
    pub min: u32,
    pub max: u32,
    /// At the start; else the minimum.
    pub size: Option<u32>,
    #[serde(deserialize_with = "resources")]
    pub node: Resources,
    #[serde(default)]
    pub labels: Labels,
    #[serde(default, deserialize_with = "taints")]
    pub taints: Vec<Taint>,
    #[serde(default)]
    pub zones: Vec<String>,
    #[serde(default)]
    pub devices: Vec<DeviceSpec>,
    /// From a ready node to its published devices.
    #[serde(default)]
    pub driver_time: Span,
    /// For `--expander=priority`.
    pub priority: Option<i64>,
    #[serde(default = "usual_boot_time")]
    pub boot_time: Span,
    #[serde(default, deserialize_with = "options")]
    pub options: GroupOptions,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum GroupKind {
    #[default]
    MachineDeployment,
    /// Has no Machines: lowering its size removes its newest node.
    MachinePool,
    ScaleSet,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct WorkloadSpec {
    pub name: String,
    #[serde(default)]
    pub kind: WorkloadKind,
    /// Replica counts by the time from which they hold. Not for a DaemonSet.
    #[serde(default, deserialize_with = "replicas")]
    pub replicas: BTreeMap<Span, u32>,
    #[serde(default)]
    pub daemon_set: bool,
    #[serde(default, deserialize_with = "resources")]
    pub requests: Resources,
    #[serde(default)]
    pub devices: Vec<RequestSpec>,
    #[serde(default)]
    pub node_selector: Labels,
    /// Taint keys.
    #[serde(default)]
    pub tolerates: Vec<String>,
    #[serde(default)]
    pub priority: i32,
    pub safe_to_evict: Option<bool>,
    /// Gives it a disruption budget.
    pub max_unavailable: Option<u32>,
    #[serde(default)]
    pub one_per_node: bool,
    #[serde(default)]
    pub spread_over_zones: bool,
    /// Its Deployment's strategy is `Recreate`.
    #[serde(default)]
    pub recreate: bool,
    /// How long a pod takes to get ready once it has a node.
    #[serde(default)]
    pub start_time: Span,
    /// How long a pod takes to stop.
    #[serde(default = "usual_stop_time")]
    pub stop_time: Span,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum WorkloadKind {
    #[default]
    Deployment,
    /// Its pods are scheduled all together or not at all.
    Gang,
    /// Each new count is asked for in a ProvisioningRequest, and its pods are made once that holds.
    ProvisioningRequest,
    /// Its replicas are never made.
    CapacityBuffer,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Fault {
    pub kind: FaultKind,
    pub group: Option<String>,
    #[serde(default)]
    pub from: Span,
    pub until: Option<Span>,
    /// For `out-of-stock`, the most nodes the group can have; for `nodes-down`, how many go down.
    pub nodes: Option<u32>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FaultKind {
    Unreadable,
    RefusesWrites,
    OutOfStock,
    /// The cloud takes all the group's machines away, and has no stock.
    Outage,
    NodesDown,
    MissedPasses,
}

impl Fault {
    pub fn is_active(&self, elapsed: Span) -> bool {
        self.from <= elapsed && self.until.is_none_or(|until| elapsed < until)
    }
}

impl Scenario {
    pub fn built_in() -> anyhow::Result<Self> {
        Self::parse(include_str!("tour.yaml"), "the built-in scenario")
    }

    pub fn read(path: &Path) -> anyhow::Result<Self> {
        Self::parse(&input::read_text(path, input::SMALL_FILE_LIMIT)?, &input::name_of(path))
    }

    /// Parses a scenario. `source` names it in errors.
    pub fn parse(text: &str, source: &str) -> anyhow::Result<Self> {
        let scenario = Self::decode(text).with_context(|| source.to_owned())?;
        Ok(Self { source: source.to_owned(), ..scenario })
    }

    fn decode(text: &str) -> anyhow::Result<Self> {
        #[derive(Deserialize)]
        struct Header {
            version: Option<u32>,
        }
        let headers = input::parse_yaml::<Header>(text).unwrap_or_default();
        if let Some(version) = headers.iter().filter_map(|header| header.version).max() {
            ensure!(
                version <= VERSION,
                "it has version {version}, and this release reads up to {VERSION}; upgrade autoscale"
            );
        }
        let mut scenarios: Vec<Self> = input::parse_yaml(text)?;
        ensure!(scenarios.len() == 1, "it holds {} scenarios, not one", scenarios.len());
        let scenario = scenarios.remove(0);
        scenario.check()?;
        Ok(scenario)
    }

    /// Completes the settings. Flags, variables and `--config` outrank the scenario's own settings.
    pub fn settings(&self, mut layers: Layers) -> anyhow::Result<Settings> {
        layers.add_document(
            self.settings.clone().unwrap_or_default(),
            &Source::Scenario(self.source.clone()),
        )?;
        layers.settings()
    }

    /// The text of the priority expander's ConfigMap, if any group has a priority.
    pub fn priorities(&self) -> Option<String> {
        let mut patterns: BTreeMap<i64, Vec<String>> = BTreeMap::new();
        for group in &self.groups {
            if let Some(priority) = group.priority {
                patterns
                    .entry(priority)
                    .or_default()
                    .push(format!("^{}$", regex::escape(&group.name)));
            }
        }
        (!patterns.is_empty()).then(|| serde_json::json!(patterns).to_string())
    }

    fn check(&self) -> anyhow::Result<()> {
        ensure!(self.version > 0, "version must be 1");
        ensure!(
            self.duration >= Span::minutes(1) && self.duration <= LONGEST,
            "duration must be from 1m to {LONGEST}"
        );
        ensure!(
            self.pass_interval >= Span::seconds(TICK_SECONDS)
                && self.pass_interval.as_seconds() % TICK_SECONDS == 0,
            "pass-interval must be a multiple of {TICK_SECONDS}s",
        );
        ensure!(!self.groups.is_empty(), "groups is empty; add at least one");
        let mut names = BTreeSet::new();
        for GroupSpec { name, min, max, size, node, .. } in &self.groups {
            ensure!(names.insert(("group", name)), "there are two groups named {name}");
            ensure!(min <= max, "group {name}: min {min} is above max {max}");
            ensure!(
                size.unwrap_or(0).max(*max) <= MOST_NODES,
                "group {name}: more than {MOST_NODES} nodes cannot be simulated",
            );
            ensure!(
                node.get(CPU) > 0 && node.get(MEMORY) > 0,
                "group {name}: node needs both cpu and memory"
            );
        }
        for WorkloadSpec { name, replicas, daemon_set, .. } in &self.workloads {
            ensure!(names.insert(("workload", name)), "there are two workloads named {name}");
            ensure!(
                replicas.is_empty() == *daemon_set,
                "workload {name}: give it either replicas or daemon-set: true"
            );
            ensure!(
                replicas.values().all(|count| *count <= MOST_REPLICAS),
                "workload {name}: more than {MOST_REPLICAS} replicas cannot be simulated",
            );
        }
        self.check_devices()?;
        for (lever, number) in self.levers.iter().zip(1..) {
            lever.check(&self.groups).with_context(|| format!("lever {number}"))?;
        }
        for (fault, number) in self.faults.iter().zip(1..) {
            let groups = || self.groups.iter().map(|group| group.name.as_str());
            match &fault.group {
                Some(name) => ensure!(
                    groups().any(|known| known == name),
                    "fault {number}: there is no group {name:?}{}",
                    suggestion(name, groups()),
                ),
                None => {
                    ensure!(fault.kind == FaultKind::MissedPasses, "fault {number}: name its group")
                }
            }
            ensure!(
                fault.until.is_none_or(|until| until > fault.from),
                "fault {number}: until must be after from"
            );
        }
        Ok(())
    }

    fn check_devices(&self) -> anyhow::Result<()> {
        let drivers = || self.groups.iter().flat_map(|it| &it.devices).map(DeviceSpec::driver);
        for WorkloadSpec { name, devices, .. } in &self.workloads {
            ensure!(devices.len() <= 32, "workload {name}: devices has more than 32 entries");
            for RequestSpec { driver, count, capacity, .. } in devices {
                ensure!(
                    drivers().any(|known| known == driver),
                    "workload {name}: no group has devices of the driver {driver:?}{}",
                    suggestion(driver, drivers()),
                );
                ensure!((1..=32).contains(count), "workload {name}: count must be from 1 to 32");
                ensure!(
                    capacity.values().all(|amount| *amount >= Amount::ZERO),
                    "workload {name}: a capacity is negative"
                );
            }
        }
        Ok(())
    }
}

fn first_version() -> u32 {
    1
}

/// Midnight before 5 January 2026, in UTC.
fn a_monday() -> Timestamp {
    Timestamp::from_unix(1_767_571_200)
}

fn every_minute() -> Span {
    Span::minutes(1)
}

fn usual_boot_time() -> Span {
    Span::minutes(2)
}

fn usual_stop_time() -> Span {
    Span::seconds(5)
}

fn resources<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Resources, D::Error> {
    let mut resources = Resources::default();
    for (name, quantity) in BTreeMap::<String, Quantity>::deserialize(deserializer)? {
        check_resource_name(&name, &[]).map_err(de::Error::custom)?;
        resources
            .set_quantity(&name, &quantity.text)
            .map_err(|error| de::Error::custom(format!("{name}: {error}")))?;
    }
    Ok(resources)
}

/// Checked as the annotations are that they stand for.
fn options<'de, D: Deserializer<'de>>(deserializer: D) -> Result<GroupOptions, D::Error> {
    let mut options = GroupOptions::default();
    for (key, text) in BTreeMap::<String, String>::deserialize(deserializer)? {
        let fault = |error: String| de::Error::custom(format!("{key}: {error}"));
        options.set(&key.replace('-', ""), &text).map_err(fault)?;
    }
    Ok(options)
}

fn taints<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Taint>, D::Error> {
    Vec::<String>::deserialize(deserializer)?
        .iter()
        .map(|text| text.parse().map_err(de::Error::custom))
        .collect()
}

/// One number, or numbers by time.
fn replicas<'de, D: Deserializer<'de>>(deserializer: D) -> Result<BTreeMap<Span, u32>, D::Error> {
    struct Visitor;
    impl<'de> de::Visitor<'de> for Visitor {
        type Value = BTreeMap<Span, u32>;

        fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
            f.write_str("a number of 0 or more, or numbers by time like {0m: 2, 10m: 8}")
        }

        fn visit_u64<E: de::Error>(self, count: u64) -> Result<Self::Value, E> {
            Ok([(Span::ZERO, u32::try_from(count).unwrap_or(u32::MAX))].into())
        }

        fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
            BTreeMap::deserialize(de::value::MapAccessDeserializer::new(map))
        }
    }
    deserializer.deserialize_any(Visitor)
}
