//! The cluster, provider and clock that a pass runs on, with a fault possible at every request.

use std::cell::RefCell;

use async_trait::async_trait;
use autoscale::kube::capacity::Wanted;
use autoscale::kube::{Cluster, Freshness, VolumeLimits};
use autoscale::model::{
    Change, DeletionMark, Format, GroupState, Inventory, Node, NodeGroup, Pod, PodRef, Problem,
    Reason, Release, Span, StatusUpdate, Timestamp, Workloads,
};
use autoscale::provider::Provider;
use autoscale::provider::azure::size_rules::ScaleUpProgress;
use autoscale::runtime::clock::{Clock, let_others_run};
use autoscale::runtime::failure::{FailureKind, Fallible};

use super::faults::Fault;
use super::world::{Kind, World};
use super::writes::{Write, failure};

/// The default `--timeout`, less what the real pass keeps back.
const DEADLINE: Span = Span::seconds(47);
const LAST_WAIT: Span = Span::seconds(42);

pub struct Requests(pub RefCell<World>);

impl World {
    /// A dead pass is left to run on, as none of its requests goes anywhere.
    pub fn begin_request(&mut self) -> Fallible<()> {
        if self.pass.is_dead || self.now - self.pass.began >= DEADLINE {
            return failure(FailureKind::NotSent);
        }
        self.use_lock("made a request");
        self.step += 1;
        if self.strikes(Fault::Interleaving) {
            self.inject_faults(8);
            self.advance_to(self.now + Span::seconds(1));
        }
        if self.strikes(Fault::SlowRequest) {
            let time = self.within(10);
            self.advance_to(time);
        }
        Ok(())
    }

    fn begin_read(&mut self) -> Fallible<()> {
        self.begin_request()?;
        if self.strikes(Fault::ThrottledRead) {
            return failure(FailureKind::Throttled);
        }
        if self.strikes(Fault::FailedRead) { failure(FailureKind::OutcomeUnknown) } else { Ok(()) }
    }

    fn read_group(&mut self, g: usize, nodes: &[Node]) -> (NodeGroup, ScaleUpProgress) {
        let mut group = self.show_group(g, nodes);
        let is_on_azure = self.groups[g].kind == Kind::ScaleSet;
        let growth =
            if is_on_azure { self.read_scale_set(g, &mut group) } else { ScaleUpProgress::AsShown };
        (group, growth)
    }

    fn find_group(&self, id: &str) -> usize {
        self.groups.iter().position(|group| group.name == id).unwrap()
    }

    /// The requests that the real providers make, in their order.
    fn change_group(
        &mut self,
        read: &NodeGroup,
        change: &Change,
        state: &GroupState,
    ) -> Fallible<String> {
        let group = self.find_group(&read.id);
        let (revision, etag) = read.revision.split_once('/').unwrap();
        let (revision, etag): (u32, u32) = (revision.parse().unwrap(), etag.parse().unwrap());
        let notes = self.groups[group].scale_set.current_notes();
        let store = |size, victims| Write::Store {
            group,
            revision,
            state: state.encode(),
            size,
            victims,
            notes,
        };
        let victims = change.instances().to_vec();
        let changes_size = change.size_after(read.target_size) != read.target_size;
        let next_revision = revision + u32::from(changes_size || read.state.valid() != Some(state));
        let named = change
            .instances()
            .iter()
            .filter_map(|id| read.instance(id))
            .filter(|instance| !instance.anonymous);
        let named = named.map(|instance| {
            (instance.id.clone(), instance.revision.parse().unwrap(), instance.mark)
        });
        let unless_gone = |answer| autoscale::runtime::failure::optional(answer).map(drop);
        match (self.groups[group].kind, change) {
            (Kind::ScaleSet, Change::Remember) => {
                return Ok(format!("{}/{etag}", self.store(group, revision, state, notes)?));
            }
            (Kind::ScaleSet, Change::Increase { to }) => {
                return Ok(format!(
                    "{}/{}",
                    self.grow_scale_set(group, (revision, etag), *to, state)?,
                    etag + 1
                ));
            }
            (Kind::ScaleSet, _) => {
                let revision = self.store_intent(group, revision, state, None)?;
                self.submit(Write::DeleteById { group, victims })?;
                return Ok(format!("{revision}/{etag}"));
            }
            (_, Change::Remember) => self.submit(store(None, Vec::new()))?,
            (_, Change::Increase { to }) => self.submit(store(Some(*to), Vec::new()))?,
            (_, Change::Decrease { to, .. }) => {
                for (name, revision, _) in
                    named.filter(|(.., mark)| *mark != Some(DeletionMark::Foreign))
                {
                    self.submit(Write::MarkMachine {
                        group,
                        name,
                        revision,
                        mark: Some(DeletionMark::Ours),
                    })?;
                }
                self.submit(store(Some(*to), victims))?;
            }
            (_, Change::Unmark { .. }) => {
                for (name, revision, _) in
                    named.filter(|(.., mark)| *mark == Some(DeletionMark::Ours))
                {
                    unless_gone(self.submit(Write::MarkMachine {
                        group,
                        name,
                        revision,
                        mark: None,
                    }))?;
                }
                return Ok(read.revision.clone());
            }
            (_, Change::Replace { .. }) => {
                self.submit(store(None, Vec::new()))?;
                for (name, revision, _) in named {
                    unless_gone(self.submit(Write::DeleteMachine { group, name, revision }))?;
                }
            }
        }
        Ok(format!("{next_revision}/{etag}"))
    }
}

impl Requests {
    pub fn read<T>(&self, show: impl FnOnce(&mut World) -> Fallible<T>) -> Fallible<T> {
        let mut world = self.0.borrow_mut();
        world.begin_read()?;
        show(&mut world)
    }
}

#[async_trait(?Send)]
impl Cluster for Requests {
    async fn nodes(&self) -> Fallible<Vec<Node>> {
        self.read(|world| {
            world.note_nodes_read();
            world.note_room_for_own_pod();
            Ok(world.show_nodes())
        })
    }

    async fn workloads(&self) -> Fallible<(Workloads, VolumeLimits)> {
        self.read(|world| Ok((world.show_workloads(), VolumeLimits::new())))
    }

    async fn add_capacity_objects(&self, _: Wanted, _: &mut Workloads) {}

    async fn write_status(&self, _: &StatusUpdate) -> Fallible<()> {
        unreachable!("no seed has a request or a buffer")
    }

    async fn node(&self, name: &str) -> Fallible<Node> {
        self.read(|world| {
            world
                .position(name)
                .and_then(|m| world.machines[m].node.clone())
                .map_or(failure(FailureKind::NotFound), Ok)
        })
    }

    async fn pods_on(&self, nodes: &[&str], freshness: Freshness) -> Fallible<Vec<Pod>> {
        self.read(|world| {
            let is_stale = freshness == Freshness::Cached && world.strikes(Fault::StaleRead);
            let mut pods = world.show_pods(is_stale);
            pods.retain(|pod| pod.node().is_some_and(|node| nodes.contains(&node)));
            Ok(pods)
        })
    }

    async fn write_marks(&self, node: &Node) -> Fallible<Node> {
        self.0.borrow_mut().note_marks_sent(node);
        self.0.borrow_mut().submit(Write::Marks(Box::new(node.clone())))?;
        Ok(Node {
            resource_version: (node.resource_version.parse::<u32>().unwrap() + 1).to_string(),
            ..node.clone()
        })
    }

    async fn evict(&self, pod: &PodRef, grace: Span) -> Fallible<()> {
        let task = pod.uid.parse().expect("a pass must not evict its own pod");
        self.0.borrow_mut().submit(Write::Evict { task, grace })
    }

    async fn try_evict(&self, _: &PodRef, _: Span) -> Fallible<()> {
        self.read(|_| Ok(()))
    }

    async fn release_pod(&self, pod: &PodRef, release: &Release) -> Fallible<()> {
        self.0
            .borrow_mut()
            .submit(Write::Release { task: pod.uid.parse().unwrap(), since: Some(release.since) })
    }

    async fn restore_pod(&self, pod: &PodRef, _: &Release) -> Fallible<()> {
        self.0.borrow_mut().submit(Write::Release { task: pod.uid.parse().unwrap(), since: None })
    }
}

#[async_trait(?Send)]
impl Provider for Requests {
    async fn observe(&self, nodes: &[Node]) -> Fallible<Inventory> {
        self.read(|world| {
            world.note_room_for_own_pod();
            world.note_groups_read();
            let mut inventory = Inventory::default();
            for g in 0..world.groups.len() {
                let group = &mut world.groups[g];
                group.was_read = group.unreadable_until <= world.now;
                group.unseen_rise = 0;
                world.groups[g].seen_coming = world.on_their_way(g);
                world.groups[g].seen_deleting = world.deleting(g);
                let group = &world.groups[g];
                if group.was_read {
                    inventory.groups.push(world.read_group(g, nodes).0);
                } else {
                    inventory.unreadable.push(Problem::group(
                        &group.name,
                        Reason::GroupUnreadable,
                        "down",
                    ));
                }
            }
            Ok(inventory)
        })
    }

    async fn refresh(&self, id: &str, nodes: &[Node]) -> Fallible<NodeGroup> {
        self.read(|world| match world.find_group(id) {
            g if world.now < world.groups[g].unreadable_until => {
                failure(FailureKind::OutcomeUnknown)
            }
            g => match world.read_group(g, nodes) {
                (_, ScaleUpProgress::Unseen { doubt: Some(_), .. }) => {
                    failure(FailureKind::OutcomeUnknown)
                }
                (group, _) => Ok(group),
            },
        })
    }

    async fn write(
        &self,
        group: &NodeGroup,
        change: &Change,
        state: &GroupState,
    ) -> Fallible<String> {
        self.0.borrow_mut().change_group(group, change, state)
    }
}

#[async_trait(?Send)]
impl Clock for Requests {
    fn now(&self) -> Timestamp {
        self.0.borrow().now
    }

    fn time_to_spare(&self) -> Span {
        let world = self.0.borrow();
        if world.pass.is_dead {
            Span::ZERO
        } else {
            ((world.pass.began + LAST_WAIT) - world.now).max(Span::ZERO)
        }
    }

    async fn sleep(&self, span: Span) {
        let until = self.now() + span;
        let_others_run().await;
        let mut world = self.0.borrow_mut();
        (world.pass.is_running, world.pass.is_waiting) = (false, true);
        if span > Span::seconds(1) || world.strikes(Fault::Interleaving) {
            world.inject_faults(2);
        }
        world.advance_to(until);
        world.step += 1;
        (world.pass.is_running, world.pass.is_waiting) = (true, false);
        world.pass.woke = world.step;
    }
}
