//! Control planes that tests borrow. A pass sees the whole cluster, so each test needs one to
//! itself.

use std::ops::Deref;
use std::sync::{Condvar, Mutex};

use super::control_plane::ControlPlane;

/// Starts a control plane only when all the others are in use.
pub struct Pool {
    limit: usize,
    start: fn() -> ControlPlane,
    state: Mutex<State>,
    returned: Condvar,
}

struct State {
    idle: Vec<ControlPlane>,
    borrowed: usize,
}

impl Pool {
    pub const fn new(limit: usize, start: fn() -> ControlPlane) -> Self {
        Self {
            limit,
            start,
            state: Mutex::new(State { idle: Vec::new(), borrowed: 0 }),
            returned: Condvar::new(),
        }
    }

    /// The control plane still holds whatever the last test left in it.
    pub fn take(&'static self) -> BorrowedPlane {
        let state = self.state.lock().unwrap();
        let mut state =
            self.returned.wait_while(state, |state| state.borrowed == self.limit).unwrap();
        state.borrowed += 1;
        // Made before the start, so that a start that panics gives its turn back and fails no other
        // test.
        let mut borrowed = BorrowedPlane { pool: self, plane: state.idle.pop() };
        drop(state);
        borrowed.plane.get_or_insert_with(self.start);
        borrowed
    }
}

pub struct BorrowedPlane {
    pool: &'static Pool,
    plane: Option<ControlPlane>,
}

impl Deref for BorrowedPlane {
    type Target = ControlPlane;

    fn deref(&self) -> &ControlPlane {
        self.plane.as_ref().unwrap()
    }
}

impl Drop for BorrowedPlane {
    fn drop(&mut self) {
        let mut state = self.pool.state.lock().unwrap();
        state.idle.extend(self.plane.take());
        state.borrowed -= 1;
        self.pool.returned.notify_one();
    }
}
