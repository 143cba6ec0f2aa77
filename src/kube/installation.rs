//! Reads and repairs the installation itself: the Lease, the CronJob and its Jobs. Also finds a
//! Cluster Autoscaler that runs beside it.

use std::collections::BTreeMap;

use futures::join;
use k8s_openapi::api::batch::v1 as batch;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{DeleteOptions, ObjectMeta, Preconditions};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::api::{Api, Path};
use super::lease::{self, Lease};
use crate::model::{
    CronJob, Format, INSTALLATION, Installation, Job, LockHold, PassRecord, Stored, Timestamp,
};
use crate::runtime::clock::Clock;
use crate::runtime::failure::{Fallible, optional};

/// Where Cluster Autoscaler is usually installed.
const USUAL_NAMESPACE: &str = "kube-system";
/// The API server takes it from our user agent.
const FIELD_MANAGER: &str = "autoscale";

pub struct InstallationClient<'a> {
    pub api: &'a Api,
    pub namespace: &'a str,
    pub cron_job: &'a CronJobPlace,
    pub status_config_map: &'a str,
    /// See [`Installation::dry_run_set_by`].
    pub dry_run_set_by: Option<String>,
    /// The name of Cluster Autoscaler's Lease.
    pub upstream_lease: &'a str,
    /// Its namespace, where one was given.
    pub upstream_namespace: Option<&'a str>,
}

/// Where the CronJob is, with the ConfigMap of the same name: in the workload cluster, or on its
/// management cluster.
pub struct CronJobPlace {
    pub api: Api,
    pub namespace: String,
    pub name: String,
}

impl CronJobPlace {
    /// `namespace/name`.
    pub fn id(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }
}

/// A Cluster Autoscaler that is running.
pub struct UpstreamAutoscaler {
    pub holder: String,
    /// `namespace/name`.
    pub lease: String,
}

// Neither holds the pod template, so that no fault in one can hide the rest.
#[derive(Default, Deserialize)]
#[serde(default)]
struct CronJobObject {
    metadata: ObjectMeta,
    spec: CronJobSpec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct CronJobSpec {
    schedule: Option<String>,
    suspend: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct JobObject {
    metadata: ObjectMeta,
    status: Option<batch::JobStatus>,
}

impl JobObject {
    fn has_condition(&self, kind: &str) -> bool {
        let mut conditions =
            self.status.iter().flat_map(|status| status.conditions.iter().flatten());
        conditions.any(|condition| condition.type_ == kind && condition.status == "True")
    }

    fn belongs_to(&self, cron_job: &CronJobObject) -> bool {
        let mut owners = self.metadata.owner_references.iter().flatten();
        owners.any(|owner| Some(&owner.uid) == cron_job.metadata.uid.as_ref())
    }
}

impl InstallationClient<'_> {
    /// Reads the UID of `kube-system`, which tells one cluster from another whatever their
    /// addresses.
    pub async fn cluster_uid(&self) -> Fallible<Option<String>> {
        let path =
            Path::new("v1", "namespaces").query("fieldSelector", "metadata.name=kube-system");
        let namespaces: Vec<Value> = self.api.list_json(&path).await?;
        let system =
            namespaces.iter().find(|namespace| namespace["metadata"]["name"] == "kube-system");
        Ok(system
            .map(|namespace| namespace["metadata"]["uid"].as_str().unwrap_or_default().to_owned()))
    }

    /// Reads the record of the last pass, without taking the lock.
    pub async fn last_pass(&self) -> Fallible<Option<PassRecord>> {
        Ok(self.lease().await?.and_then(|lease| lease.record().valid().cloned()))
    }

    /// Finds a running Cluster Autoscaler by its Lease.
    pub async fn upstream_autoscaler(&self) -> Fallible<Option<UpstreamAutoscaler>> {
        let found =
            self.upstream_autoscaler_in(self.upstream_namespace.unwrap_or(self.namespace)).await?;
        if found.is_some() || self.upstream_namespace.is_some() || self.namespace == USUAL_NAMESPACE
        {
            return Ok(found);
        }
        // Best effort: an installation in another namespace may have no right to read there.
        Ok(self.upstream_autoscaler_in(USUAL_NAMESPACE).await.ok().flatten())
    }

    async fn upstream_autoscaler_in(
        &self,
        namespace: &str,
    ) -> Fallible<Option<UpstreamAutoscaler>> {
        let name = self.upstream_lease;
        let lease = lease::read(self.api, namespace, name).await?;
        let hold = lease.and_then(|lease| lease.live_hold(self.api.context().now()));
        Ok(hold.map(|hold| UpstreamAutoscaler {
            holder: hold.holder,
            lease: format!("{namespace}/{name}"),
        }))
    }

    /// Reads all of the installation. A part that cannot be read is a gap, and hides none of the
    /// others.
    pub async fn read(&self) -> Installation {
        let (lease, upstream, cron_job, status) = join!(
            self.lease(),
            self.upstream_autoscaler(),
            self.read_cron_job(),
            self.api.config_map(self.namespace, self.status_config_map),
        );
        let upstream_is_unknown = upstream.is_err() || status.is_err();
        let mut gaps = Vec::new();
        let lease = or_gap(lease, &mut gaps).unwrap_or_default();
        let status = or_gap(status, &mut gaps).and_then(|mut map| map.data.remove("status"));
        Installation {
            lock: lease.hold(),
            record_fault: if let Stored::Garbled(error) = lease.record() {
                Some(error)
            } else {
                None
            },
            last_failure: lease.failure(),
            cron_job: or_gap(cron_job, &mut gaps),
            cluster_autoscaler: or_gap(upstream, &mut gaps).map(|upstream| upstream.holder),
            foreign_scale_ups: status.as_deref().map(scale_ups_in_progress).unwrap_or_default(),
            upstream_is_unknown,
            dry_run_set_by: self.dry_run_set_by.clone(),
            gaps,
        }
    }

    async fn lease(&self) -> Fallible<Option<Lease>> {
        lease::read(self.api, self.namespace, INSTALLATION).await
    }

    async fn read_cron_job(&self) -> Fallible<Option<CronJob>> {
        let Some(object) =
            optional(self.cron_job.api.get::<CronJobObject>(&self.cron_job_path()).await)?
        else {
            return Ok(None);
        };
        let mut jobs: Vec<JobObject> = self.cron_job.api.list_json(&self.jobs_path()).await?;
        jobs.retain(|job| job.belongs_to(&object) && job.metadata.deletion_timestamp.is_none());
        jobs.sort_by_key(|job| created(&job.metadata));
        let mut cron_job = CronJob {
            schedule: object.spec.schedule.unwrap_or_default(),
            suspended: object.spec.suspend == Some(true),
            created: created(&object.metadata),
            // Only a release for a workload cluster has another name.
            on_management: (self.cron_job.name != INSTALLATION).then(|| self.cron_job.id()),
            ..CronJob::default()
        };
        for job in jobs {
            let name = job.metadata.name.clone().unwrap_or_default();
            if job.has_condition("Failed") {
                cron_job.failed_job = Some(name);
            } else if job.has_condition("Complete") {
                cron_job.failed_job = None;
            } else {
                let created = created(&job.metadata);
                cron_job.unfinished_jobs.push(Job {
                    name,
                    uid: job.metadata.uid.unwrap_or_default(),
                    created,
                });
            }
        }
        Ok(Some(cron_job))
    }

    /// Frees the lock, unless its holder has renewed it since it was read.
    pub async fn free_lock(&self, hold: &LockHold) -> Fallible<()> {
        let patch = json!({ "metadata": { "resourceVersion": hold.revision }, "spec": { "holderIdentity": null } });
        self.patch(&self.lease_path(), &patch).await
    }

    pub async fn forget_last_pass(&self) -> Fallible<()> {
        let patch = json!({ "metadata": { "annotations": { PassRecord::ANNOTATION: null } } });
        self.patch(&self.lease_path(), &patch).await
    }

    pub async fn resume_cron_job(&self) -> Fallible<()> {
        let (api, path) = (&self.cron_job.api, self.cron_job_path());
        let resumed: CronJobObject =
            api.patch(&path, &json!({ "spec": { "suspend": false } })).await?;
        // That made us the field's manager, and Helm refuses to change a field that another manages.
        let mut managers = resumed.metadata.managed_fields.unwrap_or_default();
        managers.retain(|entry| entry.manager.as_deref() != Some(FIELD_MANAGER));
        let disown = json!({ "metadata": { "managedFields": managers } });
        if api.patch::<IgnoredAny>(&path, &disown).await.is_err() {
            tracing::warn!(
                "the CronJob is resumed; the next helm upgrade may need --force-conflicts"
            );
        }
        Ok(())
    }

    /// Deletes the Job in the background, so that a pod on a dead node cannot hold it.
    pub async fn delete_job(&self, job: &Job) -> Fallible<()> {
        let options = DeleteOptions {
            propagation_policy: Some("Background".into()),
            preconditions: Some(Preconditions {
                uid: Some(job.uid.clone()),
                resource_version: None,
            }),
            ..DeleteOptions::default()
        };
        optional(self.cron_job.api.delete(&self.jobs_path().named(&job.name), &options).await)
            .map(drop)
    }

    async fn patch(&self, path: &Path, patch: &Value) -> Fallible<()> {
        self.api.patch::<IgnoredAny>(path, patch).await.map(drop)
    }

    fn lease_path(&self) -> Path {
        lease::leases(self.namespace).named(INSTALLATION)
    }

    fn cron_job_path(&self) -> Path {
        Path::of::<batch::CronJob>()
            .within(self.cron_job.namespace.as_str())
            .named(&self.cron_job.name)
    }

    fn jobs_path(&self) -> Path {
        Path::of::<batch::Job>().within(self.cron_job.namespace.as_str())
    }
}

/// Reads since when each group is scaling up, from the text of Cluster Autoscaler's status
/// ConfigMap.
fn scale_ups_in_progress(status: &str) -> BTreeMap<String, Timestamp> {
    let status: Value = serde_saphyr::from_str(status).unwrap_or_default();
    let mut scale_ups = BTreeMap::new();
    for group in status["nodeGroups"].as_array().into_iter().flatten() {
        let scale_up = &group["scaleUp"];
        if scale_up["status"] == "InProgress"
            && let Some(Ok(since)) = scale_up["lastTransitionTime"].as_str().map(str::parse)
        {
            scale_ups.insert(group["name"].as_str().unwrap_or_default().to_owned(), since);
        }
    }
    scale_ups
}

fn or_gap<T>(result: Fallible<Option<T>>, gaps: &mut Vec<String>) -> Option<T> {
    result.unwrap_or_else(|failure| {
        gaps.push(failure.message);
        None
    })
}

fn created(metadata: &ObjectMeta) -> Timestamp {
    metadata
        .creation_timestamp
        .as_ref()
        .map(|time| Timestamp::from_unix(time.0.as_second()))
        .unwrap_or_default()
}
