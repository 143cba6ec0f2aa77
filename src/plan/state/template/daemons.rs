//! The DaemonSet and static pods that a new node would run.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::observe::Sample;
use super::vote::most_common;
use crate::model::{Labels, Node, Owner, Pod, PodShape, Resources, Role};
use crate::plan::state::{ClusterState, StateNode};
use crate::scheduling;

/// So many of a DaemonSet's pods are enough to tell what they usually request.
const EXAMPLES: usize = 9;

/// A namespace and an owner. Pods without an owner go by their labels.
type DaemonKey<'a> = (&'a str, Option<&'a Owner>, Option<&'a Labels>);

pub struct Daemons<'a> {
    templates: &'a [Pod],
    /// Pods that run anywhere in the cluster.
    running: FxHashMap<DaemonKey<'a>, Vec<&'a Pod>>,
}

impl<'a> Daemons<'a> {
    pub fn index(state: &ClusterState<'a>) -> Self {
        let mut running: FxHashMap<DaemonKey, Vec<&Pod>> = FxHashMap::default();
        for pod in state.nodes.iter().flat_map(daemons_on) {
            let examples = running.entry(key(pod)).or_default();
            if examples.len() < EXAMPLES {
                examples.push(pod);
            }
        }
        Self { templates: &state.snapshot.workloads.daemon_sets, running }
    }

    /// Those that most of the group's nodes run, and those whose template admits the node. Running
    /// pods are better evidence than a template, since admission may have changed their requests.
    pub fn on_new_node(
        &self,
        node: &Node,
        sample: &Sample,
        static_pods: Vec<Resources>,
    ) -> Vec<Pod> {
        let mut nearby: BTreeMap<DaemonKey, Vec<&Pod>> = BTreeMap::new();
        for pod in sample.recent().iter().flat_map(|member| daemons_on(member)) {
            nearby.entry(key(pod)).or_default().push(pod);
        }
        let mut chosen: BTreeMap<DaemonKey, &Pod> = BTreeMap::new();
        for (daemon, pods) in &nearby {
            let runs_it = |member: &StateNode| daemons_on(member).any(|pod| key(pod) == *daemon);
            if sample.compare(sample.recent(), runs_it).is_gt() {
                chosen.extend(typical(pods).map(|pod| (*daemon, pod)));
            }
        }
        for template in
            self.templates.iter().filter(|pod| scheduling::admits(node, &pod.shape.rules).is_ok())
        {
            let examples = nearby.get(&key(template)).or(self.running.get(&key(template)));
            chosen
                .insert(key(template), examples.and_then(|pods| typical(pods)).unwrap_or(template));
        }
        let statics = static_pods.into_iter().map(|requests| Pod {
            name: "static pod".into(),
            shape: Arc::new(PodShape { role: Role::Mirror, requests, ..PodShape::default() }),
            ..Pod::default()
        });
        chosen
            .into_values()
            .map(|pod| Pod { claims: Vec::new(), generated_claims: None, ..pod.clone() })
            .chain(statics)
            .collect()
    }
}

fn daemons_on<'a>(member: &StateNode<'a>) -> impl Iterator<Item = &'a Pod> {
    member
        .pods
        .iter()
        .copied()
        .filter(|pod| pod.shape.role == Role::Daemon && pod.deletion_timestamp.is_none())
}

fn key(pod: &Pod) -> DaemonKey<'_> {
    let PodShape { namespace, owner, labels, .. } = &*pod.shape;
    (namespace, owner.as_ref(), owner.is_none().then_some(labels))
}

fn typical<'p>(pods: &[&'p Pod]) -> Option<&'p Pod> {
    Some(pods[most_common(pods.iter().map(|pod| &pod.shape.requests))?])
}
