//! The workload cluster behind a real API server.

mod devices;

use std::cell::RefCell;
use std::collections::BTreeMap;

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, join, stream};
use k8s_openapi::api::policy::v1::Eviction;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{DeleteOptions, ObjectMeta, Preconditions};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::json;

use super::api::{Api, Path};
use super::wire::{self, Shapes};
use super::{Cluster, Freshness, VolumeLimits, capacity};
use crate::model::{
    CapacityObjects, Deployment, Format, Node, NodeState, PRIORITY_CONFIG_MAP, Pod, PodRef,
    Problem, Reason, Release, Span, StatusUpdate, Storage, TEMPLATE_HASH_LABEL, Workloads,
};
use crate::runtime::context::TimeoutClass;
use crate::runtime::failure::{Failure, FailureKind, Fallible};
use devices::DeviceRead;

const STORAGE: &str = "storage.k8s.io/v1";
const CONCURRENT_READS: usize = 8;
const MOST_NODES_ASKED_SINGLY: usize = 100;

pub struct LiveCluster<'a> {
    pub api: &'a Api,
    /// Where to read the priority expander's ConfigMap, if it is needed.
    pub priorities_namespace: Option<&'a str>,
    pub deployments: Need,
    /// `namespace/name`, when this process runs in a pod.
    pub own_pod: Option<String>,
    /// Is shown each list of all pods.
    pub on_pods: &'a dyn Fn(&[Pod]),
}

/// Whether to read a list that only some settings use.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Need {
    None,
    /// For a view that may be planned again under other settings. A failure leaves no gap.
    IfAllowed,
    Required,
}

/// Reads the lists that a pass can do without, noting those that fail.
struct SideLists<'a> {
    api: &'a Api,
    /// By the list's plural, so that their order does not depend on which reply came first.
    gaps: RefCell<BTreeMap<&'static str, Problem>>,
}

impl SideLists<'_> {
    async fn read<W, T, C>(
        &self,
        api_version: &str,
        plural: &'static str,
        convert: impl Fn(W) -> Option<T>,
    ) -> C
    where
        W: prost::Message + Default + DeserializeOwned,
        C: FromIterator<T>,
    {
        let items = self
            .api
            .list(&Path::new(api_version, plural), Freshness::Cached, TimeoutClass::Long, convert)
            .await;
        match items {
            Ok(items) => items.into_iter().collect(),
            Err(failure) => {
                self.note_gap(plural, &failure);
                C::from_iter([])
            }
        }
    }

    fn note_gap(&self, plural: &'static str, failure: &Failure) {
        let gap =
            Problem::cluster(Reason::IncompleteView, format!("no node is removed: {failure}"));
        self.gaps.borrow_mut().insert(plural, gap);
    }

    async fn deployments(&self, need: Need) -> Vec<Deployment> {
        let convert = wire::Deployment::into_model;
        match need {
            Need::None => Vec::new(),
            Need::IfAllowed => {
                let path = Path::new("apps/v1", "deployments");
                let list = self.api.list(&path, Freshness::Cached, TimeoutClass::Long, convert);
                list.await.unwrap_or_default()
            }
            Need::Required => self.read("apps/v1", "deployments", convert).await,
        }
    }

    async fn storage(&self) -> Storage {
        let (claims, volumes, classes, capacity_drivers, capacities, attachments): (
            Vec<_>,
            _,
            _,
            _,
            _,
            Vec<_>,
        ) = join!(
            self.read("v1", "persistentvolumeclaims", wire::Pvc::into_model),
            self.read("v1", "persistentvolumes", wire::Volume::into_model),
            self.read(STORAGE, "storageclasses", wire::StorageClass::into_model),
            self.read(STORAGE, "csidrivers", wire::CsiDriver::into_model),
            self.read(STORAGE, "csistoragecapacities", wire::StorageCapacity::into_model),
            self.read(STORAGE, "volumeattachments", wire::Attachment::into_model),
        );
        let mut storage =
            Storage { volumes, classes, capacity_drivers, capacities, ..Storage::default() };
        for (namespace, name, claim) in claims {
            storage.claims.entry(namespace).or_default().insert(name, claim);
        }
        for (node, volume) in attachments {
            storage.attachments.entry(node).or_default().push(volume);
        }
        storage
    }
}

impl LiveCluster<'_> {
    async fn pods(
        &self,
        path: Path,
        freshness: Freshness,
        is_wanted: impl Fn(&wire::Pod) -> bool,
    ) -> Fallible<Vec<Pod>> {
        let shapes = Shapes::default();
        let convert = |pod: wire::Pod| if is_wanted(&pod) { pod.into_model(&shapes) } else { None };
        let mut pods = self.api.list(&path, freshness, TimeoutClass::Full, convert).await?;
        pods.sort_unstable_by(|a, b| {
            (&a.shape.namespace, &a.name).cmp(&(&b.shape.namespace, &b.name))
        });
        Ok(pods)
    }

    /// The server's cache has an index by node.
    async fn cached_pods_on(
        &self,
        nodes: &[&str],
        all: Path,
        freshness: Freshness,
    ) -> Fallible<Vec<Pod>> {
        if nodes.len() > MOST_NODES_ASKED_SINGLY {
            return self.sift_pods(nodes, all, freshness).await;
        }
        let on_node = |node| {
            self.pods(
                all.clone().query("fieldSelector", format!("spec.nodeName={node}")),
                freshness,
                |_| true,
            )
        };
        stream::iter(nodes).map(on_node).buffered(CONCURRENT_READS).try_concat().await
    }

    async fn sift_pods(
        &self,
        nodes: &[&str],
        all: Path,
        freshness: Freshness,
    ) -> Fallible<Vec<Pod>> {
        let wanted: rustc_hash::FxHashSet<&str> = nodes.iter().copied().collect();
        self.pods(all, freshness, |pod| wanted.contains(pod.node_name())).await
    }

    /// Asked only where it matters. The API server's version stands for the scheduler's.
    async fn has_lax_namespace_selectors(&self, pods: &[Pod]) -> bool {
        let mut terms = pods
            .iter()
            .flat_map(|pod| pod.shape.rules.affinity.iter().chain(&pod.shape.rules.anti_affinity));
        terms.any(|term| term.pods.selects_namespaces_by_absence())
            && self.api.version().await.is_ok_and(|version| version.starts_with("v1.34."))
    }

    async fn priorities(&self) -> Fallible<Option<String>> {
        let Some(namespace) = self.priorities_namespace else { return Ok(None) };
        let map = self.api.config_map(namespace, PRIORITY_CONFIG_MAP).await?;
        Ok(map.and_then(|mut map| map.data.remove("priorities")))
    }
}

#[async_trait(?Send)]
impl Cluster for LiveCluster<'_> {
    async fn nodes(&self) -> Fallible<Vec<Node>> {
        self.api
            .list(
                &Path::new("v1", "nodes"),
                Freshness::Consistent,
                TimeoutClass::Full,
                |node: wire::Node| Some(node.into_model()),
            )
            .await
    }

    async fn workloads(&self) -> Fallible<(Workloads, VolumeLimits)> {
        let side = SideLists { api: self.api, gaps: RefCell::default() };
        let controllers = async {
            let lists: (Vec<_>, Vec<_>, Vec<_>, Vec<_>) = join!(
                side.read("apps/v1", "replicasets", |set: wire::Replicated| set
                    .into_model("ReplicaSet")),
                side.read("v1", "replicationcontrollers", |set: wire::Replicated| set
                    .into_model("ReplicationController")),
                side.read("apps/v1", "statefulsets", |set: wire::Named| set
                    .into_controller("StatefulSet")),
                side.read("batch/v1", "jobs", |job: wire::Named| job.into_controller("Job")),
            );
            let mut all = [lists.0, lists.1, lists.2, lists.3].concat();
            all.sort_unstable_by(|a, b| (&a.namespace, &a.owner).cmp(&(&b.namespace, &b.owner)));
            all
        };
        let (
            pods,
            controllers,
            deployments,
            daemon_sets,
            budgets,
            namespaces,
            storage,
            volume_limits,
            priorities,
            devices,
        ) = join!(
            self.pods(Path::new("v1", "pods"), Freshness::Cached, |_| true),
            controllers,
            side.deployments(self.deployments),
            side.read("apps/v1", "daemonsets", wire::DaemonSet::into_model),
            side.read("policy/v1", "poddisruptionbudgets", wire::Pdb::into_model),
            side.read("v1", "namespaces", wire::Named::into_namespace),
            side.storage(),
            side.read(STORAGE, "csinodes", wire::CsiNode::into_model),
            self.priorities(),
            DeviceRead::start(self.api),
        );
        let pods = pods?;
        (self.on_pods)(&pods);
        let devices = async { devices?.finish(self.api, &pods).await }.await;
        let devices = devices.inspect_err(|failure| side.note_gap("devices", failure));
        Ok((
            Workloads {
                has_lax_namespace_selectors: self.has_lax_namespace_selectors(&pods).await,
                pods,
                daemon_sets,
                controllers,
                deployments,
                budgets,
                namespaces,
                storage,
                devices: devices.unwrap_or_default(),
                capacity: CapacityObjects::default(),
                priorities_error: priorities.as_ref().err().map(|failure| failure.message.clone()),
                priorities: priorities.unwrap_or_default(),
                own_pod: self.own_pod.clone(),
                gaps: side.gaps.take().into_values().collect(),
            },
            volume_limits,
        ))
    }

    async fn add_capacity_objects(&self, wanted: capacity::Wanted, workloads: &mut Workloads) {
        capacity::read(self.api, wanted, workloads).await;
    }

    async fn write_status(&self, update: &StatusUpdate) -> Fallible<()> {
        capacity::write_status(self.api, update).await
    }

    async fn node(&self, name: &str) -> Fallible<Node> {
        self.api.get(&Path::new("v1", "nodes").named(name)).await.map(wire::Node::into_model)
    }

    async fn pods_on(&self, nodes: &[&str], freshness: Freshness) -> Fallible<Vec<Pod>> {
        let all = Path::new("v1", "pods");
        if nodes.is_empty() || freshness == Freshness::Cached {
            return self.cached_pods_on(nodes, all, freshness).await;
        }
        // With an older etcd a plain consistent list scans every pod. It is the last resort, as
        // there the cache cannot tell that it is up to date while no pod changes.
        let from_cache = async {
            self.cached_pods_on(nodes, self.api.not_older_than_now(all.clone()).await?, freshness)
                .await
        };
        match from_cache.await {
            // A server that is busy is not asked for more.
            Err(failure)
                if !matches!(failure.kind, FailureKind::NotSent | FailureKind::Throttled) =>
            {
                self.sift_pods(nodes, all, freshness).await
            }
            result => result,
        }
    }

    async fn write_marks(&self, node: &Node) -> Fallible<Node> {
        let patch = json!({
            "metadata": {
                "resourceVersion": node.resource_version,
                "annotations": { NodeState::ANNOTATION: node.state.valid().map(Format::encode) },
            },
            "spec": { "taints": node.taints, "unschedulable": node.cordoned },
        });
        self.api
            .patch(&Path::new("v1", "nodes").named(&node.name), &patch)
            .await
            .map(wire::Node::into_model)
    }

    async fn evict(&self, pod: &PodRef, grace: Span) -> Fallible<()> {
        self.api.create::<IgnoredAny>(&eviction_path(pod), &eviction(pod, grace)).await.map(drop)
    }

    async fn try_evict(&self, pod: &PodRef, grace: Span) -> Fallible<()> {
        // Admission looks at the query. The body says so too, so that the query is not all that
        // spares the pod.
        let mut eviction = eviction(pod, grace);
        eviction.delete_options.get_or_insert_default().dry_run = Some(vec!["All".into()]);
        self.api
            .create::<IgnoredAny>(&eviction_path(pod).query("dryRun", "All"), &eviction)
            .await
            .map(drop)
    }

    /// The Deployment becomes an owner, so the pod is deleted with it, and GitOps tools see it as
    /// the Deployment's child. The UID makes the write fail on another pod of the same name.
    async fn release_pod(&self, pod: &PodRef, release: &Release) -> Fallible<()> {
        let owner = json!({
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "name": release.deployment,
            "uid": release.deployment_uid,
        });
        let patch = json!({ "metadata": {
            "uid": pod.uid,
            "labels": { TEMPLATE_HASH_LABEL: null },
            "annotations": { Release::ANNOTATION: release.encode() },
            "ownerReferences": [owner],
        }});
        self.api.patch_lists::<IgnoredAny>(&pod_path(pod), &patch).await.map(drop)
    }

    async fn restore_pod(&self, pod: &PodRef, release: &Release) -> Fallible<()> {
        let patch = json!({ "metadata": {
            "uid": pod.uid,
            "labels": { TEMPLATE_HASH_LABEL: release.template_hash },
            "annotations": { Release::ANNOTATION: null },
            "ownerReferences": [{ "$patch": "delete", "uid": release.deployment_uid }],
        }});
        self.api.patch_lists::<IgnoredAny>(&pod_path(pod), &patch).await.map(drop)
    }
}

fn pod_path(pod: &PodRef) -> Path {
    Path::new("v1", "pods").within(pod.namespace.as_str()).named(&pod.name)
}

fn eviction_path(pod: &PodRef) -> Path {
    pod_path(pod).subresource("eviction")
}

fn eviction(pod: &PodRef, grace: Span) -> Eviction {
    Eviction {
        metadata: ObjectMeta {
            namespace: Some(pod.namespace.clone()),
            name: Some(pod.name.clone()),
            ..ObjectMeta::default()
        },
        delete_options: Some(DeleteOptions {
            grace_period_seconds: Some(grace.as_seconds()),
            preconditions: Some(Preconditions {
                uid: Some(pod.uid.clone()),
                resource_version: None,
            }),
            ..DeleteOptions::default()
        }),
    }
}
