//! How many pods each CapacityBuffer stands for.

use super::PodMaker;
use crate::model::{
    ACTIVE_CAPACITY, BufferSource, BufferStatus, CapacityBuffer, CapacityCause, PODS, Pod,
    ResourceQuota, Why, pods_within,
};
use crate::plan::state::ClusterState;

pub struct BufferState<'a> {
    pub buffer: &'a CapacityBuffer,
    /// What its status is to say, or why it cannot be provisioned.
    pub status: Result<BufferStatus, Why>,
    /// The ResourceQuota that has lowered its count.
    pub limited_by: Option<String>,
    /// Fewer than its count where no cluster of this size could hold that many.
    pub pods: Vec<Pod>,
}

/// The oldest has the first claim on its namespace's quota.
pub(super) fn resolve<'a>(state: &ClusterState<'a>, maker: &mut PodMaker) -> Vec<BufferState<'a>> {
    let (settings, objects) = (state.settings, &state.snapshot.workloads.capacity);
    let is_on = settings.capacity_buffer_controller_enabled
        || settings.capacity_buffer_pod_injection_enabled;
    // Another strategy is some other controller's.
    let ours = objects.buffers.iter().filter(|buffer| is_on && buffer.strategy == ACTIVE_CAPACITY);
    let mut buffers: Vec<&CapacityBuffer> = ours.collect();
    buffers.sort_by_key(|it| (it.object.created, &it.object.namespace, &it.object.name));
    let mut quotas = objects.quotas.clone();
    let resolve = |buffer: &'a CapacityBuffer| {
        let mut limited_by = None;
        let counted = if settings.capacity_buffer_controller_enabled {
            from_spec(buffer, &mut quotas, &mut limited_by)
        } else {
            from_status(buffer)
        };
        let counted = counted.map_err(|fault| Why::from(CapacityCause::Invalid(fault)));
        let mut pods = Vec::new();
        if let Ok((pod, status)) = &counted
            && settings.capacity_buffer_pod_injection_enabled
        {
            let count =
                status.replicas.unwrap_or(0).min(maker.most_like(pod).max(1)).min(maker.left);
            pods = maker.make(&buffer.object, "buffer", pod, count.max(0)).unwrap_or_default();
        }
        BufferState { buffer, status: counted.map(|(_, status)| status), limited_by, pods }
    };
    buffers.into_iter().map(resolve).collect()
}

fn from_status(buffer: &CapacityBuffer) -> Result<(&Pod, BufferStatus), String> {
    match (&buffer.pod_of_status, buffer.object.holds("ReadyForProvisioning")) {
        (Some(pod), Some(_)) => Ok((pod, buffer.status.clone())),
        _ => Err(
            "no controller has made the buffer ready; pass --capacity-buffer-controller-enabled"
                .into(),
        ),
    }
}

fn from_spec<'a>(
    buffer: &'a CapacityBuffer,
    quotas: &mut [ResourceQuota],
    limited_by: &mut Option<String>,
) -> Result<(&'a Pod, BufferStatus), String> {
    let (Some(source), None) = (&buffer.source, &buffer.object.fault) else {
        return Err(buffer.object.fault.clone().unwrap_or_default());
    };
    let requests = &source.pod.shape.requests;
    let mut count = count(buffer, source)?;
    let is_own = |quota: &ResourceQuota| quota.namespace == buffer.object.namespace;
    for quota in quotas.iter().filter(|quota| is_own(quota)) {
        if let Some(most) = pods_within(&quota.left, requests).filter(|most| *most < count) {
            (count, *limited_by) = (most, Some(quota.name.clone()));
        }
    }
    for (resource, left) in
        quotas.iter_mut().filter(|quota| is_own(quota)).flat_map(|quota| &mut quota.left)
    {
        *left -= count * if resource == PODS { 1 } else { requests.get(resource) };
    }
    let (template, template_generation) = source.template.clone().unzip();
    let strategy = Some(buffer.strategy.clone());
    Ok((
        &source.pod,
        BufferStatus { replicas: Some(count), template, template_generation, strategy },
    ))
}

/// The larger of `replicas` and `percentage`, as far as `limits` allow.
fn count(buffer: &CapacityBuffer, source: &BufferSource) -> Result<i64, String> {
    if [buffer.replicas, buffer.percentage].into_iter().flatten().any(|number| number < 0) {
        return Err("replicas and percentage must not be negative".into());
    }
    let share = buffer.percentage.zip(source.replicas);
    let share = share
        .map(|(percentage, replicas)| percentage.saturating_mul(replicas).saturating_add(99) / 100);
    let allowed = pods_within(&buffer.limits, &source.pod.shape.requests);
    let count = [buffer.replicas.max(share), allowed].into_iter().flatten().min();
    let count = count.ok_or("set replicas, a percentage of a scalableRef, or limits on a resource that the pod requests")?;
    Ok(count.clamp(0, i32::MAX.into()))
}
