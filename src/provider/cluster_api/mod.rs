//! Cluster API: MachineDeployments, MachinePools and MachineSets of their own, in v1beta1 or
//! v1beta2.

mod causes;
mod conditions;
mod digest;
mod discovery;
mod factory;
mod groups;
mod hints;
mod infrastructure;
mod linking;
mod node_template;
mod objects;
mod ownership;
mod read;
mod resets;
mod revisions;
mod shared_read;
mod write;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use async_trait::async_trait;

pub use factory::ClusterApiFactory;

use super::Provider;
use crate::kube::api::{Api, Path};
use crate::model::{Change, GroupState, Inventory, Node, NodeGroup, Target};
use crate::runtime::clock::Clock;
use crate::runtime::failure::{Failure, FailureKind, Fallible};
use crate::settings::Settings;
use discovery::Filter;
use objects::GroupKey;
use shared_read::SharedRead;

const DEFAULT_API_GROUP: &str = "cluster.x-k8s.io";

/// The infrastructure pools whose source removes a marked Machine first. The contract does not ask
/// it of them.
const POOLS_THAT_OBEY_MARKS: [&str; 3] =
    ["AzureMachinePool", "DockerMachinePool", "DevMachinePool"];

/// What can be checked before there is a cluster to ask.
pub struct Options {
    /// `CAPI_GROUP`. It is also the prefix of Cluster API's labels and annotations.
    api_group: String,
    /// `CAPI_VERSION`; else the server's preferred version.
    version: Option<String>,
    /// `CAPI_SCALE_ZERO_DEFAULT_ARCH`.
    default_arch: String,
    filters: Vec<Filter>,
    /// Beside [`POOLS_THAT_OBEY_MARKS`].
    delete_machine_kinds: Vec<String>,
}

impl Options {
    pub fn new(settings: &Settings, variables: &BTreeMap<String, String>) -> anyhow::Result<Self> {
        let variable = |name: &str| variables.get(name).filter(|value| !value.is_empty()).cloned();
        if !settings.nodes.is_empty() {
            tracing::warn!(
                "--nodes has no effect with Cluster API, whose groups take their bounds from annotations; remove the flag"
            );
        }
        Ok(Self {
            delete_machine_kinds: settings.clusterapi_delete_machine_kinds.0.clone(),
            api_group: variable("CAPI_GROUP").unwrap_or_else(|| DEFAULT_API_GROUP.into()),
            version: variable("CAPI_VERSION"),
            default_arch: variable("CAPI_SCALE_ZERO_DEFAULT_ARCH")
                .unwrap_or_else(|| "amd64".into()),
            filters: settings
                .node_group_auto_discovery
                .iter()
                .map(|text| text.parse())
                .collect::<Result<_, _>>()?,
        })
    }

    fn obeys_marks(&self, pool_kind: &str) -> bool {
        let named = self.delete_machine_kinds.iter().map(String::as_str);
        named.chain(POOLS_THAT_OBEY_MARKS).any(|kind| kind.eq_ignore_ascii_case(pool_kind))
    }

    /// One of Cluster API's label or annotation keys.
    fn key(&self, name: &str) -> String {
        format!("{}/{name}", self.api_group)
    }
}

pub struct ClusterApi {
    api: Api,
    options: Options,
    /// `group/version`, once discovered.
    api_version: RefCell<Option<String>>,
    /// By namespace, for groups that are read again side by side.
    machines: RefCell<BTreeMap<String, Rc<SharedRead<read::Machines>>>>,
    infrastructure: RefCell<infrastructure::Collections>,
}

impl ClusterApi {
    pub fn new(management: Api, options: Options) -> Self {
        Self {
            api: management,
            options,
            api_version: RefCell::default(),
            machines: RefCell::default(),
            infrastructure: RefCell::default(),
        }
    }

    async fn collection(&self, plural: &str, namespace: Option<&str>) -> Fallible<Path> {
        Ok(Path::new(&self.api_version().await?, plural).within(namespace))
    }
}

#[async_trait(?Send)]
impl Provider for ClusterApi {
    async fn observe(&self, nodes: &[Node]) -> Fallible<Inventory> {
        let objects = self.read_all().await?;
        let mut found = groups::assemble(&objects, nodes, &self.options);
        found.exclude_other_clusters(&objects, nodes);
        self.add_node_templates(&mut found).await;
        self.add_causes(&mut found).await;
        self.find_outdated_in_sets(&mut found).await;
        found.report_resets(self.api.context().now());
        Ok(found.into_inventory(&self.options))
    }

    async fn refresh(&self, id: &str, nodes: &[Node]) -> Fallible<NodeGroup> {
        let objects = self.read_one(&id.parse::<GroupKey>()?).await?;
        let mut found = groups::assemble(&objects, nodes, &self.options);
        self.add_causes(&mut found).await;
        let inventory = found.into_inventory(&self.options);
        let fault = inventory
            .unreadable
            .into_iter()
            .find(|problem| problem.target == Target::Group(id.to_owned()));
        inventory.groups.into_iter().find(|group| group.id == id).ok_or_else(|| {
            Failure::new(
                FailureKind::Refused,
                fault.map_or_else(
                    || format!("{id} is no longer a node group"),
                    |problem| problem.why.message(),
                ),
            )
        })
    }

    async fn write(
        &self,
        group: &NodeGroup,
        change: &Change,
        state: &GroupState,
    ) -> Fallible<String> {
        self.carry_out(&group.id.parse()?, group, change, state).await
    }

    async fn forget(&self, group: &NodeGroup) -> Fallible<()> {
        self.remove_state(&group.id.parse()?, group).await
    }
}
