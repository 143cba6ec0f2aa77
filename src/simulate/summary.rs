//! What a simulation cost, in waiting and in machines.

use std::fmt;

use schemars::JsonSchema;
use serde::Serialize;

use super::timeline::Minute;
use super::world::World;
use crate::model::{Price, Span, counted};
use crate::plan::MoveStage;
use crate::settings::Settings;

/// Totals over the whole simulation.
#[derive(Debug, Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    /// All that were created, replacements included and DaemonSet pods aside.
    pub pods: u64,
    /// Those that did not get a node at once.
    pub pods_that_waited: u64,
    /// Over all pods.
    pub mean_wait_seconds: f64,
    pub longest_wait_seconds: i64,
    /// From each machine's creation to its deletion.
    pub node_hours: f64,
    /// Of the groups that have a price; null if none has.
    pub cost: Option<f64>,
    /// What those groups cost for an hour at the end.
    pub final_hourly_cost: Option<Price>,
    /// DaemonSet pods aside.
    pub evictions: u64,
    /// Evictions that left a workload with no ready pod.
    pub outages: u64,
    /// Those that finished.
    pub moves: u64,
    /// What the finished moves with known prices save for each hour.
    pub hourly_saving: Price,
}

/// The running sums.
#[derive(Default)]
pub(super) struct Meter {
    pods_that_waited: u64,
    waited_seconds: i64,
    longest_wait: Span,
    pub evictions: u64,
    pub outages: u64,
}

impl World<'_> {
    /// Charges the time that is about to pass to whatever runs or waits now.
    pub fn charge(&mut self, span: Span) {
        for pod in self.objects.pods.iter().filter(|pod| pod.node().is_none() && span > Span::ZERO)
        {
            self.meter.pods_that_waited += u64::from(pod.created == self.now);
            self.meter.waited_seconds += span.as_seconds();
            self.meter.longest_wait = self.meter.longest_wait.max(self.now + span - pod.created);
        }
        for group in &mut self.groups {
            group.machine_seconds += group.running(self.now) as i64 * span.as_seconds();
        }
    }
}

impl Summary {
    pub(super) fn of(world: &World, minutes: &[Minute], settings: &Settings) -> Self {
        let hours = |seconds: i64| seconds as f64 / 3600.0;
        let rounded = |amount: f64| (amount * 100.0).round() / 100.0;
        let priced = || {
            world.groups.iter().filter_map(|group| {
                Some((group, settings.for_group(&group.describe()).hourly_price?))
            })
        };
        let costs = priced().map(|(group, price)| price.as_f64() * hours(group.machine_seconds));
        let final_costs = priced().map(|(group, price)| price.times(group.target.into()));
        let moves = || {
            minutes
                .iter()
                .flat_map(|minute| &minute.moves)
                .filter(|it| it.stage == MoveStage::Finished)
        };
        let pods: u64 = world.workloads.iter().map(|workload| workload.replicas_made()).sum();
        Self {
            pods,
            pods_that_waited: world.meter.pods_that_waited,
            mean_wait_seconds: rounded(world.meter.waited_seconds as f64 / pods.max(1) as f64),
            longest_wait_seconds: world.meter.longest_wait.as_seconds(),
            node_hours: rounded(hours(
                world.groups.iter().map(|group| group.machine_seconds).sum(),
            )),
            cost: costs.reduce(|a, b| a + b).map(rounded),
            final_hourly_cost: priced().next().map(|_| final_costs.sum()),
            evictions: world.meter.evictions,
            outages: world.meter.outages,
            moves: moves().count() as u64,
            hourly_saving: moves().filter_map(|it| it.hourly_saving).sum(),
        }
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            pods,
            pods_that_waited,
            mean_wait_seconds,
            longest_wait_seconds,
            node_hours,
            cost,
            ..
        } = self;
        write!(f, "{pods_that_waited} of {} waited for a node", counted(*pods, "pod"))?;
        if *pods_that_waited > 0 {
            write!(
                f,
                " (mean over all {mean_wait_seconds:.0}s, longest {})",
                Span::seconds(*longest_wait_seconds)
            )?;
        }
        write!(f, "; {node_hours:.1} node-hours")?;
        if let Some(cost) = cost {
            write!(f, ", costing {cost:.2}")?;
        }
        if self.evictions > 0 {
            write!(f, "; {}", counted(self.evictions, "eviction"))?;
        }
        if self.outages > 0 {
            write!(f, ", of which {} left a workload with no ready pod", self.outages)?;
        }
        if self.moves > 0 {
            write!(f, "; {}", counted(self.moves, "move"))?;
        }
        if self.hourly_saving > Price::default() {
            write!(f, ", saving {} an hour", self.hourly_saving)?;
        }
        Ok(())
    }
}
