//! Which pods are pending, in batches of pods that are alike.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::model::{Placement, Pod, PodShape, Reason, Role, Timestamp, Why};
use crate::plan::census::Census;
use crate::plan::{PodFinding, drain_rules};

pub(crate) struct Demand<'s> {
    /// Highest priority first, then largest.
    pub batches: Vec<Batch<'s>>,
}

pub(crate) struct Batch<'s> {
    /// Oldest first. Never empty.
    pub pods: Vec<&'s Pod>,
    /// Set while they may take a seat but not buy a node.
    pub too_young_until: Option<Timestamp>,
}

impl<'s> Batch<'s> {
    pub fn sample(&self) -> &'s Pod {
        self.pods[0]
    }
}

impl<'s> Demand<'s> {
    pub fn gather(census: &mut Census<'s>) -> Self {
        let mut batches: Vec<Batch> = Vec::new();
        let mut positions: FxHashMap<(*const PodShape, &[String], bool), usize> = FxHashMap::default();
        let mut set_aside: BTreeMap<(Reason, String), Vec<String>> = BTreeMap::new();
        for pod in census.snapshot.workloads.pods.iter().filter(|pod| is_pending(pod, census)) {
            if let Some(why) = exclusion(pod, census) {
                set_aside.entry((why.reason, why.message)).or_default().push(pod.id());
                continue;
            }
            let delay = pod.shape.scale_up_delay.unwrap_or_default().max(census.settings.new_pod_scale_up_delay);
            let too_young_until =
                Some(pod.created + delay).filter(|until| delay > Default::default() && *until > census.now);
            let position = *positions
                .entry((&raw const *pod.shape, &pod.claims, too_young_until.is_some()))
                .or_insert(batches.len());
            match batches.get_mut(position) {
                Some(batch) => {
                    batch.pods.push(pod);
                    batch.too_young_until = batch.too_young_until.max(too_young_until);
                }
                None => batches.push(Batch { pods: vec![pod], too_young_until }),
            }
        }
        for batch in &mut batches {
            batch.pods.sort_by_key(|pod| (pod.created, &pod.name));
        }
        batches.sort_by_cached_key(|batch| {
            let (pod, shape) = (batch.sample(), &batch.sample().shape);
            (
                Reverse((shape.priority, shape.requests.milli_cpu, shape.requests.memory)),
                pod.created,
                &shape.namespace,
                &pod.name,
            )
        });
        for ((reason, message), pods) in set_aside {
            census.plan.pods.push(PodFinding { pods, why: Why::new(reason, message), groups: Vec::new() });
        }
        Self { batches }
    }
}

fn is_pending(pod: &Pod, census: &Census) -> bool {
    let is_waiting = match &pod.placement {
        Placement::Unschedulable => true,
        Placement::Unjudged => {
            census.settings.bypassed_scheduler_names.0.iter().any(|name| name == pod.shape.scheduler_name())
        }
        Placement::Nominated(node) => !census.node_index.contains_key(node.as_str()),
        Placement::Bound(_) | Placement::Held => false,
    };
    is_waiting
        && pod.deletion_timestamp.is_none()
        && pod.shape.role == Role::Workload
        && !drain_rules::is_own(pod, &census.snapshot.workloads, census.settings)
}

fn exclusion(pod: &Pod, census: &Census) -> Option<Why> {
    let (shape, settings) = (&pod.shape, census.settings);
    let allowed = &settings.allowed_scheduler_names.0;
    if drain_rules::is_expendable(pod, settings) {
        let message = format!(
            "priority {} is below --expendable-pods-priority-cutoff={}",
            shape.priority, settings.expendable_pods_priority_cutoff
        );
        Some(Why::new(Reason::Expendable, message))
    } else if !allowed.is_empty() && !allowed.iter().any(|name| name == shape.scheduler_name()) {
        Some(Why::new(
            Reason::OtherScheduler,
            format!("the scheduler {} is not in --allowed-scheduler-names", shape.scheduler_name()),
        ))
    } else {
        shape
            .rules
            .unmodelled
            .as_ref()
            .map(|rule| Why::new(Reason::NotSimulated, format!("it uses {rule}, which is not simulated")))
    }
}
