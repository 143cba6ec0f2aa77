//! Reading and writing Kubernetes.

pub mod api;
pub mod capacity;
pub mod connect;
pub mod framing;
pub mod installation;
pub mod lease;
pub mod levers;
mod live;
mod owners;
pub mod packed;
pub mod pod_watch;
pub mod wire;

use std::collections::BTreeMap;

use async_trait::async_trait;

pub use live::{LiveCluster, Need};

use crate::model::{Node, Pod, PodRef, Release, Span, StatusUpdate, Workloads};
use crate::runtime::failure::Fallible;

/// By node, then CSI driver.
pub type VolumeLimits = BTreeMap<String, BTreeMap<String, u32>>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Freshness {
    /// From the API server's cache: cheap, and perhaps a little behind.
    Cached,
    Consistent,
}

/// The workload cluster, real or simulated.
#[async_trait(?Send)]
pub trait Cluster {
    /// Read consistently, because nodes carry remembered state.
    async fn nodes(&self) -> Fallible<Vec<Node>>;

    /// Fails only when the pods cannot be read. Any other missing list is a gap in the result.
    async fn workloads(&self) -> Fallible<(Workloads, VolumeLimits)>;

    /// Adds the requests, the buffers and the sizes of gangs.
    async fn add_capacity_objects(&self, wanted: capacity::Wanted, workloads: &mut Workloads);

    /// Provided that the object is still at its revision.
    async fn write_status(&self, update: &StatusUpdate) -> Fallible<()>;

    async fn node(&self, name: &str) -> Fallible<Node>;

    async fn pods_on(&self, nodes: &[&str], freshness: Freshness) -> Fallible<Vec<Pod>>;

    /// Stores the node's taints, cordon and state, provided it is still at its revision.
    async fn write_marks(&self, node: &Node) -> Fallible<Node>;

    async fn evict(&self, pod: &PodRef, grace: Span) -> Fallible<()>;

    /// A dry run: gives the answer that [`Self::evict`] would, and evicts nothing.
    async fn try_evict(&self, pod: &PodRef, grace: Span) -> Fallible<()>;

    /// Takes the pod out of its ReplicaSet and stores `release` on it, in one write.
    async fn release_pod(&self, pod: &PodRef, release: &Release) -> Fallible<()>;

    /// Undoes [`Self::release_pod`].
    async fn restore_pod(&self, pod: &PodRef, release: &Release) -> Fallible<()>;
}
