//! Counts per topology domain.

use rustc_hash::FxHashMap;

/// One value of a topology key.
pub(super) type Domain = u32;

/// Enough for the zones of nearly every region.
const FEW: usize = 4;

#[derive(Default, Clone)]
pub(super) struct Tally {
    /// By domain, for the first of its key: zones are counted without hashing or a second cache
    /// miss.
    first: [u32; FEW],
    /// A domain at zero has no entry.
    others: FxHashMap<Domain, u32>,
}

impl Tally {
    pub fn get(&self, domain: Domain) -> u32 {
        self.first.get(domain as usize).or_else(|| self.others.get(&domain)).copied().unwrap_or(0)
    }

    pub fn adjust(&mut self, domain: Domain, sign: i32) {
        if let Some(count) = self.first.get_mut(domain as usize) {
            *count = count.saturating_add_signed(sign);
            return;
        }
        let count = self.others.entry(domain).or_default();
        *count = count.saturating_add_signed(sign);
        if *count == 0 {
            self.others.remove(&domain);
        }
    }

    /// How many are above zero.
    pub fn domains(&self) -> usize {
        self.first.iter().filter(|count| **count > 0).count() + self.others.len()
    }

    pub fn most(&self) -> u32 {
        self.first.iter().chain(self.others.values()).copied().max().unwrap_or(0)
    }

    /// The lowest count above zero, if there is one.
    pub fn least(&self) -> u32 {
        self.first
            .iter()
            .filter(|count| **count > 0)
            .chain(self.others.values())
            .copied()
            .min()
            .unwrap_or(0)
    }
}
