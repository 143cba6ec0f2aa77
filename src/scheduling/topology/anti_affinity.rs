//! Anti-affinity's counts, kept by domain: moving a node's pods then stays within one small table.

use rustc_hash::FxHashMap;

use super::groups::CounterId;
use super::tally::Domain;

/// Of one topology key.
#[derive(Default, Clone)]
pub(super) struct AntiAffinityCounts(Vec<FxHashMap<CounterId, Presence>>);

/// The pods of one domain that have to do with one rule.
#[derive(Default, Clone, Copy)]
pub(super) struct Presence {
    /// Those that the rule is about.
    pub avoided: u32,
    /// Those that carry it.
    pub repelling: u32,
}

impl AntiAffinityCounts {
    pub fn get(&self, domain: Domain, rule: CounterId) -> Presence {
        self.0.get(domain as usize).and_then(|rules| rules.get(&rule)).copied().unwrap_or_default()
    }

    pub fn adjust(
        &mut self,
        domain: Domain,
        rule: CounterId,
        count: fn(&mut Presence) -> &mut u32,
        sign: i32,
    ) {
        self.0.resize_with(self.0.len().max(domain as usize + 1), FxHashMap::default);
        let rules = &mut self.0[domain as usize];
        let presence = rules.entry(rule).or_default();
        *count(presence) = count(presence).saturating_add_signed(sign);
        if presence.avoided == 0 && presence.repelling == 0 {
            rules.remove(&rule);
        }
    }
}
