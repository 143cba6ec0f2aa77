//! Runs one pass at a time on a scenario's cluster.

use std::cell::{Cell, RefCell};

use async_trait::async_trait;
use autoscale::apply::Environment;
use autoscale::kube::Cluster;
use autoscale::kube::installation::UpstreamAutoscaler;
use autoscale::kube::lease::Turn;
use autoscale::model::{Levers, PassRecord, Reason, Span, Timestamp, Why};
use autoscale::pass::{Coordinator, Pass, PassNotes};
use autoscale::provider::Provider;
use autoscale::publish::cluster::Published;
use autoscale::publish::events::Event;
use autoscale::report::{ActionKind, Outcome, Report};
use autoscale::runtime::clock::Clock;
use autoscale::runtime::context::PassContext;
use autoscale::runtime::failure::Fallible;
use autoscale::settings::{Layers, Settings};
use autoscale::simulate::{Scenario, idle_world};

/// How long a pass may wait in all.
const TIME_TO_WAIT: Span = Span::seconds(42);

pub trait World: Provider + Cluster + Clock {}
impl<T: Provider + Cluster + Clock> World for T {}

pub struct Rig<'a> {
    pub world: Box<dyn World + 'a>,
    pub settings: Settings,
    pub record: RefCell<Option<PassRecord>>,
    pub events: RefCell<Vec<Event>>,
    /// How often the lock was taken, and after how many times someone else has it.
    pub turns: Cell<usize>,
    pub most_turns: usize,
}

/// A group `web` of nodes that are all due, but for one. Each has a pod that takes `stop_time` to
/// stop, or else is empty.
pub fn shrinking(nodes: u32, stop_time: Option<&str>) -> Scenario {
    let (replicas, stop_time) = stop_time.map_or((0, "5s"), |time| (nodes, time));
    let text = format!(
        "duration: 1h
settings: {{scale-down-unneeded-time: 0s}}
groups: [{{name: web, min: 1, size: {nodes}, max: 100, node: {{cpu: 4, memory: 16Gi}}}}]
workloads: [{{name: shop, replicas: {replicas}, requests: {{cpu: 100m}}, stop-time: {stop_time}}}]"
    );
    Scenario::parse(&text, "the scenario").unwrap()
}

impl<'a> Rig<'a> {
    pub async fn new(scenario: &'a Scenario) -> Self {
        let world = Box::new(idle_world(scenario));
        world.sleep(Span::seconds(1)).await;
        let settings = scenario.settings(Layers::default()).unwrap();
        let (record, events, turns) = Default::default();
        Self { world, settings, record, events, turns, most_turns: usize::MAX }
    }

    pub async fn pass(&self) -> Report {
        self.pass_until(Span::minutes(10)).await
    }

    /// Runs a pass that is asked to finish early once it has run for so long.
    pub async fn pass_until(&self, request: Span) -> Report {
        let context = PassContext::new(Span::minutes(10));
        let clock = PassClock { world: &*self.world, began: self.world.now(), request, context };
        clock.pass_on_request();
        let env = Environment {
            cluster: &*self.world,
            levers: &Levers::default(),
            provider: &*self.world,
            clock: &clock,
            settings: &self.settings,
        };
        Pass::new(env, self).run().await.report
    }
}

pub fn removed(report: &Report) -> usize {
    let removals = report.actions.iter().filter(|action| {
        action.kind == ActionKind::RemoveNodes && action.result == Some(Outcome::Done)
    });
    removals.map(|action| action.nodes.len()).sum()
}

struct PassClock<'a> {
    world: &'a dyn Clock,
    began: Timestamp,
    request: Span,
    context: PassContext,
}

impl PassClock<'_> {
    fn pass_on_request(&self) {
        if self.now() >= self.began + self.request {
            self.context.finish_early();
        }
    }
}

#[async_trait(?Send)]
impl Clock for PassClock<'_> {
    fn now(&self) -> Timestamp {
        self.world.now()
    }

    fn time_to_spare(&self) -> Span {
        (self.began + TIME_TO_WAIT) - self.now()
    }

    /// Second by second, so that the request can come in the middle.
    async fn sleep(&self, span: Span) {
        let until = self.now() + span;
        while self.now() < until {
            self.world.sleep(Span::seconds(1)).await;
            self.pass_on_request();
        }
    }

    fn context(&self) -> Option<&PassContext> {
        Some(&self.context)
    }
}

#[async_trait(?Send)]
impl Coordinator for Rig<'_> {
    async fn upstream_autoscaler(&self) -> Fallible<Option<UpstreamAutoscaler>> {
        Ok(None)
    }

    async fn try_lock(&self) -> Fallible<Turn> {
        if self.turns.get() == self.most_turns {
            return Ok(Turn::Theirs(Why::new(Reason::Locked, "someone else has the lock")));
        }
        self.turns.set(self.turns.get() + 1);
        Ok(Turn::Ours { last_pass: self.record.borrow().clone() })
    }

    async fn publish(&self, events: &[Event], _: Option<&Report>) -> Published {
        self.events.borrow_mut().extend_from_slice(events);
        Published::default()
    }

    async fn unlock(&self, notes: Option<PassNotes>) -> Fallible<()> {
        if let Some(notes) = notes {
            assert_eq!(notes.failure, None);
            self.record.replace(notes.record);
        }
        Ok(())
    }
}
