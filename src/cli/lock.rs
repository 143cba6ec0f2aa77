//! Taking turns with other passes.

use super::progress;
use super::session::Session;
use crate::kube::lease::{self, Lease, Lock};
use crate::model::{PassRecord, Span, Why};
use crate::runtime::clock::Clock;
use crate::runtime::failure::Fallible;

/// The lock and the record of the last pass, or why another has the lock.
pub(super) type Turn<'a> = Result<(Lock<'a>, Option<PassRecord>), Why>;

pub(super) async fn last_pass(session: &Session) -> Fallible<Option<PassRecord>> {
    Ok(record(lease::read(&session.api, &session.settings).await?.as_ref()))
}

fn record(lease: Option<&Lease>) -> Option<PassRecord> {
    lease?.record().valid().cloned()
}

pub(super) async fn try_for(session: &Session) -> Fallible<Turn<'_>> {
    let lease = lease::read(&session.api, &session.settings).await?;
    let last_pass = record(lease.as_ref());
    Ok(Lock::acquire(&session.api, &session.settings, lease, identity()).await?.map(|lock| (lock, last_pass)))
}

/// For commands that no later pass stands in for. Gives up while there is still time to do the work.
pub(super) async fn wait_for(session: &Session) -> Fallible<Turn<'_>> {
    let gate = session.api.gate();
    let keep_trying = async {
        loop {
            match try_for(session).await? {
                Err(_) if gate.time_to_spare().doubled().doubled() > session.settings.timeout => {
                    gate.sleep(Span::seconds(1)).await;
                }
                Err(why) => return Ok(Err(Why::new(why.reason, why.message + "; try again, or raise --timeout"))),
                turn => return Ok(turn),
            }
        }
    };
    progress::during("Waiting for another pass to finish", keep_trying).await
}

pub(super) async fn holding<T>(lock: &Lock<'_>, work: impl Future<Output = T>) -> T {
    tokio::select! { outcome = work => outcome, never = lock.keep() => match never {} }
}

/// Unique even among passes started at once on one machine.
fn identity() -> String {
    let host = std::env::var("HOSTNAME").or_else(|_| std::fs::read_to_string("/etc/hostname")).unwrap_or_default();
    format!("{}_{}_{:08x}", host.trim(), std::process::id(), fastrand::u32(..))
}
