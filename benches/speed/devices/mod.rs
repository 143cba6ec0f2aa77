//! Cluster Autoscaler's two workloads with ResourceClaims, and a trace of a GPU cluster.

pub mod passes;
pub mod planning;
pub mod trace;

use crate::planning::Direction;

const DRIVER: &str = "gpu.example.com";

#[derive(Clone, Copy)]
struct Workload {
    direction: Direction,
    /// The nodes that the pending pods need, or that there are.
    nodes: usize,
    devices_per_node: usize,
    /// Each has one device.
    pods_per_node: usize,
}

impl Workload {
    /// At a `percent` of 100, as large as upstream's.
    fn both(percent: usize) -> [Self; 2] {
        [
            Self {
                direction: Direction::Up,
                nodes: 5 * percent,
                devices_per_node: 8,
                pods_per_node: 8,
            },
            Self {
                direction: Direction::Down,
                nodes: 8 * percent,
                devices_per_node: 10,
                pods_per_node: 4,
            },
        ]
    }

    fn pods(self) -> usize {
        self.nodes * self.pods_per_node
    }

    /// Nodes added or tainted.
    fn answer(self) -> usize {
        match self.direction {
            Direction::Up => self.nodes,
            Direction::Down => self.nodes - self.pods().div_ceil(self.devices_per_node),
        }
    }

    fn name(self) -> String {
        match self.direction {
            Direction::Up => format!("Up: {} pods with a device each", self.pods()),
            Direction::Down => format!("Down: {} nodes with 4 of 10 devices in use", self.nodes),
        }
    }
}
