//! Counts the work of a simulation, so that planning can be bounded without a clock.

use std::cell::Cell;
use std::rc::Rc;

/// One step is about as much work as trying one pod on one node. Clones share one count.
#[derive(Clone)]
pub struct Steps(Rc<Count>);

struct Count {
    taken: Cell<u64>,
    limit: Cell<u64>,
}

impl Steps {
    pub const UNLIMITED: u64 = u64::MAX;
    pub(super) const TO_MOVE_A_POD: u64 = 4;
    pub(super) const TO_ADD_A_NODE: u64 = 64;

    pub(super) fn unlimited() -> Self {
        Self(Rc::new(Count { taken: Cell::new(0), limit: Cell::new(Self::UNLIMITED) }))
    }

    /// Allows so many from now on.
    pub fn allow(&self, steps: u64) {
        self.0.limit.set(self.taken().saturating_add(steps));
    }

    pub fn take(&self, steps: u64) {
        self.0.taken.set(self.taken() + steps);
    }

    pub fn taken(&self) -> u64 {
        self.0.taken.get()
    }

    /// Every answer stays right. Loops that ask for many should stop.
    pub fn are_used_up(&self) -> bool {
        self.taken() >= self.0.limit.get()
    }
}
