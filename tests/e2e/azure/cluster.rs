//! A cluster on Azure: a control plane with the Azure overlay, and the stand-in.

use std::fs;
use std::ops::Deref;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::stand_in::entra::{ASSERTION, CLIENT, SECRET_MARK, TENANT};
use super::stand_in::{
    self, CLUSTER, CLUSTER_RESOURCE_GROUP, Cloud, Group, LOCATION, RESOURCE_GROUP, SUBSCRIPTION,
    World,
};
use crate::support::capi::{GROUP_STATE, Ledger};
use crate::support::cluster::TestCluster;
use crate::support::control_plane::ControlPlane;
use crate::support::kube::CONFIG_MAPS;
use crate::support::pool::Pool;
use crate::support::run::{Run, Running};
use crate::support::{items, merged, name};

/// Apart from the other tests' plane, so that each overlay is tried with its own rights alone.
static PLANES: Pool = Pool::new(2, || {
    let mut plane = ControlPlane::start_api();
    plane.start_scheduler();
    plane.start_controllers("deployment,replicaset,daemonset,disruption");
    plane.kubectl(&["apply", "--kustomize", "jobs/azure"]);
    plane
});

pub struct AzureCluster {
    pub cloud: Cloud,
    /// The content of azure.json.
    pub config: Value,
    /// The flags that select the groups.
    pub selection: &'static str,
    files: TempDir,
    base: TestCluster,
}

impl Deref for AzureCluster {
    type Target = TestCluster;

    fn deref(&self) -> &TestCluster {
        &self.base
    }
}

impl AzureCluster {
    /// With any agent pool among the groups, azure.json names the managed cluster.
    pub fn with(groups: impl IntoIterator<Item = Group>) -> Self {
        let base = TestCluster::on(&PLANES, "v1beta2");
        let mut world = World::new(&base.kube);
        groups.into_iter().for_each(|group| world.add(group));
        let mut config = json!({
            "subscriptionId": SUBSCRIPTION, "resourceGroup": RESOURCE_GROUP, "location": LOCATION,
            "tenantId": TENANT, "aadClientId": CLIENT,
        });
        if !world.pools.is_empty() {
            config = merged(
                config,
                json!({ "clusterName": CLUSTER, "clusterResourceGroup": CLUSTER_RESOURCE_GROUP }),
            );
        }
        let (cloud, files) = (Cloud::start(world), tempfile::tempdir().unwrap());
        let mut cluster = Self {
            cloud,
            config,
            selection: "--node-group-auto-discovery=label:autoscale=on",
            files,
            base,
        };
        cluster.config["aadFederatedTokenFile"] = json!(cluster.file("token", ASSERTION));
        cluster
    }

    pub fn configure(&mut self, changes: Value) {
        self.config = merged(self.config.take(), changes);
    }

    pub fn file(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.files.path().join(name);
        fs::write(&path, content).unwrap();
        path
    }

    /// The binary, with every address that it could turn to pointed at the stand-in, and no real
    /// `az` in reach.
    pub fn command(&self, flags: &str) -> Command {
        let config = merged(
            self.config.clone(),
            json!({ "resourceManagerEndpoint": self.cloud.endpoint() }),
        );
        let mut command = self.base.command(&format!("{} {flags}", self.selection));
        command.env("AUTOSCALE_CLOUD_CONFIG", self.file("azure.json", config.to_string()));
        command.env("AZURE_AUTHORITY_HOST", self.cloud.authority());
        command.env("AZURE_POD_IDENTITY_AUTHORITY_HOST", self.cloud.authority());
        command.env("SSL_CERT_FILE", self.file("authority.pem", stand_in::trusted_certificate()));
        command.env("PATH", self.files.path());
        command
    }

    pub fn run(&self, flags: &str) -> Run {
        self.run_command(&mut self.command(flags))
    }

    /// Every run of every test is searched for secrets.
    pub fn run_command(&self, command: &mut Command) -> Run {
        let run = self.finish(Running::start(command));
        let sent =
            run.requests.iter().map(|request| String::from_utf8_lossy(&request.body).into_owned());
        for text in [run.stdout.clone(), run.stderr.clone()].into_iter().chain(sent) {
            assert!(!text.contains(SECRET_MARK), "a secret got out: {text}");
        }
        run
    }

    pub fn advance(&self, minutes: u64) {
        self.proxy.advance(minutes);
        self.cloud.world().time_ahead += Duration::from_secs(minutes * 60);
    }

    /// Lets Azure finish its work, and the pods find their places.
    #[track_caller]
    pub fn settle(&self, running: usize, unschedulable: usize) {
        self.cloud.reconcile();
        self.await_pods(running, unschedulable);
    }

    /// `status`, `explain` for some group, and an Event with this reason all hold the text.
    #[track_caller]
    pub fn assert_reported(&self, event: &str, text: &str) {
        let status = self.run("status --output=text").stdout;
        let status = status.split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(status.contains(text), "{text:?} is not in {status}");
        let groups = self.run("--dry-run").report["groups"].take();
        let explain = |group: &Value| {
            self.run(&format!("explain group/{}", group["name"].as_str().unwrap())).stdout
        };
        assert!(
            items(&groups).iter().any(|group| explain(group).contains(text)),
            "explain lacks {text:?}"
        );
        let events = self.events(event);
        assert!(
            events.iter().any(|message| message.contains(text)),
            "{text:?} is not in {events:?}"
        );
    }

    pub fn capacity(&self, group: &str) -> u64 {
        self.cloud.world().fleet(group).capacity
    }

    pub fn ledger(&self) -> Ledger {
        self.cloud.world().ledger.clone()
    }

    pub fn map_of(&self, group: &str) -> Option<Value> {
        let prefix = format!("autoscale-group-{group}-");
        self.kube.list(CONFIG_MAPS).into_iter().find(|map| name(map).starts_with(&prefix))
    }

    pub fn state(&self, group: &str) -> Value {
        let map = self.map_of(group).unwrap_or_default();
        map["metadata"]["annotations"][GROUP_STATE]
            .as_str()
            .map_or(Value::Null, |text| text.parse().unwrap())
    }
}

#[track_caller]
pub fn finding<'r>(run: &'r Run, group: &str) -> &'r Value {
    let found = items(&run.report["groups"]).iter().find(|finding| finding["name"] == group);
    found.unwrap_or_else(|| panic!("no finding for {group} in {}", run.stdout))
}

/// Some error, on either output, holds this text.
#[track_caller]
pub fn assert_says(run: &Run, text: &str) {
    let is_reported = items(&run.report["errors"])
        .iter()
        .any(|error| error["message"].as_str().unwrap().contains(text));
    assert!(
        is_reported || run.stderr.contains(text),
        "{text:?} is not in {}\n{}",
        run.stdout,
        run.stderr
    );
}
