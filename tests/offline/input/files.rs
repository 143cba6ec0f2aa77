//! Files as people save them, and files that no person would, given to the real binary.

use std::io::Write;

use autoscale::input::{DEEPEST_NESTING, SMALL_FILE_LIMIT};
use serde_json::Value;
use tempfile::NamedTempFile;

use crate::support::binary;

const SCENARIO: &str = "fuzz/seeds/scenario/small.yaml";
const DUMP: &str = "fuzz/seeds/dump/cluster.json";

/// Each way to hand over a file, whose path comes last.
const AS_SETTINGS: &[&str] = &["simulate", SCENARIO, "--config"];
const AS_SCENARIO: &[&str] = &["simulate"];
const AS_DUMP: &[&str] = &["--dry-run", "--from"];
const AS_MANIFEST: &[&str] = &["--dry-run", "--from", DUMP, "--with"];
const AS_KUBECONFIG: &[&str] = &["--dry-run", "--context=absent", "--kubeconfig"];
const EVERY_WAY: [&[&str]; 5] = [AS_SETTINGS, AS_SCENARIO, AS_DUMP, AS_MANIFEST, AS_KUBECONFIG];

#[derive(Debug, PartialEq)]
struct Answer {
    code: Option<i32>,
    stdout: String,
    stderr: String,
}

fn give_file(arguments: &[&str], file: &NamedTempFile) -> Answer {
    let output = binary().arg("--v=0").args(arguments).arg(file.path()).output().unwrap();
    let text =
        |bytes| String::from_utf8(bytes).unwrap().replace(file.path().to_str().unwrap(), "FILE");
    Answer { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
}

fn give(arguments: &[&str], content: impl AsRef<[u8]>) -> Answer {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(content.as_ref()).unwrap();
    give_file(arguments, &file)
}

#[track_caller]
fn expect_refusal(answer: Answer, words: &[&str]) {
    assert_eq!(answer.code, Some(2), "{answer:?}");
    assert!(
        words.iter().chain(&["FILE"]).all(|word| answer.stderr.contains(word)),
        "{words:?}: {answer:?}"
    );
}

fn as_people_save_it(clean: &str) -> Vec<(&'static str, Vec<u8>)> {
    let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
    let mut forms = vec![
        ("byte-order mark", format!("\u{feff}{clean}").into()),
        ("CRLF", clean.replace('\n', "\r\n").into()),
        ("no last newline", clean.trim_end().into()),
        ("UTF-16LE", windows.encode_utf16().flat_map(u16::to_le_bytes).collect()),
        ("UTF-16BE", windows.encode_utf16().flat_map(u16::to_be_bytes).collect()),
    ];
    if clean.starts_with('{') {
        forms.push(("a comment above JSON", format!("// exported today\n{clean}").into()));
        forms.push(("comments in JSON", clean.replace("{\n", "{ /* why */ // not\n").into()));
    } else {
        forms
            .push(("comments", format!("# né ici\n{}", clean.replace('\n', "  # why\n\n")).into()));
        forms.push(("empty documents", format!("---\n# nothing\n---\n{clean}...\n---\n").into()));
    }
    forms
}

#[test]
fn an_untidy_file_gives_the_same_result_as_a_clean_one() {
    let read = |path| std::fs::read_to_string(path).unwrap();
    let mut cluster: Value = serde_json::from_str(&read(DUMP)).unwrap();
    // A comment cannot be added to the lines of a text.
    cluster["items"].as_array_mut().unwrap().retain(|item| item["kind"] != "ConfigMap");
    let documents =
        cluster["items"].as_array().unwrap().iter().map(|item| format!("---\n{item}\n")).collect();
    let manifest =
        "apiVersion: v1\nkind: Pod\nmetadata: {name: extra}\nspec:\n  containers: [{name: main}]\n";
    let files: [(&[&str], String); 6] = [
        (AS_SETTINGS, "{\n\"max-nodes-total\": 1\n}\n".into()),
        (AS_SETTINGS, read("fuzz/seeds/settings/all.yaml")),
        (AS_SCENARIO, read(SCENARIO)),
        (AS_DUMP, read(DUMP)),
        (AS_DUMP, documents),
        (AS_MANIFEST, manifest.into()),
    ];
    for (way, clean) in files {
        let expected = give(way, &clean);
        assert_eq!(expected.code, Some(0), "{expected:?}");
        assert_ne!(give(way, "").stdout, expected.stdout, "{way:?}: the file has no effect");
        for (form, bytes) in as_people_save_it(&clean) {
            assert_eq!(give(way, bytes).stdout, expected.stdout, "{way:?} with {form}");
        }
    }
}

#[test]
fn an_untidy_kubeconfig_is_understood() {
    let clean = "apiVersion: v1\nkind: Config\ncontexts:\n- name: staging\n  context: {cluster: a, user: b}\n";
    for (form, bytes) in as_people_save_it(clean) {
        let answer = give(AS_KUBECONFIG, bytes);
        assert!(answer.stderr.contains("one of: staging"), "{form}: {answer:?}");
    }
}

#[test]
fn a_mistyped_key_is_named_with_the_nearest_valid_one() {
    let cases = [
        (
            AS_SETTINGS,
            "scale-down-uneeded-time: 5m",
            "scale-down-uneeded-time",
            "scale-down-unneeded-time",
        ),
        (AS_SETTINGS, "groups: [{match: a, headrom: {nodes: 1}}]", "headrom", "headroom"),
        (AS_SETTINGS, "groups: [{match: a, headroom: {node: 1}}]", "node", "nodes"),
        (AS_SETTINGS, "groups: [{match: a, schedules: [{timezon: UTC}]}]", "timezon", "timezone"),
        (
            AS_SCENARIO,
            "duration: 5m\ngroups: [{name: a, max: 1, boot-tme: 1m}]",
            "boot-tme",
            "boot-time",
        ),
    ];
    for (way, text, typed, meant) in cases {
        expect_refusal(give(way, text), &[typed, &format!("did you mean {meant}?")]);
    }
}

#[test]
fn a_wrong_value_is_refused_with_its_place() {
    let snapshot = std::fs::read_to_string("tests/fixtures/formats/snapshot-v1.json").unwrap();
    let mut snapshot: Value = serde_json::from_str(&snapshot).unwrap();
    snapshot["snapshot"]["inventory"]["groups"][1]["max"] = "many".into();
    expect_refusal(
        give(AS_DUMP, snapshot.to_string()),
        &["snapshot.inventory.groups[1].max: ", "\"many\""],
    );
    expect_refusal(
        give(AS_SCENARIO, "duration: 5m\ntitle:\n"),
        &["line 2", "the value is missing"],
    );
}

#[test]
fn a_file_above_the_size_limit_is_refused_unread() {
    let file = NamedTempFile::new().unwrap();
    for way in EVERY_WAY {
        let limit = if way.contains(&"--from") { 4 << 30 } else { SMALL_FILE_LIMIT };
        file.as_file().set_len(limit + 1).unwrap();
        expect_refusal(give_file(way, &file), &[&format!("limit of {} MiB", limit >> 20)]);
    }
}

#[test]
fn deep_nesting_is_refused() {
    let nested = |depth: usize| format!("a: {}{}", "[".repeat(depth), "]".repeat(depth));
    assert!(autoscale::input::parse_yaml::<Value>(&nested(DEEPEST_NESTING - 1)).is_ok());
    expect_refusal(give(AS_SETTINGS, nested(DEEPEST_NESTING)), &["nested more than 64 levels"]);
    for way in EVERY_WAY {
        expect_refusal(give(way, nested(100_000)), &[]);
        expect_refusal(
            give(way, format!("{}1{}", r#"{"items":["#.repeat(100_000), "]}".repeat(100_000))),
            &[],
        );
    }
}

#[test]
fn an_alias_bomb_is_refused() {
    let level = |n: usize| format!("a{n}: &a{n} [{}]\n", vec![format!("*a{}", n - 1); 9].join(","));
    let many_values = format!("a0: &a0 [x]\n{}", (1..30).map(level).collect::<String>());
    let long_values =
        format!("a0: &a0 {}\n{}", "x".repeat(100_000), (1..6).map(level).collect::<String>());
    for bomb in [many_values, long_values] {
        for way in [AS_SETTINGS, AS_DUMP] {
            expect_refusal(give(way, &bomb), &["aliases"]);
        }
        for way in [AS_SCENARIO, AS_KUBECONFIG] {
            expect_refusal(give(way, &bomb), &[]);
        }
    }
}

#[test]
fn many_uses_of_one_anchor_are_no_bomb() {
    let uses = "  - {match: web, headroom: *spare}\n".repeat(500);
    let answer = give(
        AS_SETTINGS,
        format!("groups:\n  - {{match: web, headroom: &spare {{nodes: 1}}}}\n{uses}"),
    );
    assert_eq!(answer.code, Some(0), "{answer:?}");
}

#[test]
fn a_file_that_is_no_text_is_refused() {
    let without_mark: Vec<u8> =
        "expander: price".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for way in EVERY_WAY {
        for bytes in
            [b"# Gr\xf6\xdfe".as_slice(), b"\x1f\x8b\x08\0", b"\xff\xfea\0b", &without_mark]
        {
            expect_refusal(give(way, bytes), &["save it as UTF-8"]);
        }
    }
}

#[test]
fn a_refusal_repeats_no_terminal_escape() {
    for way in EVERY_WAY {
        let answer = give(way, r#""\e[2J\nFORGED": {"\e[2J\nFORGED": 1}"#);
        assert!(
            !answer.stderr.contains('\u{1b}') && !answer.stderr.contains("\nFORGED"),
            "{answer:?}"
        );
        expect_refusal(answer, &[]);
    }
}
