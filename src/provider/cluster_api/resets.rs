//! Notices another tool that puts a group's size back, as a GitOps tool does with `spec.replicas`.

use super::groups::Found;
use super::objects::Scalable;
use crate::model::{NodeGroup, Problem, Reason, Span, Timestamp, listed};

/// The API server takes it from our user agent.
const OUR_MANAGER: &str = "autoscale";

/// A tool that applies manifests may take this long to come round.
const SYNCS_WITHIN: Span = Span::minutes(60);

impl Found<'_> {
    pub fn report_resets(&mut self, now: Timestamp) {
        for (group, source) in &self.groups {
            if group.hold.is_none()
                && let Some(other) = other_resizer(group, source.object)
                && let Some(ours) = overturned(group, source.object, now)
            {
                let message = format!(
                    "{other} set the group's size to {} after {ours}; if a tool enforces spec.replicas, take that field out of its manifest",
                    group.target_size
                );
                self.problems.push(Problem::group(&group.id, Reason::OtherOwner, message));
            }
        }
    }
}

/// Who set the present size, if we did not.
fn other_resizer(group: &NodeGroup, object: &Scalable) -> Option<String> {
    let managers = &object.size_managers;
    if managers.is_empty() {
        // We lower the size under an open scale-up only while other machines of it are still to
        // come.
        let request = group.state.valid()?.provisioning.request()?;
        let awaits_machines = group.live().any(|instance| instance.node.is_none());
        return (group.target_size <= request.from && !awaits_machines)
            .then(|| "something".to_owned());
    }
    let is_ours = managers.iter().any(|entry| entry.manager == OUR_MANAGER);
    (!is_ours).then(|| listed(managers.iter().map(|entry| &entry.manager)))
}

/// The resize of ours that no longer holds.
fn overturned(group: &NodeGroup, object: &Scalable, now: Timestamp) -> Option<String> {
    let state = group.state.valid()?;
    if let Some(request) = state.provisioning.request()
        && group.target_size < request.to
    {
        return Some(format!("the scale-up from {} to {}", request.from, request.to));
    }
    let staying = group
        .live()
        .filter(|instance| !state.deletion.requested().contains_key(&instance.id))
        .count();
    // Where the provider picks the victim, a wrong pick leaves the same counts.
    let provider_picks = group.live().any(|instance| instance.anonymous);
    if !state.deletion.requested().is_empty()
        && !provider_picks
        && group.target_size as usize > staying
    {
        return Some(format!("the removal of {}", listed(state.deletion.requested().keys())));
    }
    // A person's one resize is no fight. A manifest that states the size will be applied again.
    let is_applied = object.size_managers.iter().any(|entry| entry.operation == "Apply");
    let resized = state.cooldowns.last_scale_up().max(state.cooldowns.last_deletion())?;
    (is_applied && now - resized < SYNCS_WITHIN).then(|| format!("the resize at {resized}"))
}
