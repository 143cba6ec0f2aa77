//! Settles a fact on which a group's nodes disagree.

use std::cmp::Reverse;
use std::hash::Hash;

use rustc_hash::FxHashMap;

/// The position of the first value that no other outnumbers.
pub fn most_common<T: Eq + Hash>(values: impl IntoIterator<Item = T>) -> Option<usize> {
    let mut counts: FxHashMap<T, (usize, Reverse<usize>)> = FxHashMap::default();
    for (position, value) in values.into_iter().enumerate() {
        counts.entry(value).or_insert((0, Reverse(position))).0 += 1;
    }
    counts.into_values().max().map(|(_, Reverse(position))| position)
}
