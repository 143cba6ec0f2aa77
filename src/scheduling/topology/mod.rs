//! Pod affinity, anti-affinity and topology spread.
//!
//! Each distinct rule gets a counter of matching pods per domain, kept up to date as pods move.
//! Checking a node then costs one look-up per rule, however many pods the cluster has.

mod anti_affinity;
mod groups;
mod tally;

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::subsets::Audience;
use super::{FilterFailure, Slot};
use crate::model::{HOSTNAME_LABEL, Node, Pod, PodShape, Rules, Workloads};
use anti_affinity::AntiAffinityCounts;
pub use groups::NodeRulesId;
pub(super) use groups::ProfileId;
use groups::{CounterId, Purpose, TopologyGroups};
use tally::{Domain, Tally};

#[derive(Clone)]
pub(super) struct Topology<'a> {
    groups: Rc<TopologyGroups<'a>>,
    /// By topology key.
    domain_ids: Vec<FxHashMap<String, Domain>>,
    /// By topology key, then slot.
    domains: Vec<Vec<Option<Domain>>>,
    /// By spread scope, then slot: the node's domain, if the node counts for that scope.
    scoped_domains: Vec<Vec<Option<Domain>>>,
    /// By spread scope: how many nodes count in each domain.
    scope_nodes: Vec<Tally>,
    /// By counter of affinity or spread: pods that the rule is about.
    matching: Vec<Tally>,
    /// By topology key.
    anti_affinity_counts: Vec<AntiAffinityCounts>,
}

/// How things stand for one pod, whatever the node.
#[derive(Default)]
pub(super) struct Neighbours {
    profile: ProfileId,
    /// No pod matches its affinity yet and it matches its own terms, so any domain will do.
    is_first_of_its_kind: bool,
    /// By spread rule.
    spread: Vec<SpreadNow>,
}

struct SpreadNow {
    fewest: u32,
    counts_itself: bool,
}

impl<'a> Topology<'a> {
    pub fn new(workloads: &'a Workloads, pods: impl IntoIterator<Item = &'a Pod>) -> Self {
        let groups = TopologyGroups::new(workloads, pods);
        Self {
            domain_ids: vec![FxHashMap::default(); groups.keys.len()],
            domains: vec![Vec::new(); groups.keys.len()],
            scoped_domains: vec![Vec::new(); groups.scopes.len()],
            scope_nodes: vec![Tally::default(); groups.scopes.len()],
            matching: vec![Tally::default(); groups.counters.len()],
            anti_affinity_counts: vec![AntiAffinityCounts::default(); groups.keys.len()],
            groups: Rc::new(groups),
        }
    }

    pub fn add_node(&mut self, slot: Slot, node: &Node) {
        let store = |by_slot: &mut Vec<Option<Domain>>, domain| {
            by_slot.resize(by_slot.len().max(slot + 1), None);
            by_slot[slot] = domain;
        };
        for ((key, by_slot), ids) in
            self.groups.keys.iter().zip(&mut self.domains).zip(&mut self.domain_ids)
        {
            let next = ids.len() as Domain;
            let domain =
                node.labels.get(*key).map(|value| *ids.entry(value.clone()).or_insert(next));
            store(by_slot, domain);
        }
        for (id, scope) in self.groups.scopes.iter().enumerate() {
            let domain = if scope.includes(node) { self.domains[scope.key][slot] } else { None };
            store(&mut self.scoped_domains[id], domain);
            if let Some(domain) = domain {
                self.scope_nodes[id].adjust(domain, 1);
            }
        }
    }

    /// The node's pods must have been uncounted first.
    pub fn remove_node(&mut self, slot: Slot) {
        for (by_slot, nodes) in self.scoped_domains.iter_mut().zip(&mut self.scope_nodes) {
            if let Some(domain) = by_slot[slot].take() {
                nodes.adjust(domain, -1);
            }
        }
    }

    pub fn count(&mut self, pod: &Pod, slot: Slot, sign: i32) {
        if self.groups.counters.is_empty() {
            return;
        }
        let profile = &self.groups.profiles[self.groups.profile_id(&pod.shape)];
        for &id in &profile.matched_by {
            let counter = &self.groups.counters[id];
            let domain = match counter.purpose {
                // Spread, unlike affinity, leaves terminating pods out.
                Purpose::Spread(_) if pod.deletion_timestamp.is_some() => None,
                Purpose::Spread(scope) => self.scoped_domains[scope][slot],
                _ => self.domains[counter.key][slot],
            };
            match (domain, counter.purpose) {
                (None, _) => {}
                (Some(domain), Purpose::AntiAffinity) => self.anti_affinity_counts[counter.key]
                    .adjust(domain, id, |pods| &mut pods.avoided, sign),
                (Some(domain), _) => self.matching[id].adjust(domain, sign),
            }
        }
        for &id in &profile.own.repels {
            let key = self.groups.counters[id].key;
            if let Some(domain) = self.domains[key][slot] {
                self.anti_affinity_counts[key].adjust(domain, id, |pods| &mut pods.repelling, sign);
            }
        }
    }

    pub fn count_for_affinity(&mut self, pod: &Pod, slot: Slot, sign: i32) {
        for &id in &self.groups.profiles[self.groups.profile_id(&pod.shape)].matched_by {
            let counter = &self.groups.counters[id];
            if counter.purpose == Purpose::Affinity
                && let Some(domain) = self.domains[counter.key][slot]
            {
                self.matching[id].adjust(domain, sign);
            }
        }
    }

    pub fn attracts(&self, one: &PodShape, other: &PodShape) -> bool {
        let [one, other] =
            [one, other].map(|shape| &self.groups.profiles[self.groups.profile_id(shape)]);
        other.own.affinity.iter().any(|(_, id)| one.matched_by.contains(id))
    }

    /// Whether the shape has no rule about other pods, or was among those that this was built for.
    pub fn knows(&self, shape: &PodShape) -> bool {
        let rules = &shape.rules;
        let has_no_rules =
            rules.affinity.is_empty() && rules.anti_affinity.is_empty() && rules.spread.is_empty();
        has_no_rules || self.groups.profile_id(shape) != ProfileId::default()
    }

    pub fn profile_id(&self, shape: &PodShape) -> ProfileId {
        self.groups.profile_id(shape)
    }

    /// Nothing for a shape that has rules and was not among those that this was built for.
    pub fn node_rules_id(&self, shape: &PodShape) -> Option<NodeRulesId> {
        let id = self.groups.profile_id(shape);
        (id != ProfileId::default() || *shape.rules == Rules::default())
            .then(|| self.groups.profiles[id].own.about_nodes)
    }

    /// The audiences that such a pod belongs to, the narrowest first.
    pub fn audiences(&self, shape: &PodShape) -> impl Iterator<Item = Audience> {
        let id = self.groups.profile_id(shape);
        let has_anti_affinity = self.anti_affinity_on_host(id).next().is_some();
        let own = has_anti_affinity.then_some(Audience::Profile(id));
        own.into_iter().chain(self.node_rules_id(shape).map(Audience::NodeRules))
    }

    /// Whether anti-affinity about pods on this very node keeps such a pod away.
    pub fn is_repelled_from_host(&self, profile: ProfileId, slot: Slot) -> bool {
        self.anti_affinity_on_host(profile).any(|(id, is_own)| {
            let key = self.groups.counters[id].key;
            self.domains[key][slot].is_some_and(|domain| {
                let present = self.anti_affinity_counts[key].get(domain, id);
                if is_own { present.avoided > 0 } else { present.repelling > 0 }
            })
        })
    }

    /// The rules by hostname that bear on such a pod, and whether each is its own.
    fn anti_affinity_on_host(&self, profile: ProfileId) -> impl Iterator<Item = (CounterId, bool)> {
        let profile = &self.groups.profiles[profile];
        let own = profile.own.anti_affinity.iter().map(|(_, id)| (*id, true));
        own.chain(profile.matched_by.iter().map(|id| (*id, false))).filter(|(id, _)| {
            let counter = &self.groups.counters[*id];
            counter.purpose == Purpose::AntiAffinity
                && self.groups.keys[counter.key] == HOSTNAME_LABEL
        })
    }

    pub fn neighbours(&self, shape: &PodShape) -> Neighbours {
        if self.groups.counters.is_empty() {
            return Neighbours::default();
        }
        let id = self.groups.profile_id(shape);
        let profile = &self.groups.profiles[id];
        let spread = profile.own.spread.iter().map(|(rule, counter)| SpreadNow {
            fewest: self.fewest(*counter, rule.min_domains),
            // An empty selector counts no other pod.
            counts_itself: profile.matched_by.contains(counter)
                || rule.pods.selector.as_ref().is_some_and(|selector| selector.0.is_empty()),
        });
        let is_first =
            |id: &CounterId| self.matching[*id].domains() == 0 && profile.matched_by.contains(id);
        let is_first_of_its_kind = profile.own.affinity.iter().all(|(_, id)| is_first(id));
        Neighbours { profile: id, is_first_of_its_kind, spread: spread.collect() }
    }

    pub fn check(&self, neighbours: &Neighbours, slot: Slot) -> Result<(), FilterFailure<'a>> {
        let profile = &self.groups.profiles[neighbours.profile];
        let domain = |id: CounterId| self.domains[self.groups.counters[id].key][slot];
        let found = |id: CounterId| domain(id).map_or(0, |domain| self.matching[id].get(domain));
        let anti_affinity_counts = |id: CounterId| {
            domain(id)
                .map(|domain| {
                    self.anti_affinity_counts[self.groups.counters[id].key].get(domain, id)
                })
                .unwrap_or_default()
        };
        for (&(rule, id), &SpreadNow { fewest, counts_itself }) in
            profile.own.spread.iter().zip(&neighbours.spread)
        {
            domain(id).ok_or(FilterFailure::NoSpreadLabel(rule))?;
            let here = found(id) + u32::from(counts_itself);
            if here.saturating_sub(fewest) > rule.max_skew {
                return Err(FilterFailure::Skew { rule, here, fewest });
            }
        }
        for &(term, id) in &profile.own.affinity {
            if domain(id).is_none() || (found(id) == 0 && !neighbours.is_first_of_its_kind) {
                return Err(FilterFailure::Affinity(term));
            }
        }
        for &(term, id) in &profile.own.anti_affinity {
            if let pods @ 1.. = anti_affinity_counts(id).avoided {
                return Err(FilterFailure::AntiAffinity { term, pods });
            }
        }
        for &id in &profile.matched_by {
            if let pods @ 1.. = anti_affinity_counts(id).repelling {
                return Err(FilterFailure::Repelled {
                    topology_key: self.groups.keys[self.groups.counters[id].key],
                    pods,
                });
            }
        }
        Ok(())
    }

    /// Whether its affinity asks for a pod that runs nowhere, so that every node refuses it.
    pub fn lacks_partner(&self, neighbours: &Neighbours) -> bool {
        let mut terms = self.groups.profiles[neighbours.profile].own.affinity.iter();
        !neighbours.is_first_of_its_kind && terms.any(|(_, id)| self.matching[*id].domains() == 0)
    }

    /// Whether placing the one could turn a fit of the other into a refusal.
    pub fn could_repel(&self, one: &PodShape, other: &PodShape) -> bool {
        let [one, other] =
            [one, other].map(|shape| &self.groups.profiles[self.groups.profile_id(shape)]);
        let terms = other.own.affinity.iter().chain(&other.own.anti_affinity).map(|(_, id)| id);
        terms.chain(other.own.spread.iter().map(|(_, id)| id)).any(|id| one.matched_by.contains(id))
            || one.own.repels.iter().any(|id| other.matched_by.contains(id))
    }

    pub fn is_spread_unevenly(&self, shape: &PodShape) -> bool {
        let rules = self.groups.profiles[self.groups.profile_id(shape)].own.spread.iter();
        rules.filter(|(rule, _)| rule.is_wider_than_a_host()).any(|(rule, id)| {
            self.matching[*id].most() - self.fewest(*id, rule.min_domains) > rule.max_skew
        })
    }

    /// The matching pods in the emptiest domain.
    fn fewest(&self, id: CounterId, min_domains: u32) -> u32 {
        let Purpose::Spread(scope) = self.groups.counters[id].purpose else { return 0 };
        let domains = self.scope_nodes[scope].domains();
        let occupied = &self.matching[id];
        if domains < min_domains as usize || occupied.domains() < domains {
            return 0;
        }
        occupied.least()
    }
}
