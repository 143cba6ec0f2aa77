//! `clean-up`: takes our marks and state off the cluster. It resizes no group and evicts no pod.

mod survey;

use futures::{StreamExt, stream};

use super::coordinator::{holding_lock, wait_for_lock};
use super::live::{Error, Session};
use super::view::{Depth, View};
use super::{Coordinator, wrap_up};
use crate::apply::{self, Environment};
use crate::kube::lease::Turn;
use crate::kube::levers::LeverClient;
use crate::model::{Change, INSTALLATION, Node, NodeGroup, Target, counted, listed};
use crate::report::clean_up::{CleanUp, CleanUpChange};
use crate::report::history::Entry;
use crate::report::style::inert;
use crate::report::{FORMAT_VERSION, Outcome};
use crate::runtime::failure::{FailureKind, Fallible, optional};
use crate::settings::{Flag, Source};
use survey::{Step, Survey, Upstream, cleared, survey};

const CONCURRENT_GROUPS: usize = 16;
/// Controllers touch the same objects, so a conflict alone is no reason to give up.
const ATTEMPTS: usize = 4;

/// Says what would be done.
pub fn preview(view: &View) -> CleanUp {
    describe(view, &survey(&view.snapshot))
}

/// Reads the cluster again under the lock, and cleans it up.
pub async fn run(session: &Session<'_>) -> Result<CleanUp, Error> {
    let cluster = session.cluster();
    let env = session.environment(&cluster);
    // Also under `--shadow`, which is how the passes are kept from marking nodes again.
    let coordinator = session.coordinator_on(INSTALLATION);
    session.frontend.step_began(super::Step::WaitingForLock);
    if let Turn::Theirs(why) = wait_for_lock(&coordinator, env).await? {
        return Err(Error::Failed(why.message()));
    }
    session.frontend.step_began(super::Step::Repairing);
    let work = async {
        let result = run_locked(session, env).await;
        for problem in wrap_up(env).await {
            tracing::warn!("{}", inert(&problem.why.message()));
        }
        if let Ok(report) = &result {
            record(session, report).await;
        }
        result
    };
    let result = holding_lock(&coordinator, work).await;
    if let Err(failure) = coordinator.unlock(None).await {
        tracing::warn!(
            "the lock was not released, and will expire by itself: {}",
            inert(&failure.message)
        );
    }
    Ok(result?)
}

async fn run_locked(session: &Session<'_>, env: Environment<'_>) -> Fallible<CleanUp> {
    let view = View::read(session, Depth::Installation).await?;
    let survey = survey(&view.snapshot);
    let cleaner = Cleaner { env, nodes: &view.snapshot.nodes, upstream: upstream(&view) };
    let groups = stream::iter(&survey.steps).map(|steps| cleaner.take_in_order(steps));
    let mut outcomes = groups.buffered(CONCURRENT_GROUPS).concat().await;
    if !survey.owned.is_empty() {
        outcomes.push(if outcomes.iter().all(|outcome| *outcome == Outcome::Done) {
            outcome(give_up_groups(session).await)
        } else {
            Outcome::Skipped("an earlier change was not made".into())
        });
    }
    let mut report = describe(&view, &survey);
    for (change, outcome) in report.changes.iter_mut().zip(outcomes) {
        change.result = Some(outcome);
    }
    Ok(report)
}

async fn give_up_groups(session: &Session<'_>) -> Fallible<()> {
    let namespace = &session.settings.namespace.0;
    let client = LeverClient { api: session.api.clone(), namespace: namespace.clone() };
    client.update_owners(|owners| owners.give_up(namespace)).await.map(drop)
}

fn outcome(result: Fallible<()>) -> Outcome {
    result.map_or_else(|failure| apply::Outcome::from(failure).into(), |()| Outcome::Done)
}

async fn record(session: &Session<'_>, report: &CleanUp) {
    let done = report.changes.iter().filter(|it| it.result == Some(Outcome::Done)).count();
    if done > 0 {
        let message = format!("removed autoscale's marks and state in {}", counted(done, "change"));
        session.record(&[Entry::of_command(report.time, "clean-up", &message, None)]).await;
    }
}

fn describe(view: &View, survey: &Survey) -> CleanUp {
    let changes = survey.steps.iter().flatten().map(|step| {
        let (target, message) = step.describe(upstream(view));
        CleanUpChange { target, message, result: None }
    });
    let ownership = (!survey.owned.is_empty()).then(|| CleanUpChange {
        target: Target::Cluster,
        message: format!("give up the ownership of {}", listed(&survey.owned)),
        result: None,
    });
    let refusal = (!view.settings_errors.is_empty())
        .then(|| "clean-up changes nothing until the ConfigMap's faults are corrected".to_owned());
    CleanUp {
        format_version: FORMAT_VERSION,
        time: view.snapshot.now,
        dry_run: view.settings.dry_run,
        changes: changes.chain(ownership).collect(),
        left: survey.left.clone(),
        warnings: refusal
            .into_iter()
            .chain(passes_to_come(view))
            .chain(survey.warnings.clone())
            .collect(),
    }
}

fn upstream(view: &View) -> Upstream {
    let installation = &view.installation;
    if installation.cluster_autoscaler.is_some() || installation.upstream_is_unknown {
        Upstream::MayRun
    } else {
        Upstream::Stopped
    }
}

/// Warns of passes that would put the marks back.
fn passes_to_come(view: &View) -> Option<String> {
    // This command's own flags do not reach the CronJob.
    let is_stored = |name| {
        Flag::named(name)
            .is_some_and(|flag| matches!(view.layers.origin(flag).1, Source::ConfigMap(_)))
    };
    let are_harmless = (view.settings.shadow && is_stored("shadow"))
        || (view.settings.dry_run && is_stored("dry-run"));
    let last_pass = view.snapshot.last_pass.as_ref();
    // It frees the lock between its rounds, and keeps the settings that it began with.
    let may_still_run =
        last_pass.is_some_and(|it| view.snapshot.now - it.at < view.settings.timeout);
    if are_harmless && may_still_run {
        return Some("a pass that began before the settings changed may still undo this; run clean-up again in a minute".into());
    }
    let cause = match &view.installation.cron_job {
        _ if are_harmless => return None,
        Some(cron_job) if !cron_job.suspended => "the CronJob is not suspended",
        Some(cron_job) if !cron_job.unfinished_jobs.is_empty() => {
            "a Job of the CronJob has not ended"
        }
        None if !view.installation.gaps.is_empty() => {
            "the CronJob may exist, and could not be read"
        }
        _ => return None,
    };
    Some(format!(
        "{cause}, so its next pass may undo this; first set shadow: true in its settings, or suspend it"
    ))
}

struct Cleaner<'a> {
    env: Environment<'a>,
    nodes: &'a [Node],
    upstream: Upstream,
}

impl Cleaner<'_> {
    async fn take_in_order(&self, steps: &[Step<'_>]) -> Vec<Outcome> {
        let mut outcomes = Vec::new();
        let (mut are_unmarked, mut has_failed) = (true, false);
        for step in steps {
            let must_wait = match step {
                Step::ForgetGroup(_) => has_failed,
                // A node whose machine is still marked must not fill up again.
                _ => !are_unmarked,
            };
            let outcome = if must_wait {
                Outcome::Skipped("an earlier change in its group was not made".into())
            } else {
                outcome(self.take(step).await)
            };
            has_failed |= outcome != Outcome::Done;
            are_unmarked &= !(has_failed && matches!(step, Step::UnmarkMachines(..)));
            outcomes.push(outcome);
        }
        outcomes
    }

    async fn take(&self, step: &Step<'_>) -> Fallible<()> {
        match step {
            Step::UnmarkMachines(group, machines) => self.unmark(group, machines).await,
            Step::RestorePod(pod, release) => {
                optional(self.env.cluster.restore_pod(&pod.reference(), release).await).map(drop)
            }
            Step::ClearNode(node) => optional(self.clear(node).await).map(drop),
            Step::ForgetGroup(group) => self.forget(group).await,
        }
    }

    async fn unmark(&self, group: &NodeGroup, machines: &[String]) -> Fallible<()> {
        // This write proves that the size is as it was read, and fails any resize still on its way.
        let state = group.state.valid().cloned().unwrap_or_default().fenced(group);
        self.env.provider.write(group, &Change::Remember, &state).await?;
        let change = Change::Unmark { instances: machines.to_vec() };
        self.env.provider.write(group, &change, &state).await.map(drop)
    }

    async fn clear(&self, known: &Node) -> Fallible<()> {
        let mut node = known.clone();
        for _ in 1..ATTEMPTS {
            match self.env.cluster.write_marks(&cleared(&node, self.upstream)).await {
                Err(failure) if failure.kind == FailureKind::Conflict => {
                    node = self.env.cluster.node(&known.name).await?;
                    if node.state != known.state {
                        return Err(failure);
                    }
                }
                result => return result.map(drop),
            }
        }
        self.env.cluster.write_marks(&cleared(&node, self.upstream)).await.map(drop)
    }

    async fn forget(&self, known: &NodeGroup) -> Fallible<()> {
        let mut group = known.clone();
        for _ in 1..ATTEMPTS {
            match self.env.provider.forget(&group).await {
                Err(failure) if failure.kind == FailureKind::Conflict => {
                    group = self.env.provider.refresh(&known.id, self.nodes).await?;
                }
                result => return result,
            }
        }
        self.env.provider.forget(&group).await
    }
}
