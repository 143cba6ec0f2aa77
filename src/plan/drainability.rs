//! What becomes of each pod when its node is drained.

mod rollouts;
mod surge;

use std::cell::OnceCell;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::model::{
    ClaimSource, Controller, DELETION_TAINT, Deployment, DoNotDisrupt, Effect, EvictionBlocker,
    NodeCondition, Pdb, Pod, PodHealth, Role, STOP_MARGIN, SafeToEvict, Snapshot, Span,
    SurgeObstacle, Timestamp, UNSCHEDULABLE_TAINT, Why, Workloads, tolerates,
};
use crate::scheduling::SelectorIndex;
use crate::settings::Settings;
use rollouts::Rollouts;

/// The label that the shipped manifests give the job's pod.
const OWN_LABEL: (&str, &str) = ("app.kubernetes.io/name", "autoscale");
const BUILT_IN_CONTROLLERS: [&str; 4] =
    ["ReplicaSet", "ReplicationController", "StatefulSet", "Job"];

#[derive(Debug, Clone, PartialEq)]
pub enum Drainability {
    /// Goes down with the node: a mirror pod, or one long past its deadline.
    Ignored,
    /// A pass of ours. It ends by itself.
    Own,
    Daemon,
    /// Already terminating, and waited for.
    Terminating,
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
    /// By their positions in `workloads.budgets`.
    budgets: SelectorIndex<'a>,
    unready_nodes: FxHashSet<&'a str>,
    /// By namespace and name.
    deployments: FxHashMap<(&'a str, &'a str), &'a Deployment>,
    rollouts: OnceCell<Rollouts>,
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

/// Why Karpenter's annotation on the pod keeps its node from being replaced now.
pub fn do_not_disrupt(pod: &Pod, now: Timestamp) -> Option<Why> {
    match pod.shape.eviction.do_not_disrupt? {
        _ if pod.deletion_timestamp.is_some() => None,
        DoNotDisrupt::Until(until) if until <= now => None,
        protection => Some(EvictionBlocker::DoNotDisrupt(protection).of(pod)),
    }
}

pub fn is_expendable(pod: &Pod, settings: &Settings) -> bool {
    pod.shape.priority < settings.expendable_pods_priority_cutoff
}

impl<'a> DrainRules<'a> {
    pub fn new(snapshot: &'a Snapshot, settings: &'a Settings) -> Self {
        let workloads = &snapshot.workloads;
        let unready = snapshot.nodes.iter().filter(|node| node.condition == NodeCondition::Unready);
        let key = |controller: &'a Controller| {
            (
                controller.namespace.as_str(),
                controller.owner.kind.as_str(),
                controller.owner.name.as_str(),
            )
        };
        let mut budgets = SelectorIndex::default();
        for (position, budget) in workloads.budgets.iter().enumerate() {
            if let Some(selector) = &budget.selector {
                budgets.insert(position, Some(&budget.namespace), selector.0.iter());
            }
        }
        Self {
            workloads,
            settings,
            controllers: workloads
                .controllers
                .iter()
                .map(|controller| (key(controller), controller))
                .collect(),
            budgets,
            unready_nodes: unready.map(|node| node.name.as_str()).collect(),
            deployments: workloads
                .deployments
                .iter()
                .map(|it| ((it.namespace.as_str(), it.name.as_str()), it))
                .collect(),
            rollouts: OnceCell::new(),
        }
    }

    /// Whether a pod that was asked to stop is no longer waited for, as when its kubelet is dead.
    pub fn is_given_up(&self, pod: &Pod, now: Timestamp) -> bool {
        if pod.is_long_terminating(now) {
            return true;
        }
        let Some((deadline, longest)) = self.far_deadline(pod, now) else { return false };
        let has_had_its_time = pod.shape.grace() > (deadline + longest + STOP_MARGIN) - now;
        has_had_its_time && self.is_on_unready_node(pod)
    }

    /// A stopping pod's deadline, if it is further off than a drain waits, and how long a drain
    /// does.
    fn far_deadline(&self, pod: &Pod, now: Timestamp) -> Option<(Timestamp, Span)> {
        let deadline = pod.deletion_timestamp?;
        let seconds = match &self.settings.drain_priority_config {
            Some(bands) => bands.0.iter().map(|band| i64::from(band.grace_seconds)).max()?,
            None => i64::from(self.settings.max_graceful_termination_sec),
        };
        let longest = Span::seconds(seconds);
        (seconds > 0 && deadline > now + longest + STOP_MARGIN).then_some((deadline, longest))
    }

    /// Someone else has given it longer to stop than an eviction would. It keeps that time, and no
    /// drain slot.
    fn of_terminating(&self, pod: &Pod, now: Timestamp) -> Drainability {
        let Some((deadline, _)) = self.far_deadline(pod, now) else {
            return Drainability::Terminating;
        };
        Drainability::Finishing(EvictionBlocker::LongGracePeriod { until: deadline }.of(pod))
    }

    pub fn drainability(&self, pod: &Pod, now: Timestamp) -> Drainability {
        match pod.shape.role {
            Role::Mirror => Drainability::Ignored,
            _ if self.is_given_up(pod, now) => Drainability::Ignored,
            Role::Daemon => Drainability::Daemon,
            _ if is_own(pod, self.workloads, self.settings) => Drainability::Own,
            _ if pod.deletion_timestamp.is_some() => self.of_terminating(pod, now),
            _ if is_expendable(pod, self.settings) => Drainability::Dropped,
            _ if pod.shape.eviction.safe_to_evict == Some(SafeToEvict::OnCompletion) => {
                Drainability::Finishing(EvictionBlocker::MustComplete.of(pod))
            }
            Role::Workload => match self.blocker(pod, now) {
                Some(blocker) => Drainability::Blocks(blocker.of(pod)),
                // Its successor is a pod like any other.
                None if pod.shape.eviction.release.is_some() => Drainability::Dropped,
                None => Drainability::Moved,
            },
        }
    }

    /// The PodDisruptionBudgets that select the pod, with their positions in the snapshot.
    pub fn pdbs_of<'p>(&'p self, pod: &'p Pod) -> impl Iterator<Item = (usize, &'a Pdb)> + 'p {
        let nearby = self.budgets.candidates(&pod.shape).into_iter();
        nearby.map(|position| (position, &self.workloads.budgets[position])).filter(
            |(_, budget)| {
                budget.selector.as_ref().is_some_and(|selector| selector.matches(&pod.shape.labels))
            },
        )
    }

    /// The PodDisruptionBudget that evicting the pod would spend, by the eviction API's own rules.
    pub fn pdb_to_charge(&self, pod: &Pod) -> Result<Option<usize>, Why> {
        if pod.health == PodHealth::NotStarted {
            return Ok(None);
        }
        let mut pdbs = self.pdbs_of(pod);
        match (pdbs.next(), pdbs.next()) {
            (Some((_, first)), Some((_, second))) => Err(EvictionBlocker::TwoPdbs {
                first: first.name.clone(),
                second: second.name.clone(),
            }
            .of(pod)),
            (Some((_, pdb)), _)
                if pod.health == PodHealth::Unready && pdb.unready_pods_are_free =>
            {
                Ok(None)
            }
            // The successor will make up for the eviction.
            (Some((_, pdb)), _) if !pdb.is_short && self.gets_successor(pod) => Ok(None),
            (only, _) => Ok(only.map(|(position, _)| position)),
        }
    }

    /// Says so if the eviction API would refuse the pod now for its PodDisruptionBudget.
    pub fn check_pdb(&self, pod: &Pod) -> Result<(), Why> {
        match self.pdb_to_charge(pod)?.map(|position| &self.workloads.budgets[position]) {
            Some(pdb) if pdb.disruptions_allowed < 1 => Err(EvictionBlocker::PdbExhausted {
                pdb: format!("{}/{}", pdb.namespace, pdb.name),
            }
            .of(pod)),
            _ => Ok(()),
        }
    }

    fn blocker(&self, pod: &Pod, now: Timestamp) -> Option<EvictionBlocker> {
        let (shape, settings) = (&pod.shape, self.settings);
        if let Some(rule) = self.workloads.unmodelled_rule(pod) {
            return Some(EvictionBlocker::NotSimulated { rule: rule.to_owned() });
        }
        if shape.gang.as_ref().is_some_and(|gang| gang.kind.is_native()) {
            return Some(EvictionBlocker::NotSimulated { rule: "gang scheduling".into() });
        }
        if let Some(blocker) = self.controller_blocker(pod).or_else(|| self.claim_blocker(pod, now))
        {
            return Some(blocker);
        }
        match shape.eviction.safe_to_evict {
            Some(SafeToEvict::Yes) => return None,
            Some(_) => return Some(EvictionBlocker::NotSafeToEvict),
            None => {}
        }
        let Some(owner) = &shape.owner else { return Some(EvictionBlocker::NoController) };
        if settings.skip_nodes_with_custom_controller_pods
            && !BUILT_IN_CONTROLLERS.contains(&owner.kind.as_str())
        {
            return Some(EvictionBlocker::CustomController { kind: owner.kind.clone() });
        }
        let until = pod.created + settings.blocking_system_pod_timeout;
        if settings.skip_nodes_with_system_pods
            && shape.namespace == "kube-system"
            && now < until
            && self.pdbs_of(pod).next().is_none()
        {
            return Some(EvictionBlocker::SystemPod { until });
        }
        if settings.skip_nodes_with_local_storage
            && let Some(volume) = &shape.eviction.local_volume
        {
            return Some(EvictionBlocker::LocalVolume { volume: volume.clone() });
        }
        let ignores = |taint| tolerates(&shape.rules.tolerations, taint, "", Effect::NoSchedule);
        if ignores(DELETION_TAINT)
            && (ignores(UNSCHEDULABLE_TAINT) || !settings.cordon_node_before_terminating)
        {
            return Some(EvictionBlocker::ToleratesDeletionTaint);
        }
        self.surge_blocker(pod)
    }

    /// A successor would share the pod's claim, and so could start only once the pod is gone.
    fn claim_blocker(&self, pod: &Pod, now: Timestamp) -> Option<EvictionBlocker> {
        let objects = self.workloads.devices.as_ref()?;
        let name = pod.shape.resource_claims.iter().find_map(|claim| {
            let ClaimSource::Claim(name) = &claim.source else { return None };
            let allocation = objects.claim(&pod.shape.namespace, name)?.allocation.as_ref()?;
            allocation.nodes.as_ref()?.0.iter().all(|term| !term.name.is_empty()).then_some(name)
        })?;
        let deployment = self.release_of(pod, now)?.deployment;
        let obstacle = SurgeObstacle::ResourceClaim(name.clone());
        Some(EvictionBlocker::CannotSurge { deployment, obstacle })
    }

    fn controller_of(&self, pod: &Pod) -> Option<&'a Controller> {
        let owner = pod.shape.owner.as_ref()?;
        let key = (pod.shape.namespace.as_str(), owner.kind.as_str(), owner.name.as_str());
        self.controllers.get(&key).copied()
    }

    fn controller_blocker(&self, pod: &Pod) -> Option<EvictionBlocker> {
        let owner = pod.shape.owner.as_ref()?;
        if !self.settings.skip_nodes_with_custom_controller_pods
            || !BUILT_IN_CONTROLLERS.contains(&owner.kind.as_str())
        {
            return None;
        }
        let Some(controller) = self.controller_of(pod) else {
            return Some(EvictionBlocker::MissingController(owner.clone()));
        };
        let (replicas, minimum) = (controller.replicas?, self.settings.min_replica_count);
        (replicas < minimum).then_some(EvictionBlocker::TooFewReplicas { replicas, minimum })
    }
}
