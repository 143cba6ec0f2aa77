//! Seeded random values.

use std::cell::RefCell;
use std::ops::RangeInclusive;

use serde_json::Value;

pub struct Random(RefCell<fastrand::Rng>);

impl Random {
    pub fn new(seed: u64) -> Self {
        Self(RefCell::new(fastrand::Rng::with_seed(seed)))
    }

    pub fn number(&self, range: RangeInclusive<u64>) -> u64 {
        self.0.borrow_mut().u64(range)
    }

    pub fn one_in(&self, times: u64) -> bool {
        self.number(1..=times) == 1
    }

    pub fn pick<T: Clone>(&self, options: &[T]) -> T {
        options[self.number(1..=options.len() as u64) as usize - 1].clone()
    }

    /// One or two different options.
    pub fn some<T: Clone + PartialEq>(&self, options: &[T]) -> Vec<T> {
        let mut picked = self.repeat(1..=2, || self.pick(options));
        picked.dedup();
        picked
    }

    pub fn repeat<T>(&self, times: RangeInclusive<u64>, mut make: impl FnMut() -> T) -> Vec<T> {
        (0..self.number(times)).map(|_| make()).collect()
    }

    /// Otherwise null, which leaves the field out.
    pub fn sometimes(&self, one_in: u64, value: impl Into<Value>) -> Value {
        if self.one_in(one_in) { value.into() } else { Value::Null }
    }

    pub fn mostly(&self, but_one_in: u64, value: impl Into<Value>) -> Value {
        if self.one_in(but_one_in) { Value::Null } else { value.into() }
    }

    /// Quarters of a CPU in any spelling. Coarse steps make exact fits common.
    pub fn cpu(&self, quarters: RangeInclusive<u64>) -> String {
        let millis = self.number(quarters) * 250;
        match self.number(0..=6) {
            0 => format!("{}", millis as f64 / 1000.0),
            1 => format!("{millis}e-3"),
            2 => format!("{millis}000u"),
            3 if millis > 0 => format!("{}n", millis * 1_000_000 - 1),
            _ => format!("{millis}m"),
        }
    }

    /// Fifths of a GiB, most of which are no whole number of bytes, or about that much in other
    /// units.
    pub fn bytes(&self, fifths: RangeInclusive<u64>) -> String {
        let fifths = self.number(fifths);
        match self.number(0..=11) {
            0 => format!("{}M", fifths * 215),
            1 => format!("{}e6", fifths * 215),
            2 => format!("{}Ki", (fifths << 20) / 5),
            3 => format!("{}", (fifths << 30) / 5 + 1),
            4 => format!("{}Mi", fifths * 205),
            _ => format!("{}.{}Gi", fifths / 5, fifths % 5 * 2),
        }
    }
}
