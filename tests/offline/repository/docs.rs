//! Keeps the docs in step with the code. `UPDATE_DOCS=1` rewrites the generated parts.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use autoscale::model::Reason;
use autoscale::offline::recording::Recording;
use autoscale::report::clean_up::CleanUp;
use autoscale::report::cost::CostReport;
use autoscale::report::diagnosis::Diagnosis;
use autoscale::report::explanation::Answer;
use autoscale::report::history::History;
use autoscale::report::overview::Overview;
use autoscale::report::validation::{Validation, WithSettingsErrors};
use autoscale::report::{ActionKind, Report};
use autoscale::settings::{Arity, Flag, Support};
use autoscale::simulate::Timeline;
use autoscale::simulate::replay::Comparison;
use schemars::{Schema, schema_for};

use super::{captures, files};

#[track_caller]
fn check_file(path: &str, wanted: &str) {
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(path, wanted).unwrap();
    }
    let is_current = fs::read_to_string(path).is_ok_and(|text| text == wanted);
    assert!(
        is_current,
        "{path} is out of date; run UPDATE_DOCS=1 tests/run --test offline -- docs"
    );
}

/// Each block lies between `<!-- generated: NAME -->` and `<!-- end -->`.
#[track_caller]
pub fn check_blocks(path: &str, blocks: &[(&str, String)]) {
    let mut text = fs::read_to_string(path).unwrap();
    for (name, block) in blocks {
        let opening = format!("<!-- generated: {name} -->\n");
        let start =
            text.find(&opening).unwrap_or_else(|| panic!("{path} lacks {opening}")) + opening.len();
        let end = start + text[start..].find("<!-- end -->").unwrap();
        text.replace_range(start..end, block);
    }
    check_file(path, &text);
}

fn pages() -> impl Iterator<Item = (PathBuf, String)> {
    let paths = files(Path::new("docs"), "md").into_iter().chain(["README.md".into()]);
    paths.map(|path| (path.clone(), fs::read_to_string(path).unwrap()))
}

#[test]
fn the_flag_reference_lists_every_flag_that_has_an_effect() {
    let flags: Vec<_> = Flag::all().filter(|flag| flag.support.has_effect()).collect();
    let tables = flags.chunk_by(|a, b| a.heading == b.heading).map(|flags| {
        let rows = flags.iter().map(|flag| {
            let value = if flag.arity == Arity::Switch {
                String::new()
            } else {
                format!(" {}", flag.placeholder)
            };
            let default =
                if flag.default.is_empty() { String::new() } else { format!("`{}`", flag.default) };
            let repeats = if flag.arity == Arity::List { ". May be repeated" } else { "" };
            let local =
                if flag.support == Support::LocalOnly { ". Never from the cluster" } else { "" };
            format!(
                "| `--{}{}` | {default} | {}{repeats}{local} |\n",
                flag.name,
                value.replace('|', "\\|"),
                flag.help
            )
        });
        format!(
            "\n### {}\n\n| Flag | Default | Meaning |\n|---|---|---|\n{}",
            flags[0].heading,
            rows.collect::<String>()
        )
    });
    check_blocks("docs/settings.md", &[("flags", tables.collect::<String>() + "\n")]);
}

#[test]
fn the_differences_list_every_flag_that_has_none() {
    let table = |support: Support| {
        let flags: Vec<_> = Flag::all().filter(|flag| flag.support == support).collect();
        let rows = flags.chunk_by(|a, b| a.help == b.help).map(|flags| {
            let names: Vec<String> =
                flags.iter().map(|flag| format!("`--{}`", flag.name)).collect();
            format!("| {} | {} |\n", flags[0].help, names.join(" "))
        });
        format!("\n| Why | Flags |\n|---|---|\n{}\n", rows.collect::<String>())
    };
    let blocks =
        [("refused", table(Support::Unsupported)), ("without effect", table(Support::NoEffect))];
    check_blocks("docs/differences.md", &blocks);
}

#[test]
fn every_deliberate_difference_names_a_test_that_holds_it() {
    let page = fs::read_to_string("docs/differences.md").unwrap();
    let sources = ["src", "tests"].into_iter().flat_map(|folder| files(Path::new(folder), "rs"));
    let code: String = sources.map(|path| fs::read_to_string(path).unwrap()).collect();
    let lines: Vec<&str> = page.split("<!-- generated").next().unwrap().lines().collect();
    let is_row = |pair: &&[&str]| pair[0].starts_with("| ") && !pair[1].starts_with("|---");
    let is_held = |row: &&str| {
        captures(r"<!-- (\w+) -->", row).iter().any(|test| code.contains(&format!("fn {test}(")))
    };
    let (held, loose): (Vec<&str>, Vec<&str>) =
        lines.windows(2).filter(is_row).map(|pair| pair[0]).partition(is_held);
    assert_eq!((held.is_empty(), loose), (false, vec![]));
}

#[test]
fn every_action_kind_and_reason_code_is_explained() {
    let table = |schema: Schema| {
        let rows = schema.get("oneOf").unwrap().as_array().unwrap().iter().map(|code| {
            format!(
                "| `{}` | {} |\n",
                code["const"].as_str().unwrap(),
                code["description"].as_str().unwrap()
            )
        });
        format!("\n| Code | Meaning |\n|---|---|\n{}\n", rows.collect::<String>())
    };
    check_blocks(
        "docs/output.md",
        &[("kinds", table(schema_for!(ActionKind))), ("reasons", table(schema_for!(Reason)))],
    );
}

#[test]
fn the_published_schemas_are_those_of_the_code() {
    let schemas = [
        ("report", schema_for!(Report)),
        ("simulate", schema_for!(Timeline)),
        ("status", schema_for!(Overview)),
        ("cost", schema_for!(WithSettingsErrors<CostReport>)),
        ("explain", schema_for!(WithSettingsErrors<Answer>)),
        ("simulate-from", schema_for!(WithSettingsErrors<Comparison>)),
        ("validate", schema_for!(Validation)),
        ("unstick", schema_for!(Diagnosis)),
        ("levers", schema_for!(WithSettingsErrors<autoscale::report::levers::LeverReport>)),
        ("snapshot", schema_for!(Recording)),
        ("history", schema_for!(History)),
        ("clean-up", schema_for!(WithSettingsErrors<CleanUp>)),
    ];
    for (name, schema) in schemas {
        check_file(
            &format!("docs/schemas/{name}.json"),
            &(serde_json::to_string_pretty(&schema).unwrap() + "\n"),
        );
    }
}

#[test]
fn every_flag_that_a_page_names_exists() {
    let definition = autoscale::cli::args::definition();
    let commands = definition.get_subcommands().chain([&definition]);
    let longs = commands
        .flat_map(|command| command.get_arguments().filter_map(|argument| argument.get_long()));
    let known: BTreeSet<&str> = longs.chain(["help", "flag"]).collect();
    for (path, text) in pages() {
        for name in captures(r"`--([a-z][a-z0-9-]*)", &text) {
            assert!(known.contains(name.as_str()), "{} names --{name}", path.display());
        }
    }
}

/// The anchors that GitHub gives a page's headings.
fn anchors(text: &str) -> BTreeSet<String> {
    let mut anchors = BTreeSet::new();
    // Every other part is a code block, where `#` starts a comment.
    for prose in text.split("```").step_by(2) {
        for heading in captures(r"(?m)^#+ (.*)$", prose) {
            let mut slug = heading.trim().to_lowercase().replace(' ', "-");
            slug.retain(|c| c.is_alphanumeric() || c == '-' || c == '_');
            let numbered = (1..).map(|repeat| format!("{slug}-{repeat}"));
            let free =
                [slug.clone()].into_iter().chain(numbered).find(|anchor| !anchors.contains(anchor));
            anchors.insert(free.unwrap());
        }
    }
    anchors
}

#[test]
fn every_link_leads_to_a_file_and_a_heading_that_exist() {
    let mut broken = Vec::new();
    for (path, text) in pages() {
        for link in captures(r"\]\(([^):]+)\)", &text) {
            let (file, anchor) = link.split_once('#').unwrap_or((&link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let has_anchor = || anchors(&fs::read_to_string(&target).unwrap()).contains(anchor);
            if !target.exists() || (!anchor.is_empty() && !has_anchor()) {
                broken.push(format!("{}: {link}", path.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}
