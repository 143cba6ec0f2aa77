//! Running commands on the fixtures, and reading what they print.

use serde_json::Value;

use super::{Outcome, autoscale};

pub const DUMP: &str = "tests/fixtures/operator/cluster.yaml";
pub const MANIFEST: &str = "tests/fixtures/operator/app.yaml";
pub const SNAPSHOT: &str = "tests/fixtures/formats/snapshot-v1.json";
pub const PLAN: &str = "tests/fixtures/formats/plan-v1.json";

pub fn run(words: &str, stdin: impl AsRef<[u8]>) -> Outcome {
    autoscale(&words.split_whitespace().collect::<Vec<_>>(), stdin)
}

#[track_caller]
pub fn text(words: &str, stdin: impl AsRef<[u8]>) -> String {
    let outcome = run(words, stdin);
    assert_eq!(outcome.code, Some(0), "{}", outcome.stderr);
    outcome.stdout
}

#[track_caller]
pub fn json(words: &str, stdin: impl AsRef<[u8]>) -> Value {
    serde_json::from_str(&text(&format!("{words} -o json"), stdin)).unwrap()
}

pub fn read(path: &str) -> String {
    std::fs::read_to_string(path).unwrap()
}

pub fn fixture(path: &str) -> Value {
    serde_json::from_str(&read(path)).unwrap()
}

/// The field `key` of each item.
pub fn each<'v>(items: &'v Value, key: &str) -> Vec<&'v Value> {
    items.as_array().unwrap().iter().map(|item| &item[key]).collect()
}

/// The group of a snapshot whose id ends so.
pub fn group<'v>(snapshot: &'v mut Value, name: &str) -> &'v mut Value {
    let groups = snapshot["snapshot"]["inventory"]["groups"].as_array_mut().unwrap();
    groups.iter_mut().find(|group| group["id"].as_str().unwrap().ends_with(name)).unwrap()
}
