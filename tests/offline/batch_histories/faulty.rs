//! Stands between the pass and its world: fails requests, kills passes, and has each write judged.

use std::cell::{Cell, RefCell};

use async_trait::async_trait;
use autoscale::kube::capacity::Wanted;
use autoscale::kube::installation::UpstreamAutoscaler;
use autoscale::kube::lease::Turn;
use autoscale::kube::{Cluster, Freshness, VolumeLimits};
use autoscale::model::*;
use autoscale::pass::{Coordinator, PassNotes};
use autoscale::provider::Provider;
use autoscale::publish::cluster::Published;
use autoscale::publish::events::Event;
use autoscale::report::Report;
use autoscale::runtime::clock::Clock;
use autoscale::runtime::failure::{Failure, FailureKind, Fallible};
use fastrand::Rng;

use super::judge::{Truth, Verdict};

const TIME_TO_WAIT: Span = Span::seconds(42);
/// One request in so many meets each kind of fault.
const FAULT_RATE: u32 = 25;

#[derive(Clone, Copy, PartialEq)]
enum PassState {
    Calm,
    InStorm,
    Killed,
}

pub struct Faulty<W> {
    world: W,
    rng: RefCell<Rng>,
    state: Cell<PassState>,
    began: Cell<Timestamp>,
    last_pass: RefCell<Option<PassRecord>>,
    pub violation: Cell<Option<String>>,
}

fn failure<T>(kind: FailureKind) -> Fallible<T> {
    Err(Failure::new(kind, "injected fault"))
}

impl<W: Cluster + Provider + Clock> Faulty<W> {
    pub fn new(world: W, seed: u64) -> Self {
        Self {
            world,
            rng: Rng::with_seed(!seed).into(),
            state: PassState::Calm.into(),
            began: Cell::default(),
            last_pass: RefCell::default(),
            violation: Cell::default(),
        }
    }

    pub async fn begin_pass(&self, time: Timestamp, is_storm: bool) {
        self.world.sleep(time - self.world.now()).await;
        self.began.set(self.world.now());
        self.state.set(if is_storm { PassState::InStorm } else { PassState::Calm });
    }

    pub async fn truth(&self) -> Truth {
        let nodes = self.world.nodes().await.unwrap();
        let groups = self.world.observe(&nodes).await.unwrap().groups;
        Truth { nodes, groups, workloads: self.world.workloads().await.unwrap().0 }
    }

    fn strikes(&self) -> bool {
        self.state.get() == PassState::InStorm && self.rng.borrow_mut().u32(..FAULT_RATE) == 0
    }

    fn send(&self) -> Fallible<()> {
        if self.state.get() == PassState::Killed {
            return failure(FailureKind::NotSent);
        }
        if self.strikes() { failure(FailureKind::OutcomeUnknown) } else { Ok(()) }
    }

    async fn write_judged<T>(
        &self,
        judge: impl FnOnce(Truth) -> Verdict,
        write: impl Future<Output = Fallible<T>>,
    ) -> Fallible<T> {
        if self.strikes() {
            self.state.set(PassState::Killed);
        }
        self.send()?;
        let verdict = judge(self.truth().await);
        let answer = write.await?;
        self.violation.set(self.violation.take().or(verdict.err()));
        if self.strikes() { failure(FailureKind::OutcomeUnknown) } else { Ok(answer) }
    }
}

#[async_trait(?Send)]
impl<W: Cluster + Provider + Clock> Cluster for Faulty<W> {
    async fn nodes(&self) -> Fallible<Vec<Node>> {
        self.send()?;
        self.world.nodes().await
    }

    async fn workloads(&self) -> Fallible<(Workloads, VolumeLimits)> {
        self.send()?;
        self.world.workloads().await
    }

    async fn add_capacity_objects(&self, _: Wanted, workloads: &mut Workloads) {
        if self.send().is_err() {
            workloads.capacity.requests.clear();
            workloads.capacity.buffers.clear();
            workloads.gaps.push(Problem::cluster(Reason::IncompleteView, "injected fault"));
        }
    }

    async fn write_status(&self, update: &StatusUpdate) -> Fallible<()> {
        self.write_judged(|truth| truth.check_status(update), self.world.write_status(update)).await
    }

    async fn node(&self, name: &str) -> Fallible<Node> {
        self.send()?;
        self.world.node(name).await
    }

    async fn pods_on(&self, nodes: &[&str], freshness: Freshness) -> Fallible<Vec<Pod>> {
        self.send()?;
        self.world.pods_on(nodes, freshness).await
    }

    async fn write_marks(&self, node: &Node) -> Fallible<Node> {
        self.write_judged(|truth| truth.check_marks(node), self.world.write_marks(node)).await
    }

    async fn evict(&self, pod: &PodRef, grace: Span) -> Fallible<()> {
        self.write_judged(|_| Ok(()), self.world.evict(pod, grace)).await
    }

    async fn try_evict(&self, _: &PodRef, _: Span) -> Fallible<()> {
        self.send()
    }

    async fn release_pod(&self, _: &PodRef, _: &Release) -> Fallible<()> {
        unreachable!("no seed has --drain-surge")
    }

    async fn restore_pod(&self, _: &PodRef, _: &Release) -> Fallible<()> {
        unreachable!("no seed has --drain-surge")
    }
}

#[async_trait(?Send)]
impl<W: Cluster + Provider + Clock> Provider for Faulty<W> {
    async fn observe(&self, nodes: &[Node]) -> Fallible<Inventory> {
        self.send()?;
        self.world.observe(nodes).await
    }

    async fn refresh(&self, id: &str, nodes: &[Node]) -> Fallible<NodeGroup> {
        self.send()?;
        self.world.refresh(id, nodes).await
    }

    async fn write(
        &self,
        group: &NodeGroup,
        change: &Change,
        state: &GroupState,
    ) -> Fallible<String> {
        let write = self.world.write(group, change, state);
        self.write_judged(|truth| truth.check_change(group, change), write).await
    }
}

#[async_trait(?Send)]
impl<W: Cluster + Provider + Clock> Coordinator for Faulty<W> {
    async fn upstream_autoscaler(&self) -> Fallible<Option<UpstreamAutoscaler>> {
        Ok(None)
    }

    async fn try_lock(&self) -> Fallible<Turn> {
        self.send()?;
        Ok(Turn::Ours { last_pass: self.last_pass.borrow().clone() })
    }

    async fn publish(&self, _: &[Event], _: Option<&Report>) -> Published {
        Published::default()
    }

    async fn unlock(&self, notes: Option<PassNotes>) -> Fallible<()> {
        self.send()?;
        if let Some(record) = notes.and_then(|notes| notes.record) {
            self.last_pass.replace(Some(record));
        }
        Ok(())
    }
}

#[async_trait(?Send)]
impl<W: Clock> Clock for Faulty<W> {
    fn now(&self) -> Timestamp {
        self.world.now()
    }

    fn time_to_spare(&self) -> Span {
        (self.began.get() + TIME_TO_WAIT) - self.now()
    }

    async fn sleep(&self, span: Span) {
        self.world.sleep(span).await;
    }
}
