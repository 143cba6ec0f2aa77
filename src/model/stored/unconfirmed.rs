//! Which unneeded timers run on although no pass could check them.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::model::{Timestamp, digest};

/// With more dates than this, later ones join the newest that is kept, which voids their timers
/// sooner.
const MOST_DATES: usize = 50;

/// Nodes, by the last time at which their timer was known to be right. Each is a 32-bit digest of
/// its name, so that thousands fit the annotation. A collision can only start a timer again.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct UnconfirmedTimers(BTreeMap<Timestamp, BTreeSet<u32>>);

impl UnconfirmedTimers {
    pub fn last_confirmed(&self, node: &str) -> Option<Timestamp> {
        let key = digest(node) as u32;
        self.0.iter().find(|(_, nodes)| nodes.contains(&key)).map(|(time, _)| *time)
    }

    pub fn insert(&mut self, node: &str, last_confirmed: Timestamp) {
        self.0.entry(last_confirmed).or_default().insert(digest(node) as u32);
        if self.0.len() > MOST_DATES
            && let Some((_, newest)) = self.0.pop_last()
            && let Some(mut kept) = self.0.last_entry()
        {
            kept.get_mut().extend(newest);
        }
    }
}
