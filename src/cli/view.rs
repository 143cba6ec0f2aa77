//! A snapshot and its plan, from the cluster or from files. Nothing here writes.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::session::Session;
use super::{Call, Error, lock, output, progress};
use crate::diagnose::explain::{Case, Shell};
use crate::diagnose::unstick::Installation;
use crate::kube::LiveCluster;
use crate::model::{Snapshot, Target};
use crate::offline::File;
use crate::offline::dump::Dump;
use crate::offline::recording::Recording;
use crate::offline::what_if::Additions;
use crate::pass;
use crate::plan::{Plan, plan};
use crate::report::style::inert;
use crate::report::{Basis, Report, WhatIf};
use crate::runtime::clock::Clock;
use crate::runtime::context::PassContext;
use crate::runtime::failure::Fallible;
use crate::settings::{Expander, Layers, Settings, Source};

/// How much to read.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Depth {
    Plan,
    /// Also the lock, the CronJob and Cluster Autoscaler.
    Installation,
    /// Also what only other flags or other pods would need.
    Everything,
}

pub(super) struct View {
    pub snapshot: Snapshot,
    pub plan: Plan,
    pub layers: Layers,
    pub settings: Settings,
    pub installation: Installation,
    pub cluster_uid: Option<String>,
    what_if: Option<WhatIf>,
}

impl View {
    /// Of the files of `--from`, or else of the cluster, with the workloads of `--with` added.
    pub async fn take(call: &Call, depth: Depth) -> Result<Self, Error> {
        let additions = match call.invocation.with.as_slice() {
            [] => None,
            paths => Some(Additions::of(&read_all(paths, "--with")?).map_err(Error::Usage)?),
        };
        let depth = if additions.is_some() { Depth::Everything } else { depth };
        let mut view = match read_all(&call.invocation.from, "--from")? {
            files if files.is_empty() => {
                let gate = call.open_gate(call.local_settings()?.timeout);
                let read = async { Ok::<_, Error>(Self::read(&Session::open(call, &gate).await?, depth).await?) };
                progress::during("Reading the cluster", read).await?
            }
            files => Self::of_files(files, call, depth).await?,
        };
        if let Some(additions) = additions {
            additions.add_to(&mut view.snapshot);
            let without = std::mem::replace(&mut view.plan, plan(&view.snapshot, &view.settings));
            view.what_if = Some(additions.outcome(&without, &view.plan));
        }
        Ok(view)
    }

    pub async fn read(session: &Session, depth: Depth) -> Fallible<Self> {
        let (mut widened, upkeep) = (session.settings.clone(), session.upkeep());
        if depth == Depth::Everything {
            widened.expander.0.push(Expander::Priority);
        }
        let cluster = LiveCluster { settings: &widened, ..session.cluster() };
        let env = session.environment(&cluster);
        let last_pass = lock::last_pass(session).await?;
        let installation =
            async { if depth >= Depth::Installation { upkeep.read().await } else { Installation::default() } };
        let (snapshot, installation, cluster_uid) =
            futures::join!(pass::observe(env, last_pass), installation, upkeep.cluster_uid());
        let mut snapshot = snapshot?;
        let plan = pass::decide(env, &mut snapshot).await?;
        if depth == Depth::Everything && snapshot.inventory.quotas.is_empty() {
            match env.provider.quotas().await {
                Ok(quotas) => snapshot.inventory.quotas = quotas,
                Err(failure) => tracing::warn!("quotas are left out: {}", inert(&failure.message)),
            }
        }
        let (layers, settings) = (session.layers.clone(), session.settings.clone());
        // Only `apply` needs the UID, and it says so when a plan lacks one.
        let cluster_uid = cluster_uid.ok().flatten();
        Ok(Self { snapshot, plan, layers, settings, installation, cluster_uid, what_if: None })
    }

    async fn of_files(files: Vec<File>, call: &Call, depth: Depth) -> Result<Self, Error> {
        match files.as_slice() {
            [only] if Recording::is_in(only) => {
                let mut layers = call.layers.clone();
                let Recording { snapshot, installation, cluster_uid, .. } =
                    Recording::restore(only, &mut layers).map_err(Error::Usage)?;
                let settings = layers.settings().map_err(Error::Usage)?;
                output::start_log(&settings);
                call.watchdog.enforce_deadline_of(&PassContext::new(settings.timeout));
                let plan = plan(&snapshot, &settings);
                Ok(Self { snapshot, plan, layers, settings, installation, cluster_uid, what_if: None })
            }
            several if several.iter().any(Recording::is_in) => {
                Err(Error::Usage("a snapshot is complete, so give --from once; add workloads with --with".into()))
            }
            _ => Self::of_dump(files, call, depth).await,
        }
    }

    async fn of_dump(files: Vec<File>, call: &Call, depth: Depth) -> Result<Self, Error> {
        let gate = call.open_gate(call.local_settings()?.timeout);
        let dump = Dump::of(files, gate.now()).map_err(Error::Usage)?;
        let (time, missing) = (dump.time, dump.missing_kinds());
        let session = Session::over(dump, call, &gate).await?;
        if !missing.is_empty() {
            tracing::warn!("the dump has no {}; the plan takes it that the cluster has none", missing.join(", no "));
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

    pub fn case<'a>(&'a self, shell: &'a Shell) -> Case<'a> {
        Case { snapshot: &self.snapshot, settings: &self.settings, plan: &self.plan, shell }
    }

    /// The report of a dry run. It takes the plan with it.
    pub fn take_report(&mut self) -> Report {
        let report = Report::of_dry_run(self.snapshot.now, std::mem::take(&mut self.plan));
        let targets: BTreeSet<&Target> = report.actions.iter().map(|action| &action.target).collect();
        let nodes = self.snapshot.nodes.iter().filter(|node| targets.contains(&Target::Node(node.name.clone())));
        let basis = Basis {
            cluster_uid: self.cluster_uid.clone(),
            namespace: self.settings.namespace.0.clone(),
            settings: self.layers.export(|source| !matches!(source, Source::ConfigMap(_))),
            node_uids: nodes.map(|node| (node.name.clone(), node.uid.clone())).collect(),
        };
        Report { basis: Some(basis), what_if: self.what_if.take(), ..report }
    }
}

fn read_all(paths: &[PathBuf], flag: &str) -> Result<Vec<File>, Error> {
    paths.iter().map(|path| File::read(path).map_err(|error| Error::Usage(format!("{flag}: {error}")))).collect()
}
