//! People who pause groups, raise minimums and ask for nodes to go, and what must hold then.

use async_trait::async_trait;
use autoscale::kube::levers::LeverSource;
use autoscale::model::{
    DELETION_TAINT, Direction, Lever, LeverKind, LeverList, Move, Ownership, PassRecord, Span,
    Stored, Timestamp,
};
use autoscale::runtime::failure::Fallible;
use fastrand::Rng;

use super::invariants::{Rule, Verdict, Violation, require};
use super::requests::Requests;
use super::setup::{one_in, pick};
use super::world::{Kind, Machine, World, tell};
use super::writes::Write;

const EVERY: u64 = 5;

#[derive(Default)]
pub struct Levers {
    /// Of its own, and only while a seed with levers is in its storm.
    rng: Option<Rng>,
    /// Each one that was ever set, with the step at which it was. Lifting one moves its end.
    all: Vec<(u64, Lever)>,
}

impl World {
    pub fn draw_levers(&mut self, seed: u64) {
        self.levers.rng = (seed % EVERY == 2).then(|| Rng::with_seed(seed.rotate_left(32)));
    }

    pub fn use_levers(&mut self) {
        let Some(mut rng) = self.levers.rng.take() else { return };
        if one_in(&mut rng, 4) {
            self.set_lever(&mut rng);
        }
        if one_in(&mut rng, 30) {
            let (now, began) = (self.now, self.pass.began);
            let older =
                self.levers.all.iter_mut().filter(|(_, it)| it.set_at < began && now < it.until);
            if let Some((_, lever)) = rng.choice(older.collect::<Vec<_>>()) {
                lever.until = now;
                let kind = lever.kind.clone();
                tell!(self, "lifted: {kind:?}");
            }
        }
        self.levers.rng = Some(rng);
    }

    pub fn lift_all_levers(&mut self) {
        self.levers.rng = None;
        for (_, lever) in &mut self.levers.all {
            lever.until = lever.until.min(self.now);
        }
    }

    fn set_lever(&mut self, rng: &mut Rng) {
        let group = self.groups[rng.usize(..self.groups.len())].name.clone();
        let is_between_passes = !self.pass.is_running && !self.pass.is_waiting;
        let (event, kind) = match rng.u32(..6) {
            0 => {
                let direction = pick(rng, &[Direction::Up, Direction::Down, Direction::Both]);
                (
                    "paused",
                    LeverKind::Pause { group: (!one_in(rng, 4)).then_some(group), direction },
                )
            }
            1 if is_between_passes => {
                ("minimum raised", LeverKind::Minimum { group, nodes: rng.u32(1..=6) })
            }
            // A request outranks the keeping of unready nodes, which the judge takes for protection.
            2.. if self.settings.scale_down_unready_enabled => {
                // A node with pods may need its room bought first.
                let takes_any = one_in(rng, 4);
                let chosen = self
                    .machines
                    .iter()
                    .filter(|it| takes_any || self.residents(it.id).next().is_some());
                let nodes: Vec<_> = chosen.filter_map(|it| it.node.as_ref()).collect();
                let Some(node) = rng.choice(nodes) else { return };
                (
                    "removal requested",
                    LeverKind::Removal { node: node.name.clone(), uid: node.uid.clone() },
                )
            }
            _ => return,
        };
        let until = self.now + Span::minutes(pick(rng, &[2, 5, 10, 10, 30]));
        tell!(self, "set until {until}: {kind:?}");
        self.count(event, 1);
        let lever = Lever {
            kind,
            by: "someone".into(),
            reason: None,
            set_at: self.now,
            start: None,
            until,
        };
        self.levers.all.push((self.step, lever));
    }

    pub fn requested_minimum(&self, g: usize, time: Timestamp) -> Option<u32> {
        let in_force =
            self.levers.all.iter().filter(|(_, it)| it.set_at <= time && time < it.until);
        let minimums = in_force.filter_map(|(_, it)| match &it.kind {
            LeverKind::Minimum { group, nodes } if *group == self.groups[g].name => Some(*nodes),
            _ => None,
        });
        minimums.max()
    }

    fn pauses(&self, g: usize, wanted: Direction) -> impl Iterator<Item = &(u64, Lever)> {
        self.levers.all.iter().filter(move |(_, it)| match &it.kind {
            LeverKind::Pause { group, direction } => {
                group.as_ref().is_none_or(|name| *name == self.groups[g].name)
                    && [wanted, Direction::Both].contains(direction)
            }
            _ => false,
        })
    }

    /// At any time during this pass.
    pub fn was_scale_up_paused(&self, g: usize) -> bool {
        self.pauses(g, Direction::Up).any(|(_, it)| self.pass.began < it.until)
    }

    /// A pass has no excuse for missing a pause from before it began or last woke.
    fn check_not_paused(&self, g: usize, direction: Direction) -> Verdict {
        let is_paused = self
            .pauses(g, direction)
            .any(|(step, it)| *step < self.pass.woke && self.now < it.until);
        require!(!is_paused, PauseIgnored, "{} scales {direction}", self.groups[g].name);
        Ok(())
    }

    pub fn check_pauses(&self, write: &Write) -> Verdict {
        match write {
            Write::Store { group, size: Some(size), .. }
                if *size > self.groups[*group].target_size =>
            {
                self.check_not_paused(*group, Direction::Up)
            }
            Write::Grow { group, .. } => self.check_not_paused(*group, Direction::Up),
            Write::Store { group, size: Some(_), .. } | Write::DeleteById { group, .. } => {
                self.check_not_paused(*group, Direction::Down)
            }
            Write::DeleteMachine { group, .. } => self
                .check_not_paused(*group, Direction::Down)
                .and(self.check_not_paused(*group, Direction::Up)),
            Write::Evict { task, .. } => {
                let task = self.tasks.iter().find(|it| it.id == *task);
                let host = task.and_then(|it| self.machine(it.host?));
                host.map_or(Ok(()), |host| self.check_not_paused(host.group, Direction::Down))
            }
            // A taint can be taken back, so only a pause from before the pass forbids it.
            Write::Marks(wanted) if wanted.has_taint(DELETION_TAINT) => {
                let machine = &self.machines[self.position(&wanted.name).unwrap()];
                let is_new = machine.node.as_ref().is_some_and(|it| !it.has_taint(DELETION_TAINT));
                let mut pauses = self.pauses(machine.group, Direction::Down);
                let is_paused =
                    pauses.any(|(_, it)| it.set_at < self.pass.began && self.now < it.until);
                require!(!(is_new && is_paused), PauseIgnored, "{} is drained", wanted.name);
                Ok(())
            }
            _ => Ok(()),
        }
    }

    /// Someone has named this very node, and the provider can be told to delete it.
    pub fn check_requested(&self, machine: &Machine) -> Verdict {
        let name = &machine.name;
        // It may have been lifted in the pass's first second, after the pass had read it.
        let is_named = self.levers.all.iter().any(|(_, it)| {
            matches!(&it.kind, LeverKind::Removal { node, .. } if node == name)
                && self.pass.began <= it.until
        });
        require!(is_named, WrongMove, "nobody has asked for the removal of {name}");
        require!(
            self.groups[machine.group].kind != Kind::Pool,
            WrongMove,
            "the pool could pick another than {name}"
        );
        Ok(())
    }

    pub fn check_requested_move(&self, it: &Move) -> Verdict {
        require!(it.nodes.len() == 1, WrongMove, "{it:?} takes other nodes along");
        self.position(&it.nodes[0].name).map_or(Ok(()), |m| self.check_requested(&self.machines[m]))
    }
}

#[async_trait(?Send)]
impl LeverSource for Requests {
    /// In a seed without levers it is no request, and so meets no fault.
    async fn list(&self) -> Fallible<Stored<LeverList>> {
        if self.0.borrow().levers.rng.is_none() {
            return Ok(Stored::Absent);
        }
        self.read(|world| {
            Ok(Stored::Valid(LeverList {
                levers: world.levers.all.iter().map(|(_, it)| it.clone()).collect(),
            }))
        })
    }

    async fn ownership(&self, _: Option<&PassRecord>) -> Fallible<Ownership> {
        Ok(Ownership::default())
    }

    async fn claim(&self, _: &[&str]) -> Fallible<Ownership> {
        Ok(Ownership::default())
    }
}
