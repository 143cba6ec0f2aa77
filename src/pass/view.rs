//! A snapshot and its plan, from the cluster or from files. Nothing here writes.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::Step;
use super::live::{Error, Request, Session};
use super::observe::{decide, observe};
use crate::diagnose::explain::{Case, Shell};
use crate::diagnose::unstick::{self, Finding, Scope};
use crate::kube::Need;
use crate::model::{Installation, Snapshot, Target};
use crate::offline::File;
use crate::offline::dump::Dump;
use crate::offline::recording::Recording;
use crate::offline::what_if::Additions;
use crate::plan::{Plan, plan};
use crate::report::style::inert;
use crate::report::{Basis, Report, WhatIf};
use crate::runtime::clock::Clock;
use crate::runtime::failure::Fallible;
use crate::settings::{Fault, Layers, Settings, Source};

/// The files that stand in for the cluster, or add to it.
#[derive(Default)]
pub struct Files {
    /// `--from`.
    pub from: Vec<PathBuf>,
    /// `--with`.
    pub with: Vec<PathBuf>,
}

impl Files {
    pub fn is_empty(&self) -> bool {
        self.from.is_empty() && self.with.is_empty()
    }

    /// Reads the workloads of `--with`.
    pub fn additions(&self) -> Result<Option<Additions>, Error> {
        if self.with.is_empty() {
            return Ok(None);
        }
        Additions::of(&read_all(&self.with, "--with")?).map(Some).map_err(Error::usage)
    }
}

/// How much to read.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Depth {
    Plan,
    /// Also the lock, the CronJob and Cluster Autoscaler.
    Installation,
    /// Also what only other flags or other pods would need.
    Everything,
}

pub struct View {
    pub snapshot: Snapshot,
    pub plan: Plan,
    pub layers: Layers,
    pub settings: Settings,
    /// What is wrong with the ConfigMap. `settings` has only its good keys.
    pub settings_errors: Vec<Fault>,
    pub installation: Installation,
    pub cluster_uid: Option<String>,
    what_if: Option<WhatIf>,
}

impl View {
    /// Reads the files of `--from`, or else the cluster, adds the workloads of `--with`, and plans.
    pub async fn take(request: Request<'_>, files: &Files, depth: Depth) -> Result<Self, Error> {
        let additions = files.additions()?;
        let depth = if additions.is_some() { Depth::Everything } else { depth };
        let mut view = if files.from.is_empty() {
            let context = request.start_clock(&request.local_settings()?);
            request.frontend.step_began(Step::Reading);
            Self::read(&Session::open_despite_bad_settings(request, &context).await?, depth).await?
        } else {
            Self::of_files(read_all(&files.from, "--from")?, request, depth).await?
        };
        if let Some(additions) = additions {
            additions.add_to(&mut view.snapshot);
            let without = std::mem::replace(&mut view.plan, plan(&view.snapshot, &view.settings));
            view.what_if = Some(additions.outcome(&without, &view.plan));
        }
        Ok(view)
    }

    /// Reads the session's cluster, and plans.
    pub(super) async fn read(session: &Session<'_>, depth: Depth) -> Fallible<Self> {
        let client = session.installation();
        let mut cluster = session.cluster();
        if depth == Depth::Everything {
            cluster.priorities_namespace = Some(client.namespace);
            if cluster.deployments == Need::None {
                cluster.deployments = Need::IfAllowed;
            }
        }
        let env = session.environment(&cluster);
        let last_pass = client.last_pass().await?;
        let installation = async {
            if depth >= Depth::Installation { client.read().await } else { Installation::default() }
        };
        let (snapshot, installation, cluster_uid) =
            futures::join!(observe(env, last_pass), installation, client.cluster_uid());
        let mut snapshot = snapshot?;
        let plan = decide(env, &mut snapshot).await?;
        if depth == Depth::Everything && snapshot.inventory.quotas.is_empty() {
            match env.provider.quotas().await {
                Ok(quotas) => snapshot.inventory.quotas = quotas,
                Err(failure) => tracing::warn!("quotas are left out: {}", inert(&failure.message)),
            }
        }
        let (layers, settings) = (session.layers.clone(), session.settings.clone());
        // Only `apply` needs the UID, and it says so when a plan lacks one.
        let cluster_uid = cluster_uid.ok().flatten();
        let settings_errors = session.settings_errors.clone();
        Ok(Self {
            snapshot,
            plan,
            layers,
            settings,
            settings_errors,
            installation,
            cluster_uid,
            what_if: None,
        })
    }

    async fn of_files(files: Vec<File>, request: Request<'_>, depth: Depth) -> Result<Self, Error> {
        match files.as_slice() {
            [only] if Recording::is_in(only) => {
                let mut layers = request.layers.clone();
                let Recording { snapshot, installation, cluster_uid, settings_errors, .. } =
                    Recording::restore(only, &mut layers).map_err(Error::usage)?;
                let settings = layers.settings().map_err(Error::usage)?;
                request.frontend.settings_refused(&settings_errors);
                request.frontend.settings_completed(&settings);
                request.start_clock(&settings);
                let plan = plan(&snapshot, &settings);
                Ok(Self {
                    snapshot,
                    plan,
                    layers,
                    settings,
                    settings_errors,
                    installation,
                    cluster_uid,
                    what_if: None,
                })
            }
            several if several.iter().any(Recording::is_in) => Err(Error::Usage(
                "a snapshot is complete, so give --from once; add workloads with --with".into(),
            )),
            _ => Self::of_dump(files, request, depth).await,
        }
    }

    async fn of_dump(files: Vec<File>, request: Request<'_>, depth: Depth) -> Result<Self, Error> {
        let context = request.start_clock(&request.local_settings()?);
        let dump = Dump::of(files, context.now()).map_err(Error::usage)?;
        let (time, missing) = (dump.time, dump.missing_kinds());
        let session = Session::over(dump, request, &context).await?;
        if !missing.is_empty() {
            tracing::warn!(
                "the dump has no {}; the plan assumes that the cluster has none",
                missing.join(", no ")
            );
        }
        let mut view = match Self::read(&session, depth).await {
            Ok(view) => view,
            Err(failure) if failure.is_cut_off() => return Err(failure.into()),
            Err(failure) => return Err(Error::Usage(format!("--from: {failure}"))),
        };
        // The clock has run on while the dump was read.
        if std::mem::replace(&mut view.snapshot.now, time) != time {
            view.plan = plan(&view.snapshot, &view.settings);
        }
        Ok(view)
    }

    /// Fails as a pass would under these settings.
    pub fn require_valid_settings(&self) -> Result<(), Error> {
        match self.settings_errors.as_slice() {
            [] => Ok(()),
            faults => Err(Error::Usage(Fault::join(faults))),
        }
    }

    /// Finds what is stuck. Bad settings come first, as no pass runs while they last.
    pub fn findings(&self, shell: &Shell, scope: &Scope) -> Result<Vec<Finding>, String> {
        let others = unstick::examine(self.case(shell), &self.installation, scope)?;
        Ok([unstick::bad_settings(&self.settings_errors), others].concat())
    }

    pub fn case<'a>(&'a self, shell: &'a Shell) -> Case<'a> {
        Case { snapshot: &self.snapshot, settings: &self.settings, plan: &self.plan, shell }
    }

    /// Makes the report of a dry run, which takes the plan with it.
    pub fn take_report(&mut self) -> Report {
        let report = Report::of_dry_run(self.snapshot.now, std::mem::take(&mut self.plan));
        let targets: BTreeSet<&Target> =
            report.actions.iter().map(|action| &action.target).collect();
        let nodes = self
            .snapshot
            .nodes
            .iter()
            .filter(|node| targets.contains(&Target::Node(node.name.clone())));
        let basis = Basis {
            cluster_uid: self.cluster_uid.clone(),
            namespace: self.settings.namespace.0.clone(),
            settings: self.layers.export(|source| !source.is_cluster()),
            differing_settings: self.layers.differences_from(&self.layers.only(Source::is_cluster)),
            node_uids: nodes.map(|node| (node.name.clone(), node.uid.clone())).collect(),
        };
        Report { basis: Some(basis), what_if: self.what_if.take(), ..report }
    }
}

fn read_all(paths: &[PathBuf], flag: &str) -> Result<Vec<File>, Error> {
    paths
        .iter()
        .map(|path| File::read(path).map_err(|error| Error::Usage(format!("{flag}: {error:#}"))))
        .collect()
}
