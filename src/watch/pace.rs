//! The waits before a pass: for a burst to end, for the last download to be paid for, and after a
//! failure.

use std::time::Duration;

/// The scheduler rejects the pods of one burst some tens of milliseconds apart.
const QUIET_TIME: Duration = Duration::from_millis(300);
const LONGEST_GATHERING: Duration = Duration::from_secs(2);

/// The passes after the first may read for one part in so many of the time.
const TIME_PER_READ: u32 = 3;
/// A pass on a small cluster costs its requests and writes, however little it downloads.
const SHORTEST_READ: Duration = Duration::from_millis(500);
/// How much idle time counts toward later reads.
const MOST_SAVED: Duration = Duration::from_secs(10);

const LONGEST_BACKOFF: Duration = Duration::from_secs(8);

/// Pods that turn unschedulable close together.
#[derive(Clone, Copy, Default)]
pub(super) struct Burst {
    first: Duration,
    last: Duration,
}

impl Burst {
    pub fn at(now: Duration) -> Self {
        Self { first: now, last: now }
    }

    pub fn extended(self, now: Duration) -> Self {
        Self { last: now, ..self }
    }

    pub fn gathered_at(self) -> Duration {
        (self.last + QUIET_TIME).min(self.first + LONGEST_GATHERING)
    }
}

/// A token bucket that bounds the share of time spent reading the cluster.
#[derive(Default)]
pub(super) struct ReadBudget {
    paid_until: Duration,
}

impl ReadBudget {
    pub fn charge(&mut self, began: Duration, ended: Duration) {
        let cost = ended.saturating_sub(began).max(SHORTEST_READ) * TIME_PER_READ;
        self.paid_until = self.paid_until.max(began.saturating_sub(MOST_SAVED)) + cost;
    }

    pub fn next_read_at(&self) -> Duration {
        self.paid_until
    }
}

/// Delays that double with each failure in a row.
pub struct Backoff {
    first: Duration,
    next: Duration,
}

impl Backoff {
    pub fn new(first: Duration) -> Self {
        Self { first, next: first }
    }

    pub fn next_delay(&mut self) -> Duration {
        let delay = self.next;
        self.next = (delay * 2).min(LONGEST_BACKOFF);
        delay
    }

    pub fn reset(&mut self) {
        self.next = self.first;
    }
}
