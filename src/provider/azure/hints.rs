//! The `az` commands that are suggested for a group.

use serde::{Deserialize, Serialize};

use super::config::{ManagedCluster, Place};
use super::discovery::Backing;
use crate::model::{
    Alias, CommandHint, GroupHints, Instance, Inventory, NodeGroup, Program, command_line,
    is_default,
};

/// In a snapshot: a group's [`AzureName`].
const NAME_KEY: &str = "azureName";
/// In a snapshot: what a delete request calls an instance.
const HANDLE_KEY: &str = "handle";
const AZ: &str = "az";

/// What the Azure CLI calls a scale set or, where a cluster is named, an agent pool.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct AzureName {
    subscription: String,
    resource_group: String,
    cluster: Option<String>,
    name: String,
    /// A Flexible scale set has no instance view.
    #[serde(default, skip_serializing_if = "is_default")]
    is_flexible: bool,
}

impl AzureName {
    /// Pools are only ever read where the cluster is named.
    pub fn of_pool(place: &Place, name: &str) -> Self {
        let ManagedCluster { resource_group, name: cluster } =
            place.cluster.clone().unwrap_or_default();
        let subscription = place.subscription.clone();
        Self {
            subscription,
            resource_group,
            cluster: Some(cluster),
            name: name.to_owned(),
            is_flexible: false,
        }
    }

    fn of(place: &Place, backing: &Backing) -> Self {
        match backing {
            Backing::SetPool(pool, _) | Backing::VmPool(pool, _) => {
                Self::of_pool(place, &pool.name)
            }
            Backing::Set(set) => Self {
                subscription: place.subscription.clone(),
                resource_group: place.resource_group.clone(),
                cluster: None,
                name: set.name.clone(),
                is_flexible: set.is_flexible(),
            },
        }
    }

    /// A command to put in a message. `words` are the verb and its own flags.
    pub fn az(&self, words: &[&str]) -> String {
        command_line(AZ, self.hint(words).words(&[]))
    }

    fn hint(&self, words: &[&str]) -> CommandHint {
        let mut subject = vec!["vmss"];
        let mut target = vec![
            "--subscription",
            &self.subscription,
            "-g",
            &self.resource_group,
            "-n",
            &self.name,
        ];
        if let Some(cluster) = &self.cluster {
            subject = vec!["aks", "nodepool"];
            target.extend(["--cluster-name", cluster]);
        }
        CommandHint::new(Program::Named(AZ), &[&subject, words].concat()).followed_by(&target)
    }
}

pub(super) fn record_name(group: &mut NodeGroup, place: &Place, backing: &Backing) {
    group.provider_data.set(NAME_KEY, AzureName::of(place, backing));
}

pub(super) fn record_handle(instance: &mut Instance, handle: &str) {
    instance.provider_data.set(HANDLE_KEY, handle);
}

pub(super) fn of(inventory: &Inventory, id: &str) -> Option<GroupHints> {
    let group = inventory.groups.iter().find(|group| group.id == id)?;
    let name: AzureName = group.provider_data.get(NAME_KEY)?;
    let is_pool = name.cluster.is_some();
    let describe = if is_pool || name.is_flexible { "show" } else { "get-instance-view" };
    let delete = if is_pool {
        ["delete-machines", "--machine-names"]
    } else {
        ["delete-instances", "--instance-ids"]
    };
    let handle =
        |instance: &Instance| Some((instance.id.clone(), instance.provider_data.get(HANDLE_KEY)?));
    // Cluster Autoscaler knows an AKS pool by its scale set: `aks-POOL-HASH-vmss`, or `aksPOOL` on
    // Windows.
    let pool = id.to_lowercase();
    Some(GroupHints {
        aliases: vec![Alias::Prefix(format!("aks-{pool}-")), Alias::Exact(format!("aks{pool}"))],
        describe: Some(name.hint(&[describe])),
        delete_instances: Some(name.hint(&delete)),
        instance_names: group.instances.iter().filter_map(handle).collect(),
        ..GroupHints::default()
    })
}
