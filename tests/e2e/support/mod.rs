//! A real control plane on loopback, and the parts of a cluster that tests must play themselves.

#[path = "../../shared/binary.rs"]
mod binary;
pub mod capi;
pub mod cluster;
pub mod commands;
pub mod control_plane;
mod crds;
pub mod etcd;
pub mod http;
pub mod kube;
pub mod kubelet;
pub mod optional;
pub mod pool;
pub mod proxy;
pub mod run;

use std::time::{Duration, Instant};

use serde_json::Value;

/// Polls until `is_done`, and fails the test with `what` after a minute.
#[track_caller]
pub fn wait_until(what: &str, is_done: impl FnMut() -> bool) {
    wait_up_to(Duration::from_secs(60), what, is_done);
}

#[track_caller]
pub fn wait_up_to(limit: Duration, what: &str, mut is_done: impl FnMut() -> bool) {
    let deadline = Instant::now() + limit;
    loop {
        let started = Instant::now();
        if is_done() {
            return;
        }
        assert!(Instant::now() < deadline, "timed out waiting until {what}");
        std::thread::sleep(pause_after(started.elapsed()));
    }
}

/// A slow poll means a busy machine, where more polls would only delay what they wait for.
fn pause_after(poll: Duration) -> Duration {
    (poll * 3).clamp(Duration::from_millis(40), Duration::from_millis(400))
}

/// `base` with `patch` merged in, as a JSON merge patch would.
pub fn merged(mut base: Value, patch: Value) -> Value {
    match (&mut base, patch) {
        (Value::Object(fields), Value::Object(changes)) => {
            for (key, change) in changes {
                let value = merged(fields.remove(&key).unwrap_or_default(), change);
                if !value.is_null() {
                    fields.insert(key, value);
                }
            }
            base
        }
        (_, patch) => patch,
    }
}

pub fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}

/// The items of an array, or none if the field is absent.
pub fn items(array: &Value) -> &[Value] {
    array.as_array().map_or(&[], Vec::as_slice)
}
