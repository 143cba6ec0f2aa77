//! What later passes know of list prices, and for how long.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::api::Endpoint;
use super::offer::Offer;
use crate::model::{Price, Span, Timestamp, is_default};
use crate::runtime::failure::{Failure, FailureKind};

/// How long each kind of answer is kept before the API is asked again.
const KEEP_LISTED: Span = Span::minutes(12 * 60);
const KEEP_UNLISTED: Span = Span::minutes(60);
const KEEP_FAILED: Span = Span::minutes(10);
/// How long a price that is due stays, for want of a newer one.
const KEEP_OVERDUE: Span = Span::minutes(30 * 24 * 60);
/// About 50 kB of the ConfigMap.
pub(super) const MOST_RECORDS: usize = 500;
const CAUSE_CHARS: usize = 300;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(in crate::provider::azure) struct PriceRecords {
    /// By [`Offer::key`].
    #[serde(skip_serializing_if = "is_default")]
    offers: BTreeMap<String, PriceRecord>,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) outage: Option<Outage>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct PriceRecord {
    #[serde(skip_serializing_if = "is_default")]
    price: Option<Price>,
    /// The last answer lacked it, so any price is from an earlier one.
    #[serde(rename = "unlisted", skip_serializing_if = "is_default")]
    is_unlisted: bool,
    until: Timestamp,
}

/// A look-up failed, and none is made for a while.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Outage {
    /// A digest, so that a corrected URL is tried at once.
    endpoint: String,
    pub cause: String,
    #[serde(rename = "throttled", skip_serializing_if = "is_default")]
    pub is_throttled: bool,
    pub until: Timestamp,
}

impl Outage {
    pub fn new(endpoint: &Endpoint, failure: &Failure, now: Timestamp) -> Self {
        Self {
            endpoint: endpoint.digest(),
            cause: failure.message.chars().take(CAUSE_CHARS).collect(),
            is_throttled: failure.kind == FailureKind::Throttled,
            until: now + failure.retry_after.unwrap_or(KEEP_FAILED).min(KEEP_LISTED),
        }
    }

    pub fn holds(&self, endpoint: &Endpoint, now: Timestamp) -> bool {
        now < self.until && self.endpoint == endpoint.digest()
    }
}

impl PriceRecords {
    pub(super) fn price(&self, offer: &Offer) -> Option<Price> {
        self.offers.get(&offer.key())?.price
    }

    pub(super) fn is_due(&self, offer: &Offer, now: Timestamp) -> bool {
        self.offers.get(&offer.key()).is_none_or(|record| record.until <= now)
    }

    pub(super) fn is_unlisted(&self, offer: &Offer) -> bool {
        self.offers.get(&offer.key()).is_some_and(|record| record.is_unlisted)
    }

    /// Sizes drop out of the list for days at a time, so an answer without one keeps its old price.
    pub(super) fn note(&mut self, offer: &Offer, listed: Option<Price>, now: Timestamp) {
        let record = PriceRecord {
            price: listed.or(self.price(offer)),
            is_unlisted: listed.is_none(),
            until: now + if listed.is_some() { KEEP_LISTED } else { KEEP_UNLISTED },
        };
        self.offers.insert(offer.key(), record);
    }

    /// Drops what has lapsed, and bounds the harm of a damaged record.
    pub fn tidy(&mut self, now: Timestamp) {
        self.outage.take_if(|outage| outage.until <= now);
        self.offers.retain(|_, record| {
            now < record.until + KEEP_OVERDUE
                && record.price.map_or(record.is_unlisted, |price| price > Price::default())
        });
        let times = self.offers.values_mut().map(|record| &mut record.until);
        for until in times.chain(self.outage.as_mut().map(|outage| &mut outage.until)) {
            // With a margin, as the clocks of two passes differ.
            if *until > now + KEEP_LISTED + KEEP_FAILED {
                *until = now;
            }
        }
        if self.offers.len() > MOST_RECORDS {
            let mut newest = Vec::from_iter(std::mem::take(&mut self.offers));
            newest.sort_by_key(|(_, record)| std::cmp::Reverse(record.until));
            self.offers = newest.into_iter().take(MOST_RECORDS).collect();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn offer(size: usize) -> Offer {
        Offer { location: "here".into(), size: size.to_string(), is_windows: false, is_spot: false }
    }

    #[test]
    fn the_records_are_bounded_in_number_and_age() {
        let (mut records, start) = (PriceRecords::default(), Timestamp::default());
        for size in 0..=MOST_RECORDS {
            records.note(&offer(size), "1".parse().ok(), start + Span::seconds(size as i64));
        }
        records.tidy(start + KEEP_OVERDUE);
        assert_eq!((records.offers.len(), records.price(&offer(0))), (MOST_RECORDS, None));
        records.tidy(start + KEEP_OVERDUE.doubled());
        assert_eq!(records, PriceRecords::default());
    }

    #[test]
    fn a_damaged_record_is_looked_up_again() {
        let (mut records, now) = (PriceRecords::default(), Timestamp::default());
        records.note(&offer(0), Some(Price::default()), now);
        records.note(&offer(1), "1".parse().ok(), now + KEEP_OVERDUE);
        records.tidy(now);
        assert_eq!(records.price(&offer(0)), None);
        assert!(records.is_due(&offer(0), now) && records.is_due(&offer(1), now));
    }
}
