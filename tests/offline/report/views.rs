//! What each command shows of one cluster.

use serde_json::json;

use crate::support::commands::{DUMP, MANIFEST, each, json, read, run, text};

/// Whether the text has this line, however its columns are spaced.
#[track_caller]
fn assert_line(text: &str, wanted: &str) {
    let is_wanted =
        |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ").starts_with(wanted);
    assert!(text.lines().any(is_wanted), "{wanted} is not in\n{text}");
}

#[test]
fn prices_headroom_and_schedules_show_in_dry_runs_status_and_explain() {
    for command in ["--dry-run", "status"] {
        let shown = text(&format!("{command} --from {DUMP}"), "");
        assert_line(&shown, "MachineSet/fleet/web 3 1 6 3 0 0.19");
        assert_line(&shown, "MachineSet/fleet/web schedule Mon-Fri 07:30-19:00 UTC: min 2");
        assert_line(
            &shown,
            "MachineSet/fleet/spot headroom 1 pod of cpu 1: room for 0 of 1 pod wanted",
        );
        assert_line(&shown, "0.62 -> 0.57 an hour (-0.05), not counting MachineSet/fleet/batch");
        let document = json(&format!("{command} --from {DUMP}"), "");
        assert_eq!(
            (&document["cost"]["change"], &document["groups"][3]["schedule"]["min"]),
            (&json!(-0.05), &json!(2))
        );
    }
    assert_line(
        &text(&format!("explain group/web --from {DUMP}"), ""),
        "schedules Mon-Fri 07:30-19:00 UTC: min 2 entry 1",
    );
    assert_line(
        &text(&format!("explain group/spot --from {DUMP}"), ""),
        "MachineSet/fleet/spot headroom 1 pod",
    );
    assert_line(&text(&format!("explain node/web-1 --from {DUMP}"), ""), "price 0.19 an hour");
}

#[test]
fn a_node_that_a_schedule_keeps_is_told_so() {
    let settings = r#"groups: [{match: web, schedules: [{from: "00:00", to: "24:00", timezone: UTC, min: 3}]}]"#;
    for question in ["node/web-3", "group/web"] {
        let answer = json(&format!("explain {question} --from {DUMP} --config -"), settings);
        assert_eq!(answer["blockers"][0]["reason"], "schedule", "{answer}");
        assert!(answer["blockers"][0]["remedy"].as_str().unwrap().contains("window"));
    }
}

#[test]
fn a_budget_is_named_even_behind_another_blocker_of_the_same_pod() {
    let answer = json(&format!("explain node/web-2 --from {DUMP}"), "");
    // The same pass grows another group, which starts the cooldown.
    assert_eq!(
        each(&answer["blockers"], "reason"),
        ["local-storage", "cooldown", "disruption-budget"]
    );
}

#[test]
fn every_document_has_a_format_version() {
    for command in ["", "status", "explain pod/db-0", "unstick", "snapshot"] {
        assert_eq!(json(&format!("{command} --from {DUMP}"), "")["formatVersion"], 1, "{command}");
    }
}

#[test]
fn what_if_counts_each_workloads_pods_and_only_the_nodes_that_they_add() {
    let what_if = json(&format!("--from {DUMP} --with {MANIFEST}"), "")["whatIf"].take();
    let counts = ["pods", "onPresentNodes", "onNewNodes", "unplaced"]
        .map(|key| each(&what_if["workloads"], key));
    assert_eq!(counts, [[4, 2, 2], [2, 2, 0], [2, 0, 0], [0, 0, 2]]);
    assert_eq!(
        (&what_if["extraNodes"], &what_if["extraHourlyCost"]),
        (&json!({ "MachineSet/fleet/web": 2 }), &json!(0.38))
    );

    let answer = json(&format!("explain pod/shop/import+1 --from {DUMP} --with -"), read(MANIFEST));
    assert_eq!(answer["reason"], "no-group-fits");
}

#[test]
fn a_dump_reads_the_same_as_windows_saves_it() {
    let (dump, plan) = (read(DUMP), json(&format!("--from {DUMP}"), ""));
    let windows = format!("\u{feff}{}", dump.replace('\n', "\r\n"));
    assert_eq!(json("--from -", &windows), plan);
    assert_eq!(
        json("--from -", windows.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()),
        plan
    );
}

#[test]
fn a_dump_that_lacks_a_kind_says_so() {
    let outcome =
        run("status --from -", read(DUMP).replace("kind: PodDisruptionBudget", "kind: Other"));
    assert!(outcome.stderr.contains("the dump has no PodDisruptionBudget"), "{}", outcome.stderr);
}

#[test]
fn short_help_is_short_and_each_command_has_examples() {
    assert!(text("-h", "").lines().count() < 70);
    for command in ["status", "explain", "unstick", "snapshot", "apply", "simulate", "completions"]
    {
        assert!(
            text(&format!("{command} -h"), "").contains(&format!("\n  autoscale {command}")),
            "{command}"
        );
    }
    for shell in ["bash", "zsh", "fish"] {
        let script = text(&format!("completions {shell}"), "");
        assert!(
            script.contains("unstick") && script.contains("scale-down-unneeded-time"),
            "{shell}"
        );
    }
}

#[test]
fn a_node_remembered_under_another_definition_does_not_hide_that_the_size_is_unknown() {
    let dump = |digest: &str| {
        let state = json!({ "version": 1, "lastNode": { "definition": digest, "seen": "2026-03-02T08:00:00Z" } });
        let cpu = r#"capacity.cluster-autoscaler.kubernetes.io/cpu: "16""#;
        read(DUMP).replace(cpu, &format!("autoscale/group-state: '{state}'"))
    };
    let is_reported = |digest| {
        each(&json("--from -", dump(digest))["errors"], "reason").contains(&&json!("no-node-shape"))
    };
    let current = crate::support::commands::group(
        &mut json("snapshot --from -", dump("")),
        "batch",
    )["definition"]["digest"]
        .take();
    assert_eq!([current.as_str().unwrap(), "older"].map(is_reported), [false, true]);
}
