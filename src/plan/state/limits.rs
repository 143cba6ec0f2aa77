//! A group's minimum, maximum and headroom at this moment, under its schedules.

use crate::model::{Bound, NodeCause, NodeGroup, Timestamp, Why};
use crate::settings::{GroupSettings, Headroom, Schedule};

pub struct EffectiveLimits {
    pub min: Bound,
    /// A schedule names a minimum, so the group scales up to it with no pod asking.
    pub enforces_min: bool,
    pub max: Bound,
    pub headroom: Option<Headroom>,
    /// Why nodes with pods to evict must wait.
    pub drain_ban: Option<Why>,
    /// Each open window with what it sets.
    pub open_windows: Vec<String>,
}

impl EffectiveLimits {
    /// Where windows overlap, the highest min, the lowest max and the last headroom hold. A min
    /// outranks a max, and the group's own bounds outrank both.
    pub(super) fn new(group: &NodeGroup, settings: &GroupSettings, now: Timestamp) -> Self {
        let open: Vec<&Schedule> =
            settings.schedules.iter().filter(|schedule| schedule.is_open(now)).collect();
        let bound = |own: u32, floor: u32, scheduled: Option<(u32, &Schedule)>| {
            let Some((size, schedule)) = scheduled else {
                return Bound { size: own, schedule: None };
            };
            let size = size.min(group.max).max(floor);
            Bound { size, schedule: (size != own).then(|| schedule.to_string()) }
        };
        let highest_min = open
            .iter()
            .filter_map(|schedule| Some((schedule.min?, *schedule)))
            .max_by_key(|(min, _)| *min);
        let lowest_max = open
            .iter()
            .filter_map(|schedule| Some((schedule.max?, *schedule)))
            .min_by_key(|(max, _)| *max);
        let min = bound(group.min, group.min, highest_min);
        let without_drains = open.iter().find(|schedule| !schedule.allows_drains);
        Self {
            max: bound(group.max, min.size, lowest_max),
            min,
            enforces_min: highest_min.is_some_and(|(min, _)| min > 0),
            headroom: open
                .iter()
                .rev()
                .find_map(|schedule| schedule.headroom.clone())
                .or(settings.headroom.clone()),
            drain_ban: without_drains
                .map(|schedule| NodeCause::NoDrainWindow { schedule: schedule.to_string() }.into()),
            open_windows: open.iter().map(|schedule| format!("{schedule:#}")).collect(),
        }
    }
}
