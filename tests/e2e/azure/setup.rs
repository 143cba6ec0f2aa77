//! azure.json, Cluster Autoscaler's variables and arguments, and the overlay.

use azure_mgmt_compute::models;
use serde_json::{Value, json};

use super::cluster::{AzureCluster, assert_says};
use super::stand_in::entra::{CLIENT, CLIENT_SECRET, TENANT, TOKEN};
use super::stand_in::{
    self, CLUSTER, CLUSTER_RESOURCE_GROUP, Group, Kind, RESOURCE_GROUP, SUBSCRIPTION, Supply,
    group, pool,
};
use crate::support::control_plane::AUTOSCALE_TOKEN;
use crate::support::kube::{CONFIG_MAPS, Kube};
use crate::support::{items, wait_until};

#[test]
fn what_the_helm_chart_of_cluster_autoscaler_renders_runs_unchanged() {
    let tags = json!({ "cluster-autoscaler-enabled": "true", "cluster-autoscaler-name": "shop" });
    let mut cluster = AzureCluster::with([Group { tags, ..group("web", 0) }]);
    (cluster.config, cluster.selection) = (json!({}), "");
    cluster.deploy("shop", 1, "1", json!({}));
    cluster.await_pods(0, 1);
    let token_file = cluster.file("token", stand_in::entra::ASSERTION);
    let common = [
        ("POD_NAMESPACE", "kube-system"),
        ("SERVICE_ACCOUNT", "cluster-autoscaler"),
        ("ARM_SUBSCRIPTION_ID", SUBSCRIPTION),
        ("ARM_RESOURCE_GROUP", RESOURCE_GROUP),
        ("ARM_VM_TYPE", "vmss"),
        ("AZURE_ENABLE_FORCE_DELETE", "false"),
        ("AZURE_ENABLE_VMSS_ETAG", "false"),
    ];
    let identities = [
        vec![
            ("ARM_TENANT_ID", TENANT),
            ("ARM_CLIENT_ID", CLIENT),
            ("ARM_CLIENT_SECRET", CLIENT_SECRET),
        ],
        vec![("ARM_USE_MANAGED_IDENTITY_EXTENSION", "true"), ("ARM_USER_ASSIGNED_IDENTITY_ID", "")],
        // All but the first come from the workload identity webhook.
        vec![
            ("ARM_USE_WORKLOAD_IDENTITY_EXTENSION", "true"),
            ("AZURE_TENANT_ID", TENANT),
            ("AZURE_CLIENT_ID", CLIENT),
            ("AZURE_FEDERATED_TOKEN_FILE", token_file.to_str().unwrap()),
        ],
    ];
    let discovery = "--node-group-auto-discovery=label:cluster-autoscaler-enabled=true,cluster-autoscaler-name=shop";
    for (groups, identity) in ["--nodes=0:10:web", discovery]
        .iter()
        .flat_map(|flag| identities.iter().map(move |id| (flag, id)))
    {
        let arguments = format!(
            "--cloud-provider=azure --namespace=kube-system {groups} --logtostderr=true --stderrthreshold=info --v=4"
        );
        let run = cluster
            .run_command(cluster.command(&arguments).envs(common).envs(identity.clone()))
            .cleanly();
        assert_eq!(
            (&run.report["groups"][0]["plannedSize"], cluster.capacity("web")),
            (&json!(1), 1)
        );
    }
}

#[test]
fn a_wrong_setting_is_named_before_azure_is_asked_anything() {
    let mut cluster = AzureCluster::with([group("web", 0)]);
    let (config, selection) = (cluster.config.clone(), cluster.selection);
    for (changes, flags, message) in [
        (
            json!({ "resourceGroup": null }),
            selection,
            "Azure needs resourceGroup; set the variable ARM_RESOURCE_GROUP",
        ),
        (
            json!({ "resourceGroup": null, "resourceGruop": "a" }),
            selection,
            "did you mean resourceGroup?",
        ),
        (json!({ "cluster_resource_group": "a" }), selection, "did you mean clusterResourceGroup?"),
        (json!({ "clusterResourceGroup": "a" }), selection, "needs clusterName"),
        (json!({ "subscriptionId": null }), selection, "Azure needs subscriptionId"),
        (json!({ "tenantId": 7 }), selection, "must be text in double quotes"),
        (
            json!({ "vmType": "standard" }),
            selection,
            "only scale sets (vmss) and AKS agent pools are supported",
        ),
        (
            json!({ "aadFederatedTokenFile": "/absent/token" }),
            selection,
            "cannot read /absent/token",
        ),
        (
            json!({ "aadFederatedTokenFile": null, "aadClientCertPath": "a" }),
            selection,
            "certificates are not supported",
        ),
        (json!({}), "", "nothing says which Azure groups to manage"),
        (json!({}), "--nodes=5:1:web", "has a minimum above its maximum"),
        (json!({}), "--node-group-auto-discovery=label:autoscale", "is not like label:TAG=VALUE"),
    ] {
        (cluster.config, cluster.selection) = (config.clone(), flags);
        cluster.configure(changes);
        assert_says(&cluster.run("").exits(2), message);
    }
    assert_eq!(
        (cluster.cloud.take_requests().len(), cluster.cloud.world().entra_requests.len()),
        (0, 0)
    );
}

#[test]
fn a_wrong_name_is_reported_with_where_it_was_looked_for() {
    let mut cluster = AzureCluster::with([group("web", 0)]);
    cluster.selection = "--nodes=0:3:WEB --nodes=0:3:wbe";
    let run = cluster.run("").exits(0);
    assert_eq!(run.errors(), ["group-unreadable wbe"]);
    assert_says(&run, &format!("no such scale set in resource group {RESOURCE_GROUP}"));

    cluster.configure(json!({ "resourceGroup": "other" }));
    assert_says(&cluster.run("").exits(1), "ResourceGroupNotFound");
}

#[test]
fn azure_json_may_have_comments_and_be_saved_by_powershell_or_notepad() {
    let mut cluster = AzureCluster::with([group("web", 0)]);
    cluster
        .configure(json!({ "resourceManagerEndpoint": cluster.cloud.endpoint() + "/", "routeTableName": "of others" }));
    let text = format!("\u{feff}// Production\n{:#}\n", cluster.config)
        .replace("\n}", ", /* last */\n}")
        .replace('\n', "\r\n");
    for bytes in [text.encode_utf16().flat_map(u16::to_le_bytes).collect(), text.into_bytes()] {
        cluster
            .run(&format!(
                "--dry-run --cloud-config={}",
                cluster.file("saved.json", bytes).display()
            ))
            .cleanly();
    }
}

#[test]
fn a_damaged_azure_json_is_named_as_such_though_no_flag_names_the_provider() {
    let mut cluster = AzureCluster::with([]);
    cluster.selection = "";
    let cut_short = format!(r#"{{"resourceGroup": "nodes", "aadClientSecret": "{CLIENT_SECRET}"#);
    let run =
        cluster.run(&format!("--cloud-config={}", cluster.file("cut.json", cut_short).display()));
    assert_says(&run.exits(2), "cut.json is not valid JSON: EOF while parsing a string at line 1");
}

/// Applies the overlay with its capitals filled in, and returns its ConfigMap's azure.json.
fn install_overlay(cluster: &AzureCluster) -> String {
    let (_, warnings) = cluster.plane.kubectl(&["apply", "--kustomize", "jobs/azure"]);
    assert_eq!(warnings, "");
    let text = cluster.kube.get(CONFIG_MAPS, "autoscale").unwrap()["data"]["azure.json"]
        .as_str()
        .unwrap()
        .to_owned();
    let text = text.replace("NODE_RESOURCE_GROUP", RESOURCE_GROUP).replace("CLUSTER_NAME", CLUSTER);
    let text = text.replace("CLUSTER_RESOURCE_GROUP", CLUSTER_RESOURCE_GROUP);
    share(cluster, &text);
    text
}

fn share(cluster: &AzureCluster, azure_json: &str) {
    cluster
        .kube
        .patch(CONFIG_MAPS, "autoscale", json!({ "data": { "azure.json": azure_json } }))
        .unwrap();
}

#[test]
fn the_overlay_needs_nothing_but_its_own_variables_and_settings() {
    let mut cluster = AzureCluster::with([pool("web", 1)]);
    let token_file = cluster.config["aadFederatedTokenFile"].take();
    (cluster.config, cluster.selection) = (json!({}), "");
    install_overlay(&cluster);
    cluster.deploy("shop", 2, "3", json!({}));
    cluster.await_pods(1, 1);

    let cron_job =
        cluster.kube.get("/apis/batch/v1/namespaces/kube-system/cronjobs", "autoscale").unwrap();
    let container = &cron_job["spec"]["jobTemplate"]["spec"]["template"]["spec"]["containers"][0];
    let mounted = format!("{}/token", container["volumeMounts"][0]["mountPath"].as_str().unwrap());
    let mut command = cluster.command("");
    for variable in items(&container["env"]) {
        let value = match variable["value"].as_str() {
            Some("TENANT_ID") => TENANT,
            Some("CLIENT_ID") => CLIENT,
            Some(path) if path == mounted => token_file.as_str().unwrap(),
            _ => continue,
        };
        command.env(variable["name"].as_str().unwrap(), value);
    }
    assert_eq!(cluster.run_command(&mut command).cleanly().actions(), ["scale-up web 1->2 done"]);
}

#[test]
fn variables_complete_the_place_that_the_cluster_names() {
    let mut cluster = AzureCluster::with([pool("web", 1)]);
    cluster.configure(
        json!({ "resourceGroup": null, "clusterName": null, "clusterResourceGroup": null }),
    );
    install_overlay(&cluster);
    share(&cluster, &json!({ "resourceGroup": RESOURCE_GROUP }).to_string());

    let variables =
        [("CLUSTER_NAME", CLUSTER), ("ARM_CLUSTER_RESOURCE_GROUP", CLUSTER_RESOURCE_GROUP)];
    assert_eq!(
        cluster.run_command(cluster.command("--dry-run").envs(variables)).cleanly().report["groups"]
            [0]["name"],
        "web"
    );
}

#[test]
fn the_cluster_can_name_neither_an_endpoint_nor_the_vms_of_others() {
    let mut cluster = AzureCluster::with([pool("web", 1)]);
    cluster.configure(json!({ "resourceGroup": null, "subscriptionId": null }));
    let shared = install_overlay(&cluster);

    share(&cluster, &shared.replace(RESOURCE_GROUP, "Payroll"));
    assert_says(&cluster.run("").exits(2), "holds none of this cluster's nodes");
    share(
        &cluster,
        &json!({ "resourceGroup": RESOURCE_GROUP, "resourceManagerEndpoint": cluster.cloud.authority() }).to_string(),
    );
    assert_says(
        &cluster.run("").exits(2),
        "sets resourceManagerEndpoint, which is never taken from the cluster",
    );
    assert!(cluster.cloud.world().entra_requests.is_empty());
}

#[test]
fn the_overlay_lets_autoscale_write_no_config_map_but_its_own() {
    let cluster = AzureCluster::with([]);
    install_overlay(&cluster);
    let autoscale = Kube::new(&cluster.kube.url, AUTOSCALE_TOKEN);
    let (path, patch) =
        (format!("{CONFIG_MAPS}/autoscale?dryRun=All"), json!({ "data": { "a": "b" } }));
    wait_until("the policy refuses the write", || {
        autoscale.request("PATCH", &path, Some(&patch)).unwrap().0 == 403
    });
}

#[test]
fn the_stand_in_answers_in_the_strict_models_of_the_sdk() {
    let flexible = Group { kind: Kind::Flexible, ..group("flexible", 1) };
    let cluster = AzureCluster::with([
        Group { supply: Supply::Allocating(1), ..group("uniform", 2) },
        flexible,
    ]);
    cluster.run("--dry-run --nodes=2:2:flexible --enforce-node-group-min-size").exits(0);
    let trusted =
        reqwest::Certificate::from_pem(stand_in::trusted_certificate().as_bytes()).unwrap();
    let client =
        reqwest::blocking::Client::builder().no_proxy().tls_certs_only([trusted]).build().unwrap();
    fn count<T: serde::de::DeserializeOwned>(page: &Value) -> usize {
        serde_json::from_value::<Vec<T>>(page["value"].clone()).unwrap().len()
    }
    let mut counts = [0; 5];
    for request in cluster.cloud.take_requests() {
        let reply =
            client.get(cluster.cloud.endpoint() + &request.path).bearer_auth(TOKEN).send().unwrap();
        let page: Value = reply.json().unwrap();
        match request.path.split('?').next().unwrap().split_once("Microsoft.Compute/").unwrap().1 {
            "virtualMachineScaleSets" => {
                counts[0] += count::<models::VirtualMachineScaleSet>(&page)
            }
            "virtualMachines" => counts[1] += count::<models::VirtualMachine>(&page),
            "skus" => counts[2] += count::<models::ResourceSku>(&page),
            "locations/westeurope/usages" => counts[3] += count::<models::Usage>(&page),
            _ => counts[4] += count::<models::VirtualMachineScaleSetVm>(&page),
        }
    }
    assert!(!counts.contains(&0), "{counts:?}");
}
