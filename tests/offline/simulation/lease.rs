//! The lock, the record of the last pass and the Events, which the real pass takes and leaves here
//! too.

use async_trait::async_trait;
use autoscale::kube::installation::UpstreamAutoscaler;
use autoscale::kube::lease::Turn;
use autoscale::model::{Reason, Why};
use autoscale::pass::{Coordinator, PassNotes};
use autoscale::publish::cluster::Published;
use autoscale::publish::events::Event;
use autoscale::report::Report;
use autoscale::runtime::failure::{FailureKind, Fallible};

use super::invariants::Rule;
use super::requests::Requests;
use super::world::World;
use super::writes::failure;

impl World {
    /// Judges that the running pass holds the lock, and renews it as the real one does while it
    /// lives.
    pub fn use_lock(&mut self, what: &str) {
        if !self.pass.has_lock {
            self.report(Rule::LockMisused, format!("{what} without the lock"));
        }
        self.locked_until = Some(self.now + self.settings.leader_elect_lease_duration);
    }
}

#[async_trait(?Send)]
impl Coordinator for Requests {
    async fn upstream_autoscaler(&self) -> Fallible<Option<UpstreamAutoscaler>> {
        Ok(None)
    }

    async fn try_lock(&self) -> Fallible<Turn> {
        let mut world = self.0.borrow_mut();
        if world.locked_until.is_some_and(|until| world.now <= until) {
            world.count("stood back", 1);
            return Ok(Turn::Theirs(Why::new(
                Reason::Locked,
                "a pass that died still holds the lock",
            )));
        }
        world.pass.has_lock = true;
        world.pass.rounds += 1;
        world.pass.round_began = world.now;
        world.use_lock("began");
        Ok(Turn::Ours { last_pass: world.last_pass.clone() })
    }

    async fn publish(&self, events: &[Event], _: Option<&Report>) -> Published {
        let mut world = self.0.borrow_mut();
        if !world.pass.is_dead {
            world.use_lock("published");
            world.count("Events", events.len() as u64);
        }
        Published::default()
    }

    /// A dead pass leaves no record, and its lock has to lapse.
    async fn unlock(&self, notes: Option<PassNotes>) -> Fallible<()> {
        let mut world = self.0.borrow_mut();
        if world.pass.is_dead {
            return failure(FailureKind::NotSent);
        }
        world.use_lock("unlocked");
        world.judge_round();
        world.pass.has_lock = false;
        world.locked_until = None;
        if let Some(record) = notes.and_then(|notes| notes.record) {
            world.last_pass = Some(record);
            world.pass.has_left_record = true;
        }
        Ok(())
    }
}
