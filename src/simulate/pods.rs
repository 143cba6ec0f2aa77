//! The simulated workload controllers and kubelets.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::capacity::Wish;
use super::devices;
use super::scenario::{WorkloadKind, WorkloadSpec};
use super::world::World;
use crate::model::{
    AffinityTerm, Controller, Deployment, EvictionTraits, Gang, GangKind, HOSTNAME_LABEL, Labels,
    NodeCondition, Owner, Pdb, Placement, Pod, PodHealth, PodMatcher, PodRef, PodShape, Release,
    Role, Rules, SafeToEvict, Selector, Span, Spread, Strategy, TEMPLATE_HASH_LABEL, Toleration,
    ZONE_LABEL, counted,
};
use crate::runtime::failure::{Failure, FailureKind, Fallible};
use crate::scheduling;

const APP_LABEL: &str = "app";
pub(super) const NAMESPACE: &str = "default";

pub(super) struct Workload<'a> {
    spec: &'a WorkloadSpec,
    shape: Arc<PodShape>,
    replicas: u32,
    made: u32,
}

impl<'a> Workload<'a> {
    pub fn new(spec: &'a WorkloadSpec) -> Self {
        let labels = Labels::from([(APP_LABEL.to_owned(), spec.name.clone())]);
        let own_pods = PodMatcher {
            selector: Some(Selector::from_labels(labels.clone())),
            namespaces: vec![NAMESPACE.into()],
            namespace_selector: None,
        };
        let apart = AffinityTerm { pods: own_pods.clone(), topology_key: HOSTNAME_LABEL.into() };
        let spread = Spread {
            pods: own_pods,
            topology_key: ZONE_LABEL.into(),
            max_skew: 1,
            min_domains: 1,
            honours_affinity: true,
            honours_taints: false,
        };
        let rules = Rules {
            node_selector: Selector::from_labels(spec.node_selector.clone()),
            tolerations: spec
                .tolerates
                .iter()
                .map(|key| Toleration { key: Some(key.clone()), ..Toleration::default() })
                .collect(),
            anti_affinity: spec.one_per_node.then_some(apart).into_iter().collect(),
            spread: spec.spread_over_zones.then_some(spread).into_iter().collect(),
            ..Rules::default()
        };
        let (role, kind) = if spec.daemon_set {
            (Role::Daemon, "DaemonSet")
        } else {
            (Role::Workload, "ReplicaSet")
        };
        let safe_to_evict = spec
            .safe_to_evict
            .map(|is_safe| if is_safe { SafeToEvict::Yes } else { SafeToEvict::No });
        let shape = PodShape {
            namespace: NAMESPACE.into(),
            labels: labels
                .into_iter()
                .chain([(TEMPLATE_HASH_LABEL.to_owned(), "1".to_owned())])
                .collect(),
            role,
            owner: Some(Owner { kind: kind.into(), name: spec.name.clone() }),
            requests: spec.requests.clone(),
            resource_claims: devices::claims_of(spec),
            priority: spec.priority,
            rules: Arc::new(rules),
            eviction: EvictionTraits {
                safe_to_evict,
                grace_seconds: Some(spec.stop_time.as_seconds().max(30)),
                ..EvictionTraits::default()
            },
            gang: (spec.kind == WorkloadKind::Gang).then(|| {
                Box::new(Gang {
                    kind: GangKind::Coscheduling,
                    name: spec.name.clone(),
                    replica: String::new(),
                    size: None,
                })
            }),
            consumes: (spec.kind == WorkloadKind::ProvisioningRequest).then(|| spec.name.clone()),
            ..PodShape::default()
        };
        Self { spec, shape: Arc::new(shape), replicas: 0, made: 0 }
    }

    pub fn replicas_made(&self) -> u64 {
        if self.spec.daemon_set { 0 } else { self.made.into() }
    }

    /// Also true of a pod that has been released for a surge.
    fn has_made(&self, pod: &Pod) -> bool {
        Arc::ptr_eq(&self.shape, &pod.shape)
            || (pod.shape.eviction.release.is_some() && pod.shape.owner == self.shape.owner)
    }

    fn owns(&self, pod: &Pod) -> bool {
        Arc::ptr_eq(&self.shape, &pod.shape) && pod.deletion_timestamp.is_none()
    }
}

impl World<'_> {
    pub fn declare_workloads(&mut self) {
        self.objects.devices = devices::declare(self.scenario);
        for workload in &self.workloads {
            let shape = workload.shape.clone();
            self.objects.controllers.extend(shape.owner.clone().map(|owner| Controller {
                namespace: NAMESPACE.into(),
                owner,
                replicas: None,
                deployment: Some(workload.spec.name.clone()),
            }));
            self.objects.deployments.push(Deployment {
                namespace: NAMESPACE.into(),
                name: workload.spec.name.clone(),
                strategy: if workload.spec.recreate {
                    Strategy::Recreate
                } else {
                    Strategy::Surges
                },
                ..Deployment::default()
            });
            if workload.spec.daemon_set {
                self.objects.daemon_sets.push(Pod {
                    name: workload.spec.name.clone(),
                    shape,
                    ..Pod::default()
                });
            }
        }
    }

    pub fn run_pods(&mut self) {
        let (now, nodes) = (self.now, &self.nodes);
        self.objects.pods.retain(|pod| match pod.node().map(|name| nodes.get(name)) {
            None => pod.deletion_timestamp.is_none(),
            Some(None) => false,
            // A dead kubelet never reports that its pods have stopped.
            Some(Some(node)) => {
                pod.deletion_timestamp.is_none_or(|time| now < time)
                    || node.condition != NodeCondition::Ready
            }
        });
        for w in 0..self.workloads.len() {
            self.run_controller(w);
        }
        self.run_drivers();
        self.schedule();
        self.start_pods();
        self.count_budgets();
    }

    pub fn evict(&mut self, target: &PodRef, grace: Span) -> Fallible<()> {
        let missing =
            || Failure::new(FailureKind::NotFound, format!("pod {} is gone", target.id()));
        let pod =
            self.objects.pods.iter_mut().find(|pod| pod.uid == target.uid).ok_or_else(missing)?;
        let Some(workload) = self.workloads.iter().find(|workload| workload.has_made(pod)) else {
            return Ok(());
        };
        if pod.deletion_timestamp.is_some() {
            return Ok(());
        }
        if let Some(budget) =
            self.objects.budgets.iter_mut().find(|budget| budget.name == workload.spec.name)
        {
            if budget.disruptions_allowed < 1 {
                return Err(Failure::new(
                    FailureKind::BudgetSpent,
                    format!("evicting {} would break the budget {}", target.id(), budget.name),
                ));
            }
            budget.disruptions_allowed -= 1;
        }
        let was_serving = pod.is_serving();
        pod.deletion_timestamp = Some(self.now + grace.min(workload.spec.stop_time));
        if !workload.spec.daemon_set {
            let is_up =
                self.objects.pods.iter().any(|pod| workload.has_made(pod) && pod.is_serving());
            self.meter.evictions += 1;
            self.meter.outages += u64::from(was_serving && !is_up);
        }
        Ok(())
    }

    /// Takes the pod out of its ReplicaSet, or with no `release` puts it back.
    pub fn set_release(&mut self, target: &PodRef, release: Option<&Release>) -> Fallible<()> {
        let missing =
            || Failure::new(FailureKind::NotFound, format!("pod {} is gone", target.id()));
        let pod =
            self.objects.pods.iter_mut().find(|pod| pod.uid == target.uid).ok_or_else(missing)?;
        let workload =
            self.workloads.iter().find(|workload| workload.has_made(pod)).ok_or_else(missing)?;
        pod.shape = workload.shape.clone();
        if let Some(release) = release {
            let shape = Arc::make_mut(&mut pod.shape);
            shape.labels.remove(TEMPLATE_HASH_LABEL);
            shape.eviction.release = Some(Box::new(release.clone()));
        }
        Ok(())
    }

    fn start_pods(&mut self) {
        let bound = self.objects.pods.iter_mut().filter(|pod| pod.node().is_some());
        for pod in bound.filter(|pod| pod.health == PodHealth::NotStarted) {
            let workload = self.workloads.iter().find(|workload| workload.has_made(pod));
            let start_time = workload.map_or(Span::ZERO, |workload| workload.spec.start_time);
            if *self.ready_at.entry(pod.uid.clone()).or_insert(self.now + start_time) <= self.now {
                pod.health = PodHealth::Ready;
                self.ready_at.remove(&pod.uid);
            }
        }
    }

    fn run_controller(&mut self, w: usize) {
        let (elapsed, workload) = (self.elapsed(), &mut self.workloads[w]);
        let placements: Vec<Placement> = if workload.spec.daemon_set {
            let served: BTreeSet<&str> = self
                .objects
                .pods
                .iter()
                .filter(|pod| Arc::ptr_eq(&pod.shape, &workload.shape))
                .filter_map(Pod::node)
                .collect();
            let unserved = self.nodes.values().filter(|node| {
                !served.contains(node.name.as_str())
                    && scheduling::admits(node, &workload.shape.rules).is_ok()
            });
            unserved.map(|node| Placement::Bound(node.name.clone())).collect()
        } else {
            let wanted =
                workload.spec.replicas.range(..=elapsed).next_back().map_or(0, |(_, count)| *count);
            if wanted == 0 && workload.replicas == 0 {
                return;
            }
            let wish = Wish {
                kind: workload.spec.kind,
                name: &workload.spec.name,
                shape: &workload.shape,
                replicas: wanted,
            };
            if std::mem::replace(&mut workload.replicas, wanted) != wanted {
                wish.announce(&mut self.objects.capacity, self.now);
                self.objects.controllers[w].replicas = Some(wanted as i32);
                self.objects.deployments[w].replicas = wanted as i32;
                self.happenings.push(format!(
                    "{} wants {}",
                    workload.spec.name,
                    counted(wanted, "pod")
                ));
            }
            let wanted = wish.admitted(&self.objects.capacity);
            // Pending pods go first, then those that are not ready, then the newest.
            let mut own: Vec<&mut Pod> =
                self.objects.pods.iter_mut().filter(|pod| workload.owns(pod)).collect();
            own.sort_by_key(|pod| (pod.node().is_none(), pod.health != PodHealth::Ready));
            for pod in own.iter_mut().skip(wanted as usize) {
                pod.deletion_timestamp = Some(self.now + workload.spec.stop_time);
            }
            vec![Placement::Unschedulable; (wanted as usize).saturating_sub(own.len())]
        };
        for placement in placements {
            let uid = self.next_serial();
            let workload = &mut self.workloads[w];
            workload.made += 1;
            let name = format!("{}-{}", workload.spec.name, workload.made);
            self.objects.pods.push(Pod {
                name,
                uid,
                created: self.now,
                placement,
                health: if workload.spec.start_time > Span::ZERO {
                    PodHealth::NotStarted
                } else {
                    PodHealth::Ready
                },
                shape: workload.shape.clone(),
                ..Pod::default()
            });
        }
        self.objects.pods.retain(|pod| pod.node().is_some() || pod.deletion_timestamp.is_none());
    }

    fn count_budgets(&mut self) {
        let is_healthy = |pod: &Pod| {
            pod.node()
                .and_then(|name| self.nodes.get(name))
                .is_some_and(|node| node.condition == NodeCondition::Ready)
        };
        let budgets = self.workloads.iter().filter_map(|workload| {
            let wanted = workload.replicas.saturating_sub(workload.spec.max_unavailable?);
            let own = self.objects.pods.iter().filter(|pod| workload.has_made(pod));
            let healthy = own.filter(|pod| pod.is_serving() && is_healthy(pod)).count() as u32;
            let allowed = healthy.saturating_sub(wanted);
            Some(Pdb {
                namespace: NAMESPACE.into(),
                name: workload.spec.name.clone(),
                selector: Some(Selector::from_labels([(
                    APP_LABEL.to_owned(),
                    workload.spec.name.clone(),
                )])),
                disruptions_allowed: i32::try_from(allowed).unwrap_or(i32::MAX),
                unready_pods_are_free: false,
                is_short: healthy < wanted,
            })
        });
        self.objects.budgets = budgets.collect();
    }
}
