//! The simulated scheduler.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::devices;
use super::world::World;
use crate::model::{CANDIDATE_TAINT, CPU, Gang, MEMORY, NodeCondition, Placement, Pod};
use crate::scheduling::{ClusterSnapshot, Origin};

impl World<'_> {
    /// Like the real scheduler, it favours the emptiest node and shuns the soft taint. It sees only
    /// the pods that `is_seen`, and returns the positions of those that it has bound.
    pub fn schedule(&mut self, is_seen: impl Fn(&Pod) -> bool) -> Vec<usize> {
        self.schedule_without(Vec::new(), &is_seen)
    }

    /// `short_gangs` are those that do not fit whole, by namespace.
    fn schedule_without(
        &mut self,
        mut short_gangs: Vec<(String, Gang)>,
        is_seen: &dyn Fn(&Pod) -> bool,
    ) -> Vec<usize> {
        let pods = &self.objects.pods;
        let gang_of =
            |pod: &Pod| Some((pod.shape.namespace.clone(), pod.shape.gang.as_deref()?.clone()));
        let is_queued = |pod: &Pod| {
            pod.placement == Placement::Unschedulable
                && self.objects.unmodelled_rule(pod).is_none()
                && is_seen(pod)
                && gang_of(pod).is_none_or(|gang| !short_gangs.contains(&gang))
        };
        let mut queue: Vec<usize> = (0..pods.len()).filter(|p| is_queued(&pods[*p])).collect();
        if queue.is_empty() {
            return Vec::new();
        }
        queue.sort_by_key(|p| Reverse(pods[*p].shape.priority));
        let mut cluster = ClusterSnapshot::new(&self.objects, pods);
        let names: Vec<&String> = self.nodes.keys().collect();
        for node in self.nodes.values() {
            cluster.add_node(Cow::Borrowed(node), Origin::Real);
        }
        for pod in pods.iter().filter(|pod| is_seen(pod)) {
            if let Some(node) = pod.node()
                && let Ok(slot) = names.binary_search_by(|name| name.as_str().cmp(node))
            {
                cluster.place(pod, slot);
            }
        }
        let mut bindings = Vec::new();
        loop {
            let before = queue.len();
            queue.retain(|&p| {
                let state = cluster.pre_filter(&pods[p]);
                let fitting = (0..names.len()).filter(|slot| {
                    cluster.node(*slot).condition == NodeCondition::Ready
                        && cluster.fits(&state, *slot)
                });
                let best = fitting.min_by_key(|slot| {
                    let node = cluster.node(*slot);
                    let permille = |resource: &str| {
                        let present = cluster.pods(*slot).iter().copied().chain([&pods[p]]);
                        let requested: i64 =
                            present.map(|pod| pod.shape.requests.get(resource)).sum();
                        requested.saturating_mul(1000) / node.allocatable.get(resource).max(1)
                    };
                    (node.has_taint(CANDIDATE_TAINT), permille(CPU) + permille(MEMORY))
                });
                best.inspect(|slot| cluster.place(&pods[p], *slot))
                    .inspect(|slot| bindings.push((p, *slot)))
                    .is_none()
            });
            if queue.len() == before {
                break;
            }
        }
        // A gang's pods are bound together or not at all. The room that they tried is for the others.
        let has_binding = |gang: &(String, Gang)| {
            bindings.iter().any(|(p, _)| gang_of(&pods[*p]).as_ref() == Some(gang))
        };
        let unbound: BTreeSet<_> = queue.iter().filter_map(|p| gang_of(&pods[*p])).collect();
        if let Some(gang) = unbound.into_iter().find(has_binding) {
            drop(cluster);
            short_gangs.push(gang);
            return self.schedule_without(short_gangs, is_seen);
        }
        let with_devices = |(p, slot): (usize, usize)| {
            let claims = cluster.simulated_claims(&pods[p], slot).into_iter();
            let claims: Vec<_> = claims.map(|(entry, given)| (entry.to_owned(), given)).collect();
            (p, names[slot].clone(), claims)
        };
        let bindings: Vec<_> = bindings.into_iter().map(with_devices).collect();
        drop(cluster);
        let mut bound = Vec::new();
        for (p, node, claims) in bindings {
            let pod = &mut self.objects.pods[p];
            pod.placement = Placement::Bound(node);
            if let Some(objects) = &mut self.objects.devices {
                for (entry, allocation) in claims {
                    devices::record(pod, entry, allocation, objects);
                }
            }
            bound.push(p);
        }
        bound
    }
}
