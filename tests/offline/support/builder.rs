//! A snapshot in a few lines. Unless a test says otherwise, all is healthy and a day old.

mod devices;

use std::sync::Arc;

use autoscale::input::parse_yaml;
use autoscale::model::*;
use autoscale::plan::{GroupFinding, MoveFinding, NodeStage, Plan, plan};
use autoscale::settings::{Document, Layers, Settings, Source};
pub use devices::*;

/// Settings under which an unneeded node goes in the first pass.
pub const AT_ONCE: &str = "scale-down-unneeded-time: 0s\nscale-down-delay-after-add: 0s\n";
pub const SMALL: &str = "cpu=4,memory=16Gi";

#[derive(Clone)]
pub struct SnapshotBuilder(pub Snapshot);

/// From text like `cpu=4,memory=16Gi`.
pub fn resources(text: &str) -> Resources {
    let mut resources = Resources::default();
    for (name, amount) in text.split(',').filter_map(|part| part.split_once('=')) {
        resources.set_quantity(name, amount).unwrap();
    }
    resources
}

/// A ReplicaSet's pod, labelled `app=NAME`.
pub fn pod(name: &str, requests: &str) -> PodShape {
    PodShape {
        namespace: "default".into(),
        labels: [("app".into(), name.into())].into(),
        owner: Some(Owner { kind: "ReplicaSet".into(), name: name.into() }),
        requests: resources(requests),
        ..PodShape::default()
    }
}

/// The same, for nodes with this label only.
pub fn pod_for(label: (&str, &str), name: &str, requests: &str) -> PodShape {
    let node_selector = Selector::from_labels([(label.0.into(), label.1.into())]);
    PodShape { rules: Rules { node_selector, ..Rules::default() }.into(), ..pod(name, requests) }
}

/// Must share a host with a pod labelled `app=PARTNER`.
pub fn beside(partner: &str, mut shape: PodShape) -> PodShape {
    let selector = Some(Selector::from_labels([("app".into(), partner.into())]));
    let pods = PodMatcher {
        selector,
        namespaces: vec![shape.namespace.clone()],
        namespace_selector: None,
    };
    Arc::make_mut(&mut shape.rules)
        .affinity
        .push(AffinityTerm { pods, topology_key: HOSTNAME_LABEL.into() });
    shape
}

pub fn daemon(name: &str, requests: &str) -> PodShape {
    let owner = Some(Owner { kind: "DaemonSet".into(), name: name.into() });
    PodShape { role: Role::Daemon, owner, ..pod(name, requests) }
}

/// With a skew of at most 1.
pub fn spread_over_zones(mut shape: PodShape) -> PodShape {
    let selector = Some(Selector::from_labels(shape.labels.clone()));
    let pods = PodMatcher {
        selector,
        namespaces: vec![shape.namespace.clone()],
        namespace_selector: None,
    };
    let topology_key = ZONE_LABEL.into();
    let rule = Spread {
        pods,
        topology_key,
        max_skew: 1,
        min_domains: 1,
        honours_affinity: true,
        honours_taints: false,
    };
    Arc::make_mut(&mut shape.rules).spread.push(rule);
    shape
}

pub fn settings(yaml: &str) -> Settings {
    let mut layers = Layers::default();
    for document in parse_yaml::<Document>(yaml).unwrap() {
        layers.add_document(document, &Source::File("test".into())).unwrap();
    }
    layers.settings().unwrap()
}

impl SnapshotBuilder {
    pub fn new() -> Self {
        Self::at("2026-01-05T12:00:00Z")
    }

    pub fn at(time: &str) -> Self {
        let now: Timestamp = time.parse().unwrap();
        let last_pass = PassRecord {
            at: now,
            unbroken_since: now + Span::minutes(-1440),
            ..PassRecord::default()
        };
        Self(Snapshot { now, last_pass: Some(last_pass), ..Snapshot::default() })
    }

    pub fn ago(&self, minutes: i64) -> Timestamp {
        self.0.now + Span::minutes(-minutes)
    }

    pub fn wait(&mut self, minutes: i64) {
        self.0.now = self.ago(-minutes);
        self.0.last_pass.as_mut().unwrap().at = self.0.now;
    }

    /// A group of 0 to 20 nodes labelled `group=NAME`. Its nodes are `NAME-1` and so on.
    pub fn add_group(&mut self, name: &str, size: u32, node: &str) -> &mut NodeGroup {
        let labels = [("group".into(), name.into())].into();
        let definition =
            NodeTemplateSpec { capacity: resources(node), labels, ..NodeTemplateSpec::default() };
        let state = Stored::Valid(GroupState::default());
        self.0.inventory.groups.push(NodeGroup {
            id: name.into(),
            max: 20,
            template_spec: definition,
            state,
            ..NodeGroup::default()
        });
        for _ in 0..size {
            self.add_node(name);
        }
        self.group(name)
    }

    /// Also raises the group's size, unless it is waiting for a node.
    pub fn add_node(&mut self, group: &str) -> &mut Node {
        let (created, group) = (self.ago(1440), self.group(group));
        let name = format!("{}-{}", group.id, group.instances.len() + 1);
        let (node, created_at) = (Some(name.clone()), Some(created));
        group.instances.push(Instance {
            id: name.clone(),
            node,
            created: created_at,
            joined: Joined::Yes,
            ..Instance::default()
        });
        group.target_size = group.target_size.max(group.live_count());
        let NodeTemplateSpec { capacity, labels, .. } = group.template_spec.clone();
        let node = self.add_unmanaged_node(&name, "");
        node.capacity = Resources { pods: 110, ..capacity };
        node.allocatable = node.capacity.clone();
        node.labels.extend(labels);
        node
    }

    /// A machine that was made just now and has no Node. The group's size stays.
    pub fn add_machine(&mut self, group: &str, id: &str) -> &mut Instance {
        let (created, instances) = (Some(self.0.now), &mut self.group(group).instances);
        instances.push(Instance {
            id: id.into(),
            created,
            joined: Joined::Never,
            ..Instance::default()
        });
        instances.last_mut().unwrap()
    }

    /// A node of the group that has registered just now.
    pub fn join(&mut self, group: &str) -> &mut Node {
        let now = self.0.now;
        let node = self.add_node(group);
        node.created = now;
        node
    }

    /// A request or a buffer that was created just now.
    pub fn object(&self, name: &str) -> CapacityObject {
        CapacityObject {
            namespace: "default".into(),
            name: name.into(),
            created: self.0.now,
            ..CapacityObject::default()
        }
    }

    pub fn price(&mut self, group: &str, hourly: &str) {
        self.group(group).options.hourly_price = Some(hourly.parse().unwrap());
    }

    /// A PodDisruptionBudget over the pods labelled `app=NAME`.
    pub fn budget(&mut self, name: &str, disruptions_allowed: i32) -> &mut Pdb {
        let selector = Some(Selector::from_labels([("app".into(), name.into())]));
        let budgets = &mut self.0.workloads.budgets;
        budgets.push(Pdb {
            namespace: "default".into(),
            name: name.into(),
            selector,
            disruptions_allowed,
            ..Pdb::default()
        });
        budgets.last_mut().unwrap()
    }

    /// The only pod of a Deployment.
    pub fn only_replica(&mut self, node: &str, mut shape: PodShape) -> &mut Pod {
        let name = shape.owner.clone().unwrap().name;
        shape.labels.insert(TEMPLATE_HASH_LABEL.into(), "1".into());
        self.running(node, shape);
        let workloads = &mut self.0.workloads;
        let set = workloads.controllers.last_mut().unwrap();
        (set.replicas, set.deployment) = (Some(1), Some(name.clone()));
        workloads.deployments.push(Deployment {
            namespace: "default".into(),
            name,
            replicas: 1,
            ..Deployment::default()
        });
        workloads.pods.last_mut().unwrap()
    }

    /// Gives every node of the group a pod that leaves no CPU.
    pub fn fill(&mut self, group: &str) {
        let names: Vec<String> =
            self.group(group).instances.iter().filter_map(|it| it.node.clone()).collect();
        for name in names {
            let requests = format!("cpu={}m", self.node(&name).allocatable.milli_cpu);
            self.running(&name, pod("old", &requests));
        }
    }

    pub fn add_unmanaged_node(&mut self, name: &str, size: &str) -> &mut Node {
        let capacity = Resources { pods: 110, ..resources(size) };
        self.0.nodes.push(Node {
            name: name.into(),
            uid: name.into(),
            created: self.ago(1440),
            labels: [(HOSTNAME_LABEL.into(), name.into())].into(),
            allocatable: capacity.clone(),
            capacity,
            condition: NodeCondition::Ready,
            ..Node::default()
        });
        self.0.nodes.last_mut().unwrap()
    }

    pub fn group(&mut self, name: &str) -> &mut NodeGroup {
        self.0.inventory.groups.iter_mut().find(|group| group.id == name).unwrap()
    }

    pub fn state(&mut self, group: &str) -> &mut GroupState {
        let Stored::Valid(state) = &mut self.group(group).state else { unreachable!() };
        state
    }

    /// Sets one field of the group's annotation, by its stored name.
    pub fn store(&mut self, group: &str, field: &str, value: impl serde::Serialize) {
        let mut state = serde_json::json!(self.state(group));
        state[field] = serde_json::json!(value);
        *self.state(group) = serde_json::from_value(state).unwrap();
        assert!(
            !serde_json::json!(self.state(group))[field].is_null(),
            "there is no field {field}"
        );
    }

    pub fn node(&mut self, name: &str) -> &mut Node {
        self.0.nodes.iter_mut().find(|node| node.name == name).unwrap()
    }

    /// On the group's definition and on its nodes.
    pub fn label(&mut self, group: &str, key: &str, value: &str) {
        self.group(group).template_spec.labels.insert(key.into(), value.into());
        let members = self
            .0
            .nodes
            .iter_mut()
            .filter(|node| node.labels.get("group").is_some_and(|name| name == group));
        for node in members {
            node.labels.insert(key.into(), value.into());
        }
    }

    pub fn pending(&mut self, count: usize, shape: PodShape) {
        let shape = Arc::new(shape);
        for _ in 0..count {
            self.add_pod(Placement::Unschedulable, shape.clone());
        }
    }

    pub fn running(&mut self, node: &str, shape: PodShape) -> &mut Pod {
        self.add_pod(Placement::Bound(node.into()), shape)
    }

    pub fn add_pod(&mut self, placement: Placement, shape: impl Into<Arc<PodShape>>) -> &mut Pod {
        let (created, shape, workloads) = (self.ago(1440), shape.into(), &mut self.0.workloads);
        let controller = Controller {
            namespace: shape.namespace.clone(),
            owner: shape.owner.clone().unwrap(),
            replicas: Some(2),
            deployment: None,
        };
        let name = format!("{}-{}", controller.owner.name, workloads.pods.len() + 1);
        let is_known = |known: &Controller| {
            (&known.namespace, &known.owner) == (&controller.namespace, &controller.owner)
        };
        if !workloads.controllers.iter().any(is_known) {
            workloads.controllers.push(controller);
        }
        workloads.pods.push(Pod {
            uid: name.clone(),
            name,
            created,
            placement,
            shape,
            ..Pod::default()
        });
        workloads.pods.last_mut().unwrap()
    }

    /// `yaml` is the text of a settings file.
    pub fn plan(&self, yaml: &str) -> Verdict {
        Verdict(plan(&self.0, &settings(yaml)))
    }

    /// Plans, and records the plan's sizes, states and marks. No machine comes or goes.
    pub fn pass(&mut self, yaml: &str) -> Verdict {
        let (verdict, now) = (self.plan(yaml), self.0.now);
        for action in &verdict.0.group_actions {
            let group = self.group(&action.group);
            group.state = Stored::Valid(action.state_to_store(group, now));
            group.target_size = action.change.size_after(group.target_size);
        }
        self.0.last_pass.as_mut().unwrap().unconfirmed = verdict.0.unconfirmed_timers.clone();
        let objects = &mut self.0.workloads.capacity;
        for StatusUpdate { object, buffer: status } in
            verdict.0.statuses.iter().map(|it| it.update.clone())
        {
            let is_it = |other: &CapacityObject| other.name == object.name;
            if let Some(status) = status {
                let buffer = objects.buffers.iter_mut().find(|it| is_it(&it.object)).unwrap();
                (buffer.object, buffer.status) = (object, status);
            } else {
                let request = objects.requests.iter_mut().find(|it| is_it(&it.object)).unwrap();
                request.object = object;
            }
        }
        let drains = verdict.0.drains.iter().map(|drain| (&drain.node, &drain.marks));
        for (name, marks) in
            verdict.0.mark_actions.iter().map(|action| (&action.node, &action.marks)).chain(drains)
        {
            *self.node(name) = self.node(name).with_marks(marks);
        }
        verdict
    }
}

pub struct Verdict(pub Plan);

impl Verdict {
    /// Like `big +1, small +2`.
    pub fn growth(&self) -> String {
        let grown = self.0.group_actions.iter().filter_map(|action| match action.change {
            Change::Increase { to } => Some(format!("{} +{}", action.group, to - action.size)),
            _ => None,
        });
        grown.collect::<Vec<_>>().join(", ")
    }

    /// The changes other than to what is remembered.
    pub fn changes(&self) -> Vec<&Change> {
        self.0
            .group_actions
            .iter()
            .map(|action| &action.change)
            .filter(|it| **it != Change::Remember)
            .collect()
    }

    pub fn drained(&self) -> Vec<&str> {
        self.0.drains.iter().map(|drain| drain.node.as_str()).collect()
    }

    pub fn returned_to_service(&self) -> Vec<&str> {
        let returned = self
            .0
            .mark_actions
            .iter()
            .filter(|action| NodeStage::of(&action.marks) == NodeStage::InService);
        returned.map(|action| action.node.as_str()).collect()
    }

    #[track_caller]
    pub fn node(&self, name: &str) -> &Why {
        &self.0.nodes.iter().find(|finding| finding.name == name).unwrap().why
    }

    #[track_caller]
    pub fn group(&self, name: &str) -> &GroupFinding {
        self.0.groups.iter().find(|finding| finding.name == name).unwrap()
    }

    /// Like `beginning a-1 a-2 -> 1 b`.
    pub fn moves(&self) -> Vec<String> {
        let describe = |it: &MoveFinding| {
            let new_nodes = it.group.as_ref().map(|group| format!(" -> {} {group}", it.new_nodes));
            format!("{} {}{}", it.stage, it.nodes.join(" "), new_nodes.unwrap_or_default())
        };
        self.0.moves.iter().map(describe).collect()
    }

    /// How many pending pods meet each fate.
    pub fn pods(&self) -> Vec<(usize, Reason)> {
        self.0.pods.iter().map(|finding| (finding.pods.len(), finding.why.reason)).collect()
    }

    /// What this group says to the first pod that no group takes.
    #[track_caller]
    pub fn refusal(&self, group: &str) -> &Why {
        &self
            .0
            .pods
            .iter()
            .flat_map(|finding| &finding.groups)
            .find(|verdict| verdict.group == group)
            .unwrap()
            .why
    }

    pub fn problems(&self) -> Vec<Reason> {
        self.0.problems.iter().map(|problem| problem.why.reason).collect()
    }
}
