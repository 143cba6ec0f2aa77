//! Finds the label selectors that may match a pod, without trying them all.

use rustc_hash::FxHashMap;

use crate::model::{Operator, PodShape, Requirement};

/// Selectors are given by an id of the caller's.
#[derive(Default)]
pub struct SelectorIndex<'a> {
    by_namespace: FxHashMap<&'a str, ByLabel<'a>>,
    in_any_namespace: ByLabel<'a>,
}

#[derive(Default)]
struct ByLabel<'a> {
    /// By one label that they require.
    indexed: FxHashMap<(&'a str, &'a str), Vec<usize>>,
    others: Vec<usize>,
}

impl<'a> SelectorIndex<'a> {
    /// With no namespace, it is a candidate in all.
    pub fn insert(
        &mut self,
        id: usize,
        namespace: Option<&'a str>,
        requirements: impl Iterator<Item = &'a Requirement>,
    ) {
        let by_label = match namespace {
            Some(namespace) => self.by_namespace.entry(namespace).or_default(),
            None => &mut self.in_any_namespace,
        };
        let sharing = |requirement: &&'a Requirement| -> usize {
            labels(requirement).filter_map(|label| by_label.indexed.get(&label)).map(Vec::len).sum()
        };
        // The least shared label keeps the lists short when many charts use the same ones.
        let listing = requirements.filter(|requirement| requirement.operator == Operator::In);
        match listing.min_by_key(sharing) {
            Some(requirement) => {
                for label in labels(requirement) {
                    by_label.indexed.entry(label).or_default().push(id);
                }
            }
            None => by_label.others.push(id),
        }
    }

    /// In ascending order, and each once.
    pub fn candidates(&self, shape: &PodShape) -> Vec<usize> {
        let mut ids = Vec::new();
        let own = self.by_namespace.get(shape.namespace.as_str());
        for by_label in own.into_iter().chain([&self.in_any_namespace]) {
            ids.extend(&by_label.others);
            if !by_label.indexed.is_empty() {
                let labels = shape.labels.iter().map(|(key, value)| (key.as_str(), value.as_str()));
                ids.extend(labels.filter_map(|label| by_label.indexed.get(&label)).flatten());
            }
        }
        ids.sort_unstable();
        ids.dedup();
        ids
    }
}

fn labels(requirement: &Requirement) -> impl Iterator<Item = (&str, &str)> {
    requirement.values.iter().map(|value| (requirement.key.as_str(), value.as_str()))
}
