//! Claims the groups before the first write, and reads the levers again before each step that a
//! pause must stop.

use super::Applier;
use super::groups::WriteError;
use crate::model::{Change, Direction, LeverCause, Levers, Node, Problem, Reason, Target, Why};
use crate::plan::Drain;
use crate::runtime::failure::{Failure, FailureKind, Fallible};

impl Applier<'_> {
    /// Claims the groups that have no owner. One that another installation gets first is left alone.
    pub async fn claim_groups(&self) {
        let known = &self.snapshot.levers.ownership;
        let found = self.snapshot.inventory.groups.iter().map(|group| group.id.as_str());
        let ours: Vec<&str> = found.filter(|id| known.hold(id).is_none()).collect();
        let is_claimed = |id: &&str| known.own.contains(*id) && !known.is_claim_outdated;
        if ours.iter().all(is_claimed) {
            return;
        }
        let ownership = match self.env.levers.claim(&ours).await {
            Ok(ownership) => ownership,
            // The groups stay without an owner, as they were, and the next pass tries again.
            Err(failure) => {
                if !failure.is_forbidden() && !failure.is_cut_off() {
                    let message = format!("the groups are not claimed: {failure}");
                    self.problems
                        .borrow_mut()
                        .push(Problem::cluster(Reason::ActionFailed, message));
                }
                return;
            }
        };
        for id in ours {
            if let Some(why) = ownership.hold(id) {
                self.problems.borrow_mut().push(why.about(Target::Group(id.to_owned())));
                self.lost_groups.borrow_mut().push(id.to_owned());
            }
        }
    }

    pub(super) async fn read_levers(&self) -> Fallible<Levers> {
        Ok(Levers { list: self.env.levers.list().await?, ..Levers::default() })
    }

    /// A failure to read says nothing against the group, so it only skips the change.
    pub(super) async fn check_levers(
        &self,
        group: &str,
        change: &Change,
    ) -> Result<(), WriteError> {
        let direction = match change {
            Change::Remember | Change::Unmark { .. } => return Ok(()),
            Change::Increase { .. } => Direction::Up,
            Change::Decrease { .. } => Direction::Down,
            Change::Replace { .. } => Direction::Both,
        };
        let levers = self.read_levers().await.map_err(|failure| {
            if failure.is_cut_off() {
                WriteError::Failed(Failure::new(FailureKind::NotSent, failure.message))
            } else {
                WriteError::Stale(format!("a pause could not be ruled out: {failure}"))
            }
        })?;
        match levers.pause(group, direction, self.env.clock.now()) {
            Some(why) => Err(WriteError::Stale(why.message())),
            None => Ok(()),
        }
    }

    /// Checks that no lever which was set or lifted since the plan was made ends the drain.
    pub(super) fn check_drain_levers(
        &self,
        levers: &Levers,
        drain: &Drain,
        node: &Node,
    ) -> Result<(), Why> {
        let now = self.env.clock.now();
        if let Some(why) = levers.pause(&drain.group, Direction::Down, now) {
            return Err(why);
        }
        let planned = self.snapshot.levers.minimum(&drain.group, self.snapshot.now);
        if let Some((min, lever)) = levers.minimum(&drain.group, now)
            && planned.is_none_or(|(planned, _)| planned < min)
        {
            return Err(LeverCause::Set(lever.clone()).into());
        }
        let is_requested =
            drain.marks.state.removal.as_ref().is_some_and(|it| it.cause.is_requested());
        if is_requested && levers.removal(node, now).is_none() {
            return Err(LeverCause::RemovalWithdrawn.into());
        }
        Ok(())
    }
}
