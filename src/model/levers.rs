//! What people have asked for by command, and which groups are another installation's.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{
    Direction, Lever, LeverCause, LeverKind, LeverList, Node, Owners, Stored, Timestamp, Why,
    is_default,
};

pub const LEVERS_CONFIG_MAP: &str = "autoscale-levers";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Levers {
    #[serde(skip_serializing_if = "is_default")]
    pub list: Stored<LeverList>,
    #[serde(skip_serializing_if = "is_default")]
    pub ownership: Ownership,
}

/// The cluster's groups, as one installation sees them.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Ownership {
    #[serde(skip_serializing_if = "is_default")]
    pub own: BTreeSet<String>,
    /// By group id: the other installation's namespace.
    #[serde(skip_serializing_if = "is_default")]
    pub foreign: BTreeMap<String, String>,
    /// Nothing is installed in our namespace, and something is in this one. Groups that no third one
    /// owns are presumed to be its own, even those that were once claimed from here.
    #[serde(skip_serializing_if = "is_default")]
    pub presumed_owner: Option<String>,
    /// The list is wrong about whether this installation has a ConfigMap.
    #[serde(skip)]
    pub is_claim_outdated: bool,
    /// A later release wrote the list of owners, in this version.
    #[serde(skip_serializing_if = "is_default")]
    pub newer_version: Option<u64>,
}

impl Ownership {
    pub fn seen_from(namespace: &str, owners: Owners) -> Self {
        let (own, foreign): (BTreeMap<_, _>, _) =
            owners.groups.into_iter().partition(|(_, owner)| owner == namespace);
        Self { own: own.into_keys().collect(), foreign, ..Self::default() }
    }

    /// Why this installation must leave the group and its nodes alone.
    pub fn hold(&self, group: &str) -> Option<Why> {
        let group = group.to_owned();
        let cause = if let Some(version) = self.newer_version {
            LeverCause::OwnersTooNew { version }
        } else if let Some(namespace) = self.foreign.get(&group).cloned() {
            LeverCause::OtherInstallation { group, namespace }
        } else {
            LeverCause::NotInstalled { group, namespace: self.presumed_owner.clone()? }
        };
        Some(cause.into())
    }

    /// Whether the marks of a node that is in no group that we find may be another installation's.
    pub fn may_be_foreign(&self, node: &Node) -> bool {
        let group = node.state.valid().and_then(|state| state.group.as_ref());
        self.is_shared()
            && !group.is_some_and(|id| self.own.contains(id) && self.hold(id).is_none())
    }

    /// Whether the cluster may have another installation.
    pub fn is_shared(&self) -> bool {
        !self.foreign.is_empty() || self.presumed_owner.is_some() || self.newer_version.is_some()
    }
}

impl Levers {
    pub fn of(levers: Vec<Lever>) -> Self {
        Self { list: Stored::Valid(LeverList { levers }), ..Self::default() }
    }

    /// Those that hold now, or will.
    pub fn unexpired(&self, now: Timestamp) -> impl Iterator<Item = &Lever> {
        let all = self.list.valid().into_iter().flat_map(|list| &list.levers);
        all.filter(move |lever| now < lever.until)
    }

    pub fn in_force(&self, now: Timestamp) -> impl Iterator<Item = &Lever> {
        self.unexpired(now).filter(move |lever| lever.is_in_force(now))
    }

    /// Why the list cannot be understood. It may hold a pause, so it counts as one of everything.
    pub fn fault(&self) -> Option<Why> {
        match &self.list {
            Stored::Garbled(error) => Some(LeverCause::Garbled { error: error.clone() }.into()),
            Stored::Newer(version) => Some(LeverCause::TooNew { version: *version }.into()),
            Stored::Absent | Stored::Valid(_) => None,
        }
    }

    /// Why the group may not scale in this direction. Of several pauses, the one that ends last.
    pub fn pause(&self, group: &str, wanted: Direction, now: Timestamp) -> Option<Why> {
        let pauses = self.in_force(now).filter(|lever| {
            matches!(lever.kind, LeverKind::Pause { direction, .. } if direction.overlaps(wanted))
                && lever.is_about_group(group)
        });
        let longest = pauses.max_by_key(|lever| lever.until);
        longest.map(|lever| LeverCause::Set(lever.clone()).into()).or_else(|| self.fault())
    }

    /// The highest minimum that holds for the group.
    pub fn minimum(&self, group: &str, now: Timestamp) -> Option<(u32, &Lever)> {
        let own = self.in_force(now).filter(|lever| lever.is_about_group(group));
        own.filter_map(|lever| Some((lever.minimum()?, lever))).max_by_key(|(nodes, _)| *nodes)
    }

    pub fn removal(&self, node: &Node, now: Timestamp) -> Option<&Lever> {
        self.in_force(now).find(|lever| {
            matches!(&lever.kind, LeverKind::Removal { node: name, uid } if *name == node.name && *uid == node.uid)
        })
    }
}
