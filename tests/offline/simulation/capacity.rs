//! A group's price, headroom and schedule, and what they allow.

use autoscale::input::parse_yaml;
use autoscale::model::Timestamp;
use autoscale::settings::GroupRule;
use fastrand::Rng;
use serde_json::{Value, json};

use super::setup::{one_in, pick};
use super::workloads::is_open;
use super::world::{Machine, World};

const MINUTES_IN_A_DAY: i64 = 24 * 60;
const SPARE_POD_MILLI_CPU: i64 = 1000;

#[derive(Debug, Clone, Copy, Default)]
pub struct Capacity {
    pub price: Option<f64>,
    headroom: Option<Spare>,
    window: Option<Window>,
}

#[derive(Debug, Clone, Copy)]
enum Spare {
    Nodes(u32),
    Pods(u32),
    HalfAgain,
}

/// Daily, in minutes since midnight.
#[derive(Debug, Clone, Copy)]
struct Window {
    from: i64,
    to: i64,
    min: Option<u32>,
    max: Option<u32>,
    headroom: Option<Spare>,
    allows_drains: bool,
}

/// What is in force at one moment.
pub struct Terms {
    pub min: u32,
    pub max: u32,
    pub enforces_min: bool,
    pub allows_drains: bool,
    headroom: Option<Spare>,
}

impl Capacity {
    pub fn draw(rng: &mut Rng) -> Self {
        Self {
            price: (!one_in(rng, 5)).then(|| pick(rng, &[0.1, 0.2, 0.2, 0.5])),
            headroom: one_in(rng, 2).then(|| Spare::draw(rng)),
            window: one_in(rng, 2).then(|| Window::draw(rng)),
        }
    }

    pub fn has_schedule(&self) -> bool {
        self.window.is_some()
    }

    /// As a user would write it.
    pub fn rule(&self, group: &str) -> GroupRule {
        let time = |minutes: i64| format!("{:02}:{:02}", minutes / 60, minutes % 60);
        let schedules = self.window.map(|Window { from, to, min, max, headroom, allows_drains }| {
            let headroom = headroom.map(Spare::setting);
            [json!({ "from": time(from), "to": time(to), "min": min, "max": max, "headroom": headroom, "drain": allows_drains })]
        });
        let headroom = self.headroom.map(Spare::setting);
        let rule = json!({ "match": group, "hourly-price": self.price, "headroom": headroom, "schedules": schedules });
        parse_yaml(&rule.to_string()).unwrap().remove(0)
    }
}

impl Spare {
    fn draw(rng: &mut Rng) -> Self {
        pick(
            rng,
            &[
                Self::Nodes(1),
                Self::Nodes(1),
                Self::Nodes(2),
                Self::Pods(1),
                Self::Pods(4),
                Self::HalfAgain,
            ],
        )
    }

    fn setting(self) -> Value {
        match self {
            Self::Nodes(count) => json!({ "nodes": count }),
            Self::Pods(count) => json!({ "pods": count, "cpu": format!("{SPARE_POD_MILLI_CPU}m") }),
            Self::HalfAgain => json!({ "percent": 50 }),
        }
    }
}

impl Window {
    /// Its edges fall within the first hours, and half of all windows cross midnight.
    fn draw(rng: &mut Rng) -> Self {
        let early = rng.i64(0..40);
        let late = early + rng.i64(5..120);
        let (from, to) = if rng.bool() { (early, late) } else { (late, early) };
        let min = rng.bool().then(|| rng.u32(..=4));
        let max = one_in(rng, 3).then(|| min.unwrap_or(0) + rng.u32(..=2));
        let headroom = one_in(rng, 3).then(|| Spare::draw(rng));
        let sets_something = min.is_some() || max.is_some() || headroom.is_some();
        Self { from, to, min, max, headroom, allows_drains: sets_something && !one_in(rng, 3) }
    }

    fn is_open(&self, time: Timestamp) -> bool {
        let since_opening = |minutes: i64| (minutes - self.from).rem_euclid(MINUTES_IN_A_DAY);
        since_opening(time.unix() / 60) < since_opening(self.to)
    }
}

impl Terms {
    pub fn has_headroom(&self) -> bool {
        self.headroom.is_some()
    }
}

impl World {
    pub fn terms(&self, g: usize, time: Timestamp) -> Terms {
        let group = &self.groups[g];
        let window = group.capacity.window.filter(|window| window.is_open(time));
        let scheduled_min =
            window.and_then(|window| window.min).max(self.requested_minimum(g, time));
        let min = scheduled_min.map_or(group.min, |min| min.clamp(group.min, group.max));
        Terms {
            min,
            max: window
                .and_then(|window| window.max)
                .map_or(group.max, |max| max.clamp(min, group.max)),
            enforces_min: self.settings.enforce_node_group_min_size || scheduled_min > Some(0),
            allows_drains: window.is_none_or(|window| window.allows_drains),
            headroom: window.and_then(|window| window.headroom).or(group.capacity.headroom),
        }
    }

    pub fn is_dearer(&self, g: usize, than: usize) -> bool {
        self.groups[g]
            .capacity
            .price
            .zip(self.groups[than].capacity.price)
            .is_some_and(|(price, other)| price > other)
    }

    /// So many empty nodes are sure to be all the headroom that the group wants.
    pub fn most_spare_nodes(&self, g: usize, terms: &Terms, busy_nodes: u32) -> u32 {
        match terms.headroom {
            None => 0,
            Some(Spare::Nodes(count)) => count,
            Some(Spare::Pods(count)) => {
                count.div_ceil((self.empty_room(g) / SPARE_POD_MILLI_CPU) as u32)
            }
            // Whole pods fill more than half of a node.
            Some(Spare::HalfAgain) => busy_nodes,
        }
    }

    /// Only where it is plain.
    pub fn lacks_headroom(&self, g: usize) -> bool {
        let open = self.live(g).filter(|machine| is_open(machine));
        let free = open.map(|machine| self.groups[g].milli_cpu - self.lasting_requests(machine));
        match self.terms(g, self.now).headroom {
            Some(Spare::Nodes(count)) => {
                2 * free.sum::<i64>() < i64::from(count) * self.empty_room(g)
            }
            Some(Spare::Pods(count)) => {
                free.map(|free| free / SPARE_POD_MILLI_CPU).sum::<i64>() < i64::from(count)
            }
            Some(Spare::HalfAgain) | None => false,
        }
    }

    fn lasting_requests(&self, machine: &Machine) -> i64 {
        let lasting = self
            .tasks
            .iter()
            .filter(|task| task.host == Some(machine.id) && task.deletion_timestamp.is_none());
        lasting.map(|task| self.apps[task.app].shape.requests.milli_cpu).sum()
    }
}
