//! What `validate` found, and how other commands lead with bad settings.

use schemars::JsonSchema;
use serde::Serialize;

use super::FORMAT_VERSION;
use super::style::{BAD, FAINT, GOOD, paint};
use crate::model::counted;
use crate::settings::{Document, Fault};

/// The result of `autoscale validate`.
#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Validation {
    pub format_version: u32,
    pub valid: bool,
    pub inputs: Vec<CheckedInput>,
}

/// One set of settings, or one argument list.
#[derive(Debug, Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CheckedInput {
    pub name: String,
    pub errors: Vec<Fault>,
    /// The flags that the ConfigMap may not hold. Their values are never printed.
    pub local_flags: Vec<String>,
    /// The flags that are accepted, and do nothing.
    pub flags_without_effect: Vec<String>,
    /// For Cluster Autoscaler's arguments: all other flags, as `config.yaml`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config: Option<Document>,
}

impl Validation {
    pub fn new(inputs: Vec<CheckedInput>) -> Self {
        let valid = inputs.iter().all(|input| input.errors.is_empty());
        Self { format_version: FORMAT_VERSION, valid, inputs }
    }

    pub fn errors(&self) -> usize {
        self.inputs.iter().map(|input| input.errors.len()).sum()
    }

    /// With an argument list, the whole text is a `config.yaml`, and the findings are its comments.
    pub fn render(&self, as_yaml: impl Fn(&Document) -> String) -> String {
        let is_config = self.inputs.iter().any(|input| input.config.is_some());
        let margin = if is_config { "# " } else { "" };
        let mut text = String::new();
        for input in &self.inputs {
            let name = &input.name;
            let mut lines = vec![match input.errors.len() {
                0 => (GOOD, format!("{name}: valid")),
                count => (BAD, format!("{name}: {}", counted(count, "error"))),
            }];
            lines.extend(input.errors.iter().map(|fault| (BAD, format!("  {}", fault.message))));
            for (note, flags) in [
                ("Not for the ConfigMap, so pass as arguments", &input.local_flags),
                ("Without effect", &input.flags_without_effect),
            ] {
                if !flags.is_empty() {
                    lines.push((FAINT, format!("  {note}: --{}", flags.join(", --"))));
                }
            }
            for (style, line) in lines {
                text += &format!("{margin}{}\n", paint(style, &line));
            }
            text.extend(input.config.iter().map(&as_yaml));
        }
        text
    }
}

/// The result of a command that went on without the ConfigMap's bad keys.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WithSettingsErrors<'a, T> {
    /// What is wrong with the ConfigMap. No pass runs until it is corrected.
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    pub settings_errors: &'a [Fault],
    #[serde(flatten)]
    pub result: &'a T,
}

/// The text that goes before such a result. Nothing without faults.
pub fn settings_warning(faults: &[Fault]) -> String {
    if faults.is_empty() {
        return String::new();
    }
    let headline = "The cluster's settings are invalid, so no pass runs. What follows uses only their good keys";
    let lines = faults.iter().map(|fault| format!("  {}\n", paint(BAD, &fault.message)));
    format!("{}\n{}\n", paint(BAD, headline), lines.collect::<String>())
}
