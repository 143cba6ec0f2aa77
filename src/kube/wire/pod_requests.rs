//! What a pod asks of a node, by the scheduler's formula.

use super::pod::{Spec, Status};
use super::{Quantities, or_default};
use crate::model::{CPU, Resources, quantity};

messages! {
    pub(super) struct Container {
        name: String = [string, tag = "1"],
        pub ports: Vec<Port> = [message, repeated, tag = "6"],
        #[serde(deserialize_with = "or_default")]
        resources: Requirements = [message, required, tag = "8"],
        restart_policy: String = [string, tag = "24"],
    }

    pub(super) struct Port {
        pub host_port: i32 = [int32, tag = "2"],
        pub container_port: i32 = [int32, tag = "3"],
        pub protocol: String = [string, tag = "4"],
        #[serde(rename = "hostIP")]
        pub host_ip: String = [string, tag = "5"],
    }

    pub(super) struct Requirements {
        limits: Quantities = [btree_map = "string, message", tag = "1"],
        pub requests: Quantities = [btree_map = "string, message", tag = "2"],
    }

    pub(super) struct ContainerStatus {
        name: String = [string, tag = "1"],
        allocated_resources: Quantities = [btree_map = "string, message", tag = "10"],
        resources: Option<Requirements> = [message, optional, tag = "11"],
    }
}

/// Thousandths of each resource. The scheduler rounds a pod's total, not its parts.
#[derive(Default)]
struct Amounts<'a>(Vec<(&'a str, i64)>);

impl<'a> Amounts<'a> {
    fn of(quantities: &'a Quantities) -> Self {
        // A request that cannot be read fits nowhere, rather than everywhere.
        let amount = |text| quantity::parse_thousandths(text).unwrap_or(i64::MAX);
        Self(
            quantities
                .iter()
                .map(|(name, quantity)| (name.as_str(), amount(&quantity.text)))
                .collect(),
        )
    }

    /// `combine` settles the resources that both have.
    fn merge(&mut self, other: &Self, combine: fn(i64, i64) -> i64) {
        for &(name, amount) in &other.0 {
            match self.0.iter_mut().find(|(known, _)| *known == name) {
                Some((_, own)) => *own = combine(*own, amount),
                None => self.0.push((name, amount)),
            }
        }
    }

    fn add(&mut self, other: &Self) {
        self.merge(other, i64::saturating_add);
    }

    fn raise_to(&mut self, other: &Self) {
        self.merge(other, i64::max);
    }

    /// In a template the API server has not yet copied limits to absent requests.
    fn default_to(&mut self, limits: &'a Quantities) {
        self.merge(&Self::of(limits), |request, _| request);
    }

    fn rounded(&self) -> Resources {
        let mut resources = Resources::default();
        for &(name, amount) in &self.0 {
            resources
                .set(name, if name == CPU { amount } else { amount.saturating_add(999) / 1000 });
        }
        resources
    }
}

impl Container {
    pub fn is_sidecar(&self) -> bool {
        self.restart_policy == "Always"
    }

    fn requested(&self) -> Amounts<'_> {
        let mut requested = Amounts::of(&self.resources.requests);
        requested.default_to(&self.resources.limits);
        requested
    }

    /// During an in-place resize a container holds the larger of its old and new size.
    fn held<'a>(
        &'a self,
        statuses: &'a [ContainerStatus],
        resize_is_infeasible: bool,
    ) -> Amounts<'a> {
        let status = statuses.iter().find(|status| status.name == self.name);
        match status.and_then(|status| Some((status, status.resources.as_ref()?))) {
            Some((status, actual)) => during_resize(
                self.requested(),
                actual,
                &status.allocated_resources,
                resize_is_infeasible,
            ),
            None => self.requested(),
        }
    }
}

/// The largest of what is asked for, in use and allocated. A request that can never be granted does
/// not count.
fn during_resize<'a>(
    requested: Amounts<'a>,
    actual: &'a Requirements,
    allocated: &'a Quantities,
    is_infeasible: bool,
) -> Amounts<'a> {
    let mut held = if is_infeasible { Amounts::default() } else { requested };
    held.raise_to(&Amounts::of(&actual.requests));
    held.raise_to(&Amounts::of(allocated));
    held
}

pub(super) fn effective_requests(spec: &Spec, status: &Status) -> Resources {
    let is_infeasible =
        status.condition("PodResizePending").is_some_and(|resize| resize.reason == "Infeasible");
    let (mut sidecars, mut start_up_peak) = (Amounts::default(), Amounts::default());
    for container in &spec.init_containers {
        if container.is_sidecar() {
            sidecars.add(&container.held(&status.init_container_statuses, is_infeasible));
        } else {
            let mut while_it_runs = container.requested();
            while_it_runs.add(&sidecars);
            start_up_peak.raise_to(&while_it_runs);
        }
    }
    let mut total = sidecars;
    for container in &spec.containers {
        total.add(&container.held(&status.container_statuses, is_infeasible));
    }
    total.raise_to(&start_up_peak);
    if let Some(pod_level) = &spec.resources {
        let mut stated = Amounts::of(&pod_level.requests);
        if let Some(actual) = &status.resources {
            stated = during_resize(stated, actual, &status.allocated_resources, is_infeasible);
            // The status also totals resources that only the containers state.
            stated.0.retain(|(name, _)| pod_level.requests.contains_key(*name));
        }
        total.merge(&stated, |_, stated| stated);
        total.default_to(&pod_level.limits);
    }
    total.add(&Amounts::of(&spec.overhead));
    total.rounded()
}
