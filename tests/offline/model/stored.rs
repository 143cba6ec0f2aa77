//! What earlier releases stored keeps opening, and what later ones stored is recognised.

use std::fmt::Debug;

use autoscale::model::{
    Format, GroupState, LeverList, NodeState, Owners, PassFailure, PassRecord, Release, Stored,
};
use serde_json::{Value, json};

fn check_format<T: Format + PartialEq + Debug>(annotation: &str) {
    assert_eq!(T::ANNOTATION, format!("autoscale/{annotation}"));
    check_fixture::<T>(&format!("{annotation}-v1"));
}

fn check_fixture<T: Format + PartialEq + Debug>(name: &str) {
    let text = std::fs::read_to_string(format!("tests/fixtures/formats/{name}.json")).unwrap();
    let (fixture, stored): (Value, Stored<T>) =
        (serde_json::from_str(&text).unwrap(), Stored::decode(Some(&text)));
    let state = stored.valid().unwrap_or_else(|| panic!("{stored:?}"));
    assert_eq!(
        serde_json::from_str::<Value>(&state.encode()).unwrap(),
        fixture,
        "a field was lost or renamed"
    );

    let with = |key: &str, value: Value| {
        let mut changed = fixture.clone();
        changed[key] = value;
        Stored::<T>::decode(Some(&changed.to_string()))
    };
    assert_eq!(with("addedLater", json!([1])), stored);
    assert_eq!(with("version", json!(T::VERSION + 1)), Stored::Newer(T::VERSION + 1));
    for version in [json!(0), json!(-1), json!("1"), Value::Null] {
        assert!(matches!(with("version", version), Stored::Garbled(_)));
    }
    for end in 0..text.trim_end().len() {
        assert!(
            matches!(Stored::<T>::decode(Some(&text[..end])), Stored::Garbled(_)),
            "cut at {end}"
        );
    }
}

#[test]
fn version_1_of_a_groups_state_opens() {
    check_format::<GroupState>("group-state");
    check_fixture::<GroupState>("group-state-v1-later-fields");
    check_fixture::<GroupState>("group-state-v1-moves");
    check_fixture::<GroupState>("group-state-v1-devices");
}

#[test]
fn version_1_of_a_nodes_state_opens() {
    check_format::<NodeState>("node-state");
    check_fixture::<NodeState>("node-state-v1-moves");
    check_fixture::<NodeState>("node-state-v1-requested");
}

#[test]
fn version_1_of_a_surge_opens() {
    check_format::<Release>("surge");
}

#[test]
fn version_1_of_the_last_pass_opens() {
    check_format::<PassRecord>("last-pass");
    check_fixture::<PassRecord>("last-pass-v1-later-fields");
    check_fixture::<PassRecord>("last-pass-v1-summary");
}

#[test]
fn version_1_of_the_last_failure_opens() {
    check_format::<PassFailure>("last-failure");
}

#[test]
fn version_1_of_the_levers_and_of_the_owners_opens() {
    check_format::<LeverList>("levers");
    check_format::<Owners>("owners");
}
