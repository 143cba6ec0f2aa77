//! A group's bounds and headroom at this moment, once its schedules have had their say.

use crate::model::{NodeGroup, Reason, Timestamp, Why};
use crate::settings::{GroupSettings, Headroom, Schedule};

pub(crate) struct Terms {
    pub min: Bound,
    /// A schedule names a min, so the group grows to it with no pod asking.
    pub enforces_min: bool,
    pub max: Bound,
    pub headroom: Option<Headroom>,
    /// Why nodes with pods to evict must wait.
    pub drain_ban: Option<Why>,
    /// Each open window with what it sets.
    pub open: Vec<String>,
}

pub(crate) struct Bound {
    pub size: u32,
    /// The window that sets it, where it is tighter than the group's own.
    pub window: Option<String>,
}

impl Terms {
    /// Where windows overlap, the highest min, the lowest max and the last headroom hold. A min
    /// outranks a max, and the group's own bounds outrank both.
    pub fn new(group: &NodeGroup, settings: &GroupSettings, now: Timestamp) -> Self {
        let open: Vec<&Schedule> = settings.schedules.iter().filter(|schedule| schedule.is_open(now)).collect();
        let bound = |own: u32, scheduled: Option<(u32, &Schedule)>| match scheduled {
            Some((size, schedule)) if size != own => Bound { size, window: Some(schedule.to_string()) },
            _ => Bound { size: own, window: None },
        };
        let within = |floor: u32| move |(size, schedule): (u32, _)| (size.min(group.max).max(floor), schedule);
        let highest = open.iter().filter_map(|schedule| Some((schedule.min?, *schedule))).max_by_key(|(min, _)| *min);
        let min = bound(group.min, highest.map(within(group.min)));
        let lowest = open.iter().filter_map(|schedule| Some((schedule.max?, *schedule))).min_by_key(|(max, _)| *max);
        Self {
            max: bound(group.max, lowest.map(within(min.size))),
            min,
            enforces_min: highest.is_some_and(|(min, _)| min > 0),
            headroom: open.iter().rev().find_map(|schedule| schedule.headroom.clone()).or(settings.headroom.clone()),
            drain_ban: open.iter().find(|schedule| !schedule.allows_drains).map(|schedule| {
                Why::new(Reason::Schedule, format!("it has pods to evict, and the schedule {schedule} allows no drain"))
            }),
            open: open.iter().map(|schedule| format!("{schedule:#}")).collect(),
        }
    }
}

impl Bound {
    /// `fact` is followed by the size, and by the window where one sets it.
    pub fn why(&self, reason: Reason, fact: &str) -> Why {
        match &self.window {
            None => Why::new(reason, format!("{fact} {}", self.size)),
            Some(window) => Why::new(Reason::Schedule, format!("{fact} {} under the schedule {window}", self.size)),
        }
    }
}
