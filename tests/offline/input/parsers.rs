//! Seeded property tests: valid input is understood, and damaged input does no harm.

use std::fs;

use autoscale::model::{Span, quantity};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::{Value, json};

use super::checks::{self, TARGETS};

const HOSTILE: &str = "x\u{1b}[2J\u{1b}]0;title\u{7}\r\nFORGED\u{9b}31m\u{202e}\"} 1\nFORGED 1\\";

#[rustfmt::skip]
const AWKWARD: &[&str] = &[
    "", " ", "0", "-1", "1.5", "1e400", "1e-400", "NaN", "inf", "4294967295", "2147483647", "9223372036854775807",
    "99999999999999999999", "8Ei", "2562047h", "-2562047h", "9999-12-30T00:00:00Z", "0001-01-01T00:00:00Z", "null", "true",
    "..", "../..", "é", "\u{feff}", "\0", ":", "=", ",", "-", "--", "\"", "{", "[", "*a", "&a ", "!!binary ", "\n---\n", HOSTILE,
];

fn config(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 200,
        ..Config::default()
    }
}

fn examples(directory: &str) -> Vec<Vec<u8>> {
    let mut paths: Vec<_> =
        fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths.iter().map(|path| fs::read(path).unwrap()).collect()
}

/// Swaps a few words, or a few bytes, for awkward ones.
fn damage(mut bytes: Vec<u8>, edits: Vec<(Index, Option<usize>, &str)>) -> Vec<u8> {
    for (place, length, text) in edits {
        let at = place.index(bytes.len() + 1);
        let is_border = |byte: &u8| b" \n\",{}[]=".contains(byte);
        let start = bytes[..at].iter().rposition(is_border).map_or(0, |border| border + 1);
        let end = bytes[at..].iter().position(is_border).map_or(bytes.len(), |border| at + border);
        bytes.splice(
            length.map_or(start..end, |length| at..bytes.len().min(at + length)),
            text.bytes(),
        );
    }
    bytes
}

#[test]
fn every_parser_survives_damage_to_its_examples() {
    for (name, check) in TARGETS {
        let examples = examples(&format!("fuzz/seeds/{name}"));
        assert!(examples.iter().all(|example| check(example)), "{name} refuses an example");
        let edit = (any::<Index>(), prop::option::weighted(0.3, 0..4usize), select(AWKWARD));
        let damaged = (select(examples), prop::collection::vec(edit, 1..3));
        let survives = |(example, edits)| {
            check(&damage(example, edits));
            Ok(())
        };
        let outcome = TestRunner::new(config(if ["dump", "snapshot", "plan"].contains(&name) {
            40
        } else {
            250
        }))
        .run(&damaged, survives);
        outcome.unwrap_or_else(|failure| panic!("{name}: {failure}"));
    }
}

fn cluster() -> Value {
    serde_json::from_slice(&fs::read("fuzz/seeds/dump/cluster.json").unwrap()).unwrap()
}

fn leaves(value: &mut Value) -> Vec<&mut Value> {
    match value {
        Value::Array(items) => items.iter_mut().flat_map(leaves).collect(),
        Value::Object(fields) => fields.values_mut().flat_map(leaves).collect(),
        leaf => vec![leaf],
    }
}

/// The strings that an API server stores without checking them.
fn free_text(value: &mut Value) -> Vec<&mut Value> {
    match value {
        Value::Array(items) => items.iter_mut().flat_map(free_text).collect(),
        Value::Object(fields) => {
            let is_free = |key: &str| ["annotations", "data", "message", "reason"].contains(&key);
            fields
                .iter_mut()
                .flat_map(
                    |(key, value)| if is_free(key) { leaves(value) } else { free_text(value) },
                )
                .collect()
        }
        _ => Vec::new(),
    }
}

#[test]
fn a_saved_plan_approves_no_action_that_was_cut_from_it() {
    let whole: Value =
        serde_json::from_slice(&fs::read("fuzz/seeds/plan/v1.json").unwrap()).unwrap();
    for cut in 0..whole["actions"].as_array().unwrap().len() {
        let mut plan = whole.clone();
        plan["actions"].as_array_mut().unwrap().remove(cut);
        assert!(checks::saved_plan(plan.to_string().as_bytes()), "without action {cut}");
    }
}

#[test]
fn the_example_cluster_gives_the_planner_work_of_each_kind() {
    let (report, _) = checks::plan_dump(cluster().to_string().as_bytes()).unwrap();
    let actions: Vec<String> =
        report.actions.iter().map(|action| action.kind.to_string()).collect();
    assert!(
        ["scale-up", "undo-scale-up", "drain-node"]
            .iter()
            .all(|kind| actions.iter().any(|action| action == kind)),
        "{actions:?}"
    );
}

proptest! {
    #![proptest_config(config(120))]

    #[test]
    fn awkward_free_text_neither_stops_the_plan_nor_reaches_the_output(
        edits in prop::collection::vec((any::<Index>(), select(AWKWARD)), 1..12),
    ) {
        let mut cluster = cluster();
        for (place, text) in edits {
            let mut strings = free_text(&mut cluster["items"]);
            *strings.swap_remove(place.index(strings.len())) = json!(text);
        }
        prop_assert!(checks::dump(cluster.to_string().as_bytes()));
    }

    /// No API server would store most of these, so the dump may be refused.
    #[test]
    fn awkward_values_in_any_field_are_refused_or_give_a_harmless_report(
        edits in prop::collection::vec((any::<Index>(), select(AWKWARD), select(&[0, -1, i32::MAX, i32::MIN])), 1..12),
    ) {
        let mut cluster = cluster();
        for (place, text, number) in edits {
            let mut leaves = leaves(&mut cluster["items"]);
            let leaf = leaves.swap_remove(place.index(leaves.len()));
            *leaf = match leaf {
                Value::String(time) if time.starts_with("2026") => json!(if number > 0 { "9999-12-30T00:00:00Z" } else { "1970-01-01T00:00:00Z" }),
                Value::String(_) => json!(text),
                Value::Number(_) => json!(number),
                _ => json!(number > 0),
            };
        }
        checks::dump(cluster.to_string().as_bytes());
    }
}

#[test]
fn a_hostile_name_for_anything_forges_no_line() {
    for name in ["web", "pool", "web-2", "stuck-1", "shop-1", "batch-1", "shop", "big"] {
        let renamed =
            cluster().to_string().replace(&json!(name).to_string(), &json!(HOSTILE).to_string());
        assert!(checks::dump(renamed.as_bytes()), "{name}");
        let (report, _) = checks::plan_dump(renamed.as_bytes()).unwrap();
        assert!(!autoscale::report::text::render(&report).contains("\nFORGED"), "{name}");
    }
}

proptest! {
    #![proptest_config(config(256))]

    #[test]
    fn a_quantity_is_exact_and_rounds_up(
        whole in 0..100_000u128,
        thousandths in 0..1000u128,
        (suffix, times, per) in select(&[("", 1, 1), ("m", 1, 1000), ("k", 1000, 1), ("e3", 1000, 1), ("Mi", 1 << 20, 1), ("Gi", 1 << 30, 1)]),
    ) {
        let expected = ((whole * 1000 + thousandths) * times).div_ceil(1000 * per);
        prop_assert_eq!(quantity::parse(&format!("{whole}.{thousandths:03}{suffix}")), Ok(expected as i64));
    }

    #[test]
    fn a_duration_is_the_sum_of_its_parts(hours in 0..100_000i64, minutes in 0..500i64, millis in 0..100_000i64, sign in select(&[("", 1), ("-", -1)])) {
        let text = format!("{}{hours}h{minutes}m{}.{:03}s", sign.0, millis / 1000, millis % 1000);
        prop_assert_eq!(text.parse(), Ok(Span::millis(sign.1 * (hours * 3_600_000 + minutes * 60_000 + millis))));
        prop_assert!(checks::value(text.as_bytes()));
    }

    #[test]
    fn no_jumble_of_numbers_and_units_does_harm(text in "([-+]?[0-9]{0,22}[.:=,]?[0-9]{0,4}(e-?[0-9]{1,11}|[KMGE]i?|[numµ]?s?|h)){1,3}") {
        checks::value(text.as_bytes());
    }

    #[test]
    fn no_bytes_do_harm_as_an_object(bytes in prop::collection::vec(prop_oneof![0..32u8, any::<u8>()], 0..64)) {
        checks::protobuf(&bytes);
    }
}
