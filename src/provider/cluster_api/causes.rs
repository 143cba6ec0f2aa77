//! Finds out why machines are not created.

use super::ClusterApi;
use super::conditions::{self, ProviderError};
use super::groups::{Found, Source};
use super::objects::Scalable;
use super::read::concurrently;
use crate::model::{CloudError, Instance, InstancePhase, NodeGroup, Problem, Reason, counted};

/// How many of a group's infrastructure machines one pass reads for the cause of an error.
const MOST_READS: usize = 4;

pub(super) fn record(instance: &mut Instance, ProviderError { error, is_shortage }: ProviderError) {
    if is_shortage {
        instance.phase = InstancePhase::Failed { code: error.code, message: error.message };
        instance.provisioning_error = None;
    } else {
        instance.provisioning_error = Some(error);
    }
}

/// A replica with no Machine has its error on the MachinePool or the MachineSet.
pub(super) fn explain_placeholders(
    group: &mut NodeGroup,
    object: &Scalable,
    sets: &[&Scalable],
) -> Option<Problem> {
    let missing = group.target_size.saturating_sub(group.instances.len() as u32);
    if missing == 0 {
        return None;
    }
    let scaling_up = sets.iter().filter(|set| set.spec.replicas.unwrap_or(0) > set.status.replicas);
    let reported =
        object.status.conditions().chain(scaling_up.flat_map(|set| set.status.conditions()));
    let ProviderError { error, is_shortage } = conditions::mirrored_error(reported)?;
    let is_asked_for =
        group.state.valid().is_some_and(|state| state.provisioning.request().is_some());
    if is_shortage && is_asked_for {
        group.scale_up_failure = Some(error);
        return None;
    }
    let message = format!(
        "{} cannot be made: {}: {}",
        counted(missing, "machine"),
        error.code,
        error.message
    );
    Some(Problem::group(&group.id, Reason::ProvisioningError, message))
}

impl ClusterApi {
    pub(super) async fn add_causes(&self, found: &mut Found<'_>) {
        concurrently(
            found.groups.iter_mut().map(|(group, source)| self.add_causes_to(group, source)),
        )
        .await;
    }

    /// Machines of one group that show the same error are taken to share its cause, so one read
    /// serves them all.
    async fn add_causes_to(&self, group: &mut NodeGroup, source: &Source<'_>) {
        let mut samples: Vec<(CloudError, usize)> = Vec::new();
        for (position, instance) in group.instances.iter().enumerate() {
            if let Some(error) = &instance.provisioning_error
                && !conditions::names_a_cause(error)
                && samples.len() < MOST_READS
                && samples.iter().all(|(known, _)| known != error)
            {
                samples.push((error.clone(), position));
            }
        }
        for (summary, position) in samples {
            let machine = source.machines[position];
            let read = self
                .read_infrastructure(&machine.metadata.namespace, &machine.spec.infrastructure_ref)
                .await;
            // Without the read, the summary still shows that there is an error.
            let Ok(infrastructure) = read else { continue };
            let Some(cause) = conditions::error_among(infrastructure.status.conditions.iter())
            else {
                continue;
            };
            for instance in &mut group.instances {
                if instance.provisioning_error.as_ref() == Some(&summary) {
                    record(instance, cause.clone());
                }
            }
        }
    }
}
