//! `simulate --from`: plays a snapshot's cluster in the simulated world until it is at rest.

mod added_groups;
mod budgets;
mod comparison;
mod groups;
mod pods;
mod rest;
mod text;
mod volumes;

use std::cell::RefCell;

use anyhow::ensure;

pub use added_groups::AddedGroups;
pub use comparison::{Changes, Comparison, Run};
pub(super) use groups::RecordedGroup;

use super::scenario::{LONGEST, MOST_NODES, Scenario};
use super::stand_in::StandIn;
use super::world::World;
use crate::apply::Environment;
use crate::model::{Inventory, Snapshot, Span, Timestamp};
use crate::pass::Pass;
use crate::plan::MoveStage;
use crate::settings::Settings;
use budgets::Budgets;
use rest::Rest;

/// One way to play a cluster.
pub struct Replay<'a> {
    pub snapshot: Snapshot,
    pub settings: &'a Settings,
    pub added_groups: &'a AddedGroups,
    /// The time of the first pass.
    pub start: Timestamp,
    /// How long the cluster has to come to rest.
    pub limit: Span,
}

/// What the world keeps of a snapshot, beside its nodes, groups and pods.
pub(super) struct Recorded {
    /// Without its groups.
    inventory: Inventory,
    budgets: Budgets,
    /// Pods below this priority are preempted.
    priority_cutoff: i32,
    /// A pod or a node has come, gone or changed since the scheduler last ran.
    has_changed: bool,
    /// The nodes' revisions at that time.
    node_revisions: Vec<String>,
}

impl Recorded {
    pub fn inventory(&self) -> Inventory {
        Inventory { quotas: Vec::new(), ..self.inventory.clone() }
    }
}

impl Replay<'_> {
    /// Runs a pass every minute, until the cluster is at rest or the time is up.
    pub async fn play(mut self) -> anyhow::Result<Run> {
        self.added_groups.add_to(&mut self.snapshot)?;
        self.check()?;
        // `--from` implies a dry run, and these passes write only to memory.
        let settings = &Settings { dry_run: false, ..self.settings.clone() };
        let (specs, groups): (Vec<_>, Vec<_>) =
            groups::take_over(&self.snapshot, settings, self.added_groups).into_iter().unzip();
        let scenario = Scenario::of_groups(self.snapshot.now, specs);
        let levers = &std::mem::take(&mut self.snapshot.levers);
        let stand_in = StandIn {
            last_pass: RefCell::new(self.snapshot.last_pass.take()),
            world: RefCell::new(World::recorded(&scenario, self.snapshot, groups, settings)),
            timeout: settings.timeout.min(scenario.pass_interval),
        };
        let env = Environment {
            cluster: &stand_in,
            levers,
            provider: &stand_in,
            clock: &stand_in,
            settings,
        };
        let mut rest = Rest::new(self.start, &stand_in.world.borrow(), settings);
        let (mut time, mut moves) = (self.start, 0);
        loop {
            stand_in.world.borrow_mut().tick(time - scenario.start);
            let report = Pass::new(env, &stand_in).run().await.report;
            moves += report.ended_moves().filter(|it| it.stage == MoveStage::Finished).count();
            let world = stand_in.world.borrow();
            rest.note(&report, &world);
            time = time + scenario.pass_interval;
            if rest.is_reached() || time - self.start > self.limit {
                return Ok(Run::new(&world, report, rest, moves));
            }
        }
    }

    fn check(&self) -> anyhow::Result<()> {
        ensure!(
            self.limit >= Span::minutes(1) && self.limit <= LONGEST,
            "--duration must be from 1m to {LONGEST}"
        );
        ensure!(
            self.start >= self.snapshot.now,
            "--at is before the snapshot was taken, at {}; name a later time",
            self.snapshot.now
        );
        for group in &self.snapshot.inventory.groups {
            ensure!(
                group.target_size.max(group.min) <= MOST_NODES,
                "group {}: more than {MOST_NODES} nodes cannot be simulated",
                group.id
            );
        }
        Ok(())
    }
}

impl<'a> World<'a> {
    fn recorded(
        scenario: &'a Scenario,
        snapshot: Snapshot,
        groups: Vec<RecordedGroup>,
        settings: &Settings,
    ) -> Self {
        let Snapshot { now, inventory, nodes, workloads, .. } = snapshot;
        let mut world = Self::empty(scenario, now);
        world.nodes = nodes.into_iter().map(|node| (node.name.clone(), node)).collect();
        world.recorded = Some(Recorded {
            inventory: Inventory { groups: Vec::new(), ..inventory },
            budgets: Budgets::of(&workloads),
            priority_cutoff: settings.expendable_pods_priority_cutoff,
            has_changed: true,
            node_revisions: Vec::new(),
        });
        world.objects = workloads;
        world.adopt_pods();
        for (g, group) in groups.into_iter().enumerate() {
            world.adopt_group(g, group, settings);
        }
        // What is under way goes on, however much later the first pass is.
        world.advance_to(now);
        world
    }

    fn note_change(&mut self) {
        if let Some(recorded) = &mut self.recorded {
            recorded.has_changed = true;
        }
    }
}
