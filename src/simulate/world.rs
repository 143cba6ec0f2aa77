//! The simulated world's state, and the passing of its time.

use std::collections::BTreeMap;

use super::TICK_SECONDS;
use super::cloud::CloudGroup;
use super::pods::Workload;
use super::replay::Recorded;
use super::scenario::{Fault, FaultKind, Scenario};
use super::summary::Meter;
use super::timeline::Minute;
use crate::model::{Node, NodeCondition, Span, Timestamp, Workloads, counted};

pub(super) struct World<'a> {
    pub scenario: &'a Scenario,
    pub now: Timestamp,
    pub pass_began: Timestamp,
    pub groups: Vec<CloudGroup<'a>>,
    pub nodes: BTreeMap<String, Node>,
    pub workloads: Vec<Workload<'a>>,
    pub objects: Workloads,
    /// Present where a snapshot, and not the scenario, gives the pods.
    pub recorded: Option<Recorded>,
    /// By UID, for the pods that are starting.
    pub ready_at: BTreeMap<String, Timestamp>,
    /// What has happened since the last sample.
    pub happenings: Vec<String>,
    pub meter: Meter,
    /// The source of UIDs and revisions.
    serial: u64,
}

impl<'a> World<'a> {
    pub fn new(scenario: &'a Scenario) -> Self {
        // The first nodes and pods are a day old, so that no rule about young ones touches them.
        let mut world = Self::empty(scenario, scenario.start + Span::minutes(-24 * 60));
        world.declare_workloads();
        world.run_cloud();
        world.happenings.clear();
        world.now = scenario.start;
        world
    }

    /// With no machine and no pod yet.
    pub fn empty(scenario: &'a Scenario, now: Timestamp) -> Self {
        Self {
            scenario,
            now,
            pass_began: now,
            groups: scenario.groups.iter().map(CloudGroup::new).collect(),
            nodes: BTreeMap::new(),
            workloads: scenario.workloads.iter().map(Workload::new).collect(),
            objects: Workloads { priorities: scenario.priorities(), ..Workloads::default() },
            recorded: None,
            ready_at: BTreeMap::new(),
            happenings: Vec::new(),
            meter: Meter::default(),
            serial: 0,
        }
    }

    pub fn elapsed(&self) -> Span {
        self.now - self.scenario.start
    }

    pub fn next_serial(&mut self) -> String {
        self.serial += 1;
        self.serial.to_string()
    }

    pub fn fault(&self, kind: FaultKind, group: &str) -> Option<&'a Fault> {
        let mut active = self
            .scenario
            .faults
            .iter()
            .filter(|fault| fault.kind == kind && fault.is_active(self.elapsed()));
        active.find(|fault| fault.group.as_ref().is_none_or(|name| name == group))
    }

    pub fn skips_pass(&self) -> bool {
        self.scenario
            .faults
            .iter()
            .any(|fault| fault.kind == FaultKind::MissedPasses && fault.is_active(self.elapsed()))
    }

    pub fn tick(&mut self, elapsed: Span) {
        let tick_before = Span::seconds(elapsed.as_seconds() - TICK_SECONDS);
        let is_now = |time: Span| tick_before < time && time <= elapsed;
        self.happenings.extend(
            self.scenario
                .notes
                .iter()
                .filter(|(time, _)| is_now(**time))
                .map(|(_, note)| note.clone()),
        );
        for fault in &self.scenario.faults {
            if is_now(fault.from) {
                self.happenings.push(describe(fault));
            }
            if fault.until.is_some_and(is_now) {
                self.happenings.push(format!("over: {}", describe(fault)));
            }
        }
        self.advance_to(self.scenario.start + elapsed);
        self.pass_began = self.now;
    }

    pub fn advance_to(&mut self, time: Timestamp) {
        let time = self.now.max(time);
        self.charge(time - self.now);
        self.now = time;
        self.run_cloud();
        if self.recorded.is_some() {
            self.run_recorded_pods();
        } else {
            self.run_pods();
        }
    }

    pub fn sample(&mut self, minute: i64) -> Minute {
        let is_ready = |name: &String| {
            self.nodes.get(name).is_some_and(|node| node.condition == NodeCondition::Ready)
        };
        let ready = self.groups.iter().map(|group| {
            (
                group.spec.name.clone(),
                group.machines.iter().filter(|machine| is_ready(&machine.name)).count(),
            )
        });
        Minute {
            minute,
            ready_nodes: ready.collect(),
            pending_pods: self.objects.pods.iter().filter(|pod| pod.node().is_none()).count(),
            happenings: std::mem::take(&mut self.happenings),
            ..Minute::default()
        }
    }
}

fn describe(fault: &Fault) -> String {
    let group = fault.group.as_deref().unwrap_or_default();
    match fault.kind {
        FaultKind::Unreadable => format!("{group} cannot be read"),
        FaultKind::RefusesWrites => format!("{group} refuses every write"),
        FaultKind::OutOfStock => {
            format!(
                "the cloud has stock for only {} in {group}",
                counted(fault.nodes.unwrap_or(0), "node")
            )
        }
        FaultKind::Outage => format!("the cloud takes every machine of {group} away"),
        FaultKind::NodesDown => {
            format!("{} of {group} down", counted(fault.nodes.unwrap_or(1), "node"))
        }
        FaultKind::MissedPasses => "no pass runs".into(),
    }
}
