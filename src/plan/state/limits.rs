//! A group's minimum, maximum and headroom at this moment, under its schedules and levers.

use crate::model::{Bound, BoundSource, LeverCause, Levers, NodeCause, NodeGroup, Timestamp, Why};
use crate::settings::{GroupSettings, Headroom, Schedule};

pub struct EffectiveLimits {
    pub min: Bound,
    /// A schedule or a lever names a minimum, so the group scales up to it with no pod asking.
    pub enforces_min: bool,
    /// Says so if the maximum is below the minimum that was asked for.
    pub cut_short: Option<Why>,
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
    pub(super) fn new(
        group: &NodeGroup,
        settings: &GroupSettings,
        levers: &Levers,
        now: Timestamp,
    ) -> Self {
        let open: Vec<&Schedule> =
            settings.schedules.iter().filter(|schedule| schedule.is_open(now)).collect();
        let bound = |own: u32, floor: u32, asked: Option<(u32, BoundSource)>| {
            let (size, source) = asked.unwrap_or((own, BoundSource::Group));
            let size = if size == own { own } else { size.min(group.max).max(floor) };
            Bound { size, source: if size == own { BoundSource::Group } else { source } }
        };
        let source = |schedule: &Schedule| BoundSource::Schedule(schedule.to_string());
        let requested = levers.minimum(&group.id, now);
        let requested =
            requested.map(|(min, lever)| (min, BoundSource::Lever(Box::new(lever.clone()))));
        let highest_min = open
            .iter()
            .filter_map(|schedule| Some((schedule.min?, source(schedule))))
            .chain(requested)
            .max_by_key(|(min, _)| *min);
        let lowest_max = open
            .iter()
            .filter_map(|schedule| Some((schedule.max?, source(schedule))))
            .min_by_key(|(max, _)| *max);
        let wanted_min = highest_min.as_ref().map_or(0, |(min, _)| *min);
        let cut_short =
            highest_min.as_ref().and_then(|(min, source)| cut_short(*min, group.max, source));
        let min = bound(group.min, group.min, highest_min);
        let without_drains = open.iter().find(|schedule| !schedule.allows_drains);
        Self {
            max: bound(group.max, min.size, lowest_max),
            min,
            enforces_min: wanted_min > 0,
            cut_short,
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

fn cut_short(wanted: u32, max: u32, source: &BoundSource) -> Option<Why> {
    let source = match source {
        BoundSource::Schedule(schedule) => format!("the schedule {schedule}"),
        BoundSource::Lever(lever) => lever.by.clone(),
        BoundSource::Group => return None,
    };
    (wanted > max).then(|| LeverCause::MinimumCutShort { wanted, max, source }.into())
}
