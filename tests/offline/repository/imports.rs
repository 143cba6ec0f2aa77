//! Which folder of `src/` may import which.

use std::collections::BTreeSet;
use std::fs;
use std::iter::Peekable;
use std::path::{Path, PathBuf};

use regex::Regex;

/// Each folder, and the others that it may import. A folder names only those above it, so there is
/// no cycle.
const ALLOWED: [(&str, &str); 17] = [
    ("model", ""),
    ("settings", "model"),
    ("scheduling", "model"),
    ("plan", "model settings scheduling"),
    ("diagnose", "model settings scheduling plan"),
    ("runtime", "model"),
    ("input", "settings runtime"),
    ("kube", "model runtime"),
    ("provider", "model settings runtime input kube"),
    ("apply", "model settings plan runtime kube provider"),
    ("report", "model settings plan diagnose runtime apply"),
    ("watch", "model settings plan report"),
    ("publish", "model settings plan runtime kube report"),
    ("offline", "model settings plan runtime input kube report"),
    ("pass", "model settings plan diagnose runtime input kube provider apply report watch publish offline"),
    ("simulate", "model settings scheduling plan runtime input kube provider apply report watch publish pass"),
    ("cli", "model settings diagnose runtime input kube provider report offline pass simulate"),
];

/// The folders that do no I/O and read no clock.
const PURE: [&str; 5] = ["model", "settings", "scheduling", "plan", "diagnose"];

/// What those must not name.
const IMPURE: &str = "tokio kube reqwest http tracing azure_core azure_core_v1 azure_identity azure_mgmt_compute \
    std::fs std::io std::net std::env std::process std::thread std::time::Instant std::time::SystemTime \
    jiff::Timestamp::now jiff::Zoned::now";

/// Every path in the source, with each `{a, b}` spelt out. Comments and string literals are left
/// out.
fn paths_in(source: &str) -> Vec<Vec<&str>> {
    static TOKEN: std::sync::LazyLock<Regex> = std::sync::LazyLock::new(|| {
        let ignored = r##"//[^\n]*|(?s:/\*.*?\*/)|(?s:r#".*?"#)|r"[^"]*"|"(?s:\\.|[^"\\])*"|'(?:\\.|[^'\\])'"##;
        Regex::new(&format!(r"{ignored}|[A-Za-z0-9_]+|::|\S")).unwrap()
    });
    let tokens = TOKEN.find_iter(source).map(|token| token.as_str());
    let mut tokens = tokens.filter(|token| !token.starts_with("//") && !token.starts_with("/*")).peekable();
    let mut paths = Vec::new();
    while let Some(token) = tokens.peek() {
        if is_name(token) {
            read_path(Vec::new(), &mut tokens, &mut paths);
        } else {
            tokens.next();
        }
    }
    paths.retain(|path| path.len() > 1);
    paths
}

fn read_path<'a>(
    mut path: Vec<&'a str>,
    tokens: &mut Peekable<impl Iterator<Item = &'a str>>,
    paths: &mut Vec<Vec<&'a str>>,
) {
    while let Some(name) = tokens.next_if(|token| is_name(token) || *token == "*") {
        path.push(name);
        if tokens.next_if_eq(&"::").is_none() {
            return paths.push(path);
        }
    }
    if tokens.next_if_eq(&"{").is_none() {
        return paths.push(path);
    }
    while tokens.peek().is_some_and(|token| *token != "}") {
        read_path(path.clone(), tokens, paths);
        // Skips `as other_name`.
        while tokens.next_if(|token| ![",", "}"].contains(token)).is_some() {}
        tokens.next_if_eq(&",");
    }
    tokens.next();
}

fn is_name(token: &str) -> bool {
    token.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// The folders that a file imports, its own included. `file` is relative to `src/`.
fn folders_named<'a>(file: &Path, paths: &[Vec<&'a str>]) -> BTreeSet<&'a str> {
    let depth = file.components().count() - usize::from(file.ends_with("mod.rs"));
    let mut folders = BTreeSet::new();
    for path in paths {
        let climbs = path.iter().take_while(|name| **name == "super").count();
        match path.get(climbs) {
            Some(&"crate") => folders.extend(path.get(1)),
            Some(name) if climbs >= depth && ALLOWED.iter().any(|(folder, _)| folder == name) => {
                folders.insert(*name);
            }
            _ => {}
        }
    }
    folders
}

/// Each file of the folder, relative to `src/`, with its text.
fn sources(folder: &Path) -> Vec<(PathBuf, String)> {
    let mut found = Vec::new();
    for entry in fs::read_dir(Path::new("src").join(folder)).unwrap() {
        let entry = entry.unwrap();
        let path = folder.join(entry.file_name());
        if entry.path().is_dir() {
            found.extend(sources(&path));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            found.push((path, fs::read_to_string(entry.path()).unwrap()));
        }
    }
    found
}

#[test]
fn the_table_has_every_folder_and_no_cycle() {
    let entries = fs::read_dir("src").unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let listed = ALLOWED.iter().map(|(folder, _)| *folder).chain(["lib.rs", "main.rs"]).map(str::to_owned);
    assert_eq!(entries.collect::<BTreeSet<_>>(), listed.collect());
    for (row, (folder, allowed)) in ALLOWED.iter().enumerate() {
        for other in allowed.split_whitespace() {
            assert!(ALLOWED[..row].iter().any(|(above, _)| *above == other), "{other} is not above {folder}");
            assert!(!PURE.contains(folder) || PURE.contains(&other), "{folder} is pure, and {other} is not");
        }
    }
}

#[test]
fn each_folder_imports_only_what_the_table_allows() {
    let mut faults = Vec::new();
    for (folder, allowed) in ALLOWED {
        for (file, text) in sources(Path::new(folder)) {
            let paths = paths_in(&text);
            for other in folders_named(&file, &paths) {
                if other != folder && !allowed.split_whitespace().any(|name| name == other) {
                    faults.push(format!("src/{} imports {other}", file.display()));
                }
            }
            if PURE.contains(&folder) {
                for impure in IMPURE.split_whitespace() {
                    let prefix: Vec<&str> = impure.split("::").collect();
                    if paths.iter().any(|path| path.starts_with(&prefix)) {
                        faults.push(format!("src/{} uses {impure}", file.display()));
                    }
                }
            }
        }
    }
    assert_eq!(faults, [""; 0]);
}

#[test]
fn nested_inline_and_relative_imports_are_seen() {
    let source = r#"
        use crate::{apply::{self, Applier as A}, kube, model::*};
        use std::{fs, time::{Duration, Instant}};
        use super::super::{provider::Provider};
        use super::settings::Own;
        // crate::cli::run
        fn f() -> char { crate::report::text::<u8>("crate::pass::x \" crate::input::y"); '"' }
        const N: usize = crate::offline::LIMIT;
    "#;
    let paths = paths_in(source);
    let folders = folders_named(Path::new("plan/file.rs"), &paths);
    assert_eq!(Vec::from_iter(folders), ["apply", "kube", "model", "offline", "provider", "report"]);
    assert!(paths.contains(&vec!["std", "fs"]) && paths.contains(&vec!["std", "time", "Instant"]));
}
