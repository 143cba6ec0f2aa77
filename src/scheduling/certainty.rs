//! Whether a pod still fits some node, wherever the scheduler puts other pods first.

use std::cmp::Reverse;

use super::{ClusterSnapshot, FirstFitIndex, Slot, room};
use crate::model::{PODS, Pod};

impl<'a> ClusterSnapshot<'a> {
    /// Yes if spoiling every node that it fits would take more pods than there are. The search
    /// begins at `start`.
    pub fn fits_in_any_order(
        &self,
        pod: &'a Pod,
        others: &[&'a Pod],
        nodes: &mut FirstFitIndex,
        start: usize,
    ) -> bool {
        let (state, mut fitting) = (self.pre_filter(pod), Vec::new());
        for mut among in [start..usize::MAX, 0..start] {
            while fitting.len() <= others.len()
                && let Some((position, slot)) = nodes.first_fit(self, &state, among.clone())
            {
                fitting.push(slot);
                among.start = position + 1;
            }
        }
        if fitting.len() > others.len() {
            return true;
        }
        let (clashing, rest): (Vec<&Pod>, Vec<&Pod>) =
            others.iter().partition(|other| self.could_clash(pod, other));
        let mut pods_needed: Vec<usize> =
            fitting.into_iter().map(|slot| self.pods_to_spoil(pod, slot, &rest)).collect();
        pods_needed.sort_unstable_by_key(|pods| Reverse(*pods));
        // One clashing pod is enough to spoil even the best node.
        pods_needed.into_iter().skip(clashing.len()).sum::<usize>() > rest.len()
    }

    /// Whether the other pod could keep this one off a node that has room for both.
    fn could_clash(&self, pod: &Pod, other: &Pod) -> bool {
        let both = |has: fn(&Pod) -> bool| has(pod) && has(other);
        self.topology.could_repel(&other.shape, &pod.shape)
            || both(|pod| !pod.shape.rules.host_ports.is_empty())
            || both(|pod| !pod.claims.is_empty() || !pod.shape.rules.inline_disks.is_empty())
            || (self.wants_devices(pod) && self.wants_devices(other))
    }

    /// The fewest of `others` that leave too little room for the pod; one more than all, if they
    /// cannot.
    fn pods_to_spoil(&self, pod: &Pod, slot: Slot, others: &[&Pod]) -> usize {
        let info = &self.nodes[slot];
        let harmless = |(resource, requested): (&str, i64)| {
            let mut left = room::free(&info.node, &info.pods, resource) - requested;
            let mut sizes: Vec<i64> =
                others.iter().map(|other| room::need(other, resource)).collect();
            sizes.sort_unstable_by_key(|size| Reverse(*size));
            let leaves_room = |size: &i64| {
                left -= size;
                left >= 0
            };
            sizes.into_iter().take_while(leaves_room).count()
        };
        pod.shape.requests.iter().chain([(PODS, 1)]).map(harmless).min().unwrap_or(0) + 1
    }
}
