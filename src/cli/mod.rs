//! The command line: parse, run, print, and choose the exit code.

pub mod args;
mod commands;
mod inspect;
mod lock;
mod metrics;
mod output;
mod progress;
mod providers;
mod publish;
mod reconcile;
mod session;
mod unstick;
mod view;
mod watchdog;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;
use std::rc::Rc;

use args::Invocation;
use commands::Command;
use watchdog::Watchdog;

use crate::diagnose::explain::Shell;
use crate::input;
use crate::kube::connect::ConnectError;
use crate::model::Span;
use crate::offline::File;
use crate::offline::saved_plan::SavedPlan;
use crate::runtime::context::PassContext;
use crate::settings::{Document, Flag, Layers, Settings, Source};
use crate::simulate::{self, Scenario};

/// Why a command ended without a result.
#[derive(Debug, thiserror::Error)]
enum Error {
    /// Exit code 2.
    #[error("{0}")]
    Usage(String),
    /// Exit code 1.
    #[error("{0}")]
    Failed(String),
}

impl From<crate::runtime::failure::Failure> for Error {
    fn from(failure: crate::runtime::failure::Failure) -> Self {
        Self::Failed(failure.message)
    }
}

impl From<ConnectError> for Error {
    fn from(error: ConnectError) -> Self {
        match error {
            ConnectError::Settings(message) => Self::Usage(message),
            ConnectError::CutOff(failure) => failure.into(),
        }
    }
}

/// What is known before any cluster is asked.
struct Call {
    invocation: Invocation,
    variables: BTreeMap<String, String>,
    layers: Layers,
    watchdog: Watchdog,
}

impl Call {
    fn local_settings(&self) -> Result<Settings, Error> {
        self.layers.settings().map_err(Error::Usage)
    }

    /// Starts the clock of `--timeout`.
    fn open_gate(&self, timeout: Span) -> Rc<PassContext> {
        let gate = Rc::new(PassContext::new(timeout));
        self.watchdog.enforce_deadline_of(&gate);
        gate
    }

    /// Writes commands that reach the same cluster under the same settings.
    fn shell(&self, settings: &Settings) -> Shell {
        // Not `--kubernetes` or `--pushgateway-url`: a URL may hold a password.
        const WHERE: [&str; 7] = [
            "config",
            "kubeconfig",
            "context",
            "namespace",
            "cloud-config",
            "leader-elect-resource-name",
            "leader-elect-resource-namespace",
        ];
        let Invocation { program, flags, from, with, .. } = &self.invocation;
        let flags = flags.iter().filter(|(flag, _)| flag.shapes_the_plan() || WHERE.contains(&flag.name));
        let flags = flags.flat_map(|(flag, texts)| texts.iter().map(|text| format!("--{}={text}", flag.name)));
        let files = [("from", from), ("with", with)].into_iter();
        let files =
            files.flat_map(|(name, paths)| paths.iter().map(move |path| format!("--{name}={}", path.display())));
        Shell::new(program, flags.collect(), files.collect(), settings)
    }
}

pub async fn run(arguments: Vec<OsString>) -> u8 {
    let invocation = match args::parse(arguments) {
        Ok(invocation) => invocation,
        Err(error) => {
            output::print_usage(&error);
            return if error.use_stderr() { 2 } else { 0 };
        }
    };
    execute(invocation).await.unwrap_or_else(|error| {
        output::print_error(&error.to_string());
        if matches!(error, Error::Usage(_)) { 2 } else { 1 }
    })
}

async fn execute(invocation: Invocation) -> Result<u8, Error> {
    let variables =
        std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    let variables: BTreeMap<String, String> = variables.collect();
    let watchdog = Watchdog::start().map_err(|error| Error::Failed(format!("cannot listen for signals: {error}")))?;
    let mut call = Call { invocation, variables, layers: Layers::default(), watchdog };
    let result = dispatch(&mut call).await;
    let is_pass = matches!(call.invocation.command, Command::Reconcile | Command::Apply { .. });
    if let Err(Error::Usage(message)) = &result
        && is_pass
        && !call.invocation.has_files()
    {
        metrics::publish_bad_settings(&call, message).await;
    }
    result
}

async fn dispatch(call: &mut Call) -> Result<u8, Error> {
    add_local_layers(&mut call.layers, &call.invocation, &call.variables).map_err(Error::Usage)?;
    match &call.invocation.command {
        Command::Reconcile => reconcile::run(call, None).await,
        Command::Status => inspect::status(call).await,
        Command::Explain(question) => inspect::explain(call, question).await,
        Command::Unstick(options) => unstick::run(call, options).await,
        Command::Snapshot => inspect::snapshot(call).await,
        Command::Apply { plan } => {
            let saved = File::read(plan).and_then(|file| SavedPlan::read(&file, &mut call.layers));
            reconcile::run(call, Some(&saved.map_err(Error::Usage)?)).await
        }
        Command::Simulate { scenario } => {
            let scenario = scenario.as_deref().map_or_else(Scenario::built_in, Scenario::read).map_err(Error::Usage)?;
            let settings = scenario.settings(call.layers.clone()).map_err(Error::Usage)?;
            let timeline = simulate::play(&scenario, &settings).await;
            output::print(&timeline, settings.output, || timeline.render())?;
            Ok(0)
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut args::definition(), "autoscale", &mut script);
            output::print_raw(&String::from_utf8_lossy(&script))?;
            Ok(0)
        }
    }
}

/// The sources of settings that need no cluster.
fn add_local_layers(
    layers: &mut Layers,
    invocation: &Invocation,
    variables: &BTreeMap<String, String>,
) -> Result<(), String> {
    for (flag, texts) in &invocation.flags {
        layers.set(flag, texts.clone(), Source::CommandLine)?;
    }
    if invocation.has_files() {
        let dry_run = Flag::named("dry-run").expect("the table has this flag");
        layers.set(dry_run, vec!["true".into()], Source::CommandLine)?;
    }
    layers.add_environment(variables)?;
    if let Some(path) = layers.unchecked()?.config {
        add_settings_file(layers, &path)?;
    }
    Ok(())
}

fn add_settings_file(layers: &mut Layers, path: &Path) -> Result<(), String> {
    let text = input::read_text(path, input::SMALL_FILE_LIMIT).map_err(|error| format!("--config: {error}"))?;
    add_settings_text(layers, &text, &Source::File(input::name_of(path)))
}

fn add_settings_text(layers: &mut Layers, text: &str, source: &Source) -> Result<(), String> {
    let documents: Vec<Document> = input::parse_yaml(text).map_err(|error| format!("{source}: {error}"))?;
    documents.into_iter().try_for_each(|document| layers.add_document(document, source))
}
