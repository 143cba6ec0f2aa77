//! `adopt`: gives groups to this installation.

use std::collections::BTreeMap;

use super::Connection;
use crate::diagnose::explain::find_group;
use crate::kube::levers::LeverClient;
use crate::model::Owners;
use crate::pass::live::Error;
use crate::report::levers::{Adoption, LeverReport};
use crate::runtime::failure::Fallible;

pub(super) struct Transfer {
    adopted: Vec<String>,
    /// By group id: the owner that is gone.
    released: BTreeMap<String, String>,
}

/// Without a name, takes all groups that are found.
pub(super) async fn propose(
    connection: &Connection<'_>,
    name: Option<&str>,
    report: &mut LeverReport,
) -> Result<Transfer, Error> {
    let client = &connection.client;
    let owners = client.read_owners().await?.stored.valid().cloned().unwrap_or_default();
    let view = connection.view().await?;
    let groups = match name {
        Some(name) => {
            std::slice::from_ref(find_group(name, &view.plan.groups).map_err(Error::Failed)?)
        }
        None => &view.plan.groups,
    };
    let (to, ownership) = (&client.namespace, &view.snapshot.levers.ownership);
    for group in groups {
        let from = owners.groups.get(&group.name).filter(|owner| *owner != to).cloned();
        if !ownership.own.contains(&group.name) || ownership.hold(&group.name).is_some() {
            report.adopted.push(Adoption { group: group.name.clone(), from, to: to.clone() });
        }
    }
    if !report.adopted.is_empty() && ownership.is_shared() {
        report.warnings.extend([
            format!("from now on only the settings and levers in the namespace {to} apply"),
            "an installation whose release or RBAC rules are older than owners cannot see this change, and goes on scaling; upgrade it, or stop it".into(),
        ]);
    }
    let adopted: Vec<String> = report.adopted.iter().map(|it| it.group.clone()).collect();
    let mut released =
        if name.is_none() { leftovers(client, &owners).await } else { BTreeMap::new() };
    released.retain(|id, _| !adopted.contains(id));
    report.released = released.keys().cloned().collect();
    Ok(Transfer { adopted, released })
}

/// The claims of installations that had a ConfigMap, and are seen to have none now.
async fn leftovers(client: &LeverClient, owners: &Owners) -> BTreeMap<String, String> {
    let mut gone = Vec::new();
    for other in owners.others(&client.namespace) {
        if !owners.works_without_settings(other)
            && matches!(client.has_settings(other).await, Ok(false))
        {
            gone.push(other);
        }
    }
    let mut claims = owners.groups.clone();
    claims.retain(|_, owner| gone.contains(&owner.as_str()));
    claims
}

impl Transfer {
    pub(super) async fn store(&self, client: &LeverClient) -> Fallible<()> {
        let namespace = &client.namespace;
        let has_settings = client.has_settings(namespace).await?;
        let change = |owners: &mut Owners| {
            owners.groups.retain(|id, owner| self.released.get(id) != Some(owner));
            owners.groups.extend(self.adopted.iter().map(|id| (id.clone(), namespace.clone())));
            owners.note_settings(namespace, has_settings);
        };
        client.update_owners(change).await.map(drop)
    }
}
