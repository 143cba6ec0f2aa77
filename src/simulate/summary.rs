//! What a simulation cost, in waiting and in machines.

use std::fmt;

use schemars::JsonSchema;
use serde::Serialize;

use super::world::World;
use crate::model::{Span, counted};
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
}

/// The running sums.
#[derive(Default)]
pub(super) struct Meter {
    pods_that_waited: u64,
    waited_seconds: i64,
    longest_wait: Span,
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
    pub(super) fn of(world: &World, settings: &Settings) -> Self {
        let hours = |seconds: i64| seconds as f64 / 3600.0;
        let rounded = |amount: f64| (amount * 100.0).round() / 100.0;
        let costs = world.groups.iter().filter_map(|group| {
            Some(
                settings.for_group(&group.describe()).hourly_price?.as_f64()
                    * hours(group.machine_seconds),
            )
        });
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
        Ok(())
    }
}
