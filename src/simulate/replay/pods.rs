//! The controllers and kubelets of a snapshot's pods. Every workload keeps its number of pods.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{budgets, volumes};
use crate::model::{
    NodeCondition, Placement, Pod, PodHealth, PodRef, Release, Role, Span, TEMPLATE_HASH_LABEL,
};
use crate::runtime::failure::{Failure, FailureKind, Fallible};
use crate::simulate::scenario::usual_stop_time;
use crate::simulate::world::World;

/// When a pod's controller makes another in its place.
#[derive(PartialEq)]
enum Replaced {
    Never,
    WhenAskedToStop,
    WhenGone,
}

fn replaced(pod: &Pod) -> Replaced {
    match &pod.shape.owner {
        _ if pod.shape.role != Role::Workload || pod.shape.eviction.release.is_some() => {
            Replaced::Never
        }
        None => Replaced::Never,
        Some(owner) if owner.kind == "StatefulSet" => Replaced::WhenGone,
        Some(_) => Replaced::WhenAskedToStop,
    }
}

impl World<'_> {
    pub(super) fn adopt_pods(&mut self) {
        // The pod that took the snapshot has ended since.
        let own_pod = self.objects.own_pod.take();
        self.objects.pods.retain(|pod| own_pod.as_ref().is_none_or(|id| *id != pod.id()));
        // Volumes are detached at once here, so only those in use count.
        self.objects.storage.attachments.clear();
        for pod in &mut self.objects.pods {
            if matches!(pod.placement, Placement::Unjudged | Placement::Nominated(_)) {
                pod.placement = Placement::Unschedulable;
            }
            if pod.node().is_some() && pod.health == PodHealth::NotStarted {
                pod.health = PodHealth::Ready;
            }
        }
    }

    pub(in crate::simulate) fn run_recorded_pods(&mut self) {
        self.remove_stopped_pods();
        let Some(recorded) = &mut self.recorded else { return };
        // On a large cluster, the rest costs as much as a pass.
        let revisions = self.nodes.values().map(|node| &node.resource_version);
        if !std::mem::take(&mut recorded.has_changed)
            && revisions.clone().eq(&recorded.node_revisions)
        {
            return;
        }
        recorded.node_revisions = revisions.cloned().collect();
        let cutoff = recorded.priority_cutoff;
        self.release_devices();
        self.run_drivers();
        self.start(|_| true);
        self.preempt(cutoff);
        if let Some(recorded) = &self.recorded {
            recorded.budgets.recount(&mut self.objects);
        }
    }

    fn remove_stopped_pods(&mut self) {
        let (now, nodes) = (self.now, &self.nodes);
        let is_gone = |pod: &mut Pod| match pod.node().map(|name| nodes.get(name)) {
            None => pod.deletion_timestamp.is_some(),
            Some(None) => true,
            // A dead kubelet never reports that its pods have stopped.
            Some(Some(node)) => {
                node.condition == NodeCondition::Ready
                    && pod.deletion_timestamp.is_some_and(|time| time <= now)
            }
        };
        let gone: Vec<Pod> = self.objects.pods.extract_if(.., is_gone).collect();
        for pod in gone {
            self.note_change();
            match replaced(&pod) {
                Replaced::WhenGone => self.add_successor(&pod),
                Replaced::WhenAskedToStop if pod.deletion_timestamp.is_none() => {
                    self.add_successor(&pod)
                }
                _ => {}
            }
        }
    }

    fn add_successor(&mut self, old: &Pod) {
        let uid = format!("+{}", self.next_serial());
        let name = match replaced(old) {
            Replaced::WhenGone => old.name.clone(),
            _ => format!("{}{uid}", old.name.split('+').next().unwrap_or_default()),
        };
        let mut successor = Pod {
            name,
            uid,
            created: self.now,
            placement: Placement::Unschedulable,
            health: PodHealth::NotStarted,
            claims: old.claims.clone(),
            shape: old.shape.clone(),
            ..Pod::default()
        };
        volumes::renew_ephemeral(&mut self.objects.storage, old, &mut successor);
        self.objects.pods.push(successor);
        self.note_change();
    }

    /// Schedules among the pods that `is_seen`, and returns the nodes that got one.
    fn start(&mut self, is_seen: impl Fn(&Pod) -> bool) -> BTreeSet<String> {
        let mut used = BTreeSet::new();
        for p in self.schedule(is_seen) {
            let pod = &mut self.objects.pods[p];
            pod.health = PodHealth::Ready;
            if let Some(node) = pod.node().and_then(|name| self.nodes.get(name)) {
                volumes::bind(&mut self.objects.storage, pod, node);
                used.insert(node.name.clone());
            }
        }
        used
    }

    /// The planner counts on expendable pods to give up their room, and adds no node instead.
    fn preempt(&mut self, cutoff: i32) {
        let is_expendable = |pod: &Pod| pod.shape.priority < cutoff;
        if !self.objects.pods.iter().any(is_expendable) {
            return;
        }
        let used = self.start(|pod| !is_expendable(pod));
        let is_victim = |pod: &mut Pod| {
            is_expendable(pod) && pod.node().is_some_and(|node| used.contains(node))
        };
        let victims: Vec<Pod> = self.objects.pods.extract_if(.., is_victim).collect();
        for pod in &victims {
            if pod.deletion_timestamp.is_none() && replaced(pod) != Replaced::Never {
                self.add_successor(pod);
            }
        }
    }

    /// A claim gives its devices back when its last pod has gone.
    fn release_devices(&mut self) {
        let Some(objects) = &mut self.objects.devices else { return };
        let bound = self.objects.pods.iter().filter(|pod| pod.node().is_some());
        let uids: BTreeSet<&String> = bound.map(|pod| &pod.uid).collect();
        for claim in objects.claims.values_mut().flat_map(|claims| claims.values_mut()) {
            claim.reserved_for.retain(|uid| uids.contains(uid));
            if claim.reserved_for.is_empty() {
                claim.allocation = None;
            }
        }
    }

    pub(in crate::simulate) fn evict_recorded(
        &mut self,
        target: &PodRef,
        grace: Span,
    ) -> Fallible<()> {
        let p = self.position_of(target)?;
        let pod = self.objects.pods[p].clone();
        if pod.deletion_timestamp.is_some() {
            return Ok(());
        }
        budgets::charge(&mut self.objects.budgets, &pod)?;
        self.objects.pods[p].deletion_timestamp = Some(self.now + grace.min(usual_stop_time()));
        if pod.shape.role == Role::Workload {
            let is_up = pod.shape.owner.is_some()
                && self
                    .objects
                    .pods
                    .iter()
                    .any(|other| is_sibling(other, &pod) && other.is_serving());
            self.meter.evictions += 1;
            self.meter.outages += u64::from(pod.is_serving() && !is_up);
        }
        if replaced(&pod) == Replaced::WhenAskedToStop {
            self.add_successor(&pod);
        }
        self.note_change();
        Ok(())
    }

    /// Takes the pod out of its ReplicaSet, which starts another.
    pub(in crate::simulate) fn release_recorded(
        &mut self,
        target: &PodRef,
        release: &Release,
    ) -> Fallible<()> {
        let p = self.position_of(target)?;
        let pod = self.objects.pods[p].clone();
        if replaced(&pod) == Replaced::WhenAskedToStop {
            self.add_successor(&pod);
        }
        let shape = Arc::make_mut(&mut self.objects.pods[p].shape);
        shape.labels.remove(TEMPLATE_HASH_LABEL);
        shape.eviction.release = Some(Box::new(release.clone()));
        Ok(())
    }

    /// Puts the pod back, and its ReplicaSet stops the newer one.
    pub(in crate::simulate) fn restore_recorded(
        &mut self,
        target: &PodRef,
        release: &Release,
    ) -> Fallible<()> {
        let p = self.position_of(target)?;
        let (pod, now) = (self.objects.pods[p].clone(), self.now);
        let successor = self.objects.pods.iter_mut().rfind(|other| {
            is_sibling(other, &pod)
                && other.shape.eviction.release.is_none()
                && other.deletion_timestamp.is_none()
        });
        if let Some(successor) = successor.filter(|_| pod.shape.eviction.release.is_some()) {
            successor.deletion_timestamp = Some(now + usual_stop_time());
        }
        let shape = Arc::make_mut(&mut self.objects.pods[p].shape);
        shape.labels.insert(TEMPLATE_HASH_LABEL.to_owned(), release.template_hash.clone());
        shape.eviction.release = None;
        self.note_change();
        Ok(())
    }

    fn position_of(&self, target: &PodRef) -> Fallible<usize> {
        let is_it = |pod: &Pod| {
            pod.uid == target.uid
                && pod.name == target.name
                && pod.shape.namespace == target.namespace
        };
        self.objects.pods.iter().position(is_it).ok_or_else(|| {
            Failure::new(FailureKind::NotFound, format!("pod {} is gone", target.id()))
        })
    }
}

fn is_sibling(one: &Pod, other: &Pod) -> bool {
    one.shape.owner == other.shape.owner && one.shape.namespace == other.shape.namespace
}
