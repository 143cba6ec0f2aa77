//! One seed from start to end: a storm of faults and changing demand, then calm until the cluster
//! rests.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use async_trait::async_trait;
use autoscale::apply::Environment;
use autoscale::model::{Reason, Span, Timestamp};
use autoscale::pass::{self, Step};
use autoscale::report::Report;
use autoscale::runtime::clock::Clock;
use autoscale::watch::{Next, Watcher};

use super::faults::Fault;
use super::invariants::{Rule, Violation};
use super::requests::Requests;
use super::setup::{one_in, pick};
use super::world::{Pass, START, World, tell};

/// With the longest timers and backoffs that a seed can have.
const MOST_PASSES_TO_REST: u32 = 240;
/// Once the faults stop, a pod that a group with stock can take runs within this many passes, a
/// minute apart.
const MOST_PASSES_TO_RUN: u32 = 75;
/// Passes for which nothing may change, once the cluster is right. The later ones are further
/// apart, so that together they outlast every timer.
const GAPS_AT_REST: [i64; 8] = [1, 1, 1, 2, 5, 8, 8, 8];
/// Every so many seeds, the storm lasts two days.
const LONG_STORM_EVERY: u64 = 500;
/// Every so many seeds, each Job of the storm watches until just before the next one.
const WATCH_EVERY: u64 = 4;
const DAY: Span = Span::minutes(24 * 60);
const DAYS_TO_GET_QUIET: Span = Span::minutes(3 * 24 * 60);
const GAP_BETWEEN_JOBS: i64 = 5;
const WATCH_PASSES: &str = "passes of a watch";

pub struct Ending {
    pub violation: Option<Violation>,
    pub passes_to_run: u32,
    pub passes_to_rest: u32,
    pub tally: BTreeMap<&'static str, u64>,
    pub log: Vec<String>,
}

pub fn play(seed: u64, keeps_log: bool) -> Ending {
    let requests = Requests(RefCell::new(World::from_seed(seed, keeps_log)));
    let settings = requests.0.borrow().settings.clone();
    let env = Environment {
        cluster: &requests,
        levers: &requests,
        provider: &requests,
        clock: &requests,
        settings: &settings,
    };
    let played = catch_unwind(AssertUnwindSafe(|| {
        storm(&requests, env, seed);
        let passes = (serve_pods(&requests, env), calm(&requests, env));
        await_quiet_day(&requests, env);
        passes
    }));
    let mut world = requests.0.into_inner();
    if played.is_err() {
        world.report(Rule::Panic, "see the message above".into());
    }
    world.count("virtual minutes", (world.now.unix() - START) as u64 / 60);
    let (violation, tally, log) = (world.violation, world.tally, world.log.unwrap_or_default());
    let (passes_to_run, passes_to_rest) = played.unwrap_or_default();
    Ending { violation, passes_to_run, passes_to_rest, tally, log }
}

fn storm(requests: &Requests, env: Environment, seed: u64) {
    let is_long = seed % LONG_STORM_EVERY == LONG_STORM_EVERY - 1;
    let (passes, interval) = match &mut requests.0.borrow_mut().rng {
        _ if is_long => (2 * 24 * 60, 60),
        rng => (rng.u32(15..=60), pick(rng, &[20, 60, 60, 60, 60, 180])),
    };
    let mut job_began = requests.0.borrow().pass.began;
    for _ in 0..passes {
        let mut world = requests.0.borrow_mut();
        if world.violation.is_some() {
            return;
        }
        if one_in(&mut world.rng, 5) {
            world.change_demand();
        }
        world.inject_faults(1);
        let longest_gap = pick(&mut world.rng, &[600, 3600, 24 * 3600]);
        let gap = if world.strikes(Fault::MissedPasses) {
            world.rng.i64(interval..longest_gap)
        } else {
            interval
        };
        let after_last_pass = (job_began + Span::seconds(gap)) - world.pass.began;
        world.begin_pass(after_last_pass);
        job_began = world.pass.began;
        drop(world);
        if seed % WATCH_EVERY == 1 {
            Watch::new(requests, env, Span::seconds(interval - GAP_BETWEEN_JOBS)).run();
        } else {
            finish_pass(requests, pass::Pass::new(env, requests));
        }
    }
}

/// A Job with `--watch`, whose first pass has begun.
struct Watch<'a> {
    requests: &'a Requests,
    env: Environment<'a>,
    started: Timestamp,
    watcher: RefCell<Watcher>,
}

impl<'a> Watch<'a> {
    fn new(requests: &'a Requests, env: Environment<'a>, length: Span) -> Self {
        let watcher = RefCell::new(Watcher::new(length.to_duration()));
        Self { requests, env, started: env.clock.now(), watcher }
    }

    fn run(&self) {
        let on_step = |step| {
            if step == Step::Planning {
                let pods = self.requests.0.borrow().show_pods(false);
                let mut watcher = self.watcher.borrow_mut();
                watcher.pass_read(self.elapsed(), &pods, self.env.settings);
                watcher.reading_ended(self.elapsed());
            }
        };
        let env = Environment { clock: self, ..self.env };
        loop {
            let pass = pass::Pass { on_step: &on_step, ..pass::Pass::new(env, self.requests) };
            let report = finish_pass(self.requests, pass);
            self.watcher.borrow_mut().pass_ended(self.elapsed(), &report);
            if self.requests.0.borrow().pass.is_dead || !self.await_next_pass() {
                return;
            }
            self.requests.0.borrow_mut().begin_pass(Span::ZERO);
            self.requests.0.borrow_mut().count(WATCH_PASSES, 1);
            self.watcher.borrow_mut().pass_began(self.elapsed());
        }
    }

    /// Demand changes meanwhile. Returns false if the watch ends first.
    fn await_next_pass(&self) -> bool {
        loop {
            self.show_pods();
            let now = self.elapsed();
            let mut world = self.requests.0.borrow_mut();
            let wait = match self.watcher.borrow().next(now) {
                Next::Pass if world.violation.is_none() => return true,
                Next::Pass | Next::Exit => return false,
                Next::WaitUntil(time) => Span::millis((time - now).as_millis() as i64),
            };
            if one_in(&mut world.rng, 8) {
                world.change_demand();
            }
            let until = world.within(20).min(world.now + wait);
            world.advance_to(until);
        }
    }

    fn show_pods(&self) {
        let pods = self.requests.0.borrow().show_pods(false);
        self.watcher.borrow_mut().pods_listed(self.elapsed(), &pods, self.env.settings);
    }

    fn elapsed(&self) -> Duration {
        (self.env.clock.now() - self.started).to_duration()
    }
}

/// The world's clock, with no time to spare once the pass is to finish early.
#[async_trait(?Send)]
impl Clock for Watch<'_> {
    fn now(&self) -> Timestamp {
        self.env.clock.now()
    }

    fn time_to_spare(&self) -> Span {
        self.show_pods();
        match self.watcher.borrow().finish_early_at() {
            Some(time) if time <= self.elapsed() => Span::ZERO,
            _ => self.env.clock.time_to_spare(),
        }
    }

    async fn sleep(&self, span: Span) {
        self.env.clock.sleep(span).await;
    }
}

/// The faults stop, but some groups may stay silently out of stock. Returns how many passes it took
/// until no pod waited that another group can take.
fn serve_pods(requests: &Requests, env: Environment) -> u32 {
    let mut world = requests.0.borrow_mut();
    world.calm_down();
    if world.groups.len() > 1 && one_in(&mut world.rng, 3) {
        let healthy = world.groups.len() - 1;
        let healthy = world.rng.usize(..=healthy);
        for g in (0..world.groups.len()).filter(|g| *g != healthy) {
            if !one_in(&mut world.rng, 4) {
                world.groups[g].out_of_stock_until = world.now + Span::minutes(24 * 60);
                tell!(world, "{} stays out of stock", world.groups[g].name);
            }
        }
        world.apps[0].replicas += 4;
    }
    drop(world);
    for passes in 1.. {
        if requests.0.borrow().violation.is_some() {
            break;
        }
        run_pass(requests, env, Span::minutes(1));
        let mut world = requests.0.borrow_mut();
        let Some(group) = world.idle_healthy_group().map(str::to_owned) else { return passes };
        if passes >= MOST_PASSES_TO_RUN {
            world.report(Rule::PodsKeptWaiting, format!("{group} could take them"));
        }
    }
    0
}

/// Every group has stock again. Returns how many passes it took to come to rest.
fn calm(requests: &Requests, env: Environment) -> u32 {
    requests.0.borrow_mut().calm_down();
    requests.0.borrow_mut().moves.is_calm = true;
    let mut passes_at_rest = 0;
    for passes in 1.. {
        if requests.0.borrow().violation.is_some() {
            break;
        }
        run_pass(requests, env, Span::minutes(GAPS_AT_REST[passes_at_rest]));
        let mut world = requests.0.borrow_mut();
        let business = world.unfinished_business();
        let is_at_rest = business.is_none() && world.last_change < world.pass.began;
        passes_at_rest = if is_at_rest { passes_at_rest + 1 } else { 0 };
        if passes_at_rest == GAPS_AT_REST.len() {
            return passes - passes_at_rest as u32;
        } else if passes >= MOST_PASSES_TO_REST && !is_at_rest {
            world.report(Rule::NoRest, business.unwrap_or_else(|| "it keeps changing".into()));
        }
    }
    0
}

/// Moves that had to wait are made, and then a whole day passes with no change. A schedule changes
/// something every day.
fn await_quiet_day(requests: &Requests, env: Environment) {
    let world = requests.0.borrow();
    if !world.replaces_nodes() || world.groups.iter().any(|group| group.capacity.has_schedule()) {
        return;
    }
    let (began, cost) = (world.now, world.hourly_cost());
    drop(world);
    loop {
        let mut world = requests.0.borrow_mut();
        let quiet_for = world.now - world.last_change.max(began);
        if world.violation.is_some() {
            return;
        } else if quiet_for >= DAY {
            break;
        } else if world.now - began > DAYS_TO_GET_QUIET {
            return world.report(Rule::NoRest, "the moves do not end".into());
        }
        let is_busy = quiet_for < Span::minutes(2) || world.unfinished_business().is_some();
        drop(world);
        run_pass(requests, env, Span::minutes(if is_busy { 1 } else { 14 }));
    }
    let mut world = requests.0.borrow_mut();
    world.count("quiet days", 1);
    let only_saves = world.settings.replace_nodes.to_string() == "cheaper";
    if only_saves && world.hourly_cost() > cost + 1e-9 {
        world.report(Rule::WrongMove, format!("the cost has risen from {cost}"));
    }
    if let Some(name) = world.overdue_node().map(str::to_owned) {
        world.report(Rule::NoRest, format!("{name} has expired, and nothing keeps it"));
    }
}

fn run_pass(requests: &Requests, env: Environment, gap: Span) {
    requests.0.borrow_mut().begin_pass(gap);
    finish_pass(requests, pass::Pass::new(env, requests));
}

fn finish_pass(requests: &Requests, pass: pass::Pass) -> Report {
    let report = run_to_end(pass.run()).report;
    let mut world = requests.0.borrow_mut();
    world.pass.is_running = false;
    world.pass.host = None;
    world.run_workloads();
    if world.pass.is_dead {
        return report;
    }
    tell!(world, "{}", summary(&report));
    if report.errors.iter().any(|error| error.why.reason == Reason::PlanningBudget) {
        world.count("planning budget used up", 1);
    }
    if world.pass.has_lock {
        world.report(Rule::LockMisused, "ended with the lock held".into());
    }
    if !report.groups.is_empty()
        && world.last_pass.as_ref().is_none_or(|record| record.at != report.time)
    {
        world.report(Rule::LockMisused, "made a plan and left no record".into());
    }
    report
}

impl World {
    fn begin_pass(&mut self, gap: Span) {
        let (previous, start) =
            (self.pass.began, (self.pass.began + gap).max(self.now + Span::seconds(2)));
        self.advance_to(self.now + Span::seconds((start - self.now).as_seconds() / 2));
        self.old_tasks.clone_from(&self.tasks);
        self.advance_to(start);
        // The margin is for a pass that was slow to read.
        if start > previous + self.settings.max_pass_gap + Span::minutes(1) {
            self.watched_since = start;
        }
        for g in 0..self.groups.len() {
            let is_settled = self.live(g).count() as u32 == self.groups[g].target_size
                && self.live(g).all(|machine| machine.deletion.is_none())
                && self.in_flight.is_empty();
            self.groups[g].is_meddled_with &= !is_settled;
            self.groups[g].scale_set.end_pass(self.pass.is_dead);
        }
        self.step += 1;
        self.pass = Pass {
            began: start,
            previous_began: previous,
            woke: self.step,
            is_running: true,
            ..Pass::default()
        };
        self.place_own_pod();
        self.count("passes", 1);
    }
}

/// No request here ever waits, so there is no need for a runtime.
fn run_to_end<T>(work: impl Future<Output = T>) -> T {
    let mut work = pin!(work);
    loop {
        if let Poll::Ready(result) = work.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            return result;
        }
    }
}

fn summary(report: &Report) -> String {
    let sizes = report.groups.iter().map(|group| format!("{}={:?}", group.name, group.size));
    let nodes = report.nodes.iter().map(|node| format!("{}:{}", node.name, node.why.reason));
    let pods = report
        .pending_pods
        .iter()
        .map(|found| format!("{} pending:{}", found.pods.len(), found.why.reason));
    let errors = report
        .errors
        .iter()
        .map(|problem| format!("\n           {}: {}", problem.target, problem.why.message()));
    let moves = report
        .moves
        .iter()
        .map(|it| format!("\n           move {} {:?}: {}", it.stage, it.nodes, it.why.message()));
    format!(
        "pass: {}",
        sizes.chain(nodes).chain(pods).chain(moves).chain(errors).collect::<Vec<_>>().join(" ")
    )
}

#[test]
fn some_seeds_run_the_passes_of_a_watch() {
    let has_them = |seed| play(seed, false).tally.contains_key(WATCH_PASSES);
    assert!((0..20).any(has_them));
}
