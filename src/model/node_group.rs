//! Node groups as every provider describes them.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{
    Capabilities, GroupOptions, GroupState, NodeTemplateSpec, Price, ProviderData, RemovalMethod,
    Stored, Timestamp, Why, is_default,
};

/// A group that was read in this pass. One that could not be read is a [`super::Problem`] instead.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeGroup {
    /// The id that Cluster Autoscaler gives the same group.
    pub id: String,
    /// What a write is conditional on. Only the provider reads it.
    pub revision: String,
    pub min: u32,
    pub max: u32,
    /// The size asked of the provider.
    #[serde(rename = "target")]
    pub target_size: u32,
    pub instances: Vec<Instance>,
    pub removal_method: RemovalMethod,
    /// An instance that is being deleted still counts toward the size, so no successor is made
    /// until it is gone.
    #[serde(skip_serializing_if = "is_default")]
    pub deleting_holds_replica: bool,
    /// It counts even once the size has been lowered for it, so a scale-up must cover it before it
    /// adds an instance.
    #[serde(skip_serializing_if = "is_default")]
    pub deleting_outlasts_size: bool,
    #[serde(rename = "definition")]
    pub template_spec: NodeTemplateSpec,
    #[serde(skip_serializing_if = "is_default")]
    pub options: GroupOptions,
    /// What the cloud lists for one node. Any price that the user gives outranks it.
    #[serde(skip_serializing_if = "is_default")]
    pub list_price: Option<Price>,
    /// Why it must be left wholly alone, such as a pause.
    #[serde(skip_serializing_if = "is_default", with = "super::fact::in_hold")]
    pub hold: Option<Why>,
    /// Why it may scale down but not up, such as a deletion that is still running.
    #[serde(rename = "growthHold", skip_serializing_if = "is_default")]
    pub scale_up_block: Option<Why>,
    /// The cloud takes its machines away by itself, so its minimum is restored unasked.
    #[serde(skip_serializing_if = "is_default")]
    pub is_spot: bool,
    /// Why it may scale up but not down, such as a rollout.
    #[serde(rename = "shrinkHold", skip_serializing_if = "is_default")]
    pub scale_down_block: Option<Why>,
    /// Why removals must wait a little, such as an operation that is still running. Timers go on.
    #[serde(rename = "shrinkWait", skip_serializing_if = "is_default")]
    pub deletion_wait: Option<Why>,
    /// The cloud accepted the open scale-up and then failed it, so what has no instance will not
    /// come.
    #[serde(skip_serializing_if = "is_default")]
    pub scale_up_failure: Option<CloudError>,
    /// The cloud has given up on the open deletion, so the instances that it left will not go by
    /// themselves.
    #[serde(skip_serializing_if = "is_default")]
    pub removal_failure: Option<CloudError>,
    /// The cloud is still working on the open deletion, so its instances may go even if they look
    /// live.
    #[serde(skip_serializing_if = "is_default")]
    pub removal_is_running: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub state: Stored<GroupState>,
    #[serde(flatten)]
    pub provider_data: ProviderData,
}

impl NodeGroup {
    pub fn capabilities(&self) -> Capabilities {
        self.removal_method.capabilities()
    }

    pub fn instance(&self, id: &str) -> Option<&Instance> {
        self.instances.iter().find(|instance| instance.id == id)
    }

    pub fn instance_of(&self, node: &str) -> Option<&Instance> {
        self.instances.iter().find(|instance| instance.node.as_deref() == Some(node))
    }

    /// Whether its node template spec or a remembered node says how large a new node is.
    pub fn knows_node_size(&self) -> bool {
        let remembered = self.state.valid().and_then(|state| state.template_cache.last_node());
        self.template_spec.has_size()
            || remembered.is_some_and(|node| self.template_spec.has_made(node))
    }

    /// Instances that are not being deleted.
    pub fn live(&self) -> impl Iterator<Item = &Instance> {
        self.instances.iter().filter(|instance| instance.phase != InstancePhase::Deleting)
    }

    pub fn live_count(&self) -> u32 {
        self.live().count() as u32
    }

    /// Instances beyond the target: the provider is about to remove that many.
    pub fn surplus(&self) -> u32 {
        self.live_count().saturating_sub(self.target_size)
    }

    /// The part of the target for which there is no instance.
    pub fn placeholders(&self) -> u32 {
        self.target_size.saturating_sub(self.live_count() + self.held_by_deleting())
    }

    /// The part of the target that instances which are being deleted still fill.
    pub fn held_by_deleting(&self) -> u32 {
        if !self.deleting_holds_replica {
            return 0;
        }
        let mut unfilled = self.target_size.saturating_sub(self.live_count());
        // Here a machine that a scale-down removed holds nothing, so what a scale-up has added
        // since is free.
        if !self.deleting_outlasts_size
            && let Some(request) = self.state.valid().and_then(|state| state.provisioning.request())
        {
            let older = self
                .live()
                .filter(|instance| instance.created.is_none_or(|created| created < request.at));
            unfilled = unfilled.min(request.from.saturating_sub(older.count() as u32));
        }
        self.deleting_count().min(unfilled)
    }

    /// How far the target can rise before the provider makes an instance.
    pub fn deleting_beyond_target(&self) -> u32 {
        if !self.deleting_outlasts_size {
            return 0;
        }
        self.deleting_count() - self.held_by_deleting()
    }

    /// The target that removes so many live instances. A lower target takes the deleting instances
    /// first.
    pub fn target_without(&self, instances: u32) -> u32 {
        self.target_size.saturating_sub(self.held_by_deleting() + instances)
    }

    /// A provider that picks its own victims knows nothing of the deleting instances, and would
    /// take others.
    pub fn could_overshoot(&self) -> bool {
        self.held_by_deleting() > 0 && self.instances.iter().any(|instance| instance.anonymous)
    }

    pub fn deleting_count(&self) -> u32 {
        self.instances.len() as u32 - self.live_count()
    }
}

/// A failure in the cloud's own words.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CloudError {
    pub code: String,
    pub message: String,
}

impl fmt::Display for CloudError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.code, self.message)
    }
}

/// One machine of a group.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Instance {
    pub id: String,
    #[serde(skip_serializing_if = "is_default")]
    pub revision: String,
    /// Its Node, if the cluster has one.
    pub node: Option<String>,
    /// What its Node is called, if it has none now and the provider knows.
    #[serde(skip_serializing_if = "is_default")]
    pub node_name: Option<String>,
    pub created: Option<Timestamp>,
    #[serde(skip_serializing_if = "is_default")]
    pub phase: InstancePhase,
    pub joined: Joined,
    /// It cannot be removed by name, only by lowering the size and letting the provider pick.
    #[serde(skip_serializing_if = "is_default")]
    pub anonymous: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub mark: Option<DeletionMark>,
    /// The provider's words on why it has no Node yet. It may still get one.
    #[serde(skip_serializing_if = "is_default")]
    pub provisioning_error: Option<CloudError>,
    /// It was made from an older node template spec than the group has now.
    #[serde(skip_serializing_if = "is_default")]
    pub outdated: bool,
    #[serde(flatten)]
    pub provider_data: ProviderData,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum InstancePhase {
    #[default]
    Live,
    /// Not running, and it will not start by itself: creation failed, or it was evicted or stopped.
    Failed {
        code: String,
        message: String,
    },
    Deleting,
}

/// Whether the instance has ever had a Node, by the provider's own records.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Joined {
    Yes,
    Never,
    #[default]
    Unknown,
}

/// Who marked the instance to go first when the size is next lowered.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum DeletionMark {
    Ours,
    Foreign,
}
