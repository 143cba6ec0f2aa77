//! Hands drained nodes to the provider, one write for each group.

use super::drains::{Progress, Stage};
use super::groups::{WriteError, WriteOutcome, check_unchanged};
use super::{ATTEMPTS, Applied, Applier, Outcome, PlannedAction, concurrently};
use crate::kube::Freshness;
use crate::model::{
    Change, InstancePhase, Node, NodeGroup, PastDrain, Pod, Problem, Reason, RemovalPhase,
    Timestamp,
};
use crate::plan::{NodeRemoval, validation};
use crate::runtime::failure::FailureKind;

impl Applier<'_> {
    pub(super) async fn remove_drained(
        &self,
        planned: &NodeGroup,
        removal: &NodeRemoval,
        all: &mut [Progress<'_>],
    ) -> Applied {
        let mut batch: Vec<&mut Progress> = all
            .iter_mut()
            .filter(|progress| progress.stage == Stage::Drained && progress.is_to_go)
            .collect();
        let result = self.remove_batch(planned, removal, &mut batch).await;
        let mut removal = removal.clone();
        if result.is_ok() {
            removal.retain(|node| batch.iter().any(|progress| progress.drain.node == *node));
        }
        PlannedAction::Removal(Box::new(removal)).ended(result)
    }

    /// Removes the nodes in one write. Those that may not go after all are dropped from `batch`.
    async fn remove_batch(
        &self,
        planned: &NodeGroup,
        removal: &NodeRemoval,
        batch: &mut Vec<&mut Progress<'_>>,
    ) -> Result<(), WriteError> {
        let nodes = &self.snapshot.nodes;
        self.hold_back_delayed(batch).await;
        let mut attempt = 0;
        while !batch.is_empty() {
            attempt += 1;
            let group = self.env.provider.refresh(&removal.group, nodes).await?;
            self.drop_non_members(&group, batch).await;
            self.check_removal(planned, &group, batch).await?;
            self.drop_stopped_by_levers(batch).await?;
            if attempt == 1 {
                self.announce_deletion(batch).await;
            }
            if batch.is_empty() {
                break;
            }
            let change = check_change(planned, &group, batch)?;
            let now = self.env.clock.now();
            let stored = group.state.valid().cloned().unwrap_or_default();
            let mut state = stored.recording(&change, &group, now);
            state.cooldowns.deleted_nodes(now);
            if let Some(drain) =
                PastDrain::of(batch.iter().filter_map(|progress| progress.node.removal()), now)
            {
                state.anti_flapping.drained(drain);
            }
            if let Some(node) = &removal.last_node {
                state.template_cache.remember(node.clone());
            }
            let failure = match self.write(group.clone(), &change, &state).await {
                Ok(()) => return Ok(()),
                Err(failure) if failure.kind == FailureKind::Conflict && attempt < ATTEMPTS => {
                    continue;
                }
                Err(failure) => failure,
            };
            let is_throttled = failure.kind == FailureKind::Throttled;
            let mut fallback = stored;
            if !is_throttled {
                fallback.cooldowns.scale_down_failed(now);
            }
            match self.recover_from(&failure, &group, &change, &state, &fallback, nodes).await {
                WriteOutcome::Landed => return Ok(()),
                // The nodes stay drained for a later pass.
                WriteOutcome::Void if is_throttled => {}
                WriteOutcome::Void => {
                    for progress in batch {
                        self.call_off(
                            progress,
                            Outcome::Skipped("the node could not be removed".into()),
                        )
                        .await;
                    }
                }
                WriteOutcome::Unknown => {}
            }
            return Err(failure.into());
        }
        Err(WriteError::Stale("no node is drained and ready to be deleted in this pass".into()))
    }

    /// The annotation that still holds the node's deletion, and until when it may.
    pub(super) fn deletion_delay<'n>(
        &self,
        node: &'n Node,
        now: Timestamp,
    ) -> Option<(&'n str, Timestamp)> {
        let annotation = node.deletion_delayed_by.as_deref()?;
        let removal = node.removal()?;
        let since = if removal.phase == RemovalPhase::Delayed { removal.progress_at } else { now };
        let until = since + self.env.settings.node_deletion_delay_timeout;
        (now < until).then_some((annotation, until))
    }

    async fn hold_back_delayed(&self, batch: &mut Vec<&mut Progress<'_>>) {
        let now = self.env.clock.now();
        for progress in batch.iter_mut() {
            let Some((annotation, until)) = self.deletion_delay(&progress.node, now) else {
                continue;
            };
            let waiting = format!(
                "the node is drained; the annotation {annotation} delays its deletion for at most {} more",
                until - now
            );
            let mut marks = progress.node.marks();
            if let Some(removal) = &mut marks.state.removal
                && removal.phase != RemovalPhase::Delayed
            {
                removal.phase = RemovalPhase::Delayed;
                removal.progress_at = now;
            }
            match self.set_marks(&progress.node, &marks, |_| Ok(())).await {
                Ok(_) => progress.stage = Stage::Over(Outcome::InProgress(waiting)),
                Err(error) => progress.stop(error),
            }
        }
        batch.retain(|progress| progress.stage == Stage::Drained);
    }

    /// Drops the nodes that the group no longer lists: lowering its size for one of them would
    /// remove another.
    async fn drop_non_members(&self, group: &NodeGroup, batch: &mut Vec<&mut Progress<'_>>) {
        for progress in batch.iter_mut() {
            let name = &progress.drain.node;
            match group.instance_of(name) {
                Some(instance) if instance.phase == InstancePhase::Deleting => {
                    progress.stage = Stage::Over(Outcome::Skipped(
                        "the node's machine is already being deleted".into(),
                    ));
                }
                Some(_) => {}
                None => {
                    let message = format!("{} no longer has a machine for this node", group.id);
                    self.problems.borrow_mut().push(Problem::node(
                        name,
                        Reason::MachineMissing,
                        &message,
                    ));
                    self.call_off(progress, Outcome::Skipped(message)).await;
                }
            }
        }
        batch.retain(|progress| progress.stage == Stage::Drained);
    }

    async fn drop_stopped_by_levers(
        &self,
        batch: &mut Vec<&mut Progress<'_>>,
    ) -> Result<(), WriteError> {
        let levers = self.read_levers().await?;
        for progress in batch.iter_mut() {
            if let Err(why) = self.check_drain_levers(&levers, progress.drain, &progress.node) {
                self.call_off(progress, Outcome::Skipped(why.message())).await;
            }
        }
        batch.retain(|progress| progress.stage == Stage::Drained);
        Ok(())
    }

    async fn check_removal(
        &self,
        planned: &NodeGroup,
        group: &NodeGroup,
        batch: &[&mut Progress<'_>],
    ) -> Result<(), WriteError> {
        check_change(planned, group, batch)?;
        if !batch.iter().any(|progress| {
            group.instance_of(&progress.drain.node).is_some_and(|instance| instance.anonymous)
        }) {
            return Ok(());
        }
        let names: Vec<&str> =
            group.live().filter_map(|instance| instance.node.as_deref()).collect();
        let (nodes, pods) = futures::try_join!(
            self.env.cluster.nodes(),
            self.env.cluster.pods_on(&names, Freshness::Consistent)
        )?;
        let members = nodes.iter().filter(|node| names.contains(&node.name.as_str()));
        let peers: Vec<(&Node, Vec<&Pod>)> = members
            .map(|node| (node, pods.iter().filter(|pod| pod.node() == Some(&node.name)).collect()))
            .collect();
        if peers.len() < names.len() {
            return Err(WriteError::Stale(
                "one of the group's nodes vanished after the plan was made".into(),
            ));
        }
        let peers = peers.iter().map(|(node, pods)| (*node, pods.as_slice()));
        validation::check_peers(group, peers, self.env.settings)
            .map_err(|why| WriteError::Stale(why.message()))
    }

    /// Records on each node that its machine may vanish from now on. The write is conditional, so
    /// it also proves that nobody has protected or untainted the node since it was last read.
    async fn announce_deletion(&self, batch: &mut Vec<&mut Progress<'_>>) {
        let (now, settings) = (self.env.clock.now(), self.env.settings);
        concurrently(batch.iter_mut(), async |progress| {
            let mut marks = progress.node.marks();
            if let Some(removal) = &mut marks.state.removal {
                removal.phase = RemovalPhase::Deleting;
                removal.progress_at = now;
            }
            let check = |node: &Node| {
                validation::check_drain(progress.drain, node, &[], &self.rules, now, settings)
            };
            match self.set_marks(&progress.node, &marks, check).await {
                Ok(node) => {
                    progress.node = node;
                    self.evict_daemons(progress).await;
                }
                Err(WriteError::Stale(what_moved)) => {
                    self.call_off(progress, Outcome::Skipped(what_moved)).await
                }
                Err(error) => progress.stop(error),
            }
        })
        .await;
        batch.retain(|progress| progress.stage == Stage::Drained);
    }
}

/// The write that removes exactly these nodes from the group as it is now.
fn check_change(
    planned: &NodeGroup,
    group: &NodeGroup,
    batch: &[&mut Progress],
) -> Result<Change, WriteError> {
    check_unchanged(planned, group).map_err(WriteError::Stale)?;
    let instances: Vec<String> = batch
        .iter()
        .filter_map(|progress| Some(group.instance_of(&progress.drain.node)?.id.clone()))
        .collect();
    let checked = group
        .scale_down_block
        .clone()
        .or(group.deletion_wait.clone())
        .map_or(Ok(()), Err)
        .and(validation::check_settled(group))
        .and(validation::check_marks(group, &instances, &[]));
    checked.map_err(|why| WriteError::Stale(why.message()))?;
    let taken: u32 =
        instances.iter().map(|id| validation::room_taken(group, group.instance(id))).sum();
    if taken > validation::nodes_above_minimum(group) {
        return Err(WriteError::Stale(format!(
            "the group would fall below its minimum of {}",
            group.min
        )));
    }
    Ok(Change::Decrease { to: group.target_without(instances.len() as u32), instances })
}
