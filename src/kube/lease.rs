//! The lock that lets one pass act at a time, and the record of the last one.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::api::coordination::v1::{self as coordination, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta};
use serde::Deserialize;
use serde_json::{Value, json};

use super::api::{Api, Path};
use super::wire::api_time;
use crate::model::{
    CLOCK_SLACK, DiagnosisCause, Format, INSTALLATION, LockHold, PassFailure, PassRecord, Reason,
    Span, Stored, Timestamp, Why,
};
use crate::runtime::clock::Clock;
use crate::runtime::context::{Permit, TimeoutClass};
use crate::runtime::failure::{Failure, FailureKind, Fallible, optional};

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(transparent)]
pub struct Lease(coordination::Lease);

impl Lease {
    /// Reads the record of the last pass.
    pub fn record(&self) -> Stored<PassRecord> {
        self.stored()
    }

    /// Says why the latest pass failed, if it did.
    pub fn failure(&self) -> Option<PassFailure> {
        self.stored().valid().cloned()
    }

    /// Says who holds the Lease, whether or not the hold has lapsed.
    pub fn hold(&self) -> Option<LockHold> {
        let spec = self.0.spec.as_ref()?;
        let renewed = timestamp(spec.renew_time.as_ref().or(spec.acquire_time.as_ref())?);
        Some(LockHold {
            holder: self.holder()?.to_owned(),
            renewed,
            until: renewed + Span::seconds(spec.lease_duration_seconds.unwrap_or(0).into()),
            revision: self.resource_version(),
        })
    }

    pub(super) fn live_hold(&self, now: Timestamp) -> Option<LockHold> {
        self.hold().filter(|hold| now <= hold.until)
    }

    fn holder(&self) -> Option<&str> {
        self.0.spec.as_ref()?.holder_identity.as_deref().filter(|holder| !holder.is_empty())
    }

    fn renewed(&self) -> Option<Timestamp> {
        self.0.spec.as_ref()?.renew_time.as_ref().map(timestamp)
    }

    fn resource_version(&self) -> String {
        self.0.metadata.resource_version.clone().unwrap_or_default()
    }

    fn stored<T: Format>(&self) -> Stored<T> {
        let text = self
            .0
            .metadata
            .annotations
            .as_ref()
            .and_then(|annotations| annotations.get(T::ANNOTATION));
        Stored::decode(text.map(String::as_str))
    }
}

pub(super) fn leases(namespace: &str) -> Path {
    Path::of::<coordination::Lease>().within(namespace)
}

pub async fn read(api: &Api, namespace: &str, name: &str) -> Fallible<Option<Lease>> {
    optional(api.get(&leases(namespace).named(name)).await)
}

/// Annotations to set on the Lease, or to remove.
type Notes = BTreeMap<&'static str, Option<String>>;

/// What came of asking for the lock.
pub enum Turn {
    Ours {
        last_pass: Option<PassRecord>,
    },
    /// Another pass has the lock.
    Theirs(Why),
}

pub struct Lock<'a> {
    api: &'a Api,
    namespace: &'a str,
    name: &'static str,
    path: Path,
    identity: String,
    duration: Duration,
    /// Until the Lease would lapse without a renewal.
    hold: Cell<Permit>,
    /// As last read or written.
    lease: RefCell<Lease>,
    /// To be written when the lock is freed.
    notes: RefCell<Notes>,
}

impl<'a> Lock<'a> {
    /// Makes a lock that is not held yet.
    pub fn new(api: &'a Api, namespace: &'a str, duration: Span, identity: String) -> Self {
        Self {
            api,
            namespace,
            name: INSTALLATION,
            path: leases(namespace).named(INSTALLATION),
            identity,
            duration: Duration::from_secs(duration.to_duration().as_secs()),
            hold: Cell::new(Permit::from_now(Duration::ZERO)),
            lease: RefCell::default(),
            notes: RefCell::default(),
        }
    }

    /// The same lock on another Lease.
    pub fn named(self, name: &'static str) -> Self {
        Self { name, path: leases(self.namespace).named(name), ..self }
    }

    /// Reads one of the Lease's annotations as last seen.
    pub fn note<T: Format>(&self) -> Stored<T> {
        self.lease.borrow().stored()
    }

    /// Stores an annotation in the write that frees the lock.
    pub fn leave_note<T: Format>(&self, note: &T) {
        self.notes.borrow_mut().insert(T::ANNOTATION, Some(note.encode()));
    }

    /// Takes the lock, unless another pass has it.
    pub async fn acquire(&self) -> Fallible<Turn> {
        let (namespace, name) = (self.namespace, self.name);
        let found = read(self.api, namespace, name).await?;
        let exists = found.is_some();
        let current = found.unwrap_or_default();
        self.lease.replace(current.clone());
        let now = self.api.context().now();
        if let Some(LockHold { holder, until, .. }) = current.live_hold(now) {
            if current.renewed() > Some(now + CLOCK_SLACK) {
                // Dated in the future, it would never lapse. If this write loses, someone else has
                // fixed it.
                let _ = self.update(renewal_at(now), &Notes::new()).await;
            }
            if name != INSTALLATION {
                let message = format!("another pass ({holder}) holds the Lease {namespace}/{name}");
                return Ok(Turn::Theirs(Why::new(Reason::Locked, message)));
            }
            let cause = DiagnosisCause::Locked {
                holder: holder.to_owned(),
                namespace: namespace.to_owned(),
                until,
            };
            return Ok(Turn::Theirs(cause.into()));
        }

        let attempt = async || self.take(exists).await;
        match self
            .api
            .context()
            .with_retries(TimeoutClass::Long, Failure::is_transient, attempt)
            .await
        {
            Ok(()) => Ok(Turn::Ours { last_pass: current.record().valid().cloned() }),
            Err(failure) if failure.kind == FailureKind::Conflict => Ok(Turn::Theirs(Why::new(
                Reason::Locked,
                format!("another pass took the Lease {namespace}/{name} first"),
            ))),
            Err(failure) => Err(failure),
        }
    }

    async fn take(&self, exists: bool) -> Fallible<()> {
        let permit = self.permit();
        let hold = Permit::from_now(self.duration);
        let now = MicroTime(api_time(self.api.context().now()));
        let spec = LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: Some(self.duration.as_secs().try_into().unwrap_or(i32::MAX)),
            acquire_time: Some(now.clone()),
            renew_time: Some(now),
            ..LeaseSpec::default()
        };
        let written = if exists {
            self.update(json!(spec), &Notes::new()).await
        } else {
            self.create(spec.clone()).await
        };
        self.repeat_if_own(written, json!(spec), &Notes::new()).await?;
        self.api.context().set_permit(Some(permit));
        self.hold.set(hold);
        Ok(())
    }

    async fn create(&self, spec: LeaseSpec) -> Fallible<()> {
        let metadata = ObjectMeta { name: Some(self.name.into()), ..ObjectMeta::default() };
        let lease = coordination::Lease { metadata, spec: Some(spec) };
        self.lease.replace(self.api.create_once(&leases(self.namespace), &lease).await?);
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
                Err(failure)
                    if matches!(failure.kind, FailureKind::Conflict | FailureKind::NotFound) =>
                {
                    break;
                }
                // The permit runs out by itself if this goes on.
                Err(failure) => {
                    failure.retry_after.unwrap_or_default().to_duration().max(self.duration / 16)
                }
            };
        }
        self.api.context().set_permit(None);
        std::future::pending().await
    }

    async fn renew(&self) -> Fallible<()> {
        let permit = self.permit();
        let hold = Permit::from_now(self.duration);
        let spec = renewal_at(self.api.context().now());
        // One renewal that hangs must leave time for another.
        let notes = Notes::new();
        let renewal = tokio::time::timeout(self.duration / 4, self.update_own(spec, &notes)).await;
        renewal.unwrap_or_else(|_| {
            Err(Failure::new(FailureKind::OutcomeUnknown, "cannot renew the Lease: no answer"))
        })?;
        self.api.context().set_permit(Some(permit));
        self.hold.set(hold);
        Ok(())
    }

    /// Frees the lock, and leaves what the Lease remembers of passes as it is.
    pub async fn release(&self) -> Fallible<()> {
        self.release_with(Notes::new()).await
    }

    /// Frees the lock and records the pass, in one write. A pass that made no plan has no `record`,
    /// and the earlier one stays.
    pub async fn release_after_pass(
        &self,
        record: Option<&PassRecord>,
        failure: Option<&PassFailure>,
    ) -> Fallible<()> {
        let mut notes = Notes::from([(PassFailure::ANNOTATION, failure.map(Format::encode))]);
        let is_newer = matches!(self.lease.borrow().record(), Stored::Newer(_));
        if let Some(record) = record
            && !is_newer
        {
            notes.insert(PassRecord::ANNOTATION, Some(record.encode()));
        }
        self.release_with(notes).await
    }

    async fn release_with(&self, mut notes: Notes) -> Fallible<()> {
        notes.extend(self.notes.take());
        self.api.context().set_permit(None);
        let attempt = async || self.update_own(json!({ "holderIdentity": null }), &notes).await;
        match self
            .api
            .context()
            .with_retries(TimeoutClass::Short, Failure::is_transient, attempt)
            .await
        {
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
    async fn repeat_if_own(
        &self,
        written: Fallible<()>,
        spec: Value,
        notes: &Notes,
    ) -> Fallible<()> {
        match written {
            Err(failure) if failure.kind == FailureKind::Conflict => {
                let lease: Lease = self.api.get(&self.path).await?;
                if lease.holder() != Some(&self.identity) {
                    return Err(failure);
                }
                self.lease.replace(lease);
                self.update(spec, notes).await
            }
            result => result,
        }
    }

    /// Patches the Lease, provided it is as last seen. Plain JSON, because only a null removes a
    /// field.
    async fn update(&self, spec: Value, notes: &Notes) -> Fallible<()> {
        let revision = self.lease.borrow().resource_version();
        let patch = json!({ "metadata": { "resourceVersion": revision, "annotations": notes }, "spec": spec });
        self.lease.replace(self.api.patch_once(&self.path, &patch).await?);
        Ok(())
    }
}

fn renewal_at(now: Timestamp) -> Value {
    json!(LeaseSpec { renew_time: Some(MicroTime(api_time(now))), ..LeaseSpec::default() })
}

fn timestamp(time: &MicroTime) -> Timestamp {
    Timestamp::from_unix(time.0.as_second())
}
