//! Runs Cluster API's real core manager, where `CLUSTER_API_MANAGER` names its binary and
//! `CLUSTER_API_CONFIG` its `config` folder.
//!
//! It runs twice. One process serves the webhooks, all the time. The other runs the controllers,
//! and is stopped between reconciles, so that a test decides when they act.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

use k8s_openapi::ByteString;
use serde_json::{Value, json};

use crate::support::control_plane::{ADMIN_TOKEN, ControlPlane, free_ports};
use crate::support::run::signal;
use crate::support::{crds, items, wait_until};

const ADMISSION: &str = "/apis/admissionregistration.k8s.io/v1";

/// While the namespace has this label, no Machine can be deleted.
pub(super) const HOLD_DELETIONS: &str = "hold-deletions";

#[derive(Clone)]
pub struct Manager {
    controllers: u32,
    metrics_url: String,
    client: reqwest::blocking::Client,
}

/// The binary and its `config` folder.
fn configured() -> Option<(PathBuf, PathBuf)> {
    let path = |name: &str| {
        let given = env::var_os(name).filter(|path| !path.is_empty())?;
        Some(
            fs::canonicalize(&given).unwrap_or_else(|error| panic!("{name} is {given:?}: {error}")),
        )
    };
    match (path("CLUSTER_API_MANAGER"), path("CLUSTER_API_CONFIG")) {
        (Some(binary), Some(config)) => Some((binary, config)),
        (None, None) => None,
        _ => panic!("set both CLUSTER_API_MANAGER and CLUSTER_API_CONFIG, or neither"),
    }
}

/// True if the calling test must end now. It says so past the test harness, which would hide it.
#[expect(
    clippy::explicit_write,
    reason = "the harness hides what eprintln! prints in a test that passes"
)]
pub fn skips_under_real_controllers(reason: &str) -> bool {
    let is_real = configured().is_some();
    if is_real {
        writeln!(std::io::stderr(), "SKIPPED {}: {reason}", std::thread::current().name().unwrap())
            .unwrap();
    }
    is_real
}

impl Manager {
    pub fn start_if_configured(plane: &mut ControlPlane) -> Option<Self> {
        let (binary, config) = configured()?;
        let [webhook_port, unused_port, metrics_port] = free_ports();
        let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        fs::write(plane.directory.join("tls.crt"), identity.cert.pem()).unwrap();
        fs::write(plane.directory.join("tls.key"), identity.signing_key.serialize_pem()).unwrap();
        let authority = ByteString(identity.cert.pem().into_bytes());
        let endpoint = |path: &str| json!({ "url": format!("https://127.0.0.1:{webhook_port}{path}"), "caBundle": authority });
        install_crds(plane, &config, &endpoint("/convert"));
        install_webhooks(plane, &config, &endpoint);
        install_deletion_hold(plane);

        // Rate limiting would hold each object to one reconcile a second.
        let common = format!(
            "--kubeconfig={} --webhook-cert-dir=. --health-addr=0 --insecure-diagnostics --v=0 \
             --skip-crd-migration-phases=StorageVersionMigration,CleanupManagedFields \
             --feature-gates=MachineTaintPropagation=true,ReconcilerRateLimiting=false \
             --clustercache-client-qps=200 --clustercache-client-burst=400",
            plane.kubeconfig("admin", &plane.url, ADMIN_TOKEN).display()
        );
        let flags = format!(
            "{common} --namespace=kube-public --webhook-port={webhook_port} --diagnostics-address=0"
        );
        plane.spawn_program("cluster-api-webhooks", &binary, &flags);
        let probe = super::provider::cluster_object("probe");
        wait_until(
            &format!("Cluster API's webhooks answer (logs in {})", plane.directory.display()),
            || {
                let path = "/apis/cluster.x-k8s.io/v1beta2/namespaces/default/clusters?dryRun=All";
                plane.admin.request("POST", path, Some(&probe)).unwrap().0 == 201
            },
        );

        let metrics = format!("127.0.0.1:{metrics_port}");
        let flags = format!(
            "{common} --namespace=default --webhook-port={unused_port} --diagnostics-address={metrics}"
        );
        let controllers = plane.spawn_program("cluster-api-controllers", &binary, &flags);
        Some(Self {
            controllers,
            metrics_url: format!("http://{metrics}/metrics"),
            client: plane.admin.client.clone(),
        })
    }

    pub(super) fn resume(&self) {
        signal(self.controllers, "CONT");
    }

    pub(super) fn suspend(&self) {
        signal(self.controllers, "STOP");
    }

    /// Whether no controller is at work or has work queued.
    pub(super) fn is_idle(&self) -> bool {
        let Ok(page) = self.client.get(&self.metrics_url).send().and_then(|reply| reply.text())
        else {
            return false;
        };
        let is_gauge = |line: &&str| {
            line.starts_with("controller_runtime_active_workers")
                || line.starts_with("workqueue_depth")
        };
        page.lines().filter(is_gauge).all(|line| line.ends_with(" 0"))
    }
}

fn documents(path: &Path) -> Vec<Value> {
    let text =
        fs::read_to_string(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    serde_saphyr::from_multiple(&text).unwrap()
}

fn install_crds(plane: &ControlPlane, config: &Path, conversion: &Value) {
    let mut all = crds::of_providers();
    for file in fs::read_dir(config.join("crd/bases")).unwrap() {
        for mut crd in documents(&file.unwrap().path()) {
            if items(&crd["spec"]["versions"]).len() > 1 {
                let webhook =
                    json!({ "conversionReviewVersions": ["v1"], "clientConfig": conversion });
                crd["spec"]["conversion"] = json!({ "strategy": "Webhook", "webhook": webhook });
            }
            all.push(crd);
        }
    }
    for crd in all {
        plane.admin.create(crds::CRDS, crd);
    }
    wait_until("Cluster API's CRDs are established", || {
        let is_established = |it: &Value| it["type"] == "Established" && it["status"] == "True";
        plane
            .admin
            .list(crds::CRDS)
            .iter()
            .all(|crd| items(&crd["status"]["conditions"]).iter().any(is_established))
    });
}

fn install_webhooks(plane: &ControlPlane, config: &Path, endpoint: &impl Fn(&str) -> Value) {
    for mut configuration in documents(&config.join("webhook/manifests.yaml")) {
        for webhook in configuration["webhooks"].as_array_mut().unwrap() {
            let path = webhook["clientConfig"]["service"]["path"].as_str().unwrap().to_owned();
            webhook["clientConfig"] = endpoint(&path);
            // Tests break a group by clearing its size, which this webhook would put back.
            if path.starts_with("/mutate") && path.ends_with("-machinedeployment") {
                let expression = "oldObject == null || has(object.spec.replicas)";
                webhook["matchConditions"] =
                    json!([{ "name": "size-is-not-cleared", "expression": expression }]);
            }
        }
        let collection =
            format!("{ADMISSION}/{}", crds::plural(configuration["kind"].as_str().unwrap()));
        plane.admin.create(&collection, configuration);
    }
}

fn install_deletion_hold(plane: &ControlPlane) {
    let rule = json!({ "apiGroups": ["cluster.x-k8s.io"], "apiVersions": ["*"], "operations": ["DELETE"], "resources": ["machines"] });
    let constraints = json!({ "resourceRules": [rule], "namespaceSelector": { "matchLabels": { HOLD_DELETIONS: "true" } } });
    let policy =
        json!({ "matchConstraints": constraints, "validations": [{ "expression": "false" }] });
    let binding = json!({ "policyName": HOLD_DELETIONS, "validationActions": ["Deny"] });
    for (plural, spec) in
        [("validatingadmissionpolicies", policy), ("validatingadmissionpolicybindings", binding)]
    {
        plane.admin.create(
            &format!("{ADMISSION}/{plural}"),
            json!({ "metadata": { "name": HOLD_DELETIONS }, "spec": spec }),
        );
    }
}
