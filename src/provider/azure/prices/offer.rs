//! What one list price is the price of.

use std::fmt;

use crate::provider::azure::discovery::Backing;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Offer {
    pub location: String,
    /// As the group spells it.
    pub size: String,
    pub is_windows: bool,
    pub is_spot: bool,
}

impl Offer {
    /// One for each size that a new VM of the group may have.
    pub fn all_of(backing: &Backing, location: &str) -> Vec<Self> {
        // The next VM of a spot priority mix may be a regular one.
        let is_mixed =
            backing.set().is_some_and(|set| set.properties.priority_mix_policy.is_some());
        let offer = |size: &str| Self {
            location: location.to_owned(),
            size: size.to_owned(),
            is_windows: backing.is_windows(),
            is_spot: backing.is_spot() && !is_mixed,
        };
        backing.vm_sizes().into_iter().map(offer).collect()
    }

    /// A stored format: it must never change.
    pub fn key(&self) -> String {
        let os = if self.is_windows { "windows" } else { "linux" };
        let priority = if self.is_spot { "spot" } else { "regular" };
        format!("{}/{}/{os}/{priority}", self.location, self.size.to_lowercase())
    }
}

impl fmt::Display for Offer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let spot = if self.is_spot { "spot " } else { "" };
        let windows = if self.is_windows { "Windows " } else { "" };
        let location = if self.location.is_empty() { "an unknown region" } else { &self.location };
        write!(f, "{spot}{windows}{} in {location}", self.size)
    }
}
