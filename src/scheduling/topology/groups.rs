//! Finds the distinct inter-pod rules in a cluster, and which pod shapes each is about.

use std::collections::BTreeMap;
use std::hash::Hash;
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::model::{
    AffinityTerm, Labels, Node, NodeAffinity, Operator, Pod, PodMatcher, PodShape, Rules, Selector,
    Spread, Toleration, Workloads,
};
use crate::scheduling::node_rules;

pub(super) type CounterId = usize;
pub(in crate::scheduling) type ProfileId = usize;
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
    /// Replicas are listed together, so comparing each shape with the one before finds nearly all
    /// that can be shared, even where every pod has a label of its own.
    pub fn new(workloads: &'a Workloads, pods: impl IntoIterator<Item = &'a Pod>) -> Self {
        let mut builder =
            Builder { is_lax: workloads.has_lax_namespace_selectors, ..Builder::default() };
        let (no_rules, mut seen) = (Rules::default(), FxHashSet::<*const PodShape>::default());
        let blank = Profile::default();
        let mut runs: Vec<(&Rules, Rc<OwnRules>, Vec<&PodShape>)> =
            vec![(&no_rules, blank.own.clone(), Vec::new())];
        for shape in pods.into_iter().map(|pod| &*pod.shape).filter(|shape| seen.insert(*shape)) {
            match runs.last_mut() {
                Some((rules, _, shapes))
                    if std::ptr::eq(*rules, &*shape.rules) || **rules == *shape.rules =>
                {
                    shapes.push(shape)
                }
                _ => {
                    runs.push((&shape.rules, Rc::new(builder.register(&shape.rules)), vec![shape]))
                }
            }
        }

        let Self { keys, scopes, counters, mut profile_ids, .. } = builder.groups;
        let (index, mut profiles, mut matched_by) =
            (Index::new(&counters), vec![blank], Vec::new());
        for (_, own, shapes) in runs {
            for shape in shapes {
                matched_by.clear();
                if !counters.is_empty() {
                    matched_by.extend(
                        index
                            .candidates(shape)
                            .filter(|id| counters[*id].counts(shape, &workloads.namespaces)),
                    );
                }
                if !profiles.last().is_some_and(|last| {
                    Rc::ptr_eq(&last.own, &own) && last.matched_by == matched_by
                }) {
                    profiles.push(Profile { own: own.clone(), matched_by: matched_by.clone() });
                }
                if profiles.len() > 1 {
                    profile_ids.reserve(seen.len() - profile_ids.len());
                    profile_ids.insert(shape, profiles.len() - 1);
                }
            }
        }
        Self { keys, scopes, counters, profiles, profile_ids }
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
}

impl<'a> Builder<'a> {
    fn register(&mut self, rules: &'a Rules) -> OwnRules<'a> {
        let mut own = OwnRules::default();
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

/// Counters by a label they require, so that a shape is not tried against every rule.
#[derive(Default)]
struct Index<'a> {
    by_label: FxHashMap<(&'a str, &'a str), Vec<CounterId>>,
    unindexed: Vec<CounterId>,
}

impl<'a> Index<'a> {
    fn new(counters: &[Counter<'a>]) -> Self {
        let mut index = Self::default();
        for (id, counter) in counters.iter().enumerate() {
            let requirements = counter
                .matchers
                .iter()
                .filter_map(|matcher| matcher.selector.as_ref())
                .flat_map(|selector| &selector.0);
            let labels = requirements
                .filter(|requirement| {
                    requirement.operator == Operator::In && requirement.values.len() == 1
                })
                .map(|requirement| (requirement.key.as_str(), requirement.values[0].as_str()));
            // The least shared label keeps the buckets short when many charts use the same ones.
            match labels.min_by_key(|label| index.by_label.get(label).map_or(0, Vec::len)) {
                Some(label) => index.by_label.entry(label).or_default().push(id),
                None => index.unindexed.push(id),
            }
        }
        index
    }

    fn candidates(&self, shape: &'a PodShape) -> impl Iterator<Item = CounterId> {
        let indexed = shape
            .labels
            .iter()
            .filter_map(|(key, value)| self.by_label.get(&(key.as_str(), value.as_str())));
        indexed.flatten().chain(&self.unindexed).copied()
    }
}
