//! Cargo turns on the features of dev-dependencies for the source too. CI has only that build, so
//! it must not hide a feature that a release build lacks. `tests/soak build` is the slow way to
//! check this.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;

use super::files;

/// Each direct dependency of the source with each of its features, when these kinds of dependency
/// count.
fn features(edges: &str) -> BTreeSet<(String, String)> {
    let mut tree = Command::new(env!("CARGO"));
    tree.args([
        "tree",
        "--offline",
        "--locked",
        "--depth=1",
        "--prefix=none",
        "--format={p};{f}",
        "--edges",
        edges,
    ]);
    let output = tree.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let mut features = BTreeSet::new();
    for line in String::from_utf8(output.stdout).unwrap().lines() {
        let (package, enabled) = line.trim_end_matches(" (*)").split_once(';').unwrap();
        let name = package.split(' ').next().unwrap();
        // The empty feature stands for the package itself.
        for feature in enabled.split(',').chain([""]) {
            features.insert((name.to_owned(), feature.to_owned()));
        }
    }
    features
}

#[test]
fn the_source_uses_no_feature_that_only_the_tests_turn_on() {
    let (released, tested) = (features("normal"), features("normal,dev"));
    let is_released = |name: &str| released.iter().any(|(package, _)| package == name);
    let added = tested.difference(&released).filter(|(package, _)| is_released(package));
    let added: Vec<String> =
        added.map(|(package, feature)| format!("{package}/{feature}")).collect();
    assert_eq!(
        added,
        ["reqwest/blocking", "reqwest/json"],
        "extend the search below to what has been added"
    );

    for path in files(Path::new("src"), "rs") {
        let text = fs::read_to_string(&path).unwrap();
        if text.contains("reqwest") {
            for call in ["blocking::", "::blocking", ".json(", ".json::<"] {
                assert!(!text.contains(call), "{} uses {call}", path.display());
            }
        }
    }
}
