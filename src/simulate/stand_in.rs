//! Shows the simulated world through the same interfaces as the real one.

use std::cell::RefCell;

use async_trait::async_trait;

use super::capacity;
use super::replay::Recorded;
use super::scenario::FaultKind;
use super::world::World;
use crate::kube::capacity::Wanted;
use crate::kube::installation::UpstreamAutoscaler;
use crate::kube::lease::Turn;
use crate::kube::{Cluster, Freshness, VolumeLimits};
use crate::model::{
    Change, GroupState, Inventory, Node, NodeGroup, PassRecord, Pod, PodRef, Problem, Quota,
    Reason, Release, Span, StatusUpdate, Timestamp, Workloads,
};
use crate::pass::{Coordinator, PassNotes};
use crate::provider::Provider;
use crate::publish::cluster::Published;
use crate::publish::events::Event;
use crate::report::Report;
use crate::runtime::clock::{Clock, let_others_run};
use crate::runtime::context::WRAP_UP;
use crate::runtime::failure::{Failure, FailureKind, Fallible};

pub(super) struct StandIn<'a> {
    pub world: RefCell<World<'a>>,
    pub last_pass: RefCell<Option<PassRecord>>,
    pub timeout: Span,
}

fn missing(name: &str) -> Failure {
    Failure::new(FailureKind::NotFound, format!("{name} does not exist"))
}

fn conflict(name: &str) -> Failure {
    Failure::new(FailureKind::Conflict, format!("{name} has changed"))
}

#[async_trait(?Send)]
impl Cluster for StandIn<'_> {
    async fn nodes(&self) -> Fallible<Vec<Node>> {
        Ok(self.world.borrow().nodes.values().cloned().collect())
    }

    async fn workloads(&self) -> Fallible<(Workloads, VolumeLimits)> {
        let world = self.world.borrow();
        let limits =
            world.nodes.values().map(|node| (node.name.clone(), node.volume_limits.clone()));
        Ok((world.objects.clone(), limits.collect()))
    }

    /// They are among the workloads already.
    async fn add_capacity_objects(&self, _: Wanted, _: &mut Workloads) {}

    async fn write_status(&self, update: &StatusUpdate) -> Fallible<()> {
        capacity::write_status(&mut self.world.borrow_mut().objects.capacity, update);
        Ok(())
    }

    async fn node(&self, name: &str) -> Fallible<Node> {
        self.world.borrow().nodes.get(name).cloned().ok_or_else(|| missing(name))
    }

    async fn pods_on(&self, nodes: &[&str], _: Freshness) -> Fallible<Vec<Pod>> {
        Ok(self
            .world
            .borrow()
            .objects
            .pods
            .iter()
            .filter(|pod| pod.node().is_some_and(|node| nodes.contains(&node)))
            .cloned()
            .collect())
    }

    async fn write_marks(&self, node: &Node) -> Fallible<Node> {
        let mut world = self.world.borrow_mut();
        let revision = world.next_serial();
        let stored = world.nodes.get_mut(&node.name).ok_or_else(|| missing(&node.name))?;
        if stored.resource_version != node.resource_version {
            return Err(conflict(&node.name));
        }
        *stored = Node { resource_version: revision, condition: stored.condition, ..node.clone() };
        Ok(stored.clone())
    }

    async fn evict(&self, pod: &PodRef, grace: Span) -> Fallible<()> {
        let mut world = self.world.borrow_mut();
        if world.recorded.is_some() {
            world.evict_recorded(pod, grace)
        } else {
            world.evict(pod, grace)
        }
    }

    /// A scenario has no policy that could deny it.
    async fn try_evict(&self, _: &PodRef, _: Span) -> Fallible<()> {
        Ok(())
    }

    async fn release_pod(&self, pod: &PodRef, release: &Release) -> Fallible<()> {
        let mut world = self.world.borrow_mut();
        if world.recorded.is_some() {
            world.release_recorded(pod, release)
        } else {
            world.set_release(pod, Some(release))
        }
    }

    async fn restore_pod(&self, pod: &PodRef, release: &Release) -> Fallible<()> {
        let mut world = self.world.borrow_mut();
        if world.recorded.is_some() {
            world.restore_recorded(pod, release)
        } else {
            world.set_release(pod, None)
        }
    }
}

#[async_trait(?Send)]
impl Provider for StandIn<'_> {
    async fn observe(&self, nodes: &[Node]) -> Fallible<Inventory> {
        let scenario = self.world.borrow().scenario;
        let mut inventory =
            self.world.borrow().recorded.as_ref().map(Recorded::inventory).unwrap_or_default();
        for spec in &scenario.groups {
            match self.refresh(&spec.name, nodes).await {
                Ok(group) => inventory.groups.push(group),
                Err(failure) => inventory.unreadable.push(Problem::group(
                    &spec.name,
                    Reason::GroupUnreadable,
                    failure.message,
                )),
            }
        }
        Ok(inventory)
    }

    async fn quotas(&self) -> Fallible<Vec<Quota>> {
        Ok(self.world.borrow().quotas())
    }

    async fn refresh(&self, id: &str, _: &[Node]) -> Fallible<NodeGroup> {
        let world = self.world.borrow();
        if world.fault(FaultKind::Unreadable, id).is_some() {
            return Err(Failure::new(
                FailureKind::NotFound,
                "its size cannot be read: the cloud has no scale set behind it",
            ));
        }
        world
            .groups
            .iter()
            .find(|group| group.spec.name == id)
            .map(|group| group.describe())
            .ok_or_else(|| missing(id))
    }

    async fn write(
        &self,
        read: &NodeGroup,
        change: &Change,
        state: &GroupState,
    ) -> Fallible<String> {
        let mut world = self.world.borrow_mut();
        if world.fault(FaultKind::RefusesWrites, &read.id).is_some() {
            return Err(Failure::new(FailureKind::Refused, "the cloud refuses the write"));
        }
        let now = world.now;
        let group = world
            .groups
            .iter_mut()
            .find(|group| group.spec.name == read.id)
            .ok_or_else(|| missing(&read.id))?;
        if group.revision.to_string() != read.revision {
            return Err(conflict(&read.id));
        }
        group.apply(change, state, now);
        let revision = group.revision.to_string();
        world.run_cloud();
        Ok(revision)
    }
}

/// A scenario has one autoscaler, whose passes never overlap.
#[async_trait(?Send)]
impl Coordinator for StandIn<'_> {
    async fn upstream_autoscaler(&self) -> Fallible<Option<UpstreamAutoscaler>> {
        Ok(None)
    }

    async fn try_lock(&self) -> Fallible<Turn> {
        Ok(Turn::Ours { last_pass: self.last_pass.borrow().clone() })
    }

    /// The timeline shows the report, which holds all that the Events say.
    async fn publish(&self, _: &[Event], _: Option<&Report>) -> Published {
        Published::default()
    }

    async fn unlock(&self, notes: Option<PassNotes>) -> Fallible<()> {
        if let Some(record) = notes.and_then(|notes| notes.record) {
            self.last_pass.replace(Some(record));
        }
        Ok(())
    }
}

#[async_trait(?Send)]
impl Clock for StandIn<'_> {
    fn now(&self) -> Timestamp {
        self.world.borrow().now
    }

    /// The real pass keeps as much back for its last writes, where reading takes no time.
    fn time_to_spare(&self) -> Span {
        let timeout = self.timeout.to_duration();
        let to_wait = timeout - WRAP_UP.min(timeout / 5) - timeout / 10;
        let world = self.world.borrow();
        (world.pass_began + Span::seconds(to_wait.as_secs() as i64)) - world.now
    }

    async fn sleep(&self, span: Span) {
        let until = self.now() + span;
        let_others_run().await;
        self.world.borrow_mut().advance_to(until);
    }
}
