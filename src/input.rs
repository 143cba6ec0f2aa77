//! Reads files as people save them: any line ending, a byte-order mark, UTF-16, several documents.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use serde::de::{DeserializeOwned, IgnoredAny};

use crate::settings::{Flag, GroupRule, suggestion};

/// Far above any real settings file, scenario or kubeconfig.
pub const SMALL_FILE_LIMIT: u64 = 16 << 20;

/// A Kubernetes object with its managed fields is about 15 levels deep.
pub const DEEPEST_NESTING: usize = 64;
/// How many values YAML aliases may stand for, all together.
const MOST_ALIASED_VALUES: usize = 1_000_000;
const MOST_ALIASED_BYTES: usize = 64 << 20;

/// The parser's terms for what it expected.
const PLAIN_WORDS: [(&str, &str); 4] = [
    ("cannot deserialize null into string; use Option<String>", "the value is missing"),
    ("invalid u32", "expected a whole number of 0 or more, without quotes"),
    ("expected mapping start", "expected keys and values, like {key: value}"),
    ("expected sequence start", "expected a list, like [first, second]"),
];

/// What messages call it.
pub fn name_of(path: &Path) -> String {
    if path == Path::new("-") { "standard input".into() } else { path.display().to_string() }
}

/// The text of a file, or of standard input for `-`. Errors name the file.
pub fn read_text(path: &Path, limit: u64) -> Result<String, String> {
    let name = name_of(path);
    let too_large = || format!("{name} is larger than the limit of {} MiB", limit >> 20);
    if path.metadata().is_ok_and(|file| file.len() > limit) {
        return Err(too_large());
    }
    let mut bytes = Vec::new();
    let source: io::Result<Box<dyn Read>> = match path.to_str() {
        Some("-") => Ok(Box::new(io::stdin())),
        _ => File::open(path).map(|file| Box::new(file) as Box<dyn Read>),
    };
    source
        .and_then(|source| source.take(limit + 1).read_to_end(&mut bytes))
        .map_err(|error| format!("cannot read {name}: {error}"))?;
    if bytes.len() as u64 > limit {
        return Err(too_large());
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        // UTF-16 without its byte-order mark passes for UTF-8 with a zero after each letter.
        (text, _, false) if !text.contains('\0') => Ok(text.into_owned()),
        _ => Err(format!("{name} is not UTF-8 or UTF-16 text; save it as UTF-8")),
    }
}

/// Every document that is not empty. Errors give the line but never quote it: it may be secret.
pub fn parse_yaml<T: DeserializeOwned>(text: &str) -> Result<Vec<T>, String> {
    // The length of the text bounds these already, and a dump of a cluster has millions of each.
    let budget = serde_saphyr::budget! {
        max_depth: DEEPEST_NESTING,
        max_events: usize::MAX,
        max_nodes: usize::MAX,
        max_documents: usize::MAX,
        // A hundred groups may well share one schedule.
        enforce_alias_anchor_ratio: false,
        max_total_scalar_bytes: 2 * text.len() + MOST_ALIASED_BYTES,
    };
    let aliases = serde_saphyr::alias_limits! { max_total_replayed_events: MOST_ALIASED_VALUES };
    let options = serde_saphyr::options! { with_snippet: false, budget: budget, alias_limits: aliases };
    let json = json_without_comments(text);
    serde_saphyr::from_multiple_with_options(json.as_deref().unwrap_or(text), options).map_err(|error| describe(&error))
}

/// Editors allow `//` and `/* */` in JSON, which YAML would take for text. None if it is not JSON.
fn json_without_comments(text: &str) -> Option<String> {
    let mut json = text.trim_start().starts_with(['{', '[', '/']).then(|| text.to_owned())?;
    json_strip_comments::strip(&mut json).ok()?;
    serde_json::from_str::<IgnoredAny>(&json).is_ok().then_some(json)
}

fn describe(error: &serde_saphyr::Error) -> String {
    let (message, line) = (error.to_string(), error.location().map_or(1, |location| location.line()));
    // A breach inside an alias comes wrapped, with only its text to tell it by.
    let says = |words: &[&str]| words.iter().any(|word| message.contains(word));
    if says(&["Depth {", "recursion limit"]) {
        format!("it is nested more than {DEEPEST_NESTING} levels deep at line {line}")
    } else if says(&["alias replay", "ScalarBytes {", "RecordedAnchor", "Aliases {"]) {
        let most_mib = MOST_ALIASED_BYTES >> 20;
        format!("by line {line} its aliases stand for more than {MOST_ALIASED_VALUES} values or {most_mib} MiB")
    } else {
        let (fault, place) =
            message.rsplit_once(" at line ").map_or((&*message, None), |(fault, place)| (fault, Some(place)));
        let fault = PLAIN_WORDS.iter().fold(with_suggestion(fault), |fault, (term, words)| fault.replace(term, words));
        place.map_or(fault.clone(), |place| format!("line {place}: {fault}"))
    }
}

/// Adds the nearest valid key to serde's "unknown field `x`, expected one of ..." messages.
fn with_suggestion(message: &str) -> String {
    let Some((typed, rest)) = message.split_once("unknown field `").and_then(|(_, rest)| rest.split_once('`')) else {
        return message.to_owned();
    };
    let candidates = rest.split(|c: char| !c.is_alphanumeric() && c != '-');
    // In an entry of `groups`, the nearest key could be quite another setting.
    if Flag::named(typed).is_some() && candidates.clone().any(|key| key == GroupRule::PATTERN_KEY) {
        return format!("{typed} applies to the whole cluster; put it at the top level of the settings");
    }
    let hint = suggestion(typed, candidates);
    format!("{message}{hint}")
}
