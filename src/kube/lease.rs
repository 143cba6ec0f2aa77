//! The lock that lets one pass act at a time, and the record of the last one.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};

use super::api::{Api, Path};
use crate::diagnose::unstick::LockHold;
use crate::model::{CLOCK_SLACK, Format, INSTALLATION, PassFailure, PassRecord, Reason, Span, Stored, Timestamp, Why};
use crate::runtime::clock::Clock;
use crate::runtime::context::{Permit, TimeoutClass};
use crate::runtime::failure::{Failure, FailureKind, Fallible, optional};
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

    /// Set while the latest pass is one that failed.
    pub fn failure(&self) -> Option<PassFailure> {
        Stored::decode(self.metadata.annotations.get(PassFailure::ANNOTATION).map(String::as_str)).valid().cloned()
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

/// Annotations to set on the Lease, or to remove.
type Notes = BTreeMap<&'static str, Option<String>>;

pub struct Lock<'a> {
    api: &'a Api,
    path: Path,
    identity: String,
    duration: Duration,
    /// Until the Lease would lapse without a renewal.
    hold: Cell<Permit>,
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
            hold: Cell::new(Permit::from_now(duration)),
            lease: RefCell::new(current.clone().unwrap_or_default()),
        };
        let now = api.gate().now();
        if let Some(LockHold { holder, until, .. }) = current.as_ref().and_then(|lease| lease.live_hold(now)) {
            if current.as_ref().is_some_and(|lease| lease.spec.renew_time > Some(now + CLOCK_SLACK)) {
                // Dated in the future, it would never lapse. If this write loses, someone else has mended it.
                let _ = lock.update(json!({ "renewTime": micro_time(now) }), &Notes::new()).await;
            }
            return Ok(Err(Why::new(
                Reason::Locked,
                format!(
                    "another pass ({holder}) holds the Lease {namespace}/{INSTALLATION} until {until} at the latest"
                ),
            )));
        }

        let attempt = async || lock.take(namespace, current.is_some()).await;
        let written = api.gate().with_retries(TimeoutClass::Long, Failure::is_transient, attempt).await;
        match written {
            Err(failure) if failure.kind == FailureKind::Conflict => Ok(Err(Why::new(
                Reason::Locked,
                format!("another pass took the Lease {namespace}/{INSTALLATION} first"),
            ))),
            Err(failure) => Err(failure),
            Ok(()) => Ok(Ok(lock)),
        }
    }

    async fn take(&self, namespace: &str, exists: bool) -> Fallible<()> {
        let permit = self.permit();
        let hold = Permit::from_now(self.duration);
        let now = micro_time(self.api.gate().now());
        let spec = json!({
            "holderIdentity": self.identity,
            "leaseDurationSeconds": self.duration.as_secs(),
            "acquireTime": now,
            "renewTime": now,
        });
        let written = if exists {
            self.update(spec.clone(), &Notes::new()).await
        } else {
            let object = json!({ "apiVersion": API_VERSION, "kind": "Lease", "metadata": { "name": INSTALLATION }, "spec": spec });
            self.api.create_once(&leases(namespace), &object).await.map(|lease| *self.lease.borrow_mut() = lease)
        };
        self.repeat_if_own(written, spec, &Notes::new()).await?;
        self.api.gate().set_permit(Some(permit));
        self.hold.set(hold);
        Ok(())
    }

    /// Renews the Lease for as long as it is polled, but never once it has lapsed.
    pub async fn keep(&self) -> std::convert::Infallible {
        let mut wait = self.duration / 4;
        loop {
            tokio::time::sleep(wait).await;
            // Even if nobody has taken it: what this pass has read may be hours old.
            let hold = self.hold.get();
            if !hold.is_valid() {
                break;
            }
            wait = match self.renew().await {
                Ok(()) => self.duration / 4,
                Err(failure) if matches!(failure.kind, FailureKind::Conflict | FailureKind::NotFound) => break,
                // The permit runs out by itself if this goes on.
                Err(failure) => failure.retry_after.unwrap_or_default().to_duration().max(self.duration / 16),
            };
        }
        self.api.gate().set_permit(None);
        std::future::pending().await
    }

    async fn renew(&self) -> Fallible<()> {
        let permit = self.permit();
        let hold = Permit::from_now(self.duration);
        let spec = json!({ "renewTime": micro_time(self.api.gate().now()) });
        // One renewal that hangs must leave time for another.
        let notes = Notes::new();
        let renewal = tokio::time::timeout(self.duration / 4, self.update_own(spec, &notes)).await;
        renewal
            .unwrap_or_else(|_| Err(Failure::new(FailureKind::OutcomeUnknown, "cannot renew the Lease: no answer")))?;
        self.api.gate().set_permit(Some(permit));
        self.hold.set(hold);
        Ok(())
    }

    /// Leaves what the Lease remembers of passes as it is.
    pub async fn release(self) -> Fallible<()> {
        self.release_with(&Notes::new()).await
    }

    /// A pass that made no plan has no `record`, and the earlier one stays.
    pub async fn release_after_pass(self, record: Option<&PassRecord>, failure: Option<&PassFailure>) -> Fallible<()> {
        let mut notes = Notes::from([(PassFailure::ANNOTATION, failure.map(Format::encode))]);
        let is_newer = matches!(self.lease.borrow().record(), Stored::Newer(_));
        if let Some(record) = record
            && !is_newer
        {
            notes.insert(PassRecord::ANNOTATION, Some(record.encode()));
        }
        self.release_with(&notes).await
    }

    async fn release_with(&self, notes: &Notes) -> Fallible<()> {
        self.api.gate().set_permit(None);
        let attempt = async || self.update_own(json!({ "holderIdentity": null }), notes).await;
        match self.api.gate().with_retries(TimeoutClass::Short, Failure::is_transient, attempt).await {
            // An attempt whose reply was lost has released it.
            Err(failure) if failure.kind == FailureKind::Conflict && self.is_free().await => Ok(()),
            result => result,
        }
    }

    async fn is_free(&self) -> bool {
        self.api.get::<Lease>(&self.path).await.is_ok_and(|lease| lease.hold().is_none())
    }

    /// Ends before the Lease does, to allow for rounding and for a request still on its way.
    fn permit(&self) -> Permit {
        Permit::from_now(self.duration * 2 / 3)
    }

    async fn update_own(&self, spec: Value, notes: &Notes) -> Fallible<()> {
        let written = self.update(spec.clone(), notes).await;
        self.repeat_if_own(written, spec, notes).await
    }

    /// A write whose reply was lost leaves us with an old revision of a Lease that is ours.
    async fn repeat_if_own(&self, written: Fallible<()>, spec: Value, notes: &Notes) -> Fallible<()> {
        match written {
            Err(failure) if failure.kind == FailureKind::Conflict => {
                let lease: Lease = self.api.get(&self.path).await?;
                if lease.spec.holder_identity != self.identity {
                    return Err(failure);
                }
                self.lease.replace(lease);
                self.update(spec, notes).await
            }
            result => result,
        }
    }

    async fn update(&self, spec: Value, notes: &Notes) -> Fallible<()> {
        let revision = self.lease.borrow().metadata.resource_version.clone();
        let patch = json!({ "metadata": { "resourceVersion": revision, "annotations": notes }, "spec": spec });
        self.lease.replace(self.api.patch_once(&self.path, &patch).await?);
        Ok(())
    }
}

fn micro_time(time: Timestamp) -> String {
    format!("{:.6}", time.to_jiff())
}
