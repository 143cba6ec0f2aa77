//! A small blocking client for the API server, apart from the product's own.

use reqwest::blocking::Client;
use serde_json::{Value, json};

pub const NODES: &str = "/api/v1/nodes";
pub const PODS: &str = "/api/v1/namespaces/default/pods";
pub const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/default/deployments";
pub const DAEMON_SETS: &str = "/apis/apps/v1/namespaces/default/daemonsets";
pub const BUDGETS: &str = "/apis/policy/v1/namespaces/default/poddisruptionbudgets";
pub const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases";
pub const CONFIG_MAPS: &str = "/api/v1/namespaces/kube-system/configmaps";

#[derive(Clone)]
pub struct Kube {
    pub client: Client,
    pub url: String,
    token: String,
}

impl Kube {
    pub fn new(url: &str, token: &str) -> Self {
        // The server has not written its certificate yet when the first probe goes out.
        let client =
            Client::builder().no_proxy().danger_accept_invalid_certs(true).build().unwrap();
        Self { client, url: url.to_owned(), token: token.to_owned() }
    }

    pub fn request(
        &self,
        method: &str,
        path: &str,
        body: Option<&Value>,
    ) -> reqwest::Result<(u16, Value)> {
        let mut request = self
            .client
            .request(method.parse().unwrap(), format!("{}{path}", self.url))
            .bearer_auth(&self.token);
        if let Some(body) = body {
            let kind =
                if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
            request = request.header("content-type", kind).body(body.to_string());
        }
        let response = request.send()?;
        Ok((
            response.status().as_u16(),
            serde_json::from_slice(&response.bytes()?).unwrap_or_default(),
        ))
    }

    /// Nothing if the object does not exist. Any other refusal fails the test.
    #[track_caller]
    fn expect(&self, method: &str, path: &str, body: Option<&Value>) -> Option<Value> {
        match self.request(method, path, body).unwrap() {
            (200..300, reply) => Some(reply),
            (404, _) => None,
            (status, reply) => panic!("{method} {path}: {status} {}", reply["message"]),
        }
    }

    #[track_caller]
    pub fn get(&self, collection: &str, name: &str) -> Option<Value> {
        self.expect("GET", &format!("{collection}/{name}"), None)
    }

    #[track_caller]
    pub fn list(&self, collection: &str) -> Vec<Value> {
        self.expect("GET", collection, None)
            .map(|list| super::items(&list["items"]).to_vec())
            .unwrap_or_default()
    }

    #[track_caller]
    pub fn create(&self, collection: &str, object: Value) -> Value {
        self.expect("POST", collection, Some(&object))
            .unwrap_or_else(|| panic!("{collection} is not served"))
    }

    /// `name` may end in a subresource, such as `web-1/status`.
    #[track_caller]
    pub fn patch(&self, collection: &str, name: &str, patch: Value) -> Option<Value> {
        self.expect("PATCH", &format!("{collection}/{name}"), Some(&patch))
    }

    #[track_caller]
    pub fn annotate(&self, collection: &str, name: &str, key: &str, value: impl Into<Value>) {
        self.patch(
            collection,
            name,
            json!({ "metadata": { "annotations": { key: value.into() } } }),
        )
        .unwrap();
    }

    #[track_caller]
    pub fn delete(&self, collection: &str, name: &str) {
        self.delete_all(&format!("{collection}/{name}"));
    }

    #[track_caller]
    pub fn delete_all(&self, collection: &str) {
        self.expect(
            "DELETE",
            collection,
            Some(&json!({ "gracePeriodSeconds": 0, "propagationPolicy": "Background" })),
        );
    }
}
