//! `--shadow`: plan beside another autoscaler, and compare. No plan is handed to `apply`, the other's
//! Lease is never asked, and the context refuses every write but those to the shadow's own records.

mod compare;
mod memory;
mod rewind;

pub use memory::Memory;

use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::json;

use super::coordinator::holding_lock;
use super::live::Session;
use super::{Coordinator, Finished, PassNotes, Step, decide, observe, record, wrap_up};
use crate::apply::Environment;
use crate::kube::api::SHADOW;
use crate::kube::lease::Turn;
use crate::kube::packed::{PackedMap, unpack};
use crate::model::{Format, PassFailure, PassRecord, Problem, Reason, Stored, Tally};
use crate::publish::metrics::Totals;
use crate::report::shadow::Comparison;
use crate::report::{PassStatus, Report};
use crate::runtime::failure::{Failure, FailureKind, Fallible};

/// Runs one pass of the shadow. `coordinator` locks the shadow's own Lease.
pub(super) async fn run(
    session: &Session<'_>,
    coordinator: &dyn Coordinator,
) -> Fallible<Finished> {
    session.api.context().become_shadow();
    let cluster = session.cluster();
    let env = session.environment(&cluster);
    let last_pass = match coordinator.try_lock().await? {
        Turn::Ours { last_pass } => last_pass,
        Turn::Theirs(why) => {
            return Ok(
                Report::without_plan(env.clock.now(), false, PassStatus::StoodBack, why).into()
            );
        }
    };
    let work = async {
        let result = compare_locked(session, env, coordinator, last_pass).await;
        if result.is_err() {
            // The report is about what ended the pass, not about this.
            wrap_up(env).await;
        }
        result
    };
    let result = holding_lock(coordinator, work).await;
    let notes = PassNotes {
        record: result.as_ref().ok().map(|(_, record)| record.clone()),
        failure: result.as_ref().err().map(|it| PassFailure::new(env.clock.now(), &it.message)),
    };
    let released = coordinator.unlock(Some(notes)).await;
    let (mut finished, _) = result?;
    if let Err(failure) = released {
        let message = format!("the lock was not released, and will expire by itself: {failure}");
        finished.report.errors.push(Problem::cluster(Reason::ActionFailed, message));
    }
    Ok(finished)
}

async fn compare_locked(
    session: &Session<'_>,
    env: Environment<'_>,
    coordinator: &dyn Coordinator,
    last_pass: Option<PassRecord>,
) -> Fallible<(Finished, PassRecord)> {
    let map = PackedMap { api: &session.api, namespace: &env.settings.namespace.0, name: SHADOW };
    session.frontend.step_began(Step::Reading);
    let ((stored, damage), mut snapshot) = futures::try_join!(load(&map), observe(env, last_pass))?;
    let unbroken_since = snapshot.unbroken_since(env.settings.max_pass_gap);
    let follows_a_pass =
        snapshot.last_pass.as_ref().is_some_and(|it| it.unbroken_since == unbroken_since);
    let earlier = if follows_a_pass { stored.clone() } else { stored.after_gap() };

    session.frontend.step_began(Step::Planning);
    earlier.lend_to(&mut snapshot);
    let instead = match rewind::without_growth(&snapshot, &earlier) {
        Some(mut rewound) => Some(decide(env, &mut rewound).await?),
        None => None,
    };
    earlier.start_cooldowns(&mut snapshot);
    let plan = decide(env, &mut snapshot).await?;
    let (memory, drafts) = compare::compare(&earlier, &snapshot, &plan, instead.as_ref());

    session.frontend.step_began(Step::Publishing);
    let record = PassRecord {
        at: snapshot.now,
        unbroken_since,
        unconfirmed: plan.unconfirmed_timers.clone(),
        ..PassRecord::default()
    };
    let totals = Totals { capacity: record::capacity(&snapshot), tally: Tally::default() };
    let mut report = Report::of_dry_run(snapshot.now, plan);
    report.errors.extend(damage);
    // Before our own write, as a provider may keep its records in the same ConfigMap.
    report.errors.extend(wrap_up(env).await);
    let differences = drafts.iter().map(|draft| draft.entry.clone()).collect();
    report.shadow = Some(Comparison { differences, totals: memory.score.clone() });
    if memory != stored {
        save(&map, memory).await?;
    }
    coordinator.record(drafts).await;
    Ok((Finished { report, totals: Some(totals) }, record))
}

/// Reads the memory. One that is damaged begins again, and the problem says so.
async fn load(map: &PackedMap<'_>) -> Fallible<(Memory, Option<Problem>)> {
    let packed = map.read().await?.and_then(|map| map.binary_data?.remove(Memory::ANNOTATION));
    let stored = match packed.as_ref().map(unpack).transpose() {
        Ok(text) => Stored::decode(text.as_deref()),
        Err(error) => Stored::Garbled(error.to_string()),
    };
    match stored {
        Stored::Valid(memory) => Ok((memory, None)),
        Stored::Absent => Ok((Memory::default(), None)),
        Stored::Garbled(error) => {
            let message =
                format!("{map} is unreadable ({error}), so the shadow's timers start again");
            Ok((Memory::default(), Some(Problem::cluster(Reason::StateDamaged, message))))
        }
        Stored::Newer(version) => Err(Failure::new(
            FailureKind::Refused,
            format!(
                "{map} has format version {version}, and is left untouched; upgrade autoscale, or delete it"
            ),
        )),
    }
}

async fn save(map: &PackedMap<'_>, memory: Memory) -> Fallible<()> {
    let files = [(Memory::ANNOTATION.to_owned(), memory.pack_to_fit())].into();
    match map.patch(&json!({ "binaryData": files })).await {
        Err(failure) if failure.kind == FailureKind::NotFound => {
            map.create(ConfigMap { binary_data: Some(files), ..ConfigMap::default() }).await
        }
        result => result,
    }
}
