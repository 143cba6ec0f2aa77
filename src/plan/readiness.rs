//! When a node counts as ready, and what a young one may still be waiting for.

use crate::model::{Node, NodeCondition, NodeTemplateSpec, Pod, Resources, Role, Span};
use crate::settings::Settings;

/// Drivers and controllers add labels and resources for this long after a node has joined.
pub(crate) const FITTED_OUT_WITHIN: Span = Span::minutes(5);

const STARTUP_PREFIXES: [&str; 2] =
    ["startup-taint.cluster-autoscaler.kubernetes.io/", "ignore-taint.cluster-autoscaler.kubernetes.io/"];
const BUILT_IN_STARTUP_TAINTS: [&str; 2] =
    ["node.cluster.x-k8s.io/uninitialized", "node.cloudprovider.kubernetes.io/uninitialized"];

/// Ready by its conditions, and without a start-up taint.
pub(crate) fn is_ready(node: &Node, settings: &Settings) -> bool {
    node.condition == NodeCondition::Ready && !node.taints.iter().any(|taint| is_startup_taint(&taint.key, settings))
}

pub(crate) fn is_startup_taint(key: &str, settings: &Settings) -> bool {
    let mut prefixes = STARTUP_PREFIXES.into_iter().chain(settings.startup_taint_prefix.iter().map(String::as_str));
    prefixes.any(|prefix| key.starts_with(prefix))
        || BUILT_IN_STARTUP_TAINTS.contains(&key)
        || settings.startup_taint.iter().chain(&settings.ignore_taint).any(|named| named == key)
}

pub(crate) fn is_idle(pods: &[&Pod]) -> bool {
    pods.iter().all(|pod| pod.shape.role != Role::Workload)
}

/// What a group's nodes are like once they have started.
pub(crate) struct StartedNode<'a> {
    pub definition: &'a NodeTemplateSpec,
    /// The group's oldest ready node, if it is past its start-up time.
    pub peer: Option<&'a Node>,
    /// What its oldest ready node and its remembered node offer.
    pub offered: Vec<&'a Resources>,
}

impl StartedNode<'_> {
    /// What a young, ready node still lacks, as a clause.
    pub fn unfinished(&self, node: &Node, pods: &[&Pod]) -> Option<String> {
        // A node that is at work must not pass for an empty one that is on its way.
        let is_idle = is_idle(pods);
        if let Some(resource) = self.missing_resource(node, is_idle) {
            return Some(format!("it does not offer {resource} yet"));
        }
        // With dynamic resource allocation, the label comes without any resource.
        let expects_gpu = self.peer.is_none_or(|peer| peer.gpu_type().is_none() || peer.allocatable.gpu().is_some());
        if let Some(model) = node.gpu_type()
            && expects_gpu
            && is_idle
            && node.allocatable.gpu().is_none()
        {
            return Some(format!("it is labelled with the GPU {model}, and offers no GPU resource yet"));
        }
        if !is_idle {
            return None;
        }
        if node.cordoned && node.removal().is_none() {
            return Some("it is cordoned, as by the installer of a driver".into());
        }
        let is_lifted_later = |key: &&String| self.peer.is_none_or(|peer| !peer.has_taint(key));
        let taint = self.definition.startup_taints.iter().filter(is_lifted_later).find(|key| node.has_taint(key))?;
        Some(format!("it still has the start-up taint {taint}"))
    }

    /// A device plug-in advertises its resource minutes after the node turns ready.
    fn missing_resource(&self, node: &Node, is_idle: bool) -> Option<&str> {
        let mut expected: Vec<&str> = self.definition.capacity.extended.keys().map(String::as_str).collect();
        for offered in &self.offered {
            expected.extend(offered.gpu().map(|(name, _)| name));
            // Other devices may belong to one node alone.
            if is_idle {
                expected.extend(offered.extended.keys().map(String::as_str));
            }
        }
        // A node may offer its GPUs under another name than expected, such as in partitions.
        let has_gpu = node.allocatable.gpu().is_some();
        let is_gpu = |name: &str| {
            let mut known = self.offered.iter().copied().chain([&self.definition.capacity]);
            known.any(|resources| resources.gpus().any(|(gpu, _)| gpu == name))
        };
        expected.into_iter().find(|name| node.allocatable.get(name) == 0 && !(has_gpu && !is_idle && is_gpu(name)))
    }
}
