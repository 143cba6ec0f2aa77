//! The objects that run the autoscalers: our Lease and CronJob, and a Cluster Autoscaler beside
//! them.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{PassFailure, Timestamp};

/// The ConfigMap's key.
pub const SETTINGS_KEY: &str = "config.yaml";
/// In the workload cluster's ConfigMap, it names the CronJob on the management cluster. It is only
/// ever compared: whoever may edit it must not steer what is read or repaired over there.
pub const MANAGEMENT_KEY: &str = "management-cronjob";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Installation {
    pub lock: Option<LockHold>,
    /// Why the record of the last pass cannot be read.
    pub record_fault: Option<String>,
    /// Present while the latest pass is one that could not run to its end.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_failure: Option<PassFailure>,
    pub cron_job: Option<CronJob>,
    /// Who holds Cluster Autoscaler's Lease, while it is live.
    pub cluster_autoscaler: Option<String>,
    /// Its Lease or its status could not be read, so it may be at work.
    #[serde(rename = "rivalIsUnknown")]
    pub upstream_is_unknown: bool,
    /// By its name for the group: since when Cluster Autoscaler's status says that it is growing.
    pub foreign_scale_ups: BTreeMap<String, Timestamp>,
    /// The source of settings, other than the command line, that sets `dry-run`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dry_run_set_by: Option<String>,
    /// What could not be read.
    pub gaps: Vec<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct LockHold {
    pub holder: String,
    pub renewed: Timestamp,
    pub until: Timestamp,
    pub revision: String,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct CronJob {
    pub schedule: String,
    pub suspended: bool,
    pub created: Timestamp,
    pub unfinished_jobs: Vec<Job>,
    /// The newest finished Job, if it failed.
    pub failed_job: Option<String>,
    /// Its `namespace/name`, if it is on the management cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_management: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Job {
    pub name: String,
    pub uid: String,
    pub created: Timestamp,
}
