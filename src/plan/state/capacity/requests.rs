//! How far each ProvisioningRequest has come, by its conditions and its age.
//!
//! ```text
//! open ──▶ booked (Provisioned) ──▶ consumed, or the booking expires (BookingExpired)
//!   └────▶ expired or invalid (Failed)
//! ```

use rustc_hash::FxHashMap;

use super::{MOST_PODS, PodMaker};
use crate::model::{
    ATOMIC_CLASS, CHECK_CAPACITY_CLASS, CapacityCause, Pod, ProvisioningRequest, Span, Timestamp,
    Why,
};
use crate::plan::state::ClusterState;

/// Both as in Cluster Autoscaler.
const BOOKED_FOR: Span = Span::minutes(10);
const LONGEST_WAIT: Span = Span::minutes(7 * 24 * 60);
/// A request and its templates may be applied in either order.
const WAIT_FOR_TEMPLATES: Span = Span::minutes(2);

pub struct RequestState<'a> {
    pub request: &'a ProvisioningRequest,
    pub stage: RequestStage,
    /// Of a booked request, only those that no real pod has taken the place of.
    pub pod_sets: Vec<Vec<Pod>>,
}

pub enum RequestStage {
    Open,
    /// It stays open, and is not simulated in this pass.
    Waiting(Why),
    Booked {
        until: Timestamp,
    },
    /// Each of these ends in this pass.
    Consumed,
    BookingExpired,
    Expired(Why),
    Invalid(Why),
}

pub(super) fn resolve<'a>(state: &ClusterState<'a>, maker: &mut PodMaker) -> Vec<RequestState<'a>> {
    let workloads = &state.snapshot.workloads;
    let is_over = |it: &ProvisioningRequest| {
        ["Failed", "BookingExpired", "CapacityRevoked"]
            .iter()
            .any(|kind| it.object.holds(kind).is_some())
    };
    let mut requests: Vec<&ProvisioningRequest> = workloads
        .capacity
        .requests
        .iter()
        .filter(|it| is_ours(state, it) && !is_over(it))
        .collect();
    requests.sort_by_key(|it| {
        (
            it.object.holds("Provisioned").is_none(),
            it.object.created,
            &it.object.namespace,
            &it.object.name,
        )
    });

    let mut consumers: FxHashMap<(&str, &str), Vec<&Pod>> = FxHashMap::default();
    for pod in workloads.pods.iter().filter(|pod| pod.node().is_some()) {
        if let Some(request) = &pod.shape.consumes {
            consumers.entry((&pod.shape.namespace, request)).or_default().push(pod);
        }
    }
    let resolve = |request: &'a ProvisioningRequest| {
        let object = &request.object;
        let consumers = consumers.get(&(object.namespace.as_str(), object.name.as_str()));
        let counts = unused_counts(request, consumers.map_or(&[], Vec::as_slice));
        let stage = stage(state, request, &counts, maker);
        let mut pod_sets = Vec::new();
        if matches!(stage, RequestStage::Open | RequestStage::Booked { .. }) {
            for (number, (set, count)) in request.pod_sets.iter().zip(counts).enumerate() {
                let Some(pod) = set.pod.as_ref().filter(|_| count > 0) else { continue };
                match maker.make(object, &format!("request-{number}"), pod, count) {
                    Ok(pods) => pod_sets.push(pods),
                    Err(why) if matches!(stage, RequestStage::Open) => {
                        return RequestState {
                            request,
                            stage: RequestStage::Waiting(why),
                            pod_sets: Vec::new(),
                        };
                    }
                    Err(_) => {}
                }
            }
        }
        RequestState { request, stage, pod_sets }
    };
    requests.into_iter().map(resolve).collect()
}

/// Other classes and other instances are some other controller's.
fn is_ours(state: &ClusterState, request: &ProvisioningRequest) -> bool {
    let instance = &state.settings.check_capacity_processor_instance;
    state.settings.enable_provisioning_requests
        && match request.class.as_str() {
            ATOMIC_CLASS => instance.is_none(),
            CHECK_CAPACITY_CLASS => request.processor_instance == *instance,
            _ => false,
        }
}

/// By pod set. A consumer does not name its set, so it counts for one of its size if it can.
fn unused_counts(request: &ProvisioningRequest, consumers: &[&Pod]) -> Vec<i64> {
    let mut counts: Vec<i64> = request.pod_sets.iter().map(|set| set.count).collect();
    for consumer in consumers {
        let is_alike = |set: &usize| {
            request.pod_sets[*set]
                .pod
                .as_ref()
                .is_some_and(|pod| pod.shape.requests == consumer.shape.requests)
        };
        let mut open = (0..counts.len()).filter(|set| counts[*set] > 0);
        if let Some(set) = open.clone().find(is_alike).or(open.next()) {
            counts[set] -= 1;
        }
    }
    counts
}

fn stage(
    state: &ClusterState,
    request: &ProvisioningRequest,
    counts: &[i64],
    maker: &PodMaker,
) -> RequestStage {
    let object = &request.object;
    if let Some(provisioned) = object.holds("Provisioned") {
        let until = provisioned.last_transition_time + BOOKED_FOR;
        return if counts.iter().all(|count| *count <= 0) {
            RequestStage::Consumed
        } else if state.now >= until {
            RequestStage::BookingExpired
        } else {
            RequestStage::Booked { until }
        };
    }
    let invalid = |fault: String| Why::from(CapacityCause::Invalid(fault));
    let valid_for = match check_spec(request) {
        Ok(valid_for) => valid_for,
        Err(fault) => return RequestStage::Invalid(invalid(fault)),
    };
    if state.now >= object.created + valid_for {
        return RequestStage::Expired(
            CapacityCause::Expired { at: object.created + valid_for }.into(),
        );
    }
    let total = counts.iter().fold(0, |sum: i64, count| sum.saturating_add(*count));
    if total > MOST_PODS {
        return RequestStage::Invalid(CapacityCause::TooMany { pods: total }.into());
    }
    let mut sets = Vec::new();
    for set in &request.pod_sets {
        let Some(pod) = &set.pod else {
            let why = invalid(format!("the PodTemplate {} does not exist", set.template));
            let may_come = state.now - object.created < WAIT_FOR_TEMPLATES;
            return if may_come { RequestStage::Waiting(why) } else { RequestStage::Invalid(why) };
        };
        sets.push((pod, set.count));
    }
    maker.check(&sets).map_or_else(RequestStage::Waiting, |()| RequestStage::Open)
}

/// Returns for how long after its creation the request may be provisioned.
fn check_spec(request: &ProvisioningRequest) -> Result<Span, String> {
    if let Some(fault) = &request.object.fault {
        return Err(fault.clone());
    }
    if request.pod_sets.is_empty() || request.pod_sets.iter().any(|set| set.count < 1) {
        return Err("it needs at least one pod set, and each a count of at least 1".into());
    }
    let Some(text) = &request.valid_until_seconds else { return Ok(LONGEST_WAIT) };
    match text.trim().parse::<u32>() {
        Ok(seconds) => Ok(Span::seconds(seconds.into())),
        Err(_) => Err(format!(
            "the parameter ValidUntilSeconds is {text:?}, not a whole number of seconds"
        )),
    }
}
