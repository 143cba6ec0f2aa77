//! Takes back the part of a group's size that never arrived, without touching a node that joined.

use super::Recovery;
use super::arrivals::Overdue;
use crate::model::{
    Change, Fact, Instance, InstancePhase, MOST_INSTANCES_PER_CHANGE, Problem, Reason, RemovalMethod, SAFE_TO_EVICT,
    Target, Why, counted, listed,
};
use crate::plan::{backoff, local_storage, recheck};

impl<'a> Recovery<'_, 'a> {
    pub(crate) fn take_back(&mut self, mut overdue: Overdue<'a>) {
        if !self.settings.scale_down_unready_enabled {
            let (kept, rest): (Vec<_>, _) =
                overdue.instances.into_iter().partition(|instance| self.has_joined(instance));
            overdue.instances = rest;
            if !kept.is_empty() {
                let names = listed(kept.iter().map(|instance| &instance.id));
                let message = format!("{names} lost its Node, and --scale-down-unready-enabled=false keeps it");
                let why = Why::new(Reason::UnreadyKept, message).with(Fact::LostNodes(names));
                self.problems.push(why.about(Target::Group(self.view.id().to_owned())));
            }
        }
        overdue.instances.retain(|instance| {
            let volume = self.has_joined(instance).then(|| self.storage.orphan_on(instance)).flatten();
            if let Some(volume) = volume {
                let message = format!(
                    "{} lost its Node, and is kept since the PersistentVolume {volume} may have its data there; annotate the volume {SAFE_TO_EVICT}=true to give that data up",
                    instance.id
                );
                self.problems.push(Problem::group(self.view.id(), Reason::LocalStorage, message));
            }
            volume.is_none()
        });
        let count = overdue.instances.len() as u32 + overdue.unlisted;
        if count == 0 || (overdue.news.is_none() && self.view.shrink_wait.is_some()) {
            return;
        }
        let reason = overdue.news.as_ref().map_or(Reason::InstancesUnregistered, |why| why.reason);
        match self.choose_undo(&overdue) {
            Ok(None) => {}
            Ok(Some(change)) => {
                let cause =
                    overdue.news.map_or_else(|| format!("{} never arrived", counted(count, "node")), |why| why.message);
                let message = match change.instances() {
                    [] => cause,
                    instances => format!("{cause}; deleting {}", listed(instances)),
                };
                let why = Why::new(Reason::Settling, "machines that never arrived are being taken back");
                (self.view.growth_hold, self.view.shrink_wait) = (Some(why.clone()), Some(why));
                self.view.size = change.size_after(self.view.size);
                self.view.change = Some((change, Why::new(reason, message)));
            }
            Err(obstacle) => {
                self.report(
                    Reason::UndoFailed,
                    format!("cannot take back {} that never arrived: {obstacle}", counted(count, "node")),
                );
            }
        }
    }

    fn choose_undo(&self, overdue: &Overdue<'a>) -> Result<Option<Change>, String> {
        let (view, group) = (&self.view, self.view.group);
        if self.is_half_blind {
            return Err("a list could not be read in full".into());
        }
        let removal_backoff = backoff::in_force(view.state.removal_backoff.as_ref(), self.now);
        if let Some(why) = view.shrink_hold.as_ref().or(view.shrink_wait.as_ref()).or(removal_backoff.as_ref()) {
            return Err(why.message.clone());
        }
        if group.could_overshoot() {
            return Err("the provider would pick which machines go, and one is still being deleted".into());
        }
        let lowers_size = group.removal_method == RemovalMethod::MarkAndLower;
        let is_forced = |instance: &Instance| match instance.phase {
            InstancePhase::Failed { .. } => self.settings.force_delete_failed_nodes,
            _ => self.settings.force_delete_unregistered_nodes,
        };
        let floor = if overdue.instances.iter().any(|instance| is_forced(instance)) { 0 } else { group.min };
        let room = group.target_size.saturating_sub(floor);

        // Lowering the size cancels machines that do not exist yet, then those that are being deleted, and
        // only then deletes marked ones.
        let unlisted = if lowers_size { overdue.unlisted.min(room) } else { 0 };
        let room_for_instances = group.target_without(unlisted).saturating_sub(floor);
        let can_reach_instances = !lowers_size || unlisted == group.placeholders();
        let has_nodes = view.counts.registered() > 0 || view.counts.awaited > 0;
        let nameable = overdue.instances.iter().filter(|instance| !(instance.anonymous && has_nodes));
        let nameable: Vec<String> = nameable.take(MOST_INSTANCES_PER_CHANGE).map(|it| it.id.clone()).collect();
        let mut victims = Vec::new();
        if can_reach_instances {
            victims.extend(nameable.iter().take(room_for_instances as usize).cloned());
        }

        if unlisted > 0 || !victims.is_empty() {
            recheck::check_marks(group, &victims, &view.leftover_marks).map_err(|why| why.message)?;
            if group.live().any(|instance| instance.anonymous) {
                let peers = view.members.iter().map(|i| (self.nodes[*i].node, self.nodes[*i].pods.as_slice()));
                recheck::check_peers(group, peers, self.settings).map_err(|why| why.message)?;
                local_storage::check_peers(view.members.iter().map(|i| &self.nodes[*i])).map_err(|why| why.message)?;
            }
            let to = if victims.is_empty() { group.target_size } else { group.target_without(victims.len() as u32) };
            return Ok(Some(Change::Shrink { to: to - unlisted, instances: victims }));
        }
        if overdue.instances.iter().any(|instance| instance.anonymous) {
            return Err("the provider would pick which machines go, and could pick a node that joined; delete them at the provider".into());
        }
        if nameable.is_empty() {
            return Err(match lowers_size {
                true => format!("the group is at its minimum of {}", group.min),
                false => {
                    "the provider lists no machine for them, and lowering the size could take a running one".into()
                }
            });
        }
        // At the minimum a dead machine would hold its slot for good. Each replacement waits out a backoff.
        let may_replace = overdue.news.is_some() || backoff::in_force(view.state.backoff.as_ref(), self.now).is_none();
        Ok((group.target_without(0) <= floor && may_replace).then_some(Change::Replace { instances: nameable }))
    }
}
