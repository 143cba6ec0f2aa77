//! The `kubectl` commands that are suggested for a group.

use super::groups::{MAX_SIZE, MIN_SIZE};
use super::objects::GroupKey;
use super::{DEFAULT_API_GROUP, Options};
use crate::model::{CommandHint, Fact, GroupHints, Inventory, NodeGroup, Program, ProviderData};

/// In a snapshot: `CAPI_GROUP`, unless it is the default.
const API_GROUP_KEY: &str = "clusterApiGroup";

pub(super) fn provider_data(options: &Options) -> ProviderData {
    let mut data = ProviderData::default();
    if options.api_group != DEFAULT_API_GROUP {
        data.set(API_GROUP_KEY, &options.api_group);
    }
    data
}

pub(super) fn of(inventory: &Inventory, id: &str) -> Option<GroupHints> {
    let key: GroupKey = id.parse().ok()?;
    let grant_permissions = CommandHint::new(
        Program::ManagementKubectl,
        &["apply", "-f", "jobs/cluster-api-rbac.yaml"],
    );
    let mut hints =
        GroupHints { grant_permissions: Some(grant_permissions), ..GroupHints::default() };
    // This id stands for a whole list that could not be read.
    if key.name == "*" {
        return Some(hints);
    }
    let api_group =
        inventory.provider_data.get(API_GROUP_KEY).unwrap_or_else(|| DEFAULT_API_GROUP.to_owned());
    let unmark = format!("{api_group}/delete-machine-");
    hints.describe = Some(on_group(&key, "describe", &[]));
    hints.show = Some(on_group(&key, "get", &["-o", "yaml"]));
    hints.edit = Some(on_group(&key, "edit", &[]));
    hints.set_size = Some(on_group(&key, "scale", &["--replicas=NUMBER_OF_MACHINES"]));
    hints.delete_instances = Some(in_namespace(&key, &["delete", "machine"]));
    hints.remove_deletion_mark =
        Some(in_namespace(&key, &["annotate", "machine"]).followed_by(&[&unmark]));

    if let Some(group) = inventory.groups.iter().find(|group| group.id == id) {
        let set_bound = |name: &str, size: u32| {
            on_group(&key, "annotate", &["--overwrite", &format!("{api_group}/{name}={size}")])
        };
        hints.raise_maximum = group.max.checked_add(1).map(|size| set_bound(MAX_SIZE, size));
        hints.lower_minimum = group.min.checked_sub(1).map(|size| set_bound(MIN_SIZE, size));
        hints.unpause = unpause(&key, group);
        hints.instance_names = group
            .instances
            .iter()
            .map(|machine| (machine.id.clone(), machine.id.clone()))
            .collect();
    }
    Some(hints)
}

fn unpause(key: &GroupKey, group: &NodeGroup) -> Option<CommandHint> {
    let Fact::PausedBy { cluster, annotation } = group.hold.as_ref()?.fact()? else { return None };
    let kind = key.kind.name().to_lowercase();
    let (kind, name) = match cluster {
        Some(cluster) => ("cluster", cluster),
        None => (kind.as_str(), &key.name),
    };
    Some(match annotation {
        Some(annotation) => in_namespace(key, &["annotate", kind, name, &format!("{annotation}-")]),
        None => in_namespace(
            key,
            &["patch", kind, name, "--type=merge", "-p", r#"{"spec":{"paused":false}}"#],
        ),
    })
}

fn on_group(key: &GroupKey, verb: &str, arguments: &[&str]) -> CommandHint {
    in_namespace(key, &[&[verb, &key.kind.name().to_lowercase(), &key.name], arguments].concat())
}

fn in_namespace(key: &GroupKey, words: &[&str]) -> CommandHint {
    CommandHint::new(Program::ManagementKubectl, &[&["-n", &key.namespace], words].concat())
}
