//! The world in the product's own terms, as the API server and the providers describe it.

use std::sync::Arc;

use autoscale::model::{
    self, Binding, Controller, Instance, InstancePhase, Joined, Node, NodeAffinity,
    NodeTemplateSpec, NodeTerm, Owner, Pdb, Placement, Pod, PodHealth, PodShape, Problem, Pvc,
    Reason, RemovalMethod, Resources, Selector, Storage, Volume, Why, Workloads,
};

use super::faults::Fault;
use super::setup::{DISK_LABEL, NAMESPACE};
use super::workloads::OWN_MILLI_CPU;
use super::world::{Kind, Machine, Phase, Task, World};

const OWN_POD: &str = "autoscale";

impl World {
    pub fn show_nodes(&self) -> Vec<Node> {
        self.machines.iter().filter_map(|machine| machine.node.clone()).collect()
    }

    pub fn show_pods(&self, is_stale: bool) -> Vec<Pod> {
        let tasks = if is_stale { &self.old_tasks } else { &self.tasks };
        tasks.iter().filter_map(|task| self.show_pod(task)).chain(self.own_pod()).collect()
    }

    /// A plan rests on three reads, and the room may be gone at any of them.
    pub fn note_room_for_own_pod(&mut self) {
        self.pass.lacks_room |= self.pass.host.is_some() && !self.is_sure_of_room_for_own_pod();
    }

    pub fn show_workloads(&mut self) -> Workloads {
        let is_stale = self.strikes(Fault::StaleRead);
        self.pass.has_gap = self.strikes(Fault::IncompleteList);
        let tasks = if is_stale { &self.old_tasks } else { &self.tasks };
        let pending =
            |a| tasks.iter().filter(|task| task.app == a && task.host.is_none()).count() as u32;
        self.pass.pending = (0..self.apps.len()).map(pending).collect();
        self.pass.lacks_room |= self.pass.host.is_some() && is_stale;
        self.note_room_for_own_pod();

        let budgets = self.apps.iter().enumerate().filter_map(|(a, app)| {
            if self.pass.has_gap {
                return None;
            }
            Some(Pdb {
                disruptions_allowed: self.disruptions_allowed(a)? as i32,
                namespace: NAMESPACE.into(),
                name: app.name.clone(),
                selector: Some(Selector::from_labels([("app".into(), app.name.clone())])),
                unready_pods_are_free: false,
                is_short: self.healthy(a) + app.max_unavailable? < app.replicas,
            })
        });
        let controllers = self.apps.iter().map(|app| Controller {
            namespace: NAMESPACE.into(),
            owner: app.shape.owner.clone().unwrap(),
            replicas: Some(app.replicas as i32),
            deployment: (!app.is_daemon).then(|| app.name.clone()),
        });
        let daemons = self.apps.iter().filter(|app| app.is_daemon);
        let gap = self
            .pass
            .has_gap
            .then(|| Problem::cluster(Reason::IncompleteView, "cannot list budgets"));
        Workloads {
            pods: self.show_pods(is_stale),
            daemon_sets: daemons
                .map(|app| Pod { shape: app.shape.clone(), ..Pod::default() })
                .collect(),
            controllers: controllers.collect(),
            deployments: self.show_deployments(),
            priorities: self.show_priorities(),
            budgets: budgets.collect(),
            own_pod: self.pass.host.map(|_| format!("{NAMESPACE}/{OWN_POD}")),
            storage: self.show_storage(),
            gaps: gap.into_iter().collect(),
            ..Workloads::default()
        }
    }

    fn show_storage(&self) -> Storage {
        let mut storage = Storage::default();
        for app in &self.apps {
            let Some(machine) = &app.only_on else { continue };
            let term = NodeTerm {
                labels: Selector::from_labels([(DISK_LABEL.into(), machine.clone())]),
                name: vec![],
            };
            let claim = Some(format!("{NAMESPACE}/{}", app.name));
            let volume = Volume {
                node_affinity: Some(NodeAffinity(vec![term])),
                claim,
                ..Volume::default()
            };
            storage.volumes.insert(app.name.clone(), volume);
            let claim = Pvc { binding: Binding::Bound(app.name.clone()), ..Pvc::default() };
            storage.claims.entry(NAMESPACE.into()).or_default().insert(app.name.clone(), claim);
        }
        storage
    }

    /// Machines are matched to the nodes that the pass has read, which may be out of date.
    pub fn show_group(&self, g: usize, nodes: &[Node]) -> model::NodeGroup {
        let group = &self.groups[g];
        let is_listed = |machine: &&Machine| match machine.life {
            _ if machine.group != g => false,
            Phase::Gone { .. } => false,
            Phase::Running => true,
            _ => group.kind != Kind::Pool,
        };
        let listed = self.machines.iter().filter(is_listed);
        let busy = (self.now < group.busy_until).then(|| Why::new(Reason::Rollout, "it is busy"));
        model::NodeGroup {
            id: group.name.clone(),
            revision: format!("{}/{}", group.revision, group.etag),
            min: group.min,
            max: group.max,
            target_size: group.target_size,
            instances: listed.map(|machine| instance(machine, group.kind, nodes)).collect(),
            removal_method: match group.kind {
                Kind::ScaleSet => RemovalMethod::DeleteById,
                _ => RemovalMethod::MarkAndLower,
            },
            deleting_holds_replica: group.kind == Kind::Deployment,
            deleting_outlasts_size: group.kind == Kind::Deployment,
            template_spec: NodeTemplateSpec {
                capacity: group.node_size(),
                labels: group.labels(),
                taints: Some(group.taint.iter().cloned().collect()),
                ..NodeTemplateSpec::default()
            },
            hold: (self.now < group.paused_until).then(|| Why::new(Reason::Paused, "it is paused")),
            scale_down_block: if group.kind == Kind::ScaleSet { None } else { busy.clone() },
            deletion_wait: if group.kind == Kind::ScaleSet { busy } else { None },
            state: group.state.clone(),
            ..model::NodeGroup::default()
        }
    }

    fn show_pod(&self, task: &Task) -> Option<Pod> {
        let placement = match task.host {
            Some(host) => Placement::Bound(self.machine(host)?.name.clone()),
            None => Placement::Unschedulable,
        };
        let (app, uid) = (&self.apps[task.app], task.id.to_string());
        Some(Pod {
            name: [&app.name, "-", &uid].concat(),
            uid,
            created: task.created,
            placement,
            deletion_timestamp: task.deletion_timestamp,
            claims: app.only_on.iter().map(|_| app.name.clone()).collect(),
            generated_claims: None,
            health: if self.has_started(task) { PodHealth::Ready } else { PodHealth::Unready },
            shape: self.shape_of(task),
        })
    }

    fn own_pod(&self) -> Option<Pod> {
        let placement = Placement::Bound(self.machine(self.pass.host?)?.name.clone());
        let shape = PodShape {
            namespace: NAMESPACE.into(),
            owner: Some(Owner { kind: "Job".into(), name: OWN_POD.into() }),
            requests: Resources { milli_cpu: OWN_MILLI_CPU, ..Resources::default() },
            ..PodShape::default()
        };
        let (name, uid) = (OWN_POD.into(), OWN_POD.into());
        Some(Pod {
            name,
            uid,
            created: self.pass.began,
            placement,
            shape: Arc::new(shape),
            ..Pod::default()
        })
    }
}

fn instance(machine: &Machine, kind: Kind, nodes: &[Node]) -> Instance {
    let has_node = nodes.iter().any(|node| node.name == machine.name);
    Instance {
        id: machine.name.clone(),
        revision: machine.revision.to_string(),
        node: has_node.then(|| machine.name.clone()),
        // A scale set gives each VM's computer name.
        node_name: (!has_node && kind == Kind::ScaleSet).then(|| machine.name.clone()),
        created: (kind != Kind::Pool).then_some(machine.created),
        phase: match machine.life {
            Phase::Failed => {
                InstancePhase::Failed { code: "OutOfStock".into(), message: "no capacity".into() }
            }
            Phase::Deleting { .. } => InstancePhase::Deleting,
            _ => InstancePhase::Live,
        },
        joined: match (kind, machine.joined) {
            (Kind::Deployment, None) => Joined::Never,
            (Kind::Deployment, Some(_)) => Joined::Yes,
            (Kind::Pool, _) if machine.node.is_none() => Joined::Yes,
            _ => Joined::Unknown,
        },
        anonymous: kind == Kind::Pool,
        mark: machine.mark,
        ..Instance::default()
    }
}
