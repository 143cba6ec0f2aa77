//! Carries out a plan. Groups are worked on side by side, so neither one's failure nor its slowness
//! stops another.

mod daemons;
mod drains;
mod environment;
mod evictions;
mod groups;
mod levers;
mod marks;
mod outcome;
mod removals;
mod settling;
mod surges;
mod unanswered;
mod work;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use futures::future::join_all;
use futures::{StreamExt, stream};
use tokio::sync::{Semaphore, watch};
use tokio::task::coop::unconstrained;

use crate::model::{Change, GroupState, Node, NodeGroup, Pod, Problem, Snapshot, Why, Workloads};
use crate::plan::drainability::DrainRules;
use crate::plan::{GroupAction, Plan, StatusAction};
use crate::runtime::failure::FailureKind;
pub use environment::{Environment, Waited};
use groups::WriteError;
pub use outcome::{Applied, Outcome, PlannedAction, Results};
pub use unanswered::still_unanswered;
use work::GroupWork;

const CONCURRENT_WRITES: usize = 16;
/// Controllers touch the same objects, so a conflict alone is no reason to give up.
const ATTEMPTS: usize = 4;

pub struct Applier<'a> {
    env: Environment<'a>,
    plan: &'a Plan,
    snapshot: &'a Snapshot,
    nodes: BTreeMap<&'a str, &'a Node>,
    /// The pod that this process runs in.
    own_pod: Option<&'a Pod>,
    rules: DrainRules<'a>,
    limits: Limits,
    /// Each group as last read or written.
    groups: RefCell<BTreeMap<String, NodeGroup>>,
    /// How many of the plan's scale-ups have yet to end.
    open_scale_ups: watch::Sender<usize>,
    /// Groups that get no further scale-up in this pass.
    closed: RefCell<BTreeMap<String, Closure>>,
    /// A scale-up did not happen, and other groups may be able to serve its pods.
    needs_new_plan: Cell<bool>,
    /// Another installation has claimed these since the plan was made.
    lost_groups: RefCell<Vec<String>>,
    /// Other than those of failed actions.
    problems: RefCell<Vec<Problem>>,
}

/// How a new plan is to see a group whose write did not go through.
#[derive(Clone)]
pub enum Closure {
    /// With the state that should have been stored for it.
    Refused(Box<GroupState>),
    /// Unable to scale up, through no fault of its own.
    Held(Why),
    /// As it is: its pods wait for the next pass.
    Postponed,
}

/// How much of each kind of work runs at once. Each kind has its own limit, so that a slow one
/// delays no other.
struct Limits {
    scale_ups: Semaphore,
    records: Semaphore,
    undos: Semaphore,
    marks: Semaphore,
    removals: Semaphore,
}

impl<'a> Applier<'a> {
    pub fn new(env: Environment<'a>, plan: &'a Plan, snapshot: &'a Snapshot) -> Self {
        // Twice what one group can take.
        let limit = || Semaphore::new(2 * CONCURRENT_WRITES);
        Self {
            env,
            plan,
            snapshot,
            nodes: snapshot.nodes.iter().map(|node| (node.name.as_str(), node)).collect(),
            own_pod: find_own_pod(&snapshot.workloads),
            rules: DrainRules::new(snapshot, env.settings),
            limits: Limits {
                scale_ups: limit(),
                records: limit(),
                undos: limit(),
                marks: limit(),
                removals: limit(),
            },
            groups: RefCell::new(
                snapshot.inventory.groups.iter().map(|it| (it.id.clone(), it.clone())).collect(),
            ),
            open_scale_ups: watch::Sender::new(
                plan.group_actions.iter().filter(|it| is_scale_up(it)).count(),
            ),
            closed: RefCell::default(),
            needs_new_plan: Cell::default(),
            lost_groups: RefCell::default(),
            problems: RefCell::default(),
        }
    }

    /// Carries out the plan. Returns its actions with their outcomes, in the plan's order.
    pub async fn run(&self) -> Vec<Applied> {
        let by_group = work::by_group(self.plan, self.snapshot);
        let (done, restored, statuses) = futures::join!(
            join_all(by_group.iter().map(|work| self.run_group(work))),
            concurrently(&self.plan.restores, async |restore| self.restore(restore).await),
            concurrently(&self.plan.statuses, async |action| self.write_status(action).await),
        );
        work::in_order_of(
            self.plan,
            done.into_iter().flatten().chain(restored).chain(statuses).collect(),
        )
    }

    /// Waits for the scale-ups alone. Should their pods need a new plan, says how it is to see the
    /// groups.
    pub async fn await_scale_ups(&self) -> Option<BTreeMap<String, Closure>> {
        // The sender lives as long as `self`.
        let _ = unconstrained(self.open_scale_ups.subscribe().wait_for(|open| *open == 0)).await;
        self.needs_new_plan.take().then(|| self.closed.borrow().clone())
    }

    /// Carries out only the scale-ups of a later plan, which has seen the first one's other work
    /// half done.
    pub async fn scale_up_instead(&self, later: &Plan, snapshot: &Snapshot) -> Vec<Applied> {
        let is_busy = |id: &String| {
            let mut own = self
                .plan
                .group_actions
                .iter()
                .chain(&later.group_actions)
                .filter(|it| it.group == *id);
            own.any(|action| !matches!(action.change, Change::Increase { .. } | Change::Remember))
        };
        let mut due = Vec::new();
        for action in later.group_actions.iter().filter(|action| is_scale_up(action)) {
            if !self.closed.borrow().contains_key(&action.group) && !is_busy(&action.group) {
                due.extend(
                    snapshot
                        .inventory
                        .groups
                        .iter()
                        .find(|it| it.id == action.group)
                        .map(|it| (action, it)),
                );
            }
        }
        concurrently(due, async |(action, planned)| {
            PlannedAction::of_group(action)
                .ended(self.change_group(action, planned, &snapshot.nodes).await)
        })
        .await
    }

    pub fn into_results(self, actions: Vec<Applied>) -> Results {
        Results { actions, problems: self.problems.into_inner() }
    }

    /// Does one group's share. The group's own writes come first. Its timers are written beside its
    /// removals.
    async fn run_group(&self, work: &GroupWork<'a>) -> Vec<Applied> {
        if work.group.is_some_and(|group| self.lost_groups.borrow().contains(&group.id)) {
            let scale_ups = work.changes.iter().filter(|action| is_scale_up(action)).count();
            self.open_scale_ups.send_modify(|open| *open -= scale_ups);
            return work.skip_all("another installation has claimed the group");
        }
        let mut done = Vec::new();
        let mut planned = work.group.cloned();
        let mut is_stale = false;
        for &action in &work.changes {
            let Some(group) = &planned else { break };
            let limit = match action.change {
                Change::Increase { .. } => &self.limits.scale_ups,
                Change::Remember => &self.limits.records,
                _ => &self.limits.undos,
            };
            let result =
                limited(limit, self.change_group(action, group, &self.snapshot.nodes)).await;
            if is_scale_up(action) {
                self.open_scale_ups.send_modify(|open| *open -= 1);
            }
            is_stale |= matches!(result, Err(WriteError::Stale(_)));
            done.push(PlannedAction::of_group(action).ended(result));
            planned = Some(self.group(&action.group));
        }

        let marking = concurrently(&work.marks, async |&action| {
            let marked =
                self.set_marks(self.nodes[action.node.as_str()], &action.marks, |_| Ok(()));
            PlannedAction::Mark(action.clone())
                .ended(limited(&self.limits.marks, marked).await.map(drop))
        });
        let removing = async {
            match &planned {
                Some(group) if !is_stale => self.remove_nodes(group, work).await,
                _ => work.skip_removals("the group changed after the plan was made"),
            }
        };
        let (marked, removed) = futures::join!(marking, removing);
        done.extend(marked);
        done.extend(removed);
        done
    }

    async fn remove_nodes(&self, planned: &NodeGroup, work: &GroupWork<'a>) -> Vec<Applied> {
        let mut drains = self.run_drains(&work.drains, work.removal).await;
        let mut removed = None;
        if let Some(removal) = work.removal {
            removed = Some(
                limited(&self.limits.removals, self.remove_drained(planned, removal, &mut drains))
                    .await,
            );
        }
        self.note_failed_drains(&planned.id, &drains).await;
        drains.into_iter().map(drains::Progress::into_applied).chain(removed).collect()
    }

    async fn write_status(&self, action: &StatusAction) -> Applied {
        let result = self.env.cluster.write_status(&action.update).await.map_err(|failure| {
            match failure.kind {
                FailureKind::Conflict | FailureKind::NotFound => {
                    WriteError::Stale("the object changed after the plan was made".into())
                }
                _ => failure.into(),
            }
        });
        PlannedAction::Status(Box::new(action.clone())).ended(result)
    }

    fn group(&self, id: &str) -> NodeGroup {
        self.groups.borrow()[id].clone()
    }
}

/// Carries out a plan as it stands. Unlike a pass, it does not plan again after a refusal.
pub async fn carry_out(env: Environment<'_>, plan: &Plan, snapshot: &Snapshot) -> Results {
    let applier = Applier::new(env, plan, snapshot);
    let actions = applier.run().await;
    applier.into_results(actions)
}

fn find_own_pod(workloads: &Workloads) -> Option<&Pod> {
    let (namespace, name) = workloads.own_pod.as_deref()?.split_once('/')?;
    workloads.pods.iter().find(|pod| pod.name == name && pod.shape.namespace == namespace)
}

fn is_scale_up(action: &GroupAction) -> bool {
    matches!(action.change, Change::Increase { .. })
}

async fn limited<T>(limit: &Semaphore, work: impl Future<Output = T>) -> T {
    // Unconstrained, so that the runtime's own scheduling cannot reorder a simulation.
    let _permit = unconstrained(limit.acquire()).await;
    work.await
}

/// Works on several items at once. The results keep the order of the items.
async fn concurrently<T, R>(
    items: impl IntoIterator<Item = T>,
    work: impl AsyncFn(T) -> R,
) -> Vec<R> {
    // Unordered, so that one slow request does not hold up the queue behind it.
    let work = &work;
    let numbered = items
        .into_iter()
        .enumerate()
        .map(|(position, item)| async move { (position, work(item).await) });
    let mut results: Vec<(usize, R)> =
        stream::iter(numbered).buffer_unordered(CONCURRENT_WRITES).collect().await;
    results.sort_unstable_by_key(|(position, _)| *position);
    results.into_iter().map(|(_, result)| result).collect()
}
