//! `--drain-surge`: which seeds have it, and that no only replica is ever evicted.

use std::sync::Arc;

use autoscale::model::{
    Deployment, PodShape, Release, Span, Strategy, TEMPLATE_HASH_LABEL, Timestamp,
};
use fastrand::Rng;

use super::invariants::{Rule, Verdict, Violation, require};
use super::setup::{NAMESPACE, one_in, pick};
use super::world::{App, Machine, Task, World};

const EVERY: u64 = 5;

/// An app as a Deployment.
#[derive(Debug, Clone, Copy, Default)]
pub struct Rollout {
    pub strategy: Strategy,
    /// From its creation until a pod is ready, unless it waits longer for a node.
    pub start_time: Span,
    /// The one pod that has been serving alone, and since when.
    alone: Option<(u32, Timestamp)>,
}

impl World {
    pub fn draw_surge(&mut self, seed: u64) {
        if seed % EVERY != 4 {
            return;
        }
        let rng = &mut Rng::with_seed(seed.rotate_left(32));
        self.settings.drain_surge = true;
        self.settings.drain_surge_timeout = Span::minutes(pick(rng, &[3, 10]));
        for app in self.apps.iter_mut().filter(|app| !app.is_daemon) {
            Arc::make_mut(&mut app.shape).labels.insert(TEMPLATE_HASH_LABEL.into(), "1".into());
            app.rollout.strategy =
                if one_in(rng, 6) { Strategy::Recreate } else { Strategy::Surges };
            // The longest outlasts the shorter timeout. With a budget it would hold up any drain.
            let longest = if app.max_unavailable.is_some() { 60 } else { 300 };
            app.rollout.start_time = Span::seconds(pick(rng, &[0, 20, longest]));
            if !one_in(rng, 3) {
                app.replicas = 1;
            }
        }
    }

    pub fn show_deployments(&self) -> Vec<Deployment> {
        let apps = self.apps.iter().filter(|app| self.settings.drain_surge && !app.is_daemon);
        let deployment = |app: &App| Deployment {
            namespace: NAMESPACE.into(),
            name: app.name.clone(),
            uid: app.name.clone(),
            replicas: app.replicas as i32,
            strategy: app.rollout.strategy,
        };
        apps.map(deployment).collect()
    }

    pub fn shape_of(&self, task: &Task) -> Arc<PodShape> {
        let app = &self.apps[task.app];
        let mut shape = app.shape.clone();
        if let Some(since) = task.released {
            let shape = Arc::make_mut(&mut shape);
            shape.eviction.release = Some(Box::new(Release {
                since,
                deployment: app.name.clone(),
                deployment_uid: app.name.clone(),
                replica_set: app.name.clone(),
                template_hash: shape.labels.remove(TEMPLATE_HASH_LABEL).unwrap(),
            }));
        }
        shape
    }

    pub fn has_started(&self, task: &Task) -> bool {
        self.now >= task.created + self.apps[task.app].rollout.start_time
    }

    pub fn is_serving(&self, task: &Task) -> bool {
        task.deletion_timestamp.is_none()
            && self.has_started(task)
            && task.host.and_then(|host| self.machine(host)).is_some_and(Machine::is_ready)
    }

    pub fn note_only_replicas(&mut self) {
        for a in (0..self.apps.len()).filter(|_| self.settings.drain_surge) {
            let serving = self.tasks.iter().filter(|task| task.app == a && self.is_serving(task));
            let serving: Vec<u32> = serving.map(|task| task.id).collect();
            let app = &mut self.apps[a];
            app.rollout.alone = match (serving.as_slice(), app.rollout.alone) {
                _ if app.replicas != 1 || app.is_daemon => None,
                ([only], Some((known, since))) if *only == known => Some((known, since)),
                ([only], _) => Some((*only, self.now)),
                _ => None,
            };
        }
    }

    /// A pass may read pods as they were halfway since the pass before it.
    pub fn check_no_outage(&self, task: &Task) -> Verdict {
        let app = &self.apps[task.app];
        let is_alone = app
            .rollout
            .alone
            .is_some_and(|(id, since)| id == task.id && since < self.pass.previous_began);
        require!(!is_alone, Outage, "{}-{} is the only one that serves", app.name, task.id);
        Ok(())
    }

    pub fn check_release(&self, id: u32) -> Verdict {
        let app = &self.apps[self.tasks.iter().find(|task| task.id == id).unwrap().app];
        let may_run_twice = self.settings.drain_surge
            && app.rollout.strategy == Strategy::Surges
            && app.only_on.is_none();
        require!(may_run_twice, Outage, "{} gets a second copy", app.name);
        Ok(())
    }
}
