//! One run of the binary: what it was given, and what a pass needs from the process.

use std::collections::BTreeMap;

use anyhow::Context;
use async_trait::async_trait;

use super::args::Invocation;
use super::progress::Progress;
use super::watchdog::Watchdog;
use super::{Error, output, providers};
use crate::diagnose::explain::Shell;
use crate::input;
use crate::kube::api::Api;
use crate::pass::Step;
use crate::pass::live::{Frontend, Request};
use crate::pass::view::{Depth, View};
use crate::provider::{Provider, registry};
use crate::runtime::context::PassContext;
use crate::settings::{Flag, Layers, Settings, Source};

pub(super) struct Call {
    pub invocation: Invocation,
    pub variables: BTreeMap<String, String>,
    pub layers: Layers,
    pub watchdog: Watchdog,
    progress: Progress,
}

impl Call {
    pub fn new(invocation: Invocation) -> Result<Self, Error> {
        let variables = std::env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        });
        Ok(Self {
            invocation,
            variables: variables.collect(),
            layers: Layers::default(),
            watchdog: Watchdog::start()
                .map_err(|error| Error::Failed(format!("cannot listen for signals: {error}")))?,
            progress: Progress::default(),
        })
    }

    /// Reads the sources of settings that need no cluster.
    pub fn read_local_settings(&mut self) -> anyhow::Result<()> {
        let layers = &mut self.layers;
        for (flag, texts) in &self.invocation.flags {
            layers.set(flag, texts.clone(), Source::CommandLine)?;
        }
        if !self.invocation.files.is_empty() {
            let dry_run = Flag::named("dry-run").expect("the table has this flag");
            layers.set(dry_run, vec!["true".into()], Source::CommandLine)?;
        }
        layers.add_environment(&self.variables)?;
        if let Some(path) = layers.unchecked()?.config {
            let text = input::read_text(&path, input::SMALL_FILE_LIMIT).context("--config")?;
            input::add_settings(layers, &text, &Source::File(input::name_of(&path)))?;
        }
        Ok(())
    }

    pub fn request(&self) -> Request<'_> {
        Request { layers: &self.layers, variables: &self.variables, frontend: self }
    }

    /// Reads the cluster or the files, and plans.
    pub async fn view(&self, depth: Depth) -> Result<View, Error> {
        self.progress.during(View::take(self.request(), &self.invocation.files, depth)).await
    }

    /// Runs work that writes to its end. It shows progress, and winds the work down on SIGTERM or
    /// SIGINT.
    pub async fn supervise<T>(&self, context: &PassContext, work: impl Future<Output = T>) -> T {
        self.watchdog.allow_winding_down();
        let listen = async {
            self.watchdog.told_to_stop().await;
            context.terminate();
            std::future::pending().await
        };
        tokio::select! { result = self.progress.during(work) => result, never = listen => never }
    }

    /// Writes commands that reach the same cluster under the same settings.
    pub fn shell(&self, settings: &Settings) -> Shell {
        // Not `--kubernetes` or `--pushgateway-url`: a URL may hold a password.
        const WHERE: [&str; 8] = [
            "config",
            "kubeconfig",
            "context",
            "namespace",
            "cloud-config",
            "management-cronjob",
            "leader-elect-resource-name",
            "leader-elect-resource-namespace",
        ];
        let Invocation { program, flags, files, .. } = &self.invocation;
        // A password in this URL is refused, but only by a run that looks prices up.
        let is_price_list = |flag: &Flag, texts: &[String]| {
            flag.name == "azure-retail-prices-url" && !texts.iter().any(|url| url.contains('@'))
        };
        let flags = flags.iter().filter(|(flag, texts)| {
            flag.shapes_the_plan() || WHERE.contains(&flag.name) || is_price_list(flag, texts)
        });
        let flags = flags
            .flat_map(|(flag, texts)| texts.iter().map(|text| format!("--{}={text}", flag.name)));
        let files = [("from", &files.from), ("with", &files.with)].into_iter();
        let files = files.flat_map(|(name, paths)| {
            paths.iter().map(move |path| format!("--{name}={}", path.display()))
        });
        Shell::new(program, flags.collect(), files.collect(), settings).with_hints(registry::hints)
    }
}

#[async_trait(?Send)]
impl Frontend for Call {
    fn deadline_set(&self, context: &PassContext) {
        self.watchdog.enforce_deadline(context.deadline());
    }

    fn settings_completed(&self, settings: &Settings) {
        output::start_log(settings);
    }

    fn step_began(&self, step: Step) {
        self.progress.begin(step);
    }

    async fn provider(
        &self,
        settings: &Settings,
        workload: &Api,
    ) -> Result<Box<dyn Provider>, Error> {
        providers::choose(settings, &self.variables, workload).await
    }
}
