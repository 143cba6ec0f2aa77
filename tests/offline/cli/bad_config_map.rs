//! What each command does when the cluster's ConfigMap has a fault.

use serde_json::Value;

use crate::support::commands::{DUMP, each, json, read, run, text};

/// The operator's dump with these settings in place of its own.
pub fn dump_with(settings: &str) -> String {
    let others = read(DUMP).replace("kind: ConfigMap", "kind: Ignored");
    let map = serde_json::json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"namespace": "kube-system", "name": "autoscale"},
        "data": {"config.yaml": settings},
    });
    format!("{others}\n---\n{map}\n")
}

const TYPO: &str = "scale-down-enabeld: false\ngroups: [{match: web, hourly-price: 7, headrom: 1}]";

#[test]
fn commands_that_only_read_lead_with_it_and_use_the_good_keys() {
    let dump = dump_with(TYPO);
    for (words, list) in [
        ("status", "attention"),
        ("unstick", "findings"),
        ("cost", "settingsErrors"),
        ("explain group/web", "settingsErrors"),
        ("snapshot", "settingsErrors"),
    ] {
        let words = format!("{words} --from -");
        let result = json(&words, &dump);
        let messages = each(&result[list], "message");
        assert!(messages[0].to_string().contains("scale-down-enabeld"), "{words}");
        assert!(messages[1].to_string().contains("headrom"), "{words}");
        let top: String = text(&words, &dump).lines().take(8).collect();
        assert!(top.contains("did you mean scale-down-enabled?"), "{words}: {top}");
    }
    let prices = json("status --from -", &dump)["groups"].clone();
    assert_eq!(each(&prices, "hourlyPrice").last().and_then(|it| it.as_f64()), Some(7.0));
}

#[test]
fn every_kind_of_fault_is_survived_and_no_plan_is_made_under_it() {
    for settings in [
        TYPO,
        "a: [",
        "just words",
        "groups: web",
        "timeout: 0s",
        "kubeconfig: /etc/passwd",
        "node-group-auto-discovery: [clusterapi:oops]",
        "balancing-label: [a]\nbalancing-ignore-label: [b]",
    ] {
        let dump = dump_with(settings);
        let snapshot = text("snapshot --from -", &dump);
        for input in [&dump, &snapshot] {
            let status = run("status --from - -o json --detailed-exit-code", input);
            let overview: Value = serde_json::from_str(&status.stdout).unwrap();
            assert_eq!(status.code, Some(4));
            assert_eq!(overview["attention"][0]["reason"], "invalid-configuration", "{settings}");
            assert!(run("--from -", input).refusal().contains("ConfigMap kube-system/autoscale"));
        }
    }
}

#[test]
fn a_command_that_fails_all_the_same_names_the_settings_first() {
    let outcome = run("explain node/none --from -", dump_with("expandr: price"));
    assert_eq!(outcome.code, Some(1));
    assert!(outcome.stderr.find("expandr").unwrap() < outcome.stderr.find("none").unwrap());
}
