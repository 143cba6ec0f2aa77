//! `--add-group`: groups that the cluster does not have, written as in a scenario.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, ensure};
use serde_json::Value;

use crate::input;
use crate::model::{ARCH_LABEL, Labels, OS_LABEL, Snapshot, Target, Timestamp};
use crate::simulate::cloud::CloudGroup;
use crate::simulate::scenario::{GroupSpec, Scenario};

#[derive(Default)]
pub struct AddedGroups(Vec<GroupSpec>);

impl AddedGroups {
    pub fn read(paths: &[PathBuf]) -> anyhow::Result<Self> {
        let mut all = Vec::new();
        for path in paths {
            let text = input::read_text(path, input::SMALL_FILE_LIMIT)?;
            all.extend(parse(&text).with_context(|| input::name_of(path))?);
        }
        Ok(Self(all))
    }

    pub fn names(&self) -> Vec<String> {
        self.0.iter().map(|spec| spec.name.clone()).collect()
    }

    pub(super) fn spec(&self, name: &str) -> Option<&GroupSpec> {
        self.0.iter().find(|spec| spec.name == name)
    }

    pub(super) fn add_to(&self, snapshot: &mut Snapshot) -> anyhow::Result<()> {
        for spec in &self.0 {
            let (inventory, name) = (&mut snapshot.inventory, &spec.name);
            ensure!(
                inventory.groups.iter().all(|group| group.id != *name)
                    && inventory
                        .unreadable
                        .iter()
                        .all(|it| it.target != Target::Group(name.clone())),
                "--add-group: there is already a group named {name}"
            );
            let mut group = CloudGroup::new(spec).describe();
            // Every kubelet sets these, and most DaemonSets select by them.
            group.template_spec.guessed_labels = Labels::from([
                (OS_LABEL.to_owned(), "linux".to_owned()),
                (ARCH_LABEL.to_owned(), "amd64".to_owned()),
            ]);
            inventory.groups.push(group);
            if let Some(priority) = spec.priority {
                add_priority(&mut snapshot.workloads.priorities, priority, name)?;
            }
        }
        Ok(())
    }
}

/// Takes one group for each document, or a list of them.
fn parse(text: &str) -> anyhow::Result<Vec<GroupSpec>> {
    let groups = if input::parse_yaml::<Value>(text)?.iter().any(Value::is_array) {
        input::parse_yaml::<Vec<GroupSpec>>(text)?.concat()
    } else {
        input::parse_yaml(text)?
    };
    let scenario = Scenario::of_groups(Timestamp::default(), groups);
    scenario.check()?;
    Ok(scenario.groups)
}

fn add_priority(text: &mut Option<String>, priority: i64, group: &str) -> anyhow::Result<()> {
    let mut patterns: BTreeMap<String, Vec<String>> =
        input::parse_yaml(text.as_deref().unwrap_or_default())
            .context("the priority expander's ConfigMap")?
            .pop()
            .unwrap_or_default();
    patterns.entry(priority.to_string()).or_default().push(format!("^{}$", regex::escape(group)));
    *text = Some(serde_json::json!(patterns).to_string());
    Ok(())
}
