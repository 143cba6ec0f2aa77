//! Commands for a person to paste. They carry the flags that this run was given, so that they reach
//! the same cluster.

use crate::model::{Instance, NodeGroup, command_line};
use crate::settings::Settings;

#[derive(Debug, Clone)]
pub struct Shell {
    program: String,
    flags: Vec<String>,
    /// `--from` and its files.
    replay: Vec<String>,
    workload: Vec<String>,
    management: Vec<String>,
}

impl Shell {
    /// `program` is how a person calls it, such as `kubectl autoscaler`.
    pub fn new(program: &str, flags: Vec<String>, replay: Vec<String>, settings: &Settings) -> Self {
        let kubeconfig = |path: &std::path::PathBuf| format!("--kubeconfig={}", path.display());
        let context = settings.context.iter().map(|context| format!("--context={context}"));
        let workload: Vec<String> = settings.kubeconfig.iter().map(kubeconfig).chain(context).collect();
        let management = settings.cloud_config.as_ref().map_or_else(|| workload.clone(), |path| vec![kubeconfig(path)]);
        Self { program: program.to_owned(), flags, replay, workload, management }
    }

    /// A command of ours on the live cluster.
    pub fn autoscale(&self, words: &[&str]) -> String {
        // Its own words come last, so that they outrank this run's flags.
        let (subcommand, rest) = words.split_at(words.iter().take_while(|word| !word.starts_with("--")).count());
        command_line(&self.program, subcommand.iter().copied().chain(texts(&self.flags)).chain(rest.iter().copied()))
    }

    /// `explain`, on whatever this run looked at.
    pub fn explain(&self, kind: &str, name: &str) -> String {
        let subject = format!("{kind}/{name}");
        self.autoscale(&["explain", &subject].into_iter().chain(texts(&self.replay)).collect::<Vec<_>>())
    }

    pub fn kubectl(&self, words: &[&str]) -> String {
        command_line("kubectl", texts(&self.workload).chain(words.iter().copied()))
    }

    /// Nothing unless it is a Cluster API group.
    pub fn on_group(&self, id: &str, verb: &str, rest: &[&str]) -> Option<String> {
        let (kind, _, name) = parts(id)?;
        let object = [verb, &kind.to_lowercase(), name];
        self.beside_group(id, &[&object, rest].concat())
    }

    /// kubectl in the cluster and namespace that hold a Cluster API group.
    pub fn beside_group(&self, id: &str, words: &[&str]) -> Option<String> {
        let (_, namespace, _) = parts(id)?;
        Some(command_line("kubectl", texts(&self.management).chain(["-n", namespace]).chain(words.iter().copied())))
    }

    /// Shows what the provider knows of the group.
    pub fn describe(&self, group: &NodeGroup) -> Option<String> {
        let is_flexible = group.azure_name.as_ref().is_some_and(|name| name.is_flexible);
        let on_set = if is_flexible { "show" } else { "get-instance-view" };
        self.on_group(&group.id, "describe", &[]).or_else(|| az(group, &[on_set], &["show"], [].into_iter()))
    }

    pub fn delete_machines(&self, group: &NodeGroup, machines: &[&Instance]) -> Option<String> {
        let ids = machines.iter().map(|machine| machine.id.as_str());
        let handles = machines.iter().filter_map(|machine| machine.handle.as_deref());
        self.beside_group(&group.id, &["delete", "machine"].into_iter().chain(ids).collect::<Vec<_>>()).or_else(|| {
            az(group, &["delete-instances", "--instance-ids"], &["delete-machines", "--machine-names"], handles)
        })
    }

    pub fn management(&self, words: &[&str]) -> String {
        command_line("kubectl", texts(&self.management).chain(words.iter().copied()))
    }
}

/// Nothing unless it is an Azure group. The verb depends on what kind it is.
fn az<'w>(
    group: &NodeGroup,
    on_set: &[&'w str],
    on_pool: &[&'w str],
    rest: impl Iterator<Item = &'w str>,
) -> Option<String> {
    let name = group.azure_name.as_ref()?;
    let verb = if name.cluster.is_some() { on_pool } else { on_set };
    Some(name.az(&verb.iter().copied().chain(rest).collect::<Vec<_>>()))
}

/// Kind, namespace and name.
fn parts(id: &str) -> Option<(&str, &str, &str)> {
    let (kind, rest) = id.split_once('/').filter(|(kind, _)| kind.starts_with("Machine"))?;
    let (namespace, name) = rest.split_once('/').filter(|(_, name)| *name != "*")?;
    Some((kind, namespace, name))
}

fn texts(words: &[String]) -> impl Iterator<Item = &str> {
    words.iter().map(String::as_str)
}
