//! An in-memory cluster and cloud on a virtual clock, driven by the real pass.

mod cloud;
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
use crate::pass::Pass;
use crate::provider::Provider;
use crate::runtime::clock::Clock;
use crate::settings::Settings;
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
    let env = Environment { cluster: &stand_in, provider: &stand_in, clock: &stand_in, settings };
    let mut timeline = Timeline::new(scenario);
    for second in (0..=scenario.duration.as_seconds() / 60 * 60).step_by(TICK_SECONDS as usize) {
        let is_pass_due = {
            let mut world = stand_in.world.borrow_mut();
            world.tick(Span::seconds(second));
            if second % 60 == 0 {
                timeline.begin(world.sample(second / 60));
            }
            second % scenario.pass_interval.as_seconds() == 0 && !world.skips_pass()
        };
        if is_pass_due {
            let happenings = std::mem::take(&mut stand_in.world.borrow_mut().happenings);
            timeline.record(happenings, Pass::new(env, &stand_in).run().await.report);
        }
    }
    timeline.summary = Summary::of(&stand_in.world.borrow(), settings);
    timeline
}
