//! Text from the cluster or the cloud stays text, wherever it is printed.

use std::process::Command;

use autoscale::model::Tally;
use autoscale::publish::metrics::{self, Totals};
use autoscale::report::style::is_active;
use autoscale::settings::Settings;

use crate::support::commands::{SNAPSHOT, json, read, run};

const ODD: &str = "a'b\"c\\ $(echo d) \x1b[2J\u{9b}1m\u{202e}\u{7f}\r\nforged_line 1";

/// The snapshot with odd text in a group's name, a pod's name, the lock's holder and the cloud's
/// error.
fn odd_snapshot() -> String {
    let odd = serde_json::to_string(ODD).unwrap();
    let odd = &odd[1..odd.len() - 1];
    ["fleet/spot", "fleet/gpu", "db-0", "29540700-x", "no spot capacity", "CreateError"]
        .iter()
        .fold(read(SNAPSHOT), |snapshot, part| snapshot.replace(part, &format!("{part}{odd}")))
}

#[test]
fn it_moves_no_cursor_and_starts_no_line() {
    let commands = [
        "",
        "status",
        "unstick",
        "snapshot",
        "explain node/web-2",
        "explain pod/crawler",
        "explain group/none",
    ];
    for (command, format) in
        commands.iter().flat_map(|command| ["text", "json", "yaml"].map(|format| (command, format)))
    {
        let outcome = run(&format!("{command} --from - -o {format} -v 1"), odd_snapshot());
        let printed = outcome.stdout + &outcome.stderr;
        assert!(printed.contains("forged_line"), "{command} {format}: {printed}");
        let active: Vec<char> = printed.chars().filter(|c| *c != '\n' && is_active(*c)).collect();
        assert!(active.is_empty(), "{command} {format}: {active:?}");
        assert!(
            !printed.lines().any(|line| line.trim_start().starts_with("forged_line")),
            "{command} {format}"
        );
    }
}

#[test]
fn json_and_yaml_still_hold_it_exactly() {
    let as_json = json("--from -", odd_snapshot());
    assert!(as_json["groups"][1]["name"].as_str().unwrap().ends_with(ODD));
    let as_yaml: serde_json::Value =
        serde_saphyr::from_str(&run("--from - -o yaml", odd_snapshot()).stdout).unwrap();
    assert_eq!(as_yaml, as_json);
}

#[test]
fn it_is_one_word_of_a_printed_command() {
    let command =
        json("explain node/web-2 --from -", odd_snapshot())["blockers"][0]["command"].take();
    let script = format!("kubectl() {{ printf %s \"$#:$5\"; }}; {}", command.as_str().unwrap());
    let output = Command::new("sh").args(["-c", &script]).output().unwrap();
    assert_eq!(String::from_utf8(output.stdout).unwrap(), format!("7:db-0{ODD}"));
}

#[test]
fn it_is_one_label_value_of_a_metric() {
    let report = serde_json::from_value(json("--from -", odd_snapshot())).unwrap();
    let totals = Totals { capacity: Default::default(), tally: Tally::default() };
    let page = metrics::render(&report, Some(&totals), None, &Settings::default());
    let sample = regex::Regex::new(
        r#"^(cluster_autoscaler|autoscale)_\w+(\{(\w+="([^"\\]|\\["\\])*",?)+\})? [0-9.]+$"#,
    )
    .unwrap();
    assert!(page.contains("forged_line"));
    for line in page.lines().filter(|line| !line.starts_with("# ")) {
        assert!(sample.is_match(line) && !line.contains(is_active), "{line}");
    }
}
