//! What becomes of each pod when its node is drained.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::model::{
    Controller, DELETION_TAINT, Effect, NodeCondition, Pdb, Pod, PodHealth, Reason, Role, SAFE_TO_EVICT, STOP_MARGIN,
    SafeToEvict, Snapshot, Span, Timestamp, UNSCHEDULABLE_TAINT, Why, Workloads, tolerates,
};
use crate::settings::Settings;

/// The label that the shipped manifests give the job's pod.
const OWN_LABEL: (&str, &str) = ("app.kubernetes.io/name", "autoscale");
const BUILT_IN_CONTROLLERS: [&str; 4] = ["ReplicaSet", "ReplicationController", "StatefulSet", "Job"];

#[derive(Debug, Clone, PartialEq)]
pub enum Drainability {
    /// Goes down with the node: a mirror pod, or one long past its deadline.
    Ignored,
    /// A pass of ours. It ends by itself.
    Own,
    Daemon,
    /// Already stopping, and waited for.
    Stopping,
    /// Evicted, with no place planned for it.
    Dropped,
    /// Evicted, and must fit elsewhere.
    Moved,
    /// The node may be unneeded, but stays until this pod ends.
    Finishing(Why),
    Blocks(Why),
}

impl Drainability {
    pub fn needs_eviction(&self) -> bool {
        matches!(self, Self::Dropped | Self::Moved)
    }
}

pub struct DrainRules<'a> {
    workloads: &'a Workloads,
    settings: &'a Settings,
    /// By namespace, kind and name.
    controllers: FxHashMap<(&'a str, &'a str, &'a str), &'a Controller>,
    /// By namespace: positions in `workloads.budgets`.
    budgets: FxHashMap<&'a str, Vec<usize>>,
    unready_nodes: FxHashSet<&'a str>,
}

pub fn is_own(pod: &Pod, workloads: &Workloads, settings: &Settings) -> bool {
    let shape = &pod.shape;
    let is_shipped_job = || {
        shape.namespace == settings.namespace.0
            && shape.owner.as_ref().is_some_and(|owner| owner.kind == "Job")
            && shape.labels.get(OWN_LABEL.0).is_some_and(|name| name == OWN_LABEL.1)
    };
    let this_pod = workloads.own_pod.as_deref().and_then(|id| id.split_once('/'));
    this_pod == Some((&shape.namespace, &pod.name)) || is_shipped_job()
}

pub fn is_expendable(pod: &Pod, settings: &Settings) -> bool {
    pod.shape.priority < settings.expendable_pods_priority_cutoff
}

impl<'a> DrainRules<'a> {
    pub fn new(snapshot: &'a Snapshot, settings: &'a Settings) -> Self {
        let workloads = &snapshot.workloads;
        let unready = snapshot.nodes.iter().filter(|node| node.condition == NodeCondition::Unready);
        let key = |controller: &'a Controller| {
            (controller.namespace.as_str(), controller.owner.kind.as_str(), controller.owner.name.as_str())
        };
        let mut budgets: FxHashMap<&str, Vec<usize>> = FxHashMap::default();
        for (position, budget) in workloads.budgets.iter().enumerate() {
            budgets.entry(&budget.namespace).or_default().push(position);
        }
        Self {
            workloads,
            settings,
            controllers: workloads.controllers.iter().map(|controller| (key(controller), controller)).collect(),
            budgets,
            unready_nodes: unready.map(|node| node.name.as_str()).collect(),
        }
    }

    /// Whether a pod that was asked to stop is no longer waited for, as when its kubelet is dead.
    pub fn is_given_up(&self, pod: &Pod, now: Timestamp) -> bool {
        if pod.is_long_terminating(now) {
            return true;
        }
        let Some((deadline, longest)) = self.far_deadline(pod, now) else { return false };
        let has_had_its_time = pod.shape.grace() > (deadline + longest + STOP_MARGIN) - now;
        has_had_its_time && pod.node().is_some_and(|node| self.unready_nodes.contains(node))
    }

    /// A stopping pod's deadline, if it is further off than a drain waits, and how long a drain does.
    fn far_deadline(&self, pod: &Pod, now: Timestamp) -> Option<(Timestamp, Span)> {
        let deadline = pod.deletion_timestamp?;
        let seconds = match &self.settings.drain_priority_config {
            Some(bands) => bands.0.iter().map(|band| i64::from(band.grace_seconds)).max()?,
            None => i64::from(self.settings.max_graceful_termination_sec),
        };
        let longest = Span::seconds(seconds);
        (seconds > 0 && deadline > now + longest + STOP_MARGIN).then_some((deadline, longest))
    }

    /// Someone else has given it longer to stop than an eviction would. It keeps that time, and no drain slot.
    fn fate_of_stopping(&self, pod: &Pod, now: Timestamp) -> Drainability {
        let Some((deadline, _)) = self.far_deadline(pod, now) else { return Drainability::Stopping };
        let message = format!(
            "pod {} is stopping and has until {deadline}, longer than --max-graceful-termination-sec lets a drain wait",
            pod.id()
        );
        Drainability::Finishing(Why::new(Reason::AwaitingCompletion, message))
    }

    pub fn fate(&self, pod: &Pod, now: Timestamp) -> Drainability {
        match pod.shape.role {
            Role::Mirror => Drainability::Ignored,
            _ if self.is_given_up(pod, now) => Drainability::Ignored,
            Role::Daemon => Drainability::Daemon,
            _ if is_own(pod, self.workloads, self.settings) => Drainability::Own,
            _ if pod.deletion_timestamp.is_some() => self.fate_of_stopping(pod, now),
            _ if is_expendable(pod, self.settings) => Drainability::Dropped,
            _ if pod.shape.eviction.safe_to_evict == Some(SafeToEvict::OnCompletion) => Drainability::Finishing(
                Why::new(Reason::AwaitingCompletion, format!("pod {} may only be left to finish", pod.id())),
            ),
            Role::Workload => match self.objection(pod, now) {
                Some((reason, fact)) => Drainability::Blocks(Why::new(reason, format!("pod {} {fact}", pod.id()))),
                None => Drainability::Moved,
            },
        }
    }

    /// The budgets that select the pod, with their positions in the snapshot.
    pub fn budgets_of<'p>(&'p self, pod: &'p Pod) -> impl Iterator<Item = (usize, &'a Pdb)> + 'p {
        let nearby = self.budgets.get(pod.shape.namespace.as_str()).into_iter().flatten();
        nearby
            .map(|&position| (position, &self.workloads.budgets[position]))
            .filter(|(_, budget)| budget.selector.as_ref().is_some_and(|selector| selector.matches(&pod.shape.labels)))
    }

    /// The budget that evicting the pod would spend, by the eviction API's own rules.
    pub fn budget_to_charge(&self, pod: &Pod) -> Result<Option<usize>, Why> {
        let mut budgets = self.budgets_of(pod).filter(|_| pod.health != PodHealth::NotStarted);
        match (budgets.next(), budgets.next()) {
            (Some((_, first)), Some((_, second))) => {
                let message = format!(
                    "pod {} is under both budgets {} and {}, so the API refuses to evict it",
                    pod.id(),
                    first.name,
                    second.name
                );
                Err(Why::new(Reason::DisruptionBudget, message))
            }
            (Some((_, budget)), _) if pod.health == PodHealth::Unready && budget.unready_pods_are_free => Ok(None),
            (only, _) => Ok(only.map(|(position, _)| position)),
        }
    }

    fn objection(&self, pod: &Pod, now: Timestamp) -> Option<(Reason, String)> {
        let (shape, settings) = (&pod.shape, self.settings);
        if let Some(rule) = &shape.rules.unmodelled {
            return Some((Reason::NotSimulated, format!("uses {rule}, which is not simulated")));
        }
        if let Some(objection) = self.controller_objection(pod) {
            return Some(objection);
        }
        let unless_safe = format_args!("annotate it {SAFE_TO_EVICT}=true to allow that");
        match (shape.eviction.safe_to_evict, &shape.owner) {
            (Some(SafeToEvict::Yes), _) => return None,
            (Some(_), _) => return Some((Reason::NotSafeToEvict, format!("is annotated {SAFE_TO_EVICT}=false"))),
            (None, None) => {
                return Some((
                    Reason::NoController,
                    format!("has no controller, so evicting it ends it; {unless_safe}"),
                ));
            }
            (None, Some(owner))
                if settings.skip_nodes_with_custom_controller_pods
                    && !BUILT_IN_CONTROLLERS.contains(&owner.kind.as_str()) =>
            {
                return Some((
                    Reason::NoController,
                    format!("is run by a {}, and --skip-nodes-with-custom-controller-pods is on", owner.kind),
                ));
            }
            (None, Some(_)) => {}
        }
        let grows_up_at = pod.created + settings.blocking_system_pod_timeout;
        if settings.skip_nodes_with_system_pods
            && shape.namespace == "kube-system"
            && now < grows_up_at
            && self.budgets_of(pod).next().is_none()
        {
            return Some((
                Reason::SystemPod,
                format!("is a system pod with no disruption budget, and is kept until {grows_up_at}"),
            ));
        }
        if let Some(volume) = shape.eviction.local_volume.as_ref().filter(|_| settings.skip_nodes_with_local_storage) {
            return Some((Reason::LocalStorage, format!("would lose its local volume {volume}; {unless_safe}")));
        }
        let ignores = |taint| tolerates(&shape.rules.tolerations, taint, "", Effect::NoSchedule);
        (ignores(DELETION_TAINT) && (ignores(UNSCHEDULABLE_TAINT) || !settings.cordon_node_before_terminating)).then(
            || {
                (
                    Reason::WouldReturn,
                    format!("tolerates every taint, so its replacement could land on the same node; {unless_safe}"),
                )
            },
        )
    }

    fn controller_objection(&self, pod: &Pod) -> Option<(Reason, String)> {
        let owner = pod.shape.owner.as_ref().filter(|owner| BUILT_IN_CONTROLLERS.contains(&owner.kind.as_str()))?;
        let fewest = self.settings.min_replica_count;
        match self.controllers.get(&(pod.shape.namespace.as_str(), owner.kind.as_str(), owner.name.as_str())) {
            _ if !self.settings.skip_nodes_with_custom_controller_pods => None,
            None => {
                Some((Reason::NoController, format!("belongs to {} {}, which does not exist", owner.kind, owner.name)))
            }
            Some(controller) => controller.replicas.filter(|replicas| *replicas < fewest).map(|replicas| {
                (
                    Reason::TooFewReplicas,
                    format!("is one of {replicas} replicas, fewer than --min-replica-count={fewest}"),
                )
            }),
        }
    }
}
