//! An in-memory cluster and cloud on a virtual clock, driven by the real pass.

mod capacity;
mod cloud;
mod devices;
mod job;
mod levers;
mod pods;
mod scenario;
mod scheduler;
mod stand_in;
mod summary;
mod timeline;
mod world;

use std::cell::RefCell;

pub use scenario::Scenario;
pub use summary::Summary;
pub use timeline::Timeline;

use crate::apply::Environment;
use crate::kube::Cluster;
use crate::model::Span;
use crate::provider::Provider;
use crate::runtime::clock::Clock;
use crate::settings::Settings;
use job::Job;
use stand_in::StandIn;
use world::World;

/// How often the cloud, the controllers and the scheduler get to act between passes.
const TICK_SECONDS: i64 = 10;

/// The scenario's cluster and cloud with no pass running, so that the provider contract can be
/// checked on them.
pub fn idle_world(scenario: &Scenario) -> impl Provider + Cluster + Clock {
    StandIn {
        world: RefCell::new(World::new(scenario)),
        last_pass: RefCell::default(),
        timeout: scenario.pass_interval,
    }
}

/// Plays the scenario from start to end.
pub async fn play(scenario: &Scenario, settings: &Settings) -> Timeline {
    let timeout = settings.timeout.min(scenario.pass_interval);
    let stand_in = StandIn {
        world: RefCell::new(World::new(scenario)),
        last_pass: RefCell::default(),
        timeout,
    };
    let env = Environment {
        cluster: &stand_in,
        levers: &stand_in,
        provider: &stand_in,
        clock: &stand_in,
        settings,
    };
    let mut timeline = Timeline::new(scenario);
    let mut job = None;
    for second in (0..=scenario.duration.as_seconds() / 60 * 60).step_by(TICK_SECONDS as usize) {
        stand_in.world.borrow_mut().tick(Span::seconds(second));
        if second % 60 == 0 {
            timeline.begin(stand_in.world.borrow_mut().sample(second / 60));
        }
        if stand_in.world.borrow().skips_pass() {
            job = None;
        } else if second % scenario.pass_interval.as_seconds() == 0 {
            job.insert(Job::start(&stand_in, env)).run_pass(&mut timeline).await;
        }
        let next_tick = scenario.start + Span::seconds(second + TICK_SECONDS);
        while let Some(job) = &job
            && job.await_next_pass(next_tick)
        {
            job.run_pass(&mut timeline).await;
        }
    }
    timeline.summary = Summary::of(&stand_in.world.borrow(), &timeline.minutes, settings);
    timeline
}
