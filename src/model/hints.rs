//! The commands that a provider suggests to a person. `explain`, `status` and `unstick` choose
//! among them.

use std::collections::BTreeMap;

/// The commands for one group. Each is absent where the provider has none.
///
/// Hints are worked out when they are needed. They are never read from a snapshot, as whoever wrote
/// that file could then choose what a person pastes into a shell.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct GroupHints {
    /// Shows what the provider is doing with the group.
    pub describe: Option<CommandHint>,
    /// Prints the group's configuration, even if autoscale cannot read it.
    pub show: Option<CommandHint>,
    pub edit: Option<CommandHint>,
    /// Raises the maximum by one.
    pub raise_maximum: Option<CommandHint>,
    /// Lowers the minimum by one.
    pub lower_minimum: Option<CommandHint>,
    /// Gives a size to a group that has none.
    pub set_size: Option<CommandHint>,
    /// Ends the pause that holds the group now.
    pub unpause: Option<CommandHint>,
    pub grant_permissions: Option<CommandHint>,
    /// Takes the names of instances.
    pub delete_instances: Option<CommandHint>,
    /// Takes the name of one instance.
    pub remove_deletion_mark: Option<CommandHint>,
    /// By instance id: the name that these commands take. An instance that is absent here cannot be
    /// named.
    pub instance_names: BTreeMap<String, String>,
    /// Other names that Cluster Autoscaler may know the group by.
    pub aliases: Vec<Alias>,
}

/// In lower case.
#[derive(Debug, Clone, PartialEq)]
pub enum Alias {
    Exact(String),
    Prefix(String),
}

impl Alias {
    pub fn matches(&self, name: &str) -> bool {
        match self {
            Self::Exact(alias) => name.to_lowercase() == *alias,
            Self::Prefix(prefix) => name.to_lowercase().starts_with(prefix),
        }
    }
}

/// A command line whose words are not quoted yet.
#[derive(Debug, Clone, PartialEq)]
pub struct CommandHint {
    pub program: Program,
    /// The words before the names of instances.
    pub leading: Vec<String>,
    /// The words after them.
    pub trailing: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Program {
    /// `kubectl`, with the flags that reach the cluster which holds the groups' objects.
    ManagementKubectl,
    Named(&'static str),
}

impl CommandHint {
    pub fn new(program: Program, leading: &[&str]) -> Self {
        Self { program, leading: owned(leading), trailing: Vec::new() }
    }

    pub fn followed_by(self, trailing: &[&str]) -> Self {
        Self { trailing: owned(trailing), ..self }
    }

    /// Every word after the program, with these instances' names in their place.
    pub fn words<'a>(&'a self, instances: &'a [&'a str]) -> impl Iterator<Item = &'a str> {
        let leading = self.leading.iter().map(String::as_str);
        leading.chain(instances.iter().copied()).chain(self.trailing.iter().map(String::as_str))
    }
}

fn owned(words: &[&str]) -> Vec<String> {
    words.iter().map(|word| (*word).to_owned()).collect()
}
