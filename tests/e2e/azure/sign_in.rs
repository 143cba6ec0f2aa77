//! Each way of signing in, and that no secret gets out. [`AzureCluster::run_command`] searches
//! every output.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use super::cluster::{AzureCluster, assert_says};
use super::stand_in::entra::{ASSERTION, CLIENT, CLIENT_SECRET, TENANT, TOKEN, fields};
use super::stand_in::{Interception, error, group, throttled};
use crate::support::http::{Request, Response};

fn signing_in_with(settings: Value) -> AzureCluster {
    let mut cluster = AzureCluster::with([group("web", 0)]);
    cluster.configure(json!({ "aadFederatedTokenFile": null }));
    cluster.configure(settings);
    cluster
}

/// The one request that it took.
#[track_caller]
fn sign_in(cluster: &AzureCluster) -> Request {
    cluster.run("--dry-run --v=9").cleanly();
    let [request] = std::mem::take(&mut cluster.cloud.world().entra_requests).try_into().unwrap();
    request
}

fn install_az(cluster: &AzureCluster, script: &str) {
    fs::set_permissions(
        cluster.file("az", format!("#!/bin/sh\n{script}\n")),
        Permissions::from_mode(0o755),
    )
    .unwrap();
}

#[test]
fn by_workload_identity() {
    assert_eq!(
        fields(&sign_in(&AzureCluster::with([group("web", 0)])).body)["client_assertion"],
        ASSERTION
    );
}

#[test]
fn by_client_secret() {
    let cluster = signing_in_with(json!({ "aadClientSecret": CLIENT_SECRET }));
    assert_eq!(fields(&sign_in(&cluster).body)["client_secret"], CLIENT_SECRET);
}

#[test]
fn by_managed_identity_of_the_system_or_named_in_either_way() {
    let mut cluster = signing_in_with(json!({ "useManagedIdentityExtension": true }));
    let resource_id = "/subscriptions/s/resourceGroups/g/providers/Microsoft.ManagedIdentity/userAssignedIdentities/i";
    for (id, expected) in [
        ("", [None, None]),
        (CLIENT, [Some(CLIENT), None]),
        (resource_id, [None, Some(resource_id)]),
    ] {
        cluster.configure(json!({ "userAssignedIdentityID": id }));
        let query = fields(sign_in(&cluster).path.split_once('?').unwrap().1.as_bytes());
        assert_eq!(
            ["client_id", "msi_res_id"].map(|key| query.get(key).map(String::as_str)),
            expected
        );
    }
}

#[test]
fn a_managed_identity_that_the_vm_lacks_is_named() {
    let cluster = signing_in_with(
        json!({ "useManagedIdentityExtension": true, "userAssignedIdentityID": CLIENT }),
    );
    let refusal = json!({ "error": "invalid_request", "error_description": "Identity not found" });
    cluster.cloud.reply("GET", "/metadata/identity", Response::json(400, &refusal));
    let run = cluster.run("").exits(1);
    assert_says(&run, "cannot sign in to Azure with managed identity");
    assert_says(&run, "has not been assigned to this resource");
}

#[test]
fn by_the_azure_cli_which_runs_once() {
    let cluster = signing_in_with(json!({}));
    assert_says(&cluster.run("").exits(1), "run az login");

    let calls = cluster.file("calls", "");
    let grant = json!({
        "accessToken": TOKEN, "expiresOn": "2100-01-01 00:00:00.000000", "expires_on": 4102444800u64,
        "subscription": super::stand_in::SUBSCRIPTION, "tenant": TENANT, "tokenType": "Bearer",
    });
    install_az(&cluster, &format!("echo \"$@\" >> '{}'; echo '{grant}'", calls.display()));
    cluster.run("--v=9").cleanly();
    let expected = format!(
        "account get-access-token -o json --scope {}/.default --tenant {TENANT}\n",
        cluster.cloud.endpoint()
    );
    assert_eq!(fs::read_to_string(calls).unwrap(), expected);
    assert!(cluster.cloud.world().entra_requests.is_empty(), "no other identity is tried");
}

#[test]
fn a_wrong_secret_is_tried_once_and_the_cause_is_named() {
    let cluster = signing_in_with(json!({ "aadClientSecret": "wrong-s3cr3t" }));
    let run = cluster.run("").exits(1);
    assert_says(&run, "cannot sign in to Azure with the client secret");
    assert_says(&run, "AADSTS7000215");
    assert_eq!(
        (cluster.cloud.take_requests().len(), cluster.cloud.world().entra_requests.len()),
        (0, 1)
    );
}

#[test]
fn a_throttled_sign_in_is_not_tried_again_before_the_stated_time() {
    let cluster = AzureCluster::with([group("web", 0)]);
    cluster.cloud.reply("POST", "/token", throttled("TooManyRequests", 600));
    assert_says(&cluster.run("").exits(1), "the server asked for a pause");

    cluster.cloud.stop_intercepting();
    assert_says(&cluster.run("").exits(1), "Azure asked for no such request until");
    assert_eq!(cluster.cloud.world().entra_requests.len(), 1);
    cluster.advance(11);
    cluster.run("").cleanly();
}

#[test]
fn a_server_whose_certificate_is_not_trusted_is_sent_nothing() {
    let cluster = signing_in_with(json!({ "aadClientSecret": CLIENT_SECRET }));
    let other = rcgen::generate_simple_self_signed(["other.invalid".into()]).unwrap().cert.pem();
    let run = cluster
        .run_command(cluster.command("").env("SSL_CERT_FILE", cluster.file("other.pem", other)));
    assert_says(&run.exits(1), "certificate");
    assert!(cluster.cloud.world().entra_requests.is_empty());
}

#[test]
fn no_verbosity_and_no_format_shows_a_secret_even_one_that_a_server_echoes() {
    let cluster = signing_in_with(json!({ "aadClientSecret": CLIENT_SECRET }));
    cluster.deploy("shop", 1, "1", json!({}));
    cluster.await_pods(0, 1);
    cluster.cloud.intercept(|request, _| {
        let echo = format!("not allowed: {}", request.header("authorization")?);
        (request.method == "PATCH").then(|| Interception::Reply(error(400, TOKEN, &echo)))
    });
    for (verbosity, output, log) in
        [(0, "json", "text"), (1, "yaml", "json"), (5, "text", "text"), (10, "json", "json")]
    {
        let mut command =
            cluster.command(&format!("--v={verbosity} --output={output} --logging-format={log}"));
        let run = cluster.run_command(command.env("RUST_LOG", "trace"));
        assert!(run.stderr.contains("not allowed: Bearer [secret]"), "{}", run.stderr);
        assert_eq!(run.stderr.contains("request to Azure"), verbosity >= 5);
        cluster.advance(60);
    }
}

#[test]
fn a_sign_in_that_goes_wrong_shows_no_secret() {
    let cluster = AzureCluster::with([group("web", 0)]);
    let echo = json!({ "error": "invalid_client", "error_description": format!("bad assertion {ASSERTION}") });
    let misshapen = json!({ "access_token": TOKEN, "token_type": "Bearer", "expires_in": TOKEN });
    for (status, body) in
        [(401, echo), (200, misshapen.clone()), (200, json!(TOKEN)), (203, misshapen)]
    {
        cluster.cloud.reply("POST", "/token", Response::json(status, &body));
        assert_says(
            &cluster.run("--v=9").exits(1),
            "cannot sign in to Azure with workload identity",
        );
    }
    drop(cluster);

    let cluster = signing_in_with(json!({}));
    install_az(&cluster, &format!("echo '\"{TOKEN}\"'"));
    assert_says(&cluster.run("--v=9").exits(1), "cannot sign in to Azure with the Azure CLI");
}
