//! Changes a group: the intent goes to its ConfigMap first, and then the request to Azure.

use http::Method;
use serde_json::{Value, json};

use super::Azure;
use super::arm::{Call, Rejection, Reply};
use super::compute::Composer;
use super::discovery::Backing;
use super::machines::NodeIndex;
use super::memory::{DeletionRecord, DeletionStage, Doubt, OperationRecord};
use super::objects::{AgentPool, ScaleSet, Vm};
use super::read::Reading;
use super::store::{Record, map_name};
use crate::model::{Change, Format, GroupState, NodeGroup, ScaleUpRequest, listed};
use crate::runtime::failure::{Failure, FailureKind, Fallible};

/// The agent-pool properties that only AKS sets. Sending `nodeImageVersion` would ask for a
/// rollback.
const READ_ONLY: [&str; 6] = [
    "eTag",
    "provisioningState",
    "currentOrchestratorVersion",
    "nodeImageVersion",
    "virtualMachineNodesStatus",
    "status",
];

impl Azure {
    pub(super) async fn carry_out(
        &self,
        group: &NodeGroup,
        change: &Change,
        state: &GroupState,
    ) -> Fallible<String> {
        match change {
            Change::Unmark { .. } => Ok(group.revision.clone()),
            Change::Remember => self.remember(group, state).await,
            Change::Increase { to } => self.scale_up(group, *to, state).await,
            Change::Decrease { instances, .. } | Change::Replace { instances } => {
                self.delete(group, instances, state).await
            }
        }
    }

    async fn remember(&self, group: &NodeGroup, state: &GroupState) -> Fallible<String> {
        let unfilled = self.known(&group.id)?.unfilled_to_store();
        self.store
            .write_state(&map_name(&self.place, &group.id), &group.revision, state, unfilled)
            .await
    }

    async fn store_intent(
        &self,
        group: &NodeGroup,
        state: &GroupState,
        sent: Option<ScaleUpRequest>,
    ) -> Fallible<String> {
        let unfilled = self.known(&group.id)?.unfilled_to_store();
        let record =
            Record { revision: group.revision.clone(), text: Some(state.encode()), sent, unfilled };
        self.store.write_group(&map_name(&self.place, &group.id), &record).await
    }

    /// The size is absolute, so one worked out from an old reading could be a scale-in.
    async fn scale_up(&self, group: &NodeGroup, to: u32, state: &GroupState) -> Fallible<String> {
        let nodes = self.nodes.borrow().clone();
        let index = NodeIndex::new(&nodes);
        let fresh = self.read_again(&group.id, &index).await?;
        let current = self.assemble(&fresh, &index).group;
        let floor = fresh.filled_capacity().max(fresh.vms.len() as u32);
        let obstacle = match current.hold.or(current.scale_up_block) {
            Some(why) => Some(why.message()),
            None if current.target_size != group.target_size || to <= floor => {
                Some(format!("the group's size is now {}", current.target_size))
            }
            None => {
                (to > current.max).then(|| format!("the group's maximum is now {}", current.max))
            }
        };
        if let Some(obstacle) = obstacle {
            return Err(Failure::new(
                FailureKind::Conflict,
                format!("did not scale up {}: {obstacle}", group.id),
            ));
        }
        let (backing, resource) = (&fresh.source.backing, self.resource(&fresh.source.backing));
        let call = match backing {
            Backing::Set(set) => self.composer(set).set_capacity(to, set.etag.as_deref()).await?,
            Backing::SetPool(pool, _) | Backing::VmPool(pool, _) => Call {
                method: Method::PUT,
                url: resource.on(self.arm.endpoint()),
                if_match: pool.properties.e_tag.clone(),
                body: resized(pool, &fresh, to).to_string().into_bytes(),
            },
        };
        // The intent may be stored even if that write fails, and the request is then never sent.
        if let Some(request) = state.provisioning.request() {
            self.unsent.borrow_mut().insert(group.id.clone(), request);
        }
        let revision = self.store_intent(group, state, state.provisioning.request()).await?;
        let answer =
            self.arm.write(&format!("scale up {} to {to}", group.id), &resource, call).await;
        if let Some(request) = state.provisioning.request() {
            self.note_scale_up(&group.id, request, &answer);
        }
        let Err(Rejection { failure, .. }) = answer else { return Ok(revision) };
        if failure.kind != FailureKind::OutcomeUnknown {
            // Azure created no VM, and the caller may try again only if all is as it was.
            let earlier = Record { revision, ..fresh.record };
            let restored =
                self.store.write_group(&map_name(&self.place, &group.id), &earlier).await;
            if failure.kind == FailureKind::Conflict {
                restored?;
            }
        }
        Err(failure)
    }

    fn note_scale_up(
        &self,
        group: &str,
        request: ScaleUpRequest,
        answer: &Result<Reply, Rejection>,
    ) {
        let (link, doubt) = match answer {
            Ok(reply) => (reply.operation().unwrap_or_default(), None),
            Err(Rejection { failure, error }) if failure.kind == FailureKind::OutcomeUnknown => {
                ("", Some(Doubt { request, error: error.clone() }))
            }
            Err(_) => return,
        };
        self.unsent.borrow_mut().remove(group);
        self.memory
            .set_operation(group, OperationRecord { link: link.to_owned(), at: request.at, doubt });
    }

    /// By name and in one request, so that Azure never picks a victim. The size follows by itself.
    async fn delete(
        &self,
        group: &NodeGroup,
        instances: &[String],
        state: &GroupState,
    ) -> Fallible<String> {
        let reading = self.known(&group.id)?;
        let handles =
            instances.iter().map(|id| handle(&reading, id)).collect::<Fallible<Vec<String>>>()?;
        if handles.is_empty() {
            let message = format!(
                "did not scale down {}: lowering its size could delete a running VM",
                group.id
            );
            return Err(Failure::new(FailureKind::Refused, message));
        }
        let revision = self.store_intent(group, state, None).await?;
        // Nothing is deleted while a scale-up is unseen, and the smaller size must not be taken for
        // that.
        self.memory.forget_doubt(&group.id);
        let (what, resource) =
            (format!("delete {}", listed(instances)), self.resource(&reading.source.backing));
        let answer = match &reading.source.backing {
            Backing::Set(set) => self.delete_instances(&what, set, handles).await,
            Backing::SetPool(..) | Backing::VmPool(..) => {
                let url = resource.clone().child("deleteMachines").on(self.arm.endpoint());
                let body = json!({ "machineNames": handles }).to_string().into_bytes();
                self.arm
                    .write(
                        &what,
                        &resource,
                        Call { method: Method::POST, url, if_match: None, body },
                    )
                    .await
            }
        };
        self.note_deletion(&reading, instances, &answer);
        answer.map(|_| revision).map_err(|rejection| rejection.failure)
    }

    fn note_deletion(&self, reading: &Reading, vms: &[String], answer: &Result<Reply, Rejection>) {
        let stage = match answer {
            Ok(reply) => {
                let earlier = reading.deletion_failure.as_ref();
                let earlier =
                    earlier.filter(|earlier| earlier.vms.iter().any(|vm| vms.contains(vm)));
                DeletionStage::Accepted {
                    link: reply.operation().unwrap_or_default().to_owned(),
                    earlier_error: earlier.map(|earlier| earlier.error.clone()),
                }
            }
            Err(Rejection { failure, error }) => match failure.kind {
                FailureKind::OutcomeUnknown => DeletionStage::Unanswered { error: error.clone() },
                FailureKind::Refused | FailureKind::NotFound => {
                    DeletionStage::Failed { error: error.clone() }
                }
                _ => return,
            },
        };
        self.memory.set_deletion(
            &reading.source.id,
            Some(DeletionRecord { vms: vms.to_vec(), at: self.now(), stage }),
        );
    }

    async fn delete_instances(
        &self,
        what: &str,
        set: &ScaleSet,
        ids: Vec<String>,
    ) -> Result<Reply, Rejection> {
        let send = async |is_forced| {
            let call = self.composer(set).delete_instances(ids.clone(), is_forced).await?;
            self.arm.write(what, &self.place.scale_sets().child(&set.name), call).await
        };
        match send(self.force_delete).await {
            // Dedicated hosts and isolated sizes refuse force.
            Err(Rejection {
                failure: Failure { kind: FailureKind::Refused, code, .. }, ..
            }) if self.force_delete && code == "OperationNotAllowed" => send(false).await,
            result => result,
        }
    }

    fn composer(&self, set: &ScaleSet) -> Composer {
        Composer::new(self.arm.endpoint(), &self.place, &set.name)
    }
}

/// What the delete request calls a VM.
pub(super) fn handle(reading: &Reading, name: &str) -> Fallible<String> {
    let of = |vm: &Vm| match &reading.source.backing {
        Backing::Set(set) if !set.is_flexible() => vm.instance_id.clone(),
        Backing::SetPool(_, set) => machine_name(vm, set),
        Backing::Set(_) | Backing::VmPool(..) => Some(vm.name.clone()),
    };
    // To Azure, `*` is every instance.
    let is_one_vm = |handle: &String| !handle.is_empty() && !handle.contains('*');
    reading.vms.iter().find(|vm| vm.name == name).and_then(of).filter(is_one_vm).ok_or_else(|| {
        Failure::new(
            FailureKind::Refused,
            format!("did not delete {name}: Azure lists no id to delete it by"),
        )
    })
}

/// AKS calls a machine by its computer name in lower case: the set's prefix, and the instance id in
/// base 36.
fn machine_name(vm: &Vm, set: &ScaleSet) -> Option<String> {
    let stated = &vm.properties.os_profile.computer_name;
    if !stated.is_empty() {
        return Some(stated.to_lowercase());
    }
    let prefix = &set.properties.virtual_machine_profile.os_profile.computer_name_prefix;
    let id: u32 = vm.instance_id.as_ref()?.parse().ok()?;
    let digits = (0..6).rev().filter_map(|place| char::from_digit(id / 36u32.pow(place) % 36, 36));
    (!prefix.is_empty()).then(|| prefix.to_lowercase().chars().chain(digits).collect())
}

/// The whole pool as it was read, with this group's count changed.
fn resized(pool: &AgentPool, reading: &Reading, count: u32) -> Value {
    let mut properties = pool.all_properties.as_object().cloned().unwrap_or_default();
    properties.retain(|key, _| !READ_ONLY.contains(&key.as_str()));
    if !pool.has_own_vms() {
        properties.insert("count".into(), count.into());
        return json!({ "properties": properties });
    }
    // AKS refuses the scale-set fields next to a VirtualMachines profile.
    properties.retain(|key, _| key != "count" && key != "vmSize");
    let scales = properties
        .get_mut("virtualMachinesProfile")
        .and_then(|all| all.pointer_mut("/scale/manual"));
    for (scale, size) in
        scales.and_then(Value::as_array_mut).into_iter().flatten().zip(&reading.sizes)
    {
        // AKS acts on every count, so one that is out of date would create or delete VMs of another
        // size.
        let is_own = size.size.eq_ignore_ascii_case(reading.source.backing.vm_size());
        scale["count"] = if is_own { count } else { size.listed() }.into();
    }
    json!({ "properties": properties })
}
