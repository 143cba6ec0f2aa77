//! Checks an argument list, and turns it into settings. A word that is no known flag may be a
//! secret, so no message repeats more than a flag's name.

use std::collections::BTreeMap;
use std::iter::Peekable;

use serde_json::Value as Json;

use super::{checked, drop_unusable};
use crate::report::validation::CheckedInput;
use crate::settings::{Arity, Document, Fault, Flag, Layers, Source, Support, Value, suggestion};

/// Checks Cluster Autoscaler's command line, and gives its good flags as `config.yaml`.
pub fn convert_arguments(name: String, words: &[String]) -> CheckedInput {
    let (layers, faults) = read_arguments(&without_program(words));
    let mut flags =
        layers.texts_of(|flag| flag.support.has_effect() && flag.support != Support::LocalOnly);
    flags.retain(|_, value| value.as_array().is_none_or(|items| !items.is_empty()));
    flags.values_mut().for_each(unquote);
    CheckedInput { config: Some(Document::new(flags, None)), ..checked(name, &layers, faults) }
}

/// Returns the good flags, and what is wrong with the others.
pub(super) fn read_arguments(words: &[String]) -> (Layers, Vec<Fault>) {
    let mut given: BTreeMap<&str, (&'static Flag, Vec<String>)> = BTreeMap::new();
    let mut faults = Vec::new();
    let mut rest = words.iter().zip(1..).peekable();
    while let Some((word, position)) = rest.next() {
        match read_flag(word, position, &mut rest) {
            Ok((flag, text)) => given.entry(flag.name).or_insert((flag, Vec::new())).1.push(text),
            Err(fault) => faults.push(fault),
        }
    }
    let mut layers = Layers::default();
    for (flag, texts) in given.into_values() {
        let overridden = if flag.arity == Arity::List { 0 } else { texts.len() - 1 };
        let mut good = Vec::new();
        for text in texts.into_iter().skip(overridden) {
            good.push(text);
            if let Err(error) = layers.set(flag, good.clone(), Source::CommandLine) {
                good.pop();
                faults.push(Fault::of_key(flag.name, error));
            }
        }
    }
    faults.extend(drop_unusable(&mut layers, &Source::CommandLine));
    (layers, faults)
}

/// Reads one flag and its value, which may be the next word.
fn read_flag<'w>(
    word: &str,
    position: usize,
    rest: &mut Peekable<impl Iterator<Item = (&'w String, usize)>>,
) -> Result<(&'static Flag, String), Fault> {
    if !word.starts_with('-') {
        return Err(Fault::of_text(format!(
            "argument {position} is no flag; write it as --NAME=VALUE"
        )));
    }
    let is_in_name = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
    let (typed, tail) = word.split_at(word.find(|c| !is_in_name(c)).unwrap_or(word.len()));
    let name = typed.trim_start_matches('-');
    let refuse = |message: String| Err(Fault::of_key(name, message));
    let flag = match typed {
        "-v" => Flag::named("v"),
        "-n" => Flag::named("namespace"),
        "-o" => Flag::named("output"),
        _ => typed.strip_prefix("--").and_then(Flag::named),
    };
    let Some(flag) = flag else {
        rest.next_if(|(next, _)| tail.is_empty() && !next.starts_with('-'));
        let hint = suggestion(name, Flag::all().map(|flag| flag.name));
        return refuse(format!("there is no flag {typed}{}", hint.replace("mean ", "mean --")));
    };
    let text = match tail.strip_prefix('=') {
        Some(text) => text,
        None if !tail.is_empty() => return refuse(format!("{typed} takes its value after `=`")),
        None if flag.arity == Arity::Switch => {
            // Cluster Autoscaler takes `--flag false` as true, which nobody means.
            match rest.next_if(|(next, _)| bool::parse(next).is_ok()) {
                Some((stray, _)) => {
                    return refuse(format!(
                        "a switch takes its value after `=`; write {typed}={stray}"
                    ));
                }
                None => "true",
            }
        }
        None => match rest.next_if(|(next, _)| !next.starts_with("--")) {
            Some((text, _)) => text,
            None => {
                return refuse(format!(
                    "{typed} needs a value; write {typed}={}",
                    flag.placeholder
                ));
            }
        },
    };
    // Kubernetes expands variables in arguments, and never in a ConfigMap.
    if text.contains('$') && flag.support != Support::LocalOnly {
        return refuse(format!("{typed} takes its value from a variable; write the value itself"));
    }
    Ok((flag, text.to_owned()))
}

/// Drops the program's name, and a shell around it.
fn without_program(words: &[String]) -> Vec<String> {
    if let [shell, option, script] = words
        && shell.ends_with("sh")
        && option.starts_with('-')
        && option.ends_with('c')
        && let Some(words) = shlex::split(script)
    {
        return without_program(&words);
    }
    let program = words.iter().take_while(|word| !word.starts_with('-'));
    let end = program.enumerate().filter(|(_, word)| word.ends_with("autoscaler")).last();
    words[end.map_or(0, |(position, _)| position + 1)..].to_vec()
}

/// Writes a number or a truth value bare, where it reads back as the same text.
fn unquote(value: &mut Json) {
    if let Some(text) = value.as_str()
        && let Ok(bare @ (Json::Bool(_) | Json::Number(_))) = serde_json::from_str(text)
        && serde_json::to_string(&bare).is_ok_and(|written| written == text)
    {
        *value = bare;
    }
}
