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
use crate::model::{PassRecord, Span};
use crate::pass;
use crate::settings::Settings;
use stand_in::StandIn;
use world::World;

/// How often the cloud, the controllers and the scheduler get to act between passes.
const TICK_SECONDS: i64 = 10;

pub async fn play(scenario: &Scenario, settings: &Settings) -> Timeline {
    let timeout = settings.timeout.min(scenario.pass_interval);
    let stand_in = StandIn { world: RefCell::new(World::new(scenario)), timeout };
    let env = Environment { cluster: &stand_in, provider: &stand_in, clock: &stand_in, settings };
    let (mut timeline, mut last_pass) = (Timeline::new(scenario), None);
    for second in (0..=scenario.duration.as_seconds() / 60 * 60).step_by(TICK_SECONDS as usize) {
        let is_pass_due = {
            let mut world = stand_in.world.borrow_mut();
            world.tick(Span::seconds(second));
            if second % 60 == 0 {
                timeline.begin(world.sample(second / 60));
            }
            second % scenario.pass_interval.as_seconds() == 0 && !world.skips_pass()
        };
        if is_pass_due && let Ok(snapshot) = pass::observe(env, last_pass.clone()).await {
            let unbroken_since = snapshot.unbroken_since(settings.max_pass_gap);
            let record = PassRecord { at: snapshot.now, unbroken_since, ..PassRecord::default() };
            let happenings = std::mem::take(&mut stand_in.world.borrow_mut().happenings);
            let report = pass::act(env, snapshot).await;
            last_pass = Some(PassRecord { unconfirmed: report.unconfirmed_timers.clone(), ..record });
            timeline.record(happenings, report);
        }
    }
    timeline.summary = Summary::of(&stand_in.world.borrow(), settings);
    timeline
}
