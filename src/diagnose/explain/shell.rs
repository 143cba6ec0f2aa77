//! Commands for a person to paste. They carry the flags that this run was given, so that they reach
//! the same cluster.

use crate::model::{CommandHint, GroupHints, Inventory, Program, command_line};
use crate::settings::Settings;

/// Gives the providers' commands for the group with this id.
pub type HintSource = fn(&Inventory, &str) -> GroupHints;

#[derive(Debug, Clone)]
pub struct Shell {
    program: String,
    flags: Vec<String>,
    /// `--from` and its files.
    replay: Vec<String>,
    workload: Vec<String>,
    management: Vec<String>,
    hints: HintSource,
}

impl Shell {
    /// `program` is how a person calls it, such as `kubectl autoscaler`.
    pub fn new(
        program: &str,
        flags: Vec<String>,
        replay: Vec<String>,
        settings: &Settings,
    ) -> Self {
        let kubeconfig = |path: &std::path::PathBuf| format!("--kubeconfig={}", path.display());
        let context = settings.context.iter().map(|context| format!("--context={context}"));
        let workload: Vec<String> =
            settings.kubeconfig.iter().map(kubeconfig).chain(context).collect();
        let management = settings
            .cloud_config
            .as_ref()
            .map_or_else(|| workload.clone(), |path| vec![kubeconfig(path)]);
        Self {
            program: program.to_owned(),
            flags,
            replay,
            workload,
            management,
            hints: |_, _| GroupHints::default(),
        }
    }

    /// Without this, no provider's command is suggested.
    pub fn with_hints(self, hints: HintSource) -> Self {
        Self { hints, ..self }
    }

    /// A command of ours on the live cluster. Its own flags replace this run's of the same name.
    pub fn autoscale(&self, words: &[&str]) -> String {
        let (subcommand, own_flags) =
            words.split_at(words.iter().take_while(|word| !word.starts_with("--")).count());
        let is_replaced =
            |flag: &str| own_flags.iter().any(|own| flag_name(own) == flag_name(flag));
        let carried = texts(&self.flags).filter(|flag| !is_replaced(flag));
        command_line(
            &self.program,
            subcommand.iter().copied().chain(carried).chain(own_flags.iter().copied()),
        )
    }

    /// `explain`, on whatever this run looked at.
    pub fn explain(&self, kind: &str, name: &str) -> String {
        let subject = format!("{kind}/{name}");
        self.autoscale(
            &["explain", &subject].into_iter().chain(texts(&self.replay)).collect::<Vec<_>>(),
        )
    }

    pub fn kubectl(&self, words: &[&str]) -> String {
        command_line("kubectl", texts(&self.workload).chain(words.iter().copied()))
    }

    pub fn management_kubectl(&self, words: &[&str]) -> String {
        command_line("kubectl", texts(&self.management).chain(words.iter().copied()))
    }

    pub fn hints(&self, inventory: &Inventory, group: &str) -> GroupHints {
        (self.hints)(inventory, group)
    }

    /// A provider's command, for the instances that it calls by these names.
    pub fn provider_command(&self, hint: &CommandHint, instances: &[&str]) -> String {
        match hint.program {
            Program::ManagementKubectl => {
                command_line("kubectl", texts(&self.management).chain(hint.words(instances)))
            }
            Program::Named(program) => command_line(program, hint.words(instances)),
        }
    }
}

fn flag_name(flag: &str) -> &str {
    flag.split_once('=').map_or(flag, |(name, _)| name)
}

fn texts(words: &[String]) -> impl Iterator<Item = &str> {
    words.iter().map(String::as_str)
}
