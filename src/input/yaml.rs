//! Parses YAML within limits, and words the parser's errors for people.

use anyhow::Context;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::granit_parser::ErrorKind;
use serde_saphyr::{DefaultMessageFormatter, Error, ExternalMessageSource, MessageFormatter};

use crate::settings::{Document, Flag, GroupRule, Layers, Source, suggestion};

/// A Kubernetes object with its managed fields is about 15 levels deep.
pub const DEEPEST_NESTING: usize = 64;
/// How many values YAML aliases may stand for, all together.
const MOST_ALIASED_VALUES: usize = 1_000_000;
const MOST_ALIASED_BYTES: usize = 64 << 20;

#[derive(Debug, thiserror::Error)]
pub enum YamlError {
    #[error("it is nested more than {DEEPEST_NESTING} levels deep at line {line}")]
    TooDeep { line: u64 },
    #[error(
        "by line {line} its aliases stand for more than {MOST_ALIASED_VALUES} values or {} MiB",
        MOST_ALIASED_BYTES >> 20
    )]
    TooManyAliases { line: u64 },
    #[error("line {line}, column {column}: {fault}")]
    Invalid { line: u64, column: u64, fault: String },
    /// The parser could not say where.
    #[error("{0}")]
    Unlocated(String),
}

/// Parses every document that is not empty. Errors give the line but never quote it: it may be
/// secret.
pub fn parse_yaml<T: DeserializeOwned>(text: &str) -> Result<Vec<T>, YamlError> {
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
    let options =
        serde_saphyr::options! { with_snippet: false, budget: budget, alias_limits: aliases };
    let json = json_without_comments(text);
    serde_saphyr::from_multiple_with_options(json.as_deref().unwrap_or(text), options)
        .map_err(|error| classify(&error))
}

/// Adds the settings in a YAML text to `layers`.
pub fn add_settings(layers: &mut Layers, text: &str, source: &Source) -> anyhow::Result<()> {
    let documents: Vec<Document> = parse_yaml(text).with_context(|| source.to_string())?;
    for document in documents {
        layers.add_document(document, source)?;
    }
    Ok(())
}

/// Strips the `//` and `/* */` that editors allow in JSON, which YAML would take for text. None if
/// it is not JSON.
fn json_without_comments(text: &str) -> Option<String> {
    if !text.trim_start().starts_with(['{', '[', '/']) {
        return None;
    }
    let mut json = text.to_owned();
    json_strip_comments::strip(&mut json).ok()?;
    serde_json::from_str::<IgnoredAny>(&json).is_ok().then_some(json)
}

fn classify(error: &Error) -> YamlError {
    let line = error.location().map_or(1, |location| location.line());
    match error.original_error() {
        Error::Budget { breach: BudgetBreach::Depth { .. }, .. } => YamlError::TooDeep { line },
        Error::ExternalMessage { source, .. } if is_recursion_limit(source) => {
            YamlError::TooDeep { line }
        }
        Error::AliasReplayLimitExceeded { .. }
        | Error::AliasReplayCounterOverflow { .. }
        | Error::AliasReplayStackDepthExceeded { .. }
        | Error::Budget {
            breach:
                BudgetBreach::Aliases { .. }
                | BudgetBreach::ScalarBytes { .. }
                | BudgetBreach::RecordedAnchorEvents { .. }
                | BudgetBreach::RecordedAnchorBytes { .. },
            ..
        } => YamlError::TooManyAliases { line },
        cause => match error.location() {
            Some(location) => {
                YamlError::Invalid { line, column: location.column(), fault: in_plain_words(cause) }
            }
            None => YamlError::Unlocated(in_plain_words(cause)),
        },
    }
}

fn is_recursion_limit(source: &ExternalMessageSource) -> bool {
    matches!(source, ExternalMessageSource::Parser(error) if matches!(error.kind(), ErrorKind::RecursionLimitExceeded))
}

fn in_plain_words(error: &Error) -> String {
    let parsers_words = DefaultMessageFormatter.format_message(error);
    match error {
        Error::NullIntoString { .. } => "the value is missing".into(),
        Error::InvalidScalar { ty: "u32", .. } => {
            "expected a whole number of 0 or more, without quotes".into()
        }
        Error::Unexpected { expected: "mapping start", .. } => {
            "expected keys and values, like {key: value}".into()
        }
        Error::Unexpected { expected: "sequence start", .. } => {
            "expected a list, like [first, second]".into()
        }
        // In an entry of `groups`, the nearest key could be quite another setting.
        Error::SerdeUnknownField { field, expected, .. }
            if Flag::named(field).is_some() && expected.contains(&GroupRule::PATTERN_KEY) =>
        {
            format!("{field} applies to the whole cluster; put it at the top level of the settings")
        }
        Error::SerdeUnknownField { field, expected, .. } => {
            format!("{parsers_words}{}", suggestion(field, expected.iter().copied()))
        }
        _ => parsers_words.into_owned(),
    }
}
