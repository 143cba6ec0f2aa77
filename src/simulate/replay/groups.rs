//! A snapshot's groups and machines in the simulated cloud.

use super::AddedGroups;
use crate::model::{
    DeletionMark, DevicePool, Instance, InstancePhase, Joined, Node, NodeCondition, NodeGroup,
    Placement, Pod, PodHealth, Quota, Reason, Snapshot, Why, Workloads, ZONE_LABEL,
};
use crate::plan::state::{ClusterState, NodeTemplate};
use crate::plan::{NodeReadiness, Overrides};
use crate::settings::Settings;
use crate::simulate::cloud::{DELETION_TIME, Machine};
use crate::simulate::scenario::{GroupKind, GroupSpec, MOST_NODES, usual_boot_time};
use crate::simulate::world::World;

pub(in crate::simulate) struct RecordedGroup {
    pub group: NodeGroup,
    /// The node that the planner expects of it. Without one, no new machine joins.
    pub template: Option<NodeTemplate>,
    /// Its nodes that have registered, and are not ready yet.
    starting: Vec<String>,
}

/// Describes each of the snapshot's groups to the simulated cloud.
pub(super) fn take_over(
    snapshot: &Snapshot,
    settings: &Settings,
    added: &AddedGroups,
) -> Vec<(GroupSpec, RecordedGroup)> {
    let overrides = Overrides::default();
    let mut state = ClusterState::build(snapshot, settings, &overrides);
    let templates = std::mem::take(&mut state.templates);
    let groups = state.groups.iter().zip(templates).map(|(status, template)| {
        let (group, template) = (status.group, template.ok());
        let zones = template.iter().flat_map(|it| &it.zones).map(|(zone, _)| zone.clone());
        let spec = GroupSpec {
            name: group.id.clone(),
            kind: kind_of(group),
            size: Some(group.target_size),
            zones: zones.collect(),
            boot_time: added.spec(&group.id).map_or(usual_boot_time(), |spec| spec.boot_time),
            ..GroupSpec::default()
        };
        let starting = state.members(status).filter(|it| it.readiness == NodeReadiness::Starting);
        let starting = starting.map(|member| member.node.name.clone()).collect();
        (spec, RecordedGroup { group: group.clone(), template, starting })
    });
    groups.collect()
}

fn kind_of(group: &NodeGroup) -> GroupKind {
    if group.capabilities().deletes_by_id {
        GroupKind::ScaleSet
    } else if group.instances.iter().any(|instance| instance.anonymous) {
        GroupKind::MachinePool
    } else {
        GroupKind::MachineDeployment
    }
}

impl RecordedGroup {
    /// The snapshot's group, with what the simulated cloud has changed.
    pub fn describe(&self, now: NodeGroup) -> NodeGroup {
        // The simulated cloud has always caught up, and fails no request.
        let lasting = |why: &Option<Why>| {
            why.clone().filter(|why| !matches!(why.reason, Reason::Settling | Reason::Throttled))
        };
        let then = &self.group;
        NodeGroup {
            revision: now.revision,
            max: then.max.min(MOST_NODES),
            target_size: now.target_size,
            instances: now.instances,
            state: now.state,
            hold: lasting(&then.hold),
            scale_up_block: lasting(&then.scale_up_block),
            scale_down_block: lasting(&then.scale_down_block),
            deletion_wait: lasting(&then.deletion_wait).or(now.deletion_wait),
            scale_up_failure: None,
            removal_failure: None,
            removal_is_running: false,
            ..then.clone()
        }
    }

    /// The same for one of its machines.
    pub fn instance(then: &Instance, now: Instance) -> Instance {
        let is_deleting = now.phase == InstancePhase::Deleting;
        Instance {
            phase: if is_deleting { now.phase } else { then.phase.clone() },
            joined: if now.node.is_some() && then.joined == Joined::Never {
                Joined::Yes
            } else {
                then.joined
            },
            node: now.node,
            mark: then.mark.filter(|mark| *mark == DeletionMark::Foreign).or(now.mark),
            ..then.clone()
        }
    }

    pub fn node_of(&self, machine: &Machine) -> Option<Node> {
        let mut node = self.template.as_ref()?.instantiate(0, machine.zone.as_deref());
        for value in node.labels.values_mut().filter(|value| **value == node.name) {
            value.clone_from(&machine.name);
        }
        // A template counts its devices there, and no real node does.
        node.capacity.extended.retain(|name, _| node.allocatable.get(name) > 0);
        Some(Node { name: machine.name.clone(), ..node })
    }
}

impl World<'_> {
    pub(super) fn adopt_group(&mut self, g: usize, recorded: RecordedGroup, settings: &Settings) {
        let provision_time = settings.for_group(&recorded.group).provision_time;
        let machines = recorded.group.instances.iter().map(|instance| {
            let node = instance.node.as_ref().and_then(|name| self.nodes.get(name));
            let created = instance.created.or(node.map(|node| node.created)).unwrap_or(self.now);
            Machine {
                name: instance.node.clone().unwrap_or_else(|| format!("{}+", instance.id)),
                created,
                zone: node.and_then(|node| node.labels.get(ZONE_LABEL)).cloned(),
                has_joined: instance.node.is_some(),
                can_join: recorded.template.is_some()
                    && instance.phase == InstancePhase::Live
                    && instance.joined != Joined::Yes
                    && instance.provisioning_error.is_none()
                    && self.now - created < provision_time,
                is_marked: instance.mark.is_some(),
                gone_at: (instance.phase == InstancePhase::Deleting)
                    .then_some(self.now + DELETION_TIME),
                recorded: Some(instance.clone()),
            }
        });
        let mut machines: Vec<Machine> = machines.collect();
        machines.sort_by_key(|machine| machine.created);
        if let Some(template) = &recorded.template {
            for name in &recorded.starting {
                self.finish_starting(name, template);
            }
        }
        let group = &mut self.groups[g];
        (group.machines, group.state) = (machines, recorded.group.state.clone());
        group.recorded = Some(recorded);
    }

    fn finish_starting(&mut self, name: &str, template: &NodeTemplate) {
        let Some(node) = self.nodes.get_mut(name) else { return };
        node.condition = NodeCondition::Ready;
        node.taints.clone_from(&template.node.taints);
        node.allocatable.raise_to(&template.node.allocatable);
        publish_devices(&mut self.objects, name, template);
    }

    /// Gives nodes that have just joined their devices, and their DaemonSet and static pods.
    pub(in crate::simulate) fn equip(&mut self, g: usize, nodes: &[String]) {
        let recorded = self.groups[g].recorded.as_ref();
        let Some(template) = recorded.and_then(|it| it.template.as_ref()) else { return };
        for node in nodes {
            publish_devices(&mut self.objects, node, template);
            let daemons = template.all_pods().zip(1..).map(|(pod, number)| Pod {
                name: format!("{}+{node}", pod.name),
                uid: format!("{node}+{number}"),
                created: self.now,
                placement: Placement::Bound(node.clone()),
                health: PodHealth::Ready,
                shape: pod.shape.clone(),
                ..Pod::default()
            });
            self.objects.pods.extend(daemons);
        }
        if !nodes.is_empty() {
            self.note_change();
        }
    }

    /// The snapshot's quotas, less what the groups have grown by since.
    pub(in crate::simulate) fn quotas(&self) -> Vec<Quota> {
        let mut quotas: Vec<Quota> =
            self.recorded.iter().flat_map(|it| &it.inventory.quotas).cloned().collect();
        for group in &self.groups {
            let Some(recorded) = &group.recorded else { continue };
            let growth = i64::from(group.target) - i64::from(recorded.group.target_size);
            for quota in &mut quotas {
                let cost = quota.costs.get(&group.spec.name).unwrap_or(&0);
                quota.left = quota.left.saturating_sub(cost.saturating_mul(growth));
            }
        }
        quotas
    }
}

fn publish_devices(workloads: &mut Workloads, node: &str, template: &NodeTemplate) {
    let Some(objects) = &mut workloads.devices else { return };
    if !template.devices.is_empty() {
        // Claims tell pools apart by their names.
        let pools = template
            .devices
            .iter()
            .zip(1..)
            .map(|(pool, number)| DevicePool { name: format!("{node}+{number}"), ..pool.clone() });
        objects.local_pools.entry(node.to_owned()).or_insert_with(|| pools.collect());
    }
}
