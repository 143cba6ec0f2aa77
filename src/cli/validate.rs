//! `validate`: list every fault of the settings in files, in arguments or in the cluster.

use std::path::PathBuf;

use clap::{Arg, ArgMatches, value_parser};

use super::{Call, Error, commands, output};
use crate::model::counted;
use crate::pass::live::Session;
use crate::pass::validate;
use crate::report::validation::{CheckedInput, Validation};
use crate::settings::{Flag, Source};

pub struct Options {
    files: Vec<PathBuf>,
    arguments: Vec<String>,
}

impl Options {
    pub(super) fn read(matches: &ArgMatches) -> Self {
        Self {
            files: matches.get_many("FILE").into_iter().flatten().cloned().collect(),
            arguments: matches.get_many("ARGUMENT").into_iter().flatten().cloned().collect(),
        }
    }
}

pub(super) fn definition(program: &str) -> clap::Command {
    commands::command(
        program,
        "validate",
        "List every fault in the settings, and turn Cluster Autoscaler's arguments into config.yaml",
        &[
            ("validate values.yaml", "Check Helm values, a config.yaml or a ConfigMap's manifest"),
            ("validate", "Check the cluster's ConfigMap"),
            ("validate deployment.yaml > config.yaml", "Convert Cluster Autoscaler's Deployment"),
            ("validate -- --expander=price --v=4", "Convert an argument list"),
        ],
    )
    .arg(
        Arg::new("FILE")
            .num_args(1..)
            .value_parser(value_parser!(PathBuf))
            .help("Settings, Helm values or manifests, or - for standard input"),
    )
    .arg(Arg::new("ARGUMENT").num_args(1..).last(true).help("Cluster Autoscaler's arguments"))
}

pub(super) async fn run(call: &Call, options: &Options) -> Result<u8, Error> {
    let local = call.request().local_settings()?;
    let files = options.files.iter().chain(&local.config);
    let mut inputs: Vec<_> = files.flat_map(|path| validate::check_file(path)).collect();
    if !options.arguments.is_empty() {
        inputs.push(validate::convert_arguments("arguments".into(), &options.arguments));
    }
    if inputs.is_empty() {
        inputs.push(check_cluster(call).await?);
    }
    let validation = Validation::new(inputs);
    output::print(&validation, local.output, || {
        validation.render(|config| output::yaml(config).unwrap_or_default())
    })?;
    match validation.errors() {
        0 => Ok(0),
        count => Err(Error::Usage(format!(
            "the settings have {}, listed in the output",
            counted(count, "error")
        ))),
    }
}

async fn check_cluster(call: &Call) -> Result<CheckedInput, Error> {
    let local = call.request().local_settings()?;
    let context = call.request().start_clock(&local);
    let (layers, faults) = Session::read_settings(call.request(), &context).await?;
    let is_empty = layers.groups().1 == Source::Default
        && Flag::all().all(|flag| layers.origin(flag).1 == Source::Default);
    let name = if is_empty && faults.is_empty() {
        format!("the defaults, as the namespace {} has no settings", local.namespace.0)
    } else {
        "the cluster's settings".into()
    };
    Ok(validate::checked(name, &layers, faults))
}
