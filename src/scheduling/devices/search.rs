//! Finds devices for a pod's claims on one node, depth first and in the scheduler's order.

mod conditions;

use super::catalogue::{Alternative, MOST_DEVICES};
use super::failure::{DeviceFailure, Fault};
use super::inventory::{DeviceId, Grant, Inventory};
use super::needs::OpenClaim;
use crate::model::{DeviceCount, DevicePool};
use crate::scheduling::Steps;

/// So many times a device may be tried for one pod on one node.
const MOST_TRIES: u64 = 50_000;

pub(super) struct Search<'s, 'a> {
    pub inventory: &'s Inventory<'a>,
    /// The usable devices that the node reaches.
    pub devices: &'s [DeviceId],
    /// A pool that the node reaches and that gives nothing.
    pub broken_pool: Option<&'a DevicePool>,
    /// Taken, although the inventory does not say so.
    pub earlier: &'s [Grant],
    pub claims: &'s [OpenClaim<'a>],
    pub steps: &'s Steps,
}

pub(super) struct Pick<'s, 'a> {
    /// A position in [`Search::claims`].
    pub claim: usize,
    pub alternative: &'s Alternative<'a>,
    pub grant: Grant,
}

#[derive(Default)]
struct Progress<'s, 'a> {
    picks: Vec<Pick<'s, 'a>>,
    /// The devices whose counters this search has drawn on.
    drawn: Vec<DeviceId>,
    tries: u64,
}

/// The request that is being met.
#[derive(Clone, Copy)]
struct Goal<'s, 'a> {
    claim: usize,
    request: usize,
    alternative: &'s Alternative<'a>,
}

type Outcome<'a> = Result<bool, DeviceFailure<'a>>;

impl<'s, 'a> Search<'s, 'a> {
    pub fn run(&self) -> Result<Vec<Pick<'s, 'a>>, DeviceFailure<'a>> {
        let mut progress = Progress::default();
        let found = self.check_each_request().and_then(|()| self.meet(0, 0, &mut progress));
        self.steps.take(1 + (progress.tries + self.devices.len() as u64) / 4);
        if found? { Ok(progress.picks) } else { Err(self.refusal(0, Fault::UnmetTogether)) }
    }

    /// Spares the search where a request cannot be met even by itself.
    fn check_each_request(&self) -> Result<(), DeviceFailure<'a>> {
        for (position, claim) in self.claims.iter().enumerate() {
            for request in &claim.spec.requests {
                let wants_all = request.iter().any(|it| it.count == DeviceCount::All);
                if let Some(pool) = self.broken_pool.filter(|_| wants_all) {
                    return Err(Fault::BrokenPool(pool).of(claim.name));
                }
                if !request.iter().any(|alternative| self.has_enough(alternative, &[])) {
                    let Alternative { class, count, .. } = request[0];
                    return Err(self.refusal(position, Fault::Unmet { class, count }));
                }
            }
        }
        Ok(())
    }

    fn refusal(&self, claim: usize, fault: Fault<'a>) -> DeviceFailure<'a> {
        self.broken_pool.map_or(fault, Fault::BrokenPool).of(self.claims[claim].name)
    }

    /// A device on which a selector fails counts, so that the search comes to it.
    fn has_enough(&self, alternative: &Alternative<'a>, picks: &[Pick]) -> bool {
        let candidates = self.devices.iter().filter(|&&id| {
            (alternative.exact.admin_access || !self.is_taken(id, picks))
                && self.selects(alternative, id).unwrap_or(true)
                && self.share_for(alternative, id, picks).is_some()
        });
        let needed = alternative.fewest().min(MOST_DEVICES as u64 + 1) as usize;
        candidates.take(needed).count() == needed
    }

    /// Meets this request and all after it.
    fn meet(&self, claim: usize, request: usize, progress: &mut Progress<'s, 'a>) -> Outcome<'a> {
        let Some(open) = self.claims.get(claim) else { return Ok(true) };
        let Some(alternatives) = open.spec.requests.get(request) else {
            return self.meet(claim + 1, 0, progress);
        };
        let room = MOST_DEVICES - progress.picks.iter().filter(|it| it.claim == claim).count();
        for alternative in alternatives {
            let goal = Goal { claim, request, alternative };
            let is_met = match alternative.count {
                DeviceCount::All => self.take_all(goal, room, progress)?,
                _ if alternative.fewest() > room as u64 || self.is_hopeless(goal, progress) => {
                    false
                }
                _ => self.take_some(goal, alternative.fewest() as usize, 0, progress)?,
            };
            if is_met {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// With counters even a failed try can change what follows, so none is skipped.
    fn is_hopeless(&self, goal: Goal<'s, 'a>, progress: &Progress) -> bool {
        goal.alternative.fewest() > 1
            && self.devices.iter().all(|id| self.inventory.pool_of(*id).counters.is_empty())
            && !self.has_enough(goal.alternative, &progress.picks)
    }

    fn take_some(
        &self,
        goal: Goal<'s, 'a>,
        count: usize,
        from: usize,
        progress: &mut Progress<'s, 'a>,
    ) -> Outcome<'a> {
        if count == 0 {
            return self.meet(goal.claim, goal.request + 1, progress);
        }
        for (position, &id) in self.devices.iter().enumerate().skip(from) {
            self.count_try(goal, progress)?;
            if self.is_free_for(goal, id, &progress.picks)
                && self.selects(goal.alternative, id).map_err(|it| self.failure(goal, it))?
                && self.take(goal, id, progress)
            {
                if self.take_some(goal, count - 1, position + 1, progress)? {
                    return Ok(true);
                }
                self.give_back(progress);
            }
        }
        Ok(false)
    }

    fn take_all(
        &self,
        goal: Goal<'s, 'a>,
        room: usize,
        progress: &mut Progress<'s, 'a>,
    ) -> Outcome<'a> {
        let mut all = Vec::new();
        for &id in self.devices {
            self.count_try(goal, progress)?;
            if self.selects(goal.alternative, id).map_err(|it| self.failure(goal, it))?
                && self.share_for(goal.alternative, id, &[]).is_some()
            {
                all.push(id);
            }
        }
        if all.is_empty() || all.len() > room {
            return Ok(false);
        }
        let before = progress.picks.len();
        for &id in &all {
            // The rest are still looked at, as releases differ in which device they come to first.
            if !self.is_free_for(goal, id, &progress.picks) {
                continue;
            }
            if !self.is_tainted_for(goal, id) && !self.meets_constraints(goal, id, &progress.picks)
            {
                return Err(self.failure(goal, Fault::AllBreakConstraint));
            }
            self.take(goal, id, progress);
        }
        if progress.picks.len() == before + all.len()
            && self.meet(goal.claim, goal.request + 1, progress)?
        {
            return Ok(true);
        }
        while progress.picks.len() > before {
            self.give_back(progress);
        }
        Ok(false)
    }

    fn count_try(&self, goal: Goal, progress: &mut Progress) -> Result<(), DeviceFailure<'a>> {
        progress.tries += 1;
        if progress.tries > MOST_TRIES {
            Err(self.failure(goal, Fault::SearchTooLong))
        } else {
            Ok(())
        }
    }

    fn failure(&self, goal: Goal, fault: Fault<'a>) -> DeviceFailure<'a> {
        fault.of(self.claims[goal.claim].name)
    }

    fn take(&self, goal: Goal<'s, 'a>, id: DeviceId, progress: &mut Progress<'s, 'a>) -> bool {
        let (device, alternative) = (self.inventory.devices[id].device, goal.alternative);
        let Some(share) = self.share_for(alternative, id, &progress.picks) else { return false };
        let is_shared_already = device.allow_multiple_allocations
            && (self.inventory.devices[id].shares > 0
                || self.grants(&progress.picks).any(|grant| grant.device == id));
        if !device.consumes_counters.is_empty() && !is_shared_already {
            progress.tries += self.inventory.pool_of(id).devices.len() as u64 / 8;
            if !self.has_counters_for(id, &progress.drawn) {
                return false;
            }
            // The scheduler keeps these drawn even if a taint or a constraint then refuses the
            // device. To do better would be to count on a place that it does not find.
            progress.drawn.push(id);
        }
        if self.is_tainted_for(goal, id) || !self.meets_constraints(goal, id, &progress.picks) {
            return false;
        }
        let grant = Grant { device: id, share: device.allow_multiple_allocations.then_some(share) };
        progress.picks.push(Pick { claim: goal.claim, alternative, grant });
        true
    }

    fn give_back(&self, progress: &mut Progress) {
        if let Some(Pick { grant: Grant { device, share: None }, .. }) = progress.picks.pop()
            && let Some(position) = progress.drawn.iter().rposition(|id| *id == device)
        {
            progress.drawn.swap_remove(position);
        }
    }
}
