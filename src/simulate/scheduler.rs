//! The simulated scheduler.

use std::borrow::Cow;
use std::cmp::Reverse;

use super::devices;
use super::world::World;
use crate::model::{CANDIDATE_TAINT, CPU, MEMORY, NodeCondition, Placement};
use crate::scheduling::{ClusterSnapshot, Origin};

impl World<'_> {
    /// Like the real scheduler, it favours the emptiest node and shuns the soft taint. It never
    /// preempts.
    pub fn schedule(&mut self) {
        let pods = &self.objects.pods;
        let mut queue: Vec<usize> = (0..pods.len()).filter(|p| pods[*p].node().is_none()).collect();
        if queue.is_empty() {
            return;
        }
        queue.sort_by_key(|p| Reverse(pods[*p].shape.priority));
        let mut cluster = ClusterSnapshot::new(&self.objects, pods);
        let names: Vec<&String> = self.nodes.keys().collect();
        for node in self.nodes.values() {
            cluster.add_node(Cow::Borrowed(node), Origin::Real);
        }
        for pod in pods {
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
                        requested.saturating_mul(1000) / node.allocatable.get(resource)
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
        // A gang's pods are bound together or not at all.
        let short_gangs: Vec<_> =
            queue.iter().filter_map(|p| pods[*p].shape.gang.as_ref()).collect();
        bindings.retain(|(p, _)| {
            pods[*p].shape.gang.as_ref().is_none_or(|gang| !short_gangs.contains(&gang))
        });
        let with_devices = |(p, slot): (usize, usize)| {
            let claim = cluster.simulated_claims(&pods[p], slot).pop();
            (p, names[slot].clone(), claim.map(|(_, allocation)| allocation))
        };
        let bindings: Vec<_> = bindings.into_iter().map(with_devices).collect();
        drop(cluster);
        for (p, node, allocation) in bindings {
            let pod = &mut self.objects.pods[p];
            pod.placement = Placement::Bound(node);
            if let Some((allocation, objects)) = allocation.zip(self.objects.devices.as_mut()) {
                devices::record(pod, allocation, objects);
            }
        }
    }
}
