//! Matches the selection against Azure's scale sets and agent pools.

use std::collections::BTreeSet;

use super::config::Place;
use super::hints::AzureName;
use super::objects::{AgentPool, Entry, Malformed, ScaleSet, Word};
use super::selection::{Bounds, Selection};
use super::tags::Tags;
use crate::model::{Problem, Reason, Target, Why, listed};
use crate::runtime::failure::{Failure, FailureKind, Fallible};

/// A group, before its machines have been read.
#[derive(Debug, Clone)]
pub(super) struct Source {
    pub id: String,
    pub bounds: Bounds,
    pub backing: Backing,
}

#[derive(Debug, Clone)]
pub(super) enum Backing {
    /// Driven through the Compute API.
    Set(ScaleSet),
    /// Driven through the agent-pool API.
    SetPool(AgentPool, Box<ScaleSet>),
    /// The VMs of one size in a VirtualMachines pool.
    VmPool(AgentPool, String),
}

impl Backing {
    pub fn set(&self) -> Option<&ScaleSet> {
        match self {
            Self::Set(set) => Some(set),
            Self::SetPool(_, set) => Some(set),
            Self::VmPool(..) => None,
        }
    }

    pub fn pool(&self) -> Option<&AgentPool> {
        match self {
            Self::Set(_) => None,
            Self::SetPool(pool, _) | Self::VmPool(pool, _) => Some(pool),
        }
    }

    pub fn vm_size(&self) -> &str {
        match self {
            Self::Set(set) => &set.sku.name,
            Self::SetPool(_, set) => &set.sku.name,
            Self::VmPool(_, size) => size,
        }
    }

    /// The sizes that a new VM may have: several for an instance mix.
    pub fn vm_sizes(&self) -> Vec<&str> {
        let mix =
            self.set().map(|set| &set.properties.sku_profile.vm_sizes[..]).unwrap_or_default();
        if mix.is_empty() {
            vec![self.vm_size()]
        } else {
            mix.iter().map(|size| size.name.as_str()).collect()
        }
    }

    /// Sorted. Empty if its VMs are in no zone.
    pub fn zones(&self) -> Vec<String> {
        let of_set = self.set().into_iter().flat_map(|set| &set.zones);
        let of_pool = self.pool().into_iter().flat_map(|pool| &pool.properties.availability_zones);
        of_set.chain(of_pool).cloned().collect::<BTreeSet<String>>().into_iter().collect()
    }

    /// Its VMs go into a capacity reservation or onto dedicated hosts, which have drawn their quota
    /// already.
    pub fn is_reserved(&self) -> bool {
        let of_set = self.set().map(|ScaleSet { properties, .. }| {
            let reservation = &properties.virtual_machine_profile.capacity_reservation;
            [&reservation.capacity_reservation_group.id, &properties.host_group.id]
        });
        let of_pool = self
            .pool()
            .map(|pool| [&pool.properties.capacity_reservation_group, &pool.properties.host_group]);
        of_set.into_iter().chain(of_pool).flatten().any(|id| !id.is_empty())
    }

    /// The provisioning state of the resource that is written to.
    pub fn state(&self) -> &Word {
        match self {
            Self::Set(set) => &set.properties.provisioning_state,
            Self::SetPool(pool, _) | Self::VmPool(pool, _) => &pool.properties.provisioning_state,
        }
    }

    pub fn is_spot(&self) -> bool {
        let of_set = self.set().map(|set| &set.properties.virtual_machine_profile.priority);
        let of_pool = self.pool().map(|pool| &pool.properties.scale_set_priority);
        of_set.into_iter().chain(of_pool).any(|priority| priority.is("Spot") || priority.is("Low"))
    }

    pub fn is_windows(&self) -> bool {
        let of_set = self.set().is_some_and(|set| {
            let vm = &set.properties.virtual_machine_profile;
            vm.os_profile.windows_configuration.is_some()
                || vm.storage_profile.os_disk.os_type.is("Windows")
        });
        of_set || self.pool().is_some_and(|pool| pool.properties.os_type.is("Windows"))
    }

    pub fn tags(&self) -> Tags {
        let of_set = self.set().map(|set| set.tags.clone()).unwrap_or_default();
        self.pool().map(|pool| pool.properties.tags.over(&of_set)).unwrap_or(of_set)
    }
}

/// What Azure listed. Without a managed cluster there are no pools.
pub(super) struct Listing {
    pub sets: Fallible<Vec<Entry<ScaleSet>>>,
    pub pools: Fallible<Vec<Entry<AgentPool>>>,
}

#[derive(Default)]
pub(super) struct Found {
    pub sources: Vec<Source>,
    pub unreadable: Vec<Problem>,
    pub problems: Vec<Problem>,
}

impl Found {
    /// They would share one record, and a write meant for one could reach the other.
    fn drop_duplicate_names(&mut self) {
        let ids: Vec<String> = self.sources.iter().map(|source| source.id.to_lowercase()).collect();
        let is_shared = |source: &mut Source| {
            ids.iter().filter(|id| **id == source.id.to_lowercase()).count() > 1
        };
        let shared: BTreeSet<String> =
            self.sources.extract_if(.., is_shared).map(|source| source.id).collect();
        let message = "Azure lists two groups of this name; select one with --nodes, and name a pool by its scale set's name";
        self.unreadable.extend(
            shared.iter().map(|id| Problem::group(id, Reason::InvalidConfiguration, message)),
        );
    }
}

/// Something that could be a group.
struct Candidate {
    /// What `--nodes` may call it. The first is its id when it is discovered.
    names: Vec<String>,
    discovered: Option<Result<Bounds, String>>,
    backing: Result<Backing, Why>,
}

pub(super) fn find(listing: &Listing, selection: &Selection, place: &Place) -> Found {
    let sets = listing.sets.as_deref().unwrap_or_default();
    let pools = listing.pools.as_deref().unwrap_or_default();
    let of_pools = pools.iter().flat_map(|pool| pool_candidates(pool, listing, selection, place));
    let is_of_a_pool =
        |set: &&Entry<ScaleSet>| pools.iter().any(|pool| is_set_of(set, pool_identity(pool).0));
    let of_sets = sets
        .iter()
        .filter(|set| !is_of_a_pool(set))
        .map(|set| set_candidate(set, listing, selection, place));

    let (mut found, mut unmatched) = (Found::default(), selection.named.iter().collect::<Vec<_>>());
    for Candidate { names, discovered, backing } in of_pools.chain(of_sets) {
        let claims: Vec<_> = unmatched
            .extract_if(.., |named| names.iter().any(|name| name.eq_ignore_ascii_case(&named.name)))
            .collect();
        let (id, bounds) = match (&claims[..], discovered) {
            ([], None) => continue,
            ([], Some(bounds)) => (names[0].clone(), bounds),
            ([named], _) => (named.name.clone(), Ok(named.bounds)),
            ([named, other, ..], _) => (
                named.name.clone(),
                Err(format!(
                    "--nodes also names the group as {}; remove one of the two flags",
                    other.name
                )),
            ),
        };
        let bounds = bounds.map_err(|message| Why::new(Reason::InvalidConfiguration, message));
        match backing.and_then(|backing| Ok((with_plain_names(backing)?, bounds?))) {
            Ok((backing, bounds)) => found.sources.push(Source { id, bounds, backing }),
            Err(why) => found.unreadable.push(why.about(Target::Group(id))),
        }
    }
    found.drop_duplicate_names();
    let list_failure = listing.sets.as_ref().err().or(listing.pools.as_ref().err()).map(unreadable);
    for named in unmatched {
        let why = list_failure.clone().unwrap_or_else(|| absent(&named.name, pools, place));
        found.unreadable.push(why.about(Target::Group(named.name.clone())));
    }
    if let Some(why) = list_failure
        && selection.discovers()
    {
        found.unreadable.push(why.about(Target::Group("*".into())));
    } else if found.sources.is_empty() && found.unreadable.is_empty() && !pools.is_empty() {
        let names = listed(pools.iter().map(|pool| pool_identity(pool).0));
        let message = format!(
            "none of the agent pools {names} is selected; tag one with min and max, or pass --nodes"
        );
        found.problems.push(Problem::cluster(Reason::InvalidConfiguration, message));
    }
    found
}

pub(super) fn unreadable(failure: &Failure) -> Why {
    let reason = if failure.kind == FailureKind::Throttled {
        Reason::Throttled
    } else {
        Reason::GroupUnreadable
    };
    Why::new(reason, &failure.message)
}

fn absent(name: &str, pools: &[Entry<AgentPool>], place: &Place) -> Why {
    let pool_name = name.split('/').next().unwrap_or_default();
    let message = match pools
        .iter()
        .flatten()
        .find(|pool| pool.has_own_vms() && pool.name == pool_name)
    {
        Some(pool) => {
            let sizes =
                listed(pool.sizes().iter().map(|scale| format!("{}/{}", pool.name, scale.size.0)));
            format!("a VirtualMachines pool is named with one of its sizes: {sizes}")
        }
        None if place.cluster.is_some() => {
            format!(
                "there is no such agent pool, nor such a scale set in resource group {}",
                place.resource_group
            )
        }
        None => format!(
            "there is no such scale set in resource group {}; for an AKS agent pool, set clusterName and clusterResourceGroup",
            place.resource_group
        ),
    };
    Why::new(Reason::GroupUnreadable, message)
}

fn with_plain_names(backing: Backing) -> Result<Backing, Why> {
    let names = [backing.set().map(|set| &set.name), backing.pool().map(|pool| &pool.name)];
    for name in names.into_iter().flatten() {
        check_name(name)?;
    }
    Ok(backing)
}

/// Names are escaped in paths, but a gateway may decode them again, and they stand in commands too.
fn check_name(name: &str) -> Result<(), Why> {
    if name.contains(char::is_alphanumeric)
        && name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c))
    {
        Ok(())
    } else {
        Err(Why::new(Reason::GroupUnreadable, format!("{name:?} is not a name that Azure allows")))
    }
}

fn unparsable(kind: &str, malformed: &Malformed) -> Why {
    Why::new(
        Reason::GroupUnreadable,
        format!("the {kind} {} cannot be parsed: {}", malformed.name, malformed.error),
    )
}

fn set_identity(entry: &Entry<ScaleSet>) -> (&str, &Tags) {
    entry.as_ref().map_or_else(
        |malformed| (malformed.name.as_str(), &malformed.tags),
        |set| (set.name.as_str(), &set.tags),
    )
}

fn pool_identity(entry: &Entry<AgentPool>) -> (&str, &Tags) {
    entry.as_ref().map_or_else(
        |malformed| (malformed.name.as_str(), &malformed.tags),
        |pool| (&pool.name, &pool.properties.tags),
    )
}

fn is_set_of(set: &Entry<ScaleSet>, pool: &str) -> bool {
    set_identity(set).1.pool().is_some_and(|owner| owner.eq_ignore_ascii_case(pool))
}

fn set_candidate(
    entry: &Entry<ScaleSet>,
    listing: &Listing,
    selection: &Selection,
    place: &Place,
) -> Candidate {
    let (name, tags) = set_identity(entry);
    let backing = match (entry, tags.pool().zip(place.cluster.as_ref()), &listing.pools) {
        (Err(malformed), ..) => Err(unparsable("scale set", malformed)),
        (Ok(set), None, _) => Ok(Backing::Set(set.clone())),
        // With the cluster named, a pool's scale set is never driven directly.
        (_, Some(_), Err(failure)) => Err(unreadable(failure)),
        (_, Some((pool, cluster)), Ok(_)) => Err(Why::new(
            Reason::GroupUnreadable,
            format!(
                "the scale set's tags name the agent pool {pool}, which the cluster {} does not have",
                cluster.name
            ),
        )),
    };
    Candidate { names: vec![name.to_owned()], discovered: selection.discover(tags), backing }
}

fn pool_candidates(
    entry: &Entry<AgentPool>,
    listing: &Listing,
    selection: &Selection,
    place: &Place,
) -> Vec<Candidate> {
    let (name, own_tags) = pool_identity(entry);
    let sets: Vec<&Entry<ScaleSet>> =
        listing.sets.iter().flatten().filter(|set| is_set_of(set, name)).collect();
    let tags = sets.iter().fold(own_tags.clone(), |tags, set| tags.over(set_identity(set).1));
    let mut discovered = selection.discover_pool(&tags);
    let mut names = vec![name.to_owned()];
    let broken = |message: String| Err(Why::new(Reason::GroupUnreadable, message));
    let backing = match (entry, &listing.sets, &sets[..]) {
        (Err(malformed), ..) => Err(unparsable("agent pool", malformed)),
        (Ok(pool), ..) if pool.has_own_vms() => return size_candidates(pool, discovered, selection, place),
        (_, Err(failure), _) => Err(unreadable(failure)),
        (Ok(pool), _, [Ok(set)]) => Ok(Backing::SetPool(pool.clone(), Box::new(set.clone()))),
        (_, _, [Err(malformed)]) => Err(unparsable("scale set", malformed)),
        (_, _, []) => check_name(name).and_then(|()| {
            let (group, command) = (&place.resource_group, AzureName::of_pool(place, name).az(&["update"]));
            broken(format!("the agent pool has no scale set in resource group {group}; recreate the pool, or have AKS fix it, which may drain and reimage nodes: {command}"))
        }),
        _ => broken(format!("the agent pool has {} scale sets, so its size is unknown", sets.len())),
    };
    names.extend(sets.iter().map(|set| set_identity(set).0.to_owned()));
    // Shown, so that the report says who has it.
    if let Some(pool) =
        entry.as_ref().ok().filter(|pool| pool.is_autoscaled() && selection.is_open())
    {
        discovered.get_or_insert(Ok(Bounds::of_aks(pool, &pool.properties.vm_size)));
    }
    vec![Candidate { names, discovered, backing }]
}

fn size_candidates(
    pool: &AgentPool,
    discovered: Option<Result<Bounds, String>>,
    selection: &Selection,
    place: &Place,
) -> Vec<Candidate> {
    let name = &pool.name;
    if pool.is_autoscaled() && discovered.is_none() && selection.is_open() {
        // Shown, so that the report says who has it.
        let shown = |size: &String| Candidate {
            names: vec![format!("{name}/{size}")],
            discovered: Some(Ok(Bounds::of_aks(pool, size))),
            backing: Ok(Backing::VmPool(pool.clone(), size.clone())),
        };
        return pool.autoscaled_sizes().iter().map(|scale| shown(&scale.size.0)).collect();
    }
    if pool.is_autoscaled() || pool.sizes().is_empty() {
        let why = if pool.is_autoscaled() {
            owned_by_aks(pool, place)
        } else {
            lacks_profile(pool, place)
        };
        let prefix = format!("{name}/");
        let sized = selection
            .named
            .iter()
            .map(|named| named.name.clone())
            .filter(|named| named.starts_with(&prefix));
        let backing = check_name(name).and(Err(why));
        let mut candidates =
            vec![Candidate { names: vec![name.clone()], discovered, backing: backing.clone() }];
        candidates.extend(sized.map(|named| Candidate {
            names: vec![named],
            discovered: None,
            backing: backing.clone(),
        }));
        return candidates;
    }
    let is_mixed = pool.sizes().len() > 1;
    let too_vague = || {
        Err("the pool has several sizes; give each its bounds with --nodes=MIN:MAX:POOL/SIZE"
            .into())
    };
    let candidate = |size: &String| Candidate {
        names: [format!("{name}/{size}")]
            .into_iter()
            .chain((!is_mixed).then(|| name.clone()))
            .collect(),
        discovered: discovered.clone().map(|bounds| if is_mixed { too_vague() } else { bounds }),
        backing: Ok(Backing::VmPool(pool.clone(), size.clone())),
    };
    pool.sizes().iter().map(|scale| candidate(&scale.size.0)).collect()
}

pub(super) fn owned_by_aks(pool: &AgentPool, place: &Place) -> Why {
    let command =
        AzureName::of_pool(place, &pool.name).az(&["update", "--disable-cluster-autoscaler"]);
    Why::new(
        Reason::OtherOwner,
        format!("AKS's own autoscaler owns the pool; to hand it over, run {command}"),
    )
}

fn lacks_profile(pool: &AgentPool, place: &Place) -> Why {
    let command = AzureName::of_pool(place, &pool.name).az(&[
        "manual-scale",
        "add",
        "--vm-sizes",
        "SIZE",
        "--node-count",
        "COUNT",
    ]);
    let message = format!(
        "the pool has no manual scale profile, so there is no count to set; to add one, run {command}"
    );
    Why::new(Reason::InvalidConfiguration, message)
}
