//! Words clap's errors as all others are worded: what is wrong, then what to do, in one line.

use clap::error::{ContextKind, ContextValue, ErrorKind};

/// Describes the mistake. `help` is the command that prints the help that fits.
pub(super) fn describe(error: &clap::Error, help: &str) -> String {
    let detail = |kind| match error.get(kind) {
        Some(ContextValue::String(text)) => text.clone(),
        Some(ContextValue::Strings(texts)) => texts.join(", "),
        _ => String::new(),
    };
    let argument = detail(ContextKind::InvalidArg);
    let value = detail(ContextKind::InvalidValue);
    let fault = match error.kind() {
        ErrorKind::UnknownArgument if argument.starts_with('-') => {
            format!("there is no flag {argument} here")
        }
        ErrorKind::UnknownArgument => format!("the argument {argument:?} is not expected"),
        ErrorKind::InvalidSubcommand => {
            format!("there is no command {:?}", detail(ContextKind::InvalidSubcommand))
        }
        ErrorKind::MissingRequiredArgument => format!("the argument {argument} is missing"),
        ErrorKind::InvalidValue if value.is_empty() => format!("{argument} needs a value"),
        ErrorKind::InvalidValue | ErrorKind::TooManyValues => {
            format!("{argument} does not take {value:?}")
        }
        ErrorKind::ArgumentConflict if argument == detail(ContextKind::PriorArg) => {
            format!("{argument} is given twice")
        }
        kind if argument.is_empty() => kind.to_string(),
        kind => format!("{argument}: {kind}"),
    };
    let nearest = detail(ContextKind::SuggestedArg) + &detail(ContextKind::SuggestedSubcommand);
    let choices = detail(ContextKind::ValidValue);
    if !nearest.is_empty() {
        format!("{fault}; did you mean {nearest}?")
    } else if !choices.is_empty() {
        format!("{fault}; write one of {choices}")
    } else {
        format!("{fault}; see `{help}`")
    }
}
