//! Removes the part of a group's size that never arrived, without touching a node that joined.

use super::Recovery;
use super::machine::{Machine, names};
use super::scale_ups::LongUnregistered;
use crate::model::{
    Change, MOST_INSTANCES_PER_CHANGE, NodeCause, RecoveryCause, UndoObstacle, Why,
};
use crate::plan::state::{check_peer_storage, is_ready};
use crate::plan::validation;

impl<'a> Recovery<'_, 'a> {
    pub(super) fn remove_unregistered(&mut self, mut overdue: LongUnregistered<'a>) {
        self.spare_lost_machines(&mut overdue.machines);
        self.spare_machines_with_data(&mut overdue.machines);
        let nodes = overdue.machines.len() as u32 + overdue.placeholders;
        let must_wait = overdue.failure.is_none() && self.status.deletion_waits.first().is_some();
        if nodes > 0 && !must_wait {
            match self.choose_change(&overdue) {
                Ok(None) => {}
                Ok(Some(change)) => {
                    let machines = change.instances().to_vec();
                    let why = RecoveryCause::RemoveUnregistered {
                        failure: overdue.failure,
                        nodes,
                        machines,
                    };
                    self.status.undo = Some((change, why.into()));
                    self.status.scale_up_blocks.add_first(RecoveryCause::RemovingUnregistered);
                    self.status.deletion_waits.add_first(RecoveryCause::RemovingUnregistered);
                }
                Err(obstacle) => {
                    self.report(RecoveryCause::CannotRemoveUnregistered { nodes, obstacle })
                }
            }
        }
        if self.status.size() >= self.status.group.min
            && self.status.stored.state.deletion.requested().is_empty()
        {
            self.status.stored.state.provisioning.reached_minimum();
        }
    }

    fn spare_lost_machines(&mut self, machines: &mut Vec<Machine>) {
        if self.status.settings.removes_unready && !self.overrides.spare_lost_machines {
            return;
        }
        let record = &self.status.stored.state.unregistered;
        let lost: Vec<Machine> =
            machines.extract_if(.., |machine| machine.has_lost_its_node(record)).collect();
        if lost.is_empty() {
            return;
        }
        if self.overrides.spare_lost_machines {
            self.report(RecoveryCause::LostNodesSpared { machines: names(&lost) });
        } else {
            self.report(RecoveryCause::LostNodesKept { machines: names(&lost) });
        }
    }

    fn spare_machines_with_data(&mut self, machines: &mut Vec<Machine>) {
        for machine in std::mem::take(machines) {
            if machine.has_lost_its_node(&self.status.stored.state.unregistered)
                && let Some(volume) = self.storage.orphan_on(machine.instance)
            {
                self.report(RecoveryCause::LostNodeHasVolume {
                    machine: machine.id().to_owned(),
                    volume: volume.to_owned(),
                });
            } else {
                machines.push(machine);
            }
        }
    }

    fn choose_change(
        &self,
        overdue: &LongUnregistered<'a>,
    ) -> Result<Option<Change>, UndoObstacle> {
        self.check_may_remove()?;
        let (status, group) = (&self.status, self.status.group);
        let is_forced = |machine: &Machine| {
            if machine.has_failed() {
                self.settings.force_delete_failed_nodes
            } else {
                self.settings.force_delete_unregistered_nodes
            }
        };
        let floor = if overdue.machines.iter().any(is_forced) { 0 } else { group.min };

        // Lowering the size cancels placeholders, then machines that are being deleted, and only
        // then deletes marked ones.
        let cancels_placeholders = group.capabilities().cancels_placeholders;
        let mut placeholders = 0;
        if cancels_placeholders {
            placeholders = overdue.placeholders.min(group.target_size.saturating_sub(floor));
        }
        let has_nodes = status.counts.registered() > 0 || status.counts.awaited > 0;
        let nameable =
            overdue.machines.iter().filter(|machine| !(machine.instance.anonymous && has_nodes));
        let nameable: Vec<String> = nameable
            .take(MOST_INSTANCES_PER_CHANGE)
            .map(|machine| machine.id().to_owned())
            .collect();
        let mut victims = Vec::new();
        if !cancels_placeholders || placeholders == group.placeholders() {
            let room = group.target_without(placeholders).saturating_sub(floor);
            victims.extend(nameable.iter().take(room as usize).cloned());
        }

        if placeholders > 0 || !victims.is_empty() {
            self.check_no_other_victim(&victims).map_err(UndoObstacle::Blocked)?;
            let size = if victims.is_empty() {
                group.target_size
            } else {
                group.target_without(victims.len() as u32)
            };
            return Ok(Some(Change::Decrease { to: size - placeholders, instances: victims }));
        }
        if overdue.machines.iter().any(|machine| machine.instance.anonymous) {
            return Err(UndoObstacle::CouldPickJoinedNode);
        }
        if nameable.is_empty() {
            return Err(if cancels_placeholders {
                UndoObstacle::AtMinimum(group.min)
            } else {
                UndoObstacle::NoMachineToDelete
            });
        }
        // At the minimum a dead machine would hold its place for good. Each replacement waits out a
        // backoff.
        let is_backed_off = status
            .stored
            .state
            .provisioning
            .backoff()
            .is_some_and(|backoff| self.now < backoff.until());
        let may_replace =
            (overdue.failure.is_some() || !is_backed_off) && !status.is_scale_up_paused;
        Ok((group.target_without(0) <= floor && may_replace)
            .then_some(Change::Replace { instances: nameable }))
    }

    fn check_may_remove(&self) -> Result<(), UndoObstacle> {
        if !self.snapshot.workloads.gaps.is_empty() {
            return Err(UndoObstacle::IncompleteView);
        }
        let backoff = self
            .status
            .stored
            .state
            .deletion
            .backoff()
            .and_then(|backoff| backoff.in_force(self.now));
        if let Some(why) = self
            .status
            .scale_down_blocks
            .first()
            .or(self.status.deletion_waits.first())
            .or(backoff.as_ref())
        {
            return Err(UndoObstacle::Blocked(why.clone()));
        }
        if self.status.group.could_overshoot() {
            return Err(UndoObstacle::StillDeleting);
        }
        Ok(())
    }

    fn check_no_other_victim(&self, victims: &[String]) -> Result<(), Why> {
        let group = self.status.group;
        validation::check_marks(group, victims, &self.status.leftover_marks)?;
        if !group.live().any(|instance| instance.anonymous) {
            return Ok(());
        }
        validation::check_peers(
            group,
            self.members().map(|peer| (peer.node, peer.pods.as_slice())),
            self.settings,
        )?;
        if self.overrides.spare_lost_machines {
            if let Some(peer) = self.members().find(|peer| !is_ready(peer.node, self.settings)) {
                return Err(validation::protected_peer(
                    peer.name(),
                    NodeCause::UnreadySpared.into(),
                ));
            }
            validation::check_no_lost_node(group)?;
        }
        check_peer_storage(self.members())
    }
}
