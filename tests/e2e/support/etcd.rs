//! Reaches past the API server, to add or remove many objects at little cost.

use k8s_openapi::ByteString;
use serde_json::{Value, json};

use super::control_plane::ControlPlane;

pub fn call(plane: &ControlPlane, method: &str, request: &Value) -> Value {
    let reply =
        plane.admin.client.post(format!("{}/v3/kv/{method}", plane.etcd_url)).json(request).send();
    reply.and_then(|reply| reply.error_for_status()?.json()).unwrap()
}

/// `path` is like `pods/default/web`.
pub fn key(path: &str) -> ByteString {
    ByteString(format!("/registry/{path}").into_bytes())
}

/// `kind` is like `pods`. Finalizers do not hold them.
pub fn delete_all(plane: &ControlPlane, kind: &str) {
    call(
        plane,
        "deleterange",
        &json!({ "key": key(&format!("{kind}/")), "range_end": key(&format!("{kind}0")) }),
    );
}
