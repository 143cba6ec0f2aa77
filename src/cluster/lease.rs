//! The lock that lets one pass act at a time, and the record of the last one.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};

use super::api::{Api, Path};
use crate::clock::Clock;
use crate::failure::{FailureKind, Fallible, optional};
use crate::gate::Permit;
use crate::model::{CLOCK_SLACK, Format, INSTALLATION, PassRecord, Reason, Span, Stored, Timestamp, Why};
use crate::plan::unstick::LockHold;
use crate::settings::Settings;

const API_VERSION: &str = "coordination.k8s.io/v1";

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Lease {
    metadata: Metadata,
    spec: Spec,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    resource_version: String,
    annotations: BTreeMap<String, String>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    holder_identity: String,
    lease_duration_seconds: i64,
    acquire_time: Option<Timestamp>,
    renew_time: Option<Timestamp>,
}

impl Lease {
    pub fn record(&self) -> Stored<PassRecord> {
        Stored::decode(self.metadata.annotations.get(PassRecord::ANNOTATION).map(String::as_str))
    }

    /// Whether or not it has lapsed.
    pub fn hold(&self) -> Option<LockHold> {
        let renewed = self.spec.renew_time.or(self.spec.acquire_time)?;
        Some(LockHold {
            holder: Some(self.spec.holder_identity.clone()).filter(|holder| !holder.is_empty())?,
            renewed,
            until: renewed + Span::seconds(self.spec.lease_duration_seconds),
            revision: self.metadata.resource_version.clone(),
        })
    }

    pub(super) fn live_hold(&self, now: Timestamp) -> Option<LockHold> {
        self.hold().filter(|hold| now <= hold.until)
    }
}

pub(super) fn leases(namespace: &str) -> Path {
    Path::new(API_VERSION, "leases").within(namespace)
}

pub fn path(settings: &Settings) -> Path {
    leases(&settings.namespace.0).named(INSTALLATION)
}

pub async fn read(api: &Api, settings: &Settings) -> Fallible<Option<Lease>> {
    optional(api.get(&path(settings)).await)
}

pub struct Lock<'a> {
    api: &'a Api,
    path: Path,
    identity: String,
    duration: Duration,
    /// Until the Lease would lapse without a renewal.
    first_hold: Permit,
    lease: RefCell<Lease>,
}

impl<'a> Lock<'a> {
    /// The lock, or why another pass has it.
    pub async fn acquire(
        api: &'a Api,
        settings: &Settings,
        current: Option<Lease>,
        identity: String,
    ) -> Fallible<Result<Self, Why>> {
        let namespace = &settings.namespace.0;
        let duration = Duration::from_secs(settings.leader_elect_lease_duration.to_duration().as_secs());
        let lock = Self {
            api,
            path: path(settings),
            identity,
            duration,
            first_hold: Permit::from_now(duration),
            lease: RefCell::new(current.clone().unwrap_or_default()),
        };
        let now = api.gate().now();
        if let Some(LockHold { holder, until, .. }) = current.as_ref().and_then(|lease| lease.live_hold(now)) {
            if current.as_ref().is_some_and(|lease| lease.spec.renew_time > Some(now + CLOCK_SLACK)) {
                // Dated in the future, it would never lapse. If this write loses, someone else has mended it.
                let _ = lock.update(json!({ "renewTime": micro_time(now) }), None).await;
            }
            return Ok(Err(Why::new(
                Reason::Locked,
                format!(
                    "another pass ({holder}) holds the Lease {namespace}/{INSTALLATION} until {until} at the latest"
                ),
            )));
        }

        let permit = lock.permit();
        let spec = json!({
            "holderIdentity": lock.identity,
            "leaseDurationSeconds": duration.as_secs(),
            "acquireTime": micro_time(now),
            "renewTime": micro_time(now),
        });
        let written = match current {
            Some(_) => lock.update(spec, None).await,
            None => {
                let object = json!({ "apiVersion": API_VERSION, "kind": "Lease", "metadata": { "name": INSTALLATION }, "spec": spec });
                api.create(&leases(namespace), &object).await.map(|lease| *lock.lease.borrow_mut() = lease)
            }
        };
        match written {
            Err(failure) if failure.kind == FailureKind::Conflict => Ok(Err(Why::new(
                Reason::Locked,
                format!("another pass took the Lease {namespace}/{INSTALLATION} first"),
            ))),
            Err(failure) => Err(failure),
            Ok(()) => {
                api.gate().set_permit(Some(permit));
                Ok(Ok(lock))
            }
        }
    }

    /// Renews the Lease for as long as it is polled, but never once it has lapsed.
    pub async fn keep(&self) -> std::convert::Infallible {
        let mut hold = self.first_hold;
        loop {
            tokio::time::sleep(self.duration / 4).await;
            // Even if nobody has taken it: what this pass has read may be hours old.
            if !hold.is_valid() {
                break;
            }
            let (permit, next_hold) = (self.permit(), Permit::from_now(self.duration));
            match self.update_own(json!({ "renewTime": micro_time(self.api.gate().now()) }), None).await {
                Ok(()) => {
                    self.api.gate().set_permit(Some(permit));
                    hold = next_hold;
                }
                Err(failure) if matches!(failure.kind, FailureKind::Conflict | FailureKind::NotFound) => break,
                // The permit runs out by itself if this goes on.
                Err(_) => {}
            }
        }
        self.api.gate().set_permit(None);
        std::future::pending().await
    }

    pub async fn release(self, record: Option<&PassRecord>) -> Fallible<()> {
        self.api.gate().set_permit(None);
        let is_newer = matches!(self.lease.borrow().record(), Stored::Newer(_));
        self.update_own(json!({ "holderIdentity": null }), record.filter(|_| !is_newer)).await
    }

    /// Ends before the Lease does, to allow for rounding and for a request still on its way.
    fn permit(&self) -> Permit {
        Permit::from_now(self.duration * 2 / 3)
    }

    /// A renewal whose reply was lost leaves us with an old revision of a Lease that is still ours.
    async fn update_own(&self, spec: Value, record: Option<&PassRecord>) -> Fallible<()> {
        match self.update(spec.clone(), record).await {
            Err(failure) if failure.kind == FailureKind::Conflict => {
                let lease: Lease = self.api.get(&self.path).await?;
                if lease.spec.holder_identity != self.identity {
                    return Err(failure);
                }
                self.lease.replace(lease);
                self.update(spec, record).await
            }
            result => result,
        }
    }

    async fn update(&self, spec: Value, record: Option<&PassRecord>) -> Fallible<()> {
        let mut patch =
            json!({ "metadata": { "resourceVersion": self.lease.borrow().metadata.resource_version }, "spec": spec });
        if let Some(record) = record {
            patch["metadata"]["annotations"] = json!({ PassRecord::ANNOTATION: record.encode() });
        }
        self.lease.replace(self.api.patch(&self.path, &patch).await?);
        Ok(())
    }
}

fn micro_time(time: Timestamp) -> String {
    format!("{:.6}", time.to_jiff())
}
