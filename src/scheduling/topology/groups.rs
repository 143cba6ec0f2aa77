//! Finds the distinct inter-pod rules in a cluster, and which pod shapes each is about.

use std::collections::BTreeMap;
use std::hash::Hash;
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::model::{
    AffinityTerm, HostPort, Labels, Node, NodeAffinity, Pod, PodMatcher, PodShape, Rules, Selector,
    Spread, Toleration, Workloads,
};
use crate::scheduling::{SelectorIndex, node_rules};

pub(super) type CounterId = usize;
pub(in crate::scheduling) type ProfileId = usize;
/// Stands for a node selector, a node affinity, tolerations and host ports.
pub type NodeRulesId = usize;
type RulesId = usize;
type KeyId = usize;
type ScopeId = usize;

#[derive(Default)]
pub(super) struct TopologyGroups<'a> {
    pub keys: Vec<&'a str>,
    pub scopes: Vec<Scope<'a>>,
    pub counters: Vec<Counter<'a>>,
    pub profiles: Vec<Profile<'a>>,
    /// By the address of the shared shape. The first profile, which has no rule, needs no entry.
    profile_ids: FxHashMap<*const PodShape, ProfileId>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Counter<'a> {
    /// A pod is counted when it satisfies all of them.
    matchers: Vec<&'a PodMatcher>,
    pub key: KeyId,
    pub purpose: Purpose,
    /// See [`Workloads::has_lax_namespace_selectors`].
    is_lax: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Purpose {
    Affinity,
    AntiAffinity,
    /// It counts on some nodes only.
    Spread(ScopeId),
}

/// The nodes that a spread rule counts on.
pub(super) struct Scope<'a> {
    pub key: KeyId,
    rules: &'a Rules,
    rule: &'a Spread,
}

/// What makes two scopes the same.
type ScopeKey<'a> = (
    KeyId,
    Vec<&'a str>,
    Option<(&'a Selector, &'a Option<NodeAffinity>)>,
    Option<&'a [Toleration]>,
);

type NodeRules<'a> = (&'a Selector, &'a Option<NodeAffinity>, &'a [Toleration], &'a [HostPort]);

/// What shapes have in common that have the same rules, and that other pods' rules treat alike.
#[derive(Default)]
pub(super) struct Profile<'a> {
    pub own: Rc<OwnRules<'a>>,
    /// The counters that count such a pod.
    pub matched_by: Vec<CounterId>,
}

/// Each rule with its counter.
#[derive(Default)]
pub(super) struct OwnRules<'a> {
    /// Zero is for no rules.
    pub about_nodes: NodeRulesId,
    pub affinity: Vec<(&'a AffinityTerm, CounterId)>,
    pub anti_affinity: Vec<(&'a AffinityTerm, CounterId)>,
    /// The anti-affinity again, as it bears on pods that come later.
    pub repels: Vec<CounterId>,
    pub spread: Vec<(&'a Spread, CounterId)>,
}

impl Scope<'_> {
    pub fn includes(&self, node: &Node) -> bool {
        self.rules.spread.iter().all(|rule| node.labels.contains_key(&rule.topology_key))
            && (!self.rule.honours_affinity || node_rules::check_affinity(node, self.rules).is_ok())
            && (!self.rule.honours_taints
                || node_rules::repelling_taint(node, self.rules).is_none())
    }
}

impl<'a> TopologyGroups<'a> {
    pub fn new(workloads: &'a Workloads, pods: impl IntoIterator<Item = &'a Pod>) -> Self {
        let mut builder =
            Builder { is_lax: workloads.has_lax_namespace_selectors, ..Builder::default() };
        let mut seen = FxHashSet::<*const PodShape>::default();
        let shapes = pods.into_iter().map(|pod| &*pod.shape).filter(|shape| seen.insert(*shape));
        let shapes: Vec<(&PodShape, RulesId)> =
            shapes.map(|shape| (shape, builder.rules_id(&shape.rules))).collect();

        let mut groups = builder.groups;
        let index = index(&groups.counters);
        let mut ids: FxHashMap<(RulesId, Vec<CounterId>), ProfileId> = FxHashMap::default();
        groups.profiles.push(Profile::default());
        for (shape, rules) in shapes {
            let mut matched_by = index.candidates(shape);
            matched_by.retain(|id| groups.counters[*id].counts(shape, &workloads.namespaces));
            if matched_by.is_empty() && *shape.rules == Rules::default() {
                continue;
            }
            let id = intern(&mut ids, &mut groups.profiles, (rules, matched_by), |(_, ids)| {
                Profile { own: builder.own_rules[rules].clone(), matched_by: ids.clone() }
            });
            groups.profile_ids.insert(shape, id);
        }
        groups
    }

    pub fn profile_id(&self, shape: &PodShape) -> ProfileId {
        self.profile_ids.get(&std::ptr::from_ref(shape)).copied().unwrap_or_default()
    }
}

impl Counter<'_> {
    fn counts(&self, shape: &PodShape, namespaces: &BTreeMap<String, Labels>) -> bool {
        self.matchers.iter().all(|matcher| {
            let in_namespace = matcher.namespaces.contains(&shape.namespace)
                || matcher.namespace_selector.as_ref().is_some_and(|selector| {
                    (self.is_lax && matcher.selects_namespaces_by_absence())
                        || selector
                            .matches(namespaces.get(&shape.namespace).unwrap_or(&Labels::new()))
                });
            // To the scheduler an empty selector means every pod for affinity, but none for spread.
            let selects = |selector: &Selector| {
                selector.matches(&shape.labels)
                    && !(matches!(self.purpose, Purpose::Spread(_)) && selector.0.is_empty())
            };
            in_namespace && matcher.selector.as_ref().is_some_and(selects)
        })
    }
}

#[derive(Default)]
struct Builder<'a> {
    groups: TopologyGroups<'a>,
    is_lax: bool,
    keys: FxHashMap<&'a str, KeyId>,
    scopes: FxHashMap<ScopeKey<'a>, ScopeId>,
    counters: FxHashMap<Counter<'a>, CounterId>,
    node_rules: FxHashMap<NodeRules<'a>, NodeRulesId>,
    rules: FxHashMap<&'a Rules, RulesId>,
    last_rules: Option<(&'a Rules, RulesId)>,
    own_rules: Vec<Rc<OwnRules<'a>>>,
}

impl<'a> Builder<'a> {
    fn rules_id(&mut self, rules: &'a Rules) -> RulesId {
        // Replicas are listed together, and comparing is cheaper than hashing.
        if let Some((last, id)) = self.last_rules
            && (std::ptr::eq(last, rules) || last == rules)
        {
            return id;
        }
        let id = *self.rules.entry(rules).or_insert(self.own_rules.len());
        if id == self.own_rules.len() {
            let own = self.register(rules);
            self.own_rules.push(Rc::new(own));
        }
        self.last_rules = Some((rules, id));
        id
    }

    fn register(&mut self, rules: &'a Rules) -> OwnRules<'a> {
        let Rules { node_selector, node_affinity, tolerations, host_ports, .. } = rules;
        let next = self.node_rules.len() + 1;
        let about_nodes = *self
            .node_rules
            .entry((node_selector, node_affinity, tolerations, host_ports))
            .or_insert(next);
        let mut own = OwnRules { about_nodes, ..OwnRules::default() };
        for term in &rules.affinity {
            // The scheduler wants one and the same pod to satisfy all of a pod's affinity terms.
            let matchers = rules.affinity.iter().map(|term| &term.pods).collect();
            own.affinity.push((
                term,
                self.counter(matchers, &term.topology_key, Purpose::Affinity, self.is_lax),
            ));
        }
        for term in &rules.anti_affinity {
            own.anti_affinity.push((
                term,
                self.counter(
                    vec![&term.pods],
                    &term.topology_key,
                    Purpose::AntiAffinity,
                    self.is_lax,
                ),
            ));
            own.repels.push(self.counter(
                vec![&term.pods],
                &term.topology_key,
                Purpose::AntiAffinity,
                false,
            ));
        }
        for rule in &rules.spread {
            let scope = self.scope(rules, rule);
            own.spread.push((
                rule,
                self.counter(vec![&rule.pods], &rule.topology_key, Purpose::Spread(scope), false),
            ));
        }
        own
    }

    fn key(&mut self, key: &'a str) -> KeyId {
        intern(&mut self.keys, &mut self.groups.keys, key, |key| *key)
    }

    fn counter(
        &mut self,
        matchers: Vec<&'a PodMatcher>,
        key: &'a str,
        purpose: Purpose,
        is_lax: bool,
    ) -> CounterId {
        let counter = Counter { matchers, key: self.key(key), purpose, is_lax };
        intern(&mut self.counters, &mut self.groups.counters, counter, Counter::clone)
    }

    fn scope(&mut self, rules: &'a Rules, rule: &'a Spread) -> ScopeId {
        let key = self.key(&rule.topology_key);
        let identity = (
            key,
            rules.spread.iter().map(|rule| rule.topology_key.as_str()).collect(),
            rule.honours_affinity.then_some((&rules.node_selector, &rules.node_affinity)),
            rule.honours_taints.then_some(rules.tolerations.as_slice()),
        );
        intern(&mut self.scopes, &mut self.groups.scopes, identity, |_| Scope { key, rules, rule })
    }
}

fn intern<K: Eq + Hash, V>(
    ids: &mut FxHashMap<K, usize>,
    values: &mut Vec<V>,
    key: K,
    make: impl FnOnce(&K) -> V,
) -> usize {
    *ids.entry(key).or_insert_with_key(|key| {
        values.push(make(key));
        values.len() - 1
    })
}

/// So that a shape is not tried against every rule.
fn index<'a>(counters: &[Counter<'a>]) -> SelectorIndex<'a> {
    let mut index = SelectorIndex::default();
    for (id, counter) in counters.iter().enumerate() {
        let selectors = counter.matchers.iter().filter_map(|matcher| matcher.selector.as_ref());
        let requirements = selectors.flat_map(|selector| &selector.0);
        match counter.matchers.iter().find(|matcher| matcher.namespace_selector.is_none()) {
            Some(matcher) => {
                for namespace in &matcher.namespaces {
                    index.insert(id, Some(namespace), requirements.clone());
                }
            }
            None => index.insert(id, None, requirements),
        }
    }
    index
}
