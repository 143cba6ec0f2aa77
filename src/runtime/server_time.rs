//! The API server's time, as most of its latest `Date` headers have it.

use std::collections::VecDeque;
use std::time::Duration;

use crate::model::{CLOCK_SLACK, Timestamp};

const MOST_SAMPLES: usize = 31;
/// A header is rounded down and takes time to arrive, so honest ones differ by this many
/// milliseconds.
const SCATTER: i64 = 2000;

/// Each value is the server's time when the pass began, in Unix milliseconds.
#[derive(Default)]
pub(super) struct ServerTime {
    samples: VecDeque<i64>,
    estimate: Option<i64>,
}

impl ServerTime {
    /// `elapsed` counts from the start of the pass. The `local` time only breaks a tie.
    pub fn note(&mut self, server: Timestamp, local: Timestamp, elapsed: Duration) {
        let at_start = |time: Timestamp| time.unix() * 1000 - elapsed.as_millis() as i64;
        if self.samples.len() == MOST_SAMPLES {
            self.samples.pop_front();
        }
        self.samples.push_back(at_start(server));
        let median = self.median(at_start(local));

        // An honest header can only be late, so the latest of those that agree is the best.
        let mut best = self
            .samples
            .iter()
            .copied()
            .filter(|sample| *sample <= median + SCATTER)
            .fold(median, i64::max);
        // Slow replies do not turn the clock back.
        if let Some(earlier) = self.estimate
            && earlier <= median + CLOCK_SLACK.as_seconds() * 1000
        {
            best = best.max(earlier);
        }
        self.estimate = Some(best);
    }

    pub fn at(&self, elapsed: Duration) -> Option<Timestamp> {
        Some(Timestamp::from_unix((self.estimate? + elapsed.as_millis() as i64) / 1000))
    }

    fn median(&self, local: i64) -> i64 {
        let mut sorted = Vec::from(self.samples.clone());
        sorted.sort_unstable();
        let lower = sorted[(sorted.len() - 1) / 2];
        let upper = sorted[sorted.len() / 2];
        if lower.abs_diff(local) <= upper.abs_diff(local) { lower } else { upper }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOON: i64 = 1_800_000_000;

    /// How far from noon the clock is after replies that are this many seconds off.
    fn error_after(replies: &[i64]) -> i64 {
        let mut time = ServerTime::default();
        for offset in replies {
            time.note(
                Timestamp::from_unix(NOON + offset),
                Timestamp::from_unix(NOON + 60),
                Duration::ZERO,
            );
        }
        time.at(Duration::ZERO).unwrap().unix() - NOON
    }

    #[test]
    fn a_minority_of_replies_cannot_move_the_clock_wherever_they_come() {
        for odd in [3600, -3600] {
            for replies in
                [&[odd, 0][..], &[0, odd], &[odd, 0, 0], &[0, 0, odd], &[odd, 0, odd, 0, 0]]
            {
                assert_eq!(error_after(replies), 0, "{replies:?}");
            }
        }
        assert_eq!(error_after(&[0, 0, 9]), 0);
    }

    #[test]
    fn the_clock_follows_the_majority_but_not_slow_replies() {
        assert_eq!(error_after(&[0, 3600, 3600]), 3600);
        assert_eq!(error_after(&[0, 0, -5, -5, -5]), 0);
    }
}
