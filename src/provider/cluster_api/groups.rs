//! Turns Cluster API's objects into node groups.

mod holds;
mod instances;

use rustc_hash::FxHashMap;

use super::linking::NodeIndex;
use super::objects::{GroupKey, Kind, Machine, Scalable};
use super::read::{Entry, Scope};
use super::{Options, causes, digest, discovery, hints, revisions};
use crate::kube::wire::Metadata;
use crate::model::{
    Fact, Format, GroupOptions, GroupState, Instance, Inventory, Node, NodeGroup, Problem, Reason,
    Selector, Stored, Target, Why,
};
use crate::runtime::failure::{Failure, Fallible};

pub(super) const MIN_SIZE: &str = "cluster-api-autoscaler-node-group-min-size";
pub(super) const MAX_SIZE: &str = "cluster-api-autoscaler-node-group-max-size";

/// The objects that a group came from.
pub(super) struct Source<'a> {
    pub kind: Kind,
    pub object: &'a Scalable,
    /// In the order of the group's first instances.
    pub machines: Vec<&'a Machine>,
}

#[derive(Default)]
pub(super) struct Found<'a> {
    pub groups: Vec<(NodeGroup, Source<'a>)>,
    pub unreadable: Vec<Problem>,
    pub switched_off: Vec<String>,
    pub problems: Vec<Problem>,
}

/// One scope's objects, indexed for building its groups.
struct Assembler<'a, 'n> {
    scope: &'a Scope,
    options: &'n Options,
    nodes: &'n NodeIndex<'n>,
    /// By namespace, and the kind and name of an owner.
    owned: FxHashMap<(&'a str, &'a str, &'a str), Vec<&'a Entry<Machine>>>,
    ownerless: Vec<&'a Entry<Machine>>,
}

pub(super) fn assemble<'a>(scopes: &'a [Scope], nodes: &[Node], options: &Options) -> Found<'a> {
    let index = NodeIndex::new(nodes);
    let mut found = Found::default();
    for scope in scopes {
        let assembler = Assembler::new(scope, options, &index);
        for kind in Kind::ALL {
            let entries = match scope.scalables(kind) {
                Ok(entries) => entries,
                Err(failure) => {
                    let all =
                        format!("{}/{}/*", kind.name(), scope.namespace.as_deref().unwrap_or("*"));
                    found.unreadable.push(list_failed(failure).about(Target::Group(all)));
                    continue;
                }
            };
            for entry in entries {
                assembler.add(kind, entry, &mut found);
            }
        }
    }
    found
}

pub(super) fn metadata_of<T>(entry: &Entry<T>, of: fn(&T) -> &Metadata) -> &Metadata {
    entry.as_ref().map_or_else(|malformed| &malformed.metadata, of)
}

pub(super) fn readable<T>(list: &Fallible<Vec<Entry<T>>>) -> impl Iterator<Item = &T> {
    list.iter().flatten().flatten()
}

/// An annotation's value. Charts render an unset value as empty text, so that counts as none.
pub(super) fn stated<'m>(metadata: &'m Metadata, key: &str) -> Option<&'m str> {
    metadata.annotation(key).map(str::trim).filter(|text| !text.is_empty())
}

fn unreadable(message: String) -> Why {
    Why::new(Reason::GroupUnreadable, message)
}

/// Why a group is unreadable when a list that it needs could not be read.
fn list_failed(failure: &Failure) -> Why {
    let why = unreadable(failure.message.clone());
    if failure.is_forbidden() { why.with(Fact::Forbidden) } else { why }
}

impl<'a, 'n> Assembler<'a, 'n> {
    fn new(scope: &'a Scope, options: &'n Options, nodes: &'n NodeIndex<'n>) -> Self {
        let mut assembler =
            Self { scope, options, nodes, owned: FxHashMap::default(), ownerless: Vec::new() };
        for entry in scope.machines.iter().flatten() {
            let metadata = metadata_of(entry, |machine| &machine.metadata);
            for owner in &metadata.owner_references {
                assembler
                    .owned
                    .entry((&metadata.namespace, &owner.kind, &owner.name))
                    .or_default()
                    .push(entry);
            }
            if metadata.owner_references.iter().all(|owner| owner.kind == "Cluster") {
                assembler.ownerless.push(entry);
            }
        }
        assembler
    }

    fn add(&self, kind: Kind, entry: &'a Entry<Scalable>, found: &mut Found<'a>) {
        let metadata = metadata_of(entry, |object| &object.metadata);
        let has_bounds = [MIN_SIZE, MAX_SIZE]
            .iter()
            .any(|key| stated(metadata, &self.options.key(key)).is_some());
        // A MachineDeployment copies its annotations to its MachineSets.
        let is_owned = kind == Kind::Set && metadata.owner(Kind::Deployment.name()).is_some();
        if !has_bounds || is_owned || metadata.deletion_timestamp.is_some() {
            return;
        }
        let id =
            GroupKey { kind, namespace: metadata.namespace.clone(), name: metadata.name.clone() }
                .to_string();
        let built = match entry {
            Err(malformed) => {
                Err(unreadable(format!("the group's object cannot be parsed: {}", malformed.error)))
            }
            Ok(object) if !discovery::is_selected(&self.options.filters, object) => return,
            Ok(object) => self.build(kind, &id, object, &mut found.problems),
        };
        match built {
            Ok(Some(group)) => found.groups.push(group),
            Ok(None) => found.switched_off.push(id),
            Err(why) => found.unreadable.push(why.about(Target::Group(id))),
        }
    }

    /// Nothing for a maximum of 0, which is how autoscaling is switched off.
    fn build(
        &self,
        kind: Kind,
        id: &str,
        object: &'a Scalable,
        problems: &mut Vec<Problem>,
    ) -> Result<Option<(NodeGroup, Source<'a>)>, Why> {
        let (min, max) = self
            .bounds(&object.metadata)
            .map_err(|message| Why::new(Reason::InvalidConfiguration, message))?;
        if max == 0 {
            return Ok(None);
        }
        let target = object.spec.replicas.and_then(|replicas| u32::try_from(replicas).ok());
        let target = target.ok_or_else(|| {
            unreadable("the group's size cannot be read: spec.replicas is not set to a number of 0 or more".into())
                .with(Fact::SizeUnset)
        })?;
        let sets = self.sets_of(kind, object)?;
        let machines = self.machines_of(kind, object, &sets)?;

        let mut faults = Vec::new();
        let mut instances: Vec<Instance> =
            machines.iter().map(|machine| self.instance(machine, &mut faults)).collect();
        if kind == Kind::Pool {
            self.match_pool_list(object, &machines, &mut instances, &mut faults);
            if !self.options.obeys_marks(&object.spec.template.spec.infrastructure_ref.kind) {
                for instance in &mut instances {
                    instance.anonymous = true;
                }
            }
        } else {
            for (instance, machine) in instances.iter_mut().zip(&machines) {
                instance.outdated = revisions::is_outdated(machine, object, &sets);
            }
        }
        let options = self.group_options(&object.metadata, &mut faults);
        if let Err(failure) = &self.scope.clusters {
            let message = format!("no node is removed, as the Cluster may be paused: {failure}");
            faults.push(Why::new(Reason::IncompleteView, message));
        }
        let hold = self.hold(kind, object);
        let reported_hold = hold.iter().filter(|why| why.reason == Reason::OtherOwner);
        problems.extend(
            faults
                .iter()
                .chain(reported_hold)
                .map(|why| why.clone().about(Target::Group(id.to_owned()))),
        );
        let mut state =
            Stored::<GroupState>::decode(object.metadata.annotation(GroupState::ANNOTATION));
        if let Stored::Valid(state) = &mut state {
            digest::upgrade(state, object, kind, &sets);
        }
        let mut group = NodeGroup {
            id: id.to_owned(),
            revision: object.metadata.resource_version.clone(),
            min,
            max,
            target_size: target,
            instances,
            options,
            hold,
            scale_down_block: self.rollout(&sets).or(faults.into_iter().next()),
            // A MachineSet counts it, and a pool's provider hears of a deletion only after the
            // drain.
            deleting_holds_replica: true,
            deleting_outlasts_size: kind != Kind::Pool,
            state,
            ..NodeGroup::default()
        };
        problems.extend(causes::explain_placeholders(&mut group, object, &sets));
        Ok(Some((group, Source { kind, object, machines })))
    }

    fn bounds(&self, metadata: &Metadata) -> Result<(u32, u32), String> {
        let read = |name: &str| {
            let key = self.options.key(name);
            let text = stated(metadata, &key).unwrap_or("0");
            text.parse::<u32>().map_err(|_| {
                format!("the annotation {key} is {text:?}; set it to a whole number of 0 or more")
            })
        };
        match (read(MIN_SIZE)?, read(MAX_SIZE)?) {
            // Whoever writes a maximum of 0 means it, whatever the minimum says.
            (_, 0) if stated(metadata, &self.options.key(MAX_SIZE)).is_some() => Ok((0, 0)),
            (min, max) if min > max => Err(format!(
                "the group's minimum of {min} is above its maximum of {max}; correct the annotation {}",
                self.options.key(MAX_SIZE)
            )),
            bounds => Ok(bounds),
        }
    }

    /// A mistyped option might have been meant to protect nodes, so it stops scale-down.
    fn group_options(&self, metadata: &Metadata, faults: &mut Vec<Why>) -> GroupOptions {
        let (prefix, mut options) =
            (self.options.key("autoscaling-options-"), GroupOptions::default());
        for key in metadata.annotations.keys() {
            let Some((name, text)) = key.strip_prefix(&prefix).zip(stated(metadata, key)) else {
                continue;
            };
            if let Err(error) = options.set(name, text) {
                faults.push(Why::new(
                    Reason::InvalidConfiguration,
                    format!("the annotation {key}: {error}; no node is removed until the annotation is corrected"),
                ));
            }
        }
        options
    }

    fn sets_of(&self, kind: Kind, object: &Scalable) -> Result<Vec<&'a Scalable>, Why> {
        if kind != Kind::Deployment {
            return Ok(Vec::new());
        }
        let (name, label) = (object.metadata.name.as_str(), self.options.key("deployment-name"));
        let is_own = |set: &Metadata| {
            set.namespace == object.metadata.namespace
                && set.owner(kind.name()).or(set.labels.get(&label).map(String::as_str))
                    == Some(name)
        };
        let entries = self
            .scope
            .sets
            .as_ref()
            .map_err(list_failed)?
            .iter()
            .filter(|entry| is_own(metadata_of(entry, |set| &set.metadata)));
        entries
            .map(|entry| {
                entry.as_ref().map_err(|set| {
                    unreadable(format!(
                        "the group's MachineSet {} cannot be parsed: {}",
                        set.metadata.name, set.error
                    ))
                })
            })
            .collect()
    }

    fn machines_of(
        &self,
        kind: Kind,
        object: &Scalable,
        sets: &[&Scalable],
    ) -> Result<Vec<&'a Machine>, Why> {
        (*self.scope.machines).as_ref().map_err(list_failed)?;
        let namespace = object.metadata.namespace.as_str();
        let owners = sets
            .iter()
            .map(|set| (Kind::Set, set.metadata.name.as_str()))
            .chain([(kind, object.metadata.name.as_str())]);
        let owned = owners
            .filter_map(|(kind, name)| self.owned.get(&(namespace, kind.name(), name)))
            .flatten();
        // Controllers adopt the ownerless Machines that their selector matches.
        let selector = match kind {
            Kind::Pool => Some(Selector::from_labels([(
                self.options.key("pool-name"),
                object.metadata.name.clone(),
            )])),
            _ => object
                .spec
                .selector
                .clone()
                .map(|selector| selector.into_model())
                .filter(|selector| !selector.0.is_empty()),
        };
        let adopted = self.ownerless.iter().filter(|entry| {
            let metadata = metadata_of(entry, |machine| &machine.metadata);
            metadata.namespace == namespace
                && selector.as_ref().is_some_and(|selector| selector.matches(&metadata.labels))
        });
        let parsed = owned.chain(adopted).map(|entry| {
            entry.as_ref().map_err(|malformed| {
                unreadable(format!(
                    "the group's Machine {} cannot be parsed: {}",
                    malformed.metadata.name, malformed.error
                ))
            })
        });
        parsed.collect()
    }
}

impl Found<'_> {
    pub fn into_inventory(self, options: &Options) -> Inventory {
        Inventory {
            groups: self.groups.into_iter().map(|(group, _)| group).collect(),
            unreadable: self.unreadable,
            switched_off: self.switched_off,
            problems: self.problems,
            quotas: Vec::new(),
            provider_data: hints::provider_data(options),
        }
    }
}
