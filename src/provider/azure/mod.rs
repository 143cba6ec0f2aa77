//! Azure: Uniform and Flexible scale sets, and AKS agent pools.

mod access;
mod arm;
mod capacity;
mod compute;
mod config;
mod discovery;
mod errors;
mod factory;
mod groups;
mod hints;
mod holds;
mod keys;
mod labels;
mod machines;
mod memory;
mod node_template;
mod objects;
mod operations;
mod paths;
mod place;
mod prices;
mod quotas;
mod read;
mod selection;
mod sign_in;
pub mod size_rules;
mod sizes;
mod store;
mod tags;
#[cfg(test)]
mod tests;
mod upgrade;
mod wait;
mod write;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use anyhow::anyhow;
use async_trait::async_trait;
use futures::{StreamExt, stream};

pub use config::Sources;
pub use factory::AzureFactory;
pub use selection::Selection;

use super::{Provider, SetupError};
use crate::kube::api::Api;
use crate::model::{
    Change, GroupState, Inventory, Labels, Node, NodeGroup, Problem, Quota, REGION_LABEL, Reason,
    ScaleUpRequest, Target, Timestamp, Why,
};
use crate::runtime::clock::Clock;
use crate::runtime::failure::{Failure, FailureKind, Fallible};
use crate::settings::Settings;
use arm::{Arm, Bucket};
use config::Place;
use discovery::{Backing, Source};
use groups::Assembled;
use machines::NodeIndex;
use memory::Memory;
use objects::ClusterProperties;
use prices::RetailPrices;
use read::{Reading, SharedVms};
use size_rules::ScaleUpProgress;
use store::{Record, Store, map_name};

const CONCURRENT_READS: usize = 16;

pub struct Azure {
    arm: Arm,
    store: Store,
    memory: Rc<Memory>,
    place: Place,
    selection: Selection,
    force_delete: bool,
    retail_prices: Option<RetailPrices>,
    /// Each group as last read.
    readings: RefCell<BTreeMap<String, Reading>>,
    /// What links each node to its VM, as last observed.
    nodes: RefCell<Rc<[Node]>>,
    /// The AKS cluster as last read, and the labels that all its nodes have.
    cluster: RefCell<ClusterProperties>,
    cluster_labels: RefCell<Labels>,
    /// By group: a scale-up that was refused or never sent, and that its ConfigMap may still show.
    unsent: RefCell<BTreeMap<String, ScaleUpRequest>>,
}

impl Azure {
    /// Sends nothing to Azure yet.
    pub async fn new(
        sources: &Sources,
        settings: &Settings,
        api: &Api,
    ) -> Result<Self, SetupError> {
        let selection = Selection::new(&settings.nodes, &settings.node_group_auto_discovery)?;
        let retail_prices = RetailPrices::new(settings)?;
        let (access, memory) = (sources.access()?, Rc::<Memory>::default());
        let store = Store { api: api.clone(), namespace: settings.namespace.0.clone() };
        let place = place::locate(sources, &store).await?;
        if selection.is_open() && place.cluster.is_none() {
            return Err(SetupError::Settings(anyhow!(
                "nothing says which Azure groups to manage; pass --nodes=MIN:MAX:NAME or --node-group-auto-discovery=label:TAG=VALUE, or set clusterName and clusterResourceGroup for AKS"
            )));
        }
        Ok(Self {
            arm: Arm::new(&access, api.context().clone(), memory.clone())?,
            store,
            memory,
            place,
            selection,
            force_delete: access.force_delete,
            retail_prices,
            readings: RefCell::default(),
            nodes: RefCell::default(),
            cluster: RefCell::default(),
            cluster_labels: RefCell::default(),
            unsent: RefCell::default(),
        })
    }

    fn now(&self) -> Timestamp {
        self.store.api.context().now()
    }

    /// Spelt as in labels. An agent pool states none, but a cluster lies in one region.
    fn location(&self, source: &Source, nodes: &[Node]) -> String {
        let of_set =
            source.backing.set().map(|set| &set.location).filter(|location| !location.is_empty());
        let of_nodes = || nodes.iter().find_map(|node| node.labels.get(REGION_LABEL));
        let location = of_set.or(self.place.location.as_ref()).or_else(of_nodes);
        location.map(|location| location.to_lowercase().replace(' ', "")).unwrap_or_default()
    }

    fn assemble(&self, reading: &Reading, nodes: &NodeIndex) -> Assembled {
        let backing = &reading.source.backing;
        let (resource, cluster_labels) = (self.resource(backing), self.cluster_labels.borrow());
        let pool_error =
            backing.pool().and_then(|pool| pool.properties.status.provisioning_error.as_ref());
        let context = groups::Context {
            place: &self.place,
            nodes,
            now: self.now(),
            size: self.size(&reading.location, backing),
            list_price: self.list_price(&reading.source, &reading.location),
            writes_throttled_until: self.arm.throttled_until(Bucket::writing(&resource)),
            busy: self.arm.busy(&resource),
            pool_error: pool_error.map(|error| self.arm.words(error)),
            cluster_labels: &cluster_labels,
            is_cluster_upgrading: self.cluster.borrow().provisioning_state.is("Upgrading"),
        };
        groups::assemble(reading, &context)
    }

    fn auto_provisioning_conflict(&self) -> Option<Problem> {
        let message = "AKS's node auto-provisioning is on (nodeProvisioningProfile.mode is Auto), so AKS and autoscale may both add nodes for the same pods; switch one of them off";
        let is_on = self.cluster.borrow().node_provisioning_profile.mode.is("Auto");
        is_on.then(|| Problem::cluster(Reason::OtherOwner, message))
    }
}

#[async_trait(?Send)]
impl Provider for Azure {
    async fn observe(&self, nodes: &[Node]) -> Fallible<Inventory> {
        let damage = self.memory.load(&self.store, || self.now()).await?;
        self.arm.sign_in().await?;
        self.nodes.replace(nodes.iter().map(machines::link_of).collect());
        self.cluster_labels.replace(labels::of_cluster(nodes, &self.place.resource_group));
        let found = discovery::find(&self.list().await, &self.selection, &self.place);

        let (index, shared) = (NodeIndex::new(nodes), SharedVms::new());
        let located: Vec<(String, &Source)> =
            found.sources.iter().map(|source| (self.location(source, nodes), source)).collect();
        let sizes: Vec<(String, &Backing)> =
            located.iter().map(|(location, source)| (location.clone(), &source.backing)).collect();
        let readings = stream::iter(&found.sources)
            .map(async |source| {
                (
                    &source.id,
                    self.read(source.clone(), self.location(source, nodes), &index, &shared).await,
                )
            })
            .buffer_unordered(CONCURRENT_READS)
            .collect::<BTreeMap<_, _>>();
        // In this order, as the list of sizes says how the price list spells each.
        let sizes_and_prices = async {
            self.learn_sizes(&sizes).await;
            self.learn_prices(&located).await
        };
        let (readings, price_problems) = futures::join!(readings, sizes_and_prices);

        // Not before now, as a removal may be under way beside this read.
        self.readings.borrow_mut().retain(|id, _| readings.get(id).is_some_and(Result::is_ok));

        let mut inventory = Inventory {
            unreadable: found.unreadable,
            problems: found.problems,
            ..Inventory::default()
        };
        inventory.problems.extend(damage);
        inventory.problems.extend(self.auto_provisioning_conflict());
        inventory.problems.extend(price_problems);
        let mut waits = Vec::new();
        for (id, reading) in readings {
            let about_it = |why: Why| why.about(Target::Group(id.clone()));
            match reading.map(|reading| self.assemble(&reading, &index)) {
                Ok(Assembled { group, faults, wait }) => {
                    if let Some(wait) = wait {
                        waits.push((group.id.clone(), wait));
                    }
                    inventory.groups.push(group);
                    inventory.problems.extend(faults.into_iter().map(about_it));
                }
                Err(failure) => {
                    inventory.unreadable.push(about_it(discovery::unreadable(&failure)))
                }
            }
        }
        inventory.problems.extend(self.memory.time_waits(&waits, self.now()));
        if inventory.unreadable.is_empty() {
            self.memory.keep_only(&found.sources);
        }
        Ok(inventory)
    }

    async fn refresh(&self, id: &str, nodes: &[Node]) -> Fallible<NodeGroup> {
        // After `finish`, the times until which Azure throttles must be read again.
        self.memory.load(&self.store, || self.now()).await?;
        let index = NodeIndex::new(nodes);
        let reading = self.read_again(id, &index).await?;
        if let ScaleUpProgress::Unseen { to, doubt: Some(_) } = reading.progress {
            let message = format!(
                "the size of {id} is not known until its scale-up to {to} shows at Azure or times out"
            );
            return Err(Failure::new(FailureKind::OutcomeUnknown, message));
        }
        Ok(self.assemble(&reading, &index).group)
    }

    async fn write(
        &self,
        group: &NodeGroup,
        change: &Change,
        state: &GroupState,
    ) -> Fallible<String> {
        self.carry_out(group, change, state).await
    }

    async fn forget(&self, group: &NodeGroup) -> Fallible<()> {
        let empty = Record { revision: group.revision.clone(), ..Record::default() };
        self.store.write_group(&map_name(&self.place, &group.id), &empty).await.map(drop)
    }

    async fn quotas(&self) -> Fallible<Vec<Quota>> {
        self.read_quotas().await
    }

    async fn finish(&self) -> Vec<Problem> {
        let failure = self.memory.save(&self.store, self.now()).await.err();
        failure
            .map(|failure| Problem::cluster(Reason::ActionFailed, failure.message))
            .into_iter()
            .collect()
    }
}
