//! Reads and mends the installation itself: the Lease, the CronJob and its Jobs.

use futures::join;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::diagnose::unstick::{CronJob, Installation, Job, LockHold};
use crate::json::items;
use crate::kube::api::{Api, Path};
use crate::kube::{lease, upstream_autoscaler};
use crate::model::{Format, INSTALLATION, PassRecord, Stored, Timestamp};
use crate::runtime::failure::{Fallible, optional};
use crate::settings::Settings;

pub struct InstallationClient<'a> {
    pub api: &'a Api,
    pub settings: &'a Settings,
}

impl InstallationClient<'_> {
    fn path(&self, api_version: &str, plural: &str) -> Path {
        Path::new(api_version, plural).within(self.settings.namespace.0.as_str())
    }

    fn cron_job(&self) -> Path {
        self.path("batch/v1", "cronjobs").named(INSTALLATION)
    }

    /// The UID of `kube-system`, which tells one cluster from another whatever their addresses.
    pub async fn cluster_uid(&self) -> Fallible<Option<String>> {
        let path = Path::new("v1", "namespaces").query("fieldSelector", "metadata.name=kube-system");
        let namespaces: Vec<Value> = self.api.list_json(&path).await?;
        let system = namespaces.iter().find(|namespace| namespace["metadata"]["name"] == "kube-system");
        Ok(system.map(|namespace| text(&namespace["metadata"]["uid"])))
    }

    /// A part that cannot be read is a gap, and hides none of the others.
    pub async fn read(&self) -> Installation {
        let (lease, rival, cron_job, status) = join!(
            lease::read(self.api, self.settings),
            upstream_autoscaler::find(self.api, self.settings),
            self.read_cron_job(),
            self.api.config_map(&self.settings.namespace.0, &self.settings.status_config_map_name.0),
        );
        let (mut gaps, rival_is_unknown) = (Vec::new(), rival.is_err() || status.is_err());
        let lease = or_gap(lease, &mut gaps).unwrap_or_default();
        let status = or_gap(status, &mut gaps).and_then(|mut map| map.data.remove("status"));
        let status: Value = status.and_then(|text| serde_saphyr::from_str(&text).ok()).unwrap_or_default();
        let growing = items(&status["nodeGroups"]).filter(|group| group["scaleUp"]["status"] == "InProgress");
        let since = |group: &Value| Some((text(&group["name"]), time(&group["scaleUp"]["lastTransitionTime"])?));
        Installation {
            lock: lease.hold(),
            record_fault: if let Stored::Garbled(error) = lease.record() { Some(error) } else { None },
            last_failure: lease.failure(),
            cron_job: or_gap(cron_job, &mut gaps),
            cluster_autoscaler: or_gap(rival, &mut gaps).map(|rival| rival.holder),
            foreign_scale_ups: growing.filter_map(since).collect(),
            rival_is_unknown,
            gaps,
        }
    }

    async fn read_cron_job(&self) -> Fallible<Option<CronJob>> {
        let Some(cron) = optional(self.api.get::<Value>(&self.cron_job()).await)? else { return Ok(None) };
        let mut jobs: Vec<Value> = self.api.list_json(&self.path("batch/v1", "jobs")).await?;
        jobs.retain(|job| {
            let is_own =
                items(&job["metadata"]["ownerReferences"]).any(|owner| owner["uid"] == cron["metadata"]["uid"]);
            is_own && job["metadata"]["deletionTimestamp"].is_null()
        });
        jobs.sort_by_key(created);
        let is = |job: &Value, state: &str| {
            items(&job["status"]["conditions"])
                .any(|condition| condition["type"] == state && condition["status"] == "True")
        };
        let (finished, unfinished): (Vec<&Value>, Vec<&Value>) =
            jobs.iter().partition(|job| is(job, "Complete") || is(job, "Failed"));
        let describe = |job: &Value| Job {
            name: text(&job["metadata"]["name"]),
            uid: text(&job["metadata"]["uid"]),
            created: created(job),
        };
        Ok(Some(CronJob {
            schedule: text(&cron["spec"]["schedule"]),
            suspended: cron["spec"]["suspend"] == true,
            created: created(&cron),
            unfinished_jobs: unfinished.into_iter().map(describe).collect(),
            failed_job: finished.last().filter(|job| is(job, "Failed")).map(|job| describe(job).name),
        }))
    }

    /// Conditional, so that a holder that has stirred since keeps its lock.
    pub async fn free_lock(&self, hold: &LockHold) -> Fallible<()> {
        let patch = json!({ "metadata": { "resourceVersion": hold.revision }, "spec": { "holderIdentity": null } });
        self.patch(&lease::path(self.settings), &patch).await
    }

    pub async fn forget_last_pass(&self) -> Fallible<()> {
        self.patch(
            &lease::path(self.settings),
            &json!({ "metadata": { "annotations": { PassRecord::ANNOTATION: null } } }),
        )
        .await
    }

    pub async fn resume_cron_job(&self) -> Fallible<()> {
        self.patch(&self.cron_job(), &json!({ "spec": { "suspend": false } })).await
    }

    /// In the background, so that a pod on a dead node cannot hold the Job.
    pub async fn delete_job(&self, job: &Job) -> Fallible<()> {
        let options = json!({ "propagationPolicy": "Background", "preconditions": { "uid": job.uid } });
        optional(self.api.delete(&self.path("batch/v1", "jobs").named(&job.name), &options).await).map(drop)
    }

    async fn patch(&self, path: &Path, patch: &Value) -> Fallible<()> {
        self.api.patch::<IgnoredAny>(path, patch).await.map(drop)
    }
}

fn or_gap<T>(result: Fallible<Option<T>>, gaps: &mut Vec<String>) -> Option<T> {
    result.map_err(|failure| gaps.push(failure.message)).ok().flatten()
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

fn time(value: &Value) -> Option<Timestamp> {
    value.as_str()?.parse().ok()
}

fn created(object: &Value) -> Timestamp {
    time(&object["metadata"]["creationTimestamp"]).unwrap_or_default()
}
