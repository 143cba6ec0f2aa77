//! List prices: which groups need one, when it is looked up, and what is reported. Nothing here can
//! fail a pass or a group.

mod api;
mod offer;
mod records;
mod rows;

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tokio::time::Instant;

pub(super) use records::PriceRecords;

use super::Azure;
use super::discovery::Source;
use crate::model::{NodeGroup, Price, Problem, Reason, Span, listed};
use crate::runtime::clock::Clock;
use crate::runtime::context::TimeoutClass;
use crate::runtime::failure::{Failure, FailureKind, Fallible};
use crate::settings::Settings;
use api::{Client, Endpoint};
use offer::Offer;
use records::{MOST_RECORDS, Outage};

/// For all the look-ups of a pass together.
const TIME_ALLOWED: Duration = Duration::from_secs(5);
/// With less, a missing answer would say nothing about the endpoint.
const LEAST_TIME: Duration = Duration::from_millis(250);
/// The API allows few requests a minute, so one asks for several sizes.
const SIZES_PER_REQUEST: usize = 10;

/// Exists only with `--azure-retail-prices`.
pub(super) struct RetailPrices {
    endpoint: Endpoint,
    /// They say which groups have a price of the user's.
    settings: Settings,
    time_left: Cell<Duration>,
}

impl RetailPrices {
    /// A bad URL is refused even with the flag off, as the cluster's settings can switch that on.
    pub fn new(settings: &Settings) -> anyhow::Result<Option<Self>> {
        let endpoint = Endpoint::parse(&settings.azure_retail_prices_url)?;
        Ok(settings.azure_retail_prices.then(|| Self {
            endpoint,
            settings: settings.clone(),
            time_left: Cell::new(TIME_ALLOWED),
        }))
    }

    /// What the group's price depends on. Nothing if the user has given it one.
    fn offers(&self, source: &Source, location: &str) -> Vec<Offer> {
        let options = source.backing.tags().template().options;
        let group = NodeGroup { id: source.id.clone(), options, ..NodeGroup::default() };
        match self.settings.for_group(&group).hourly_price {
            Some(_) => Vec::new(),
            None => Offer::all_of(&source.backing, location),
        }
    }
}

impl Azure {
    /// From memory alone. An instance mix costs what its dearest size does, so it needs every price.
    pub(super) fn list_price(&self, source: &Source, location: &str) -> Option<Price> {
        let offers = self.retail_prices.as_ref()?.offers(source, location);
        let records = self.memory.prices();
        let prices: Option<Vec<Price>> = offers.iter().map(|offer| records.price(offer)).collect();
        prices?.into_iter().max()
    }

    /// Looks up the prices that are due for these groups, each with its location. Returns what
    /// there is to report, whether this pass or an earlier one found it.
    pub(super) async fn learn_prices(&self, groups: &[(String, &Source)]) -> Vec<Problem> {
        let Some(retail) = &self.retail_prices else { return Vec::new() };
        let wanted: BTreeSet<Offer> =
            groups.iter().flat_map(|(location, source)| retail.offers(source, location)).collect();
        // More could not be remembered, and would be asked for in every pass.
        let wanted: Vec<Offer> = wanted.into_iter().take(MOST_RECORDS).collect();

        let due = self.due(&wanted);
        if !due.is_empty()
            && self.outage(retail).is_none()
            && let Err(failure) = self.look_up_in_time(retail, &due).await
            && !failure.is_cut_off()
        {
            let outage = Outage::new(&retail.endpoint, &failure, self.now());
            self.memory.prices_mut().outage = Some(outage);
        }
        self.overdue(retail, &wanted).into_iter().chain(self.unlisted(&wanted)).collect()
    }

    fn due<'o>(&self, offers: &'o [Offer]) -> Vec<&'o Offer> {
        let (records, now) = (self.memory.prices(), self.now());
        offers.iter().filter(|offer| records.is_due(offer, now)).collect()
    }

    fn outage(&self, retail: &RetailPrices) -> Option<Outage> {
        let outage = self.memory.prices().outage.clone();
        outage.filter(|outage| outage.holds(&retail.endpoint, self.now()))
    }

    async fn look_up_in_time(&self, retail: &RetailPrices, offers: &[&Offer]) -> Fallible<()> {
        let context = self.store.api.context();
        // A short `--timeout` is needed for scaling.
        let limit = retail.time_left.get().min(context.time_to_spare().to_duration() / 4);
        if limit < LEAST_TIME {
            return Ok(());
        }
        let in_time = async {
            let looked_up = tokio::time::timeout(limit, self.look_up(&retail.endpoint, offers));
            looked_up.await.unwrap_or_else(|_| {
                let limit = Span::millis(limit.as_millis() as i64);
                let message = format!("no answer from {} within {limit}", retail.endpoint);
                Err(Failure::new(FailureKind::OutcomeUnknown, message))
            })
        };
        let began = Instant::now();
        let outcome = context.bound("look up prices", TimeoutClass::Full, in_time).await;
        retail.time_left.set(retail.time_left.get().saturating_sub(began.elapsed()));
        outcome
    }

    /// Stops at the first failure, and keeps what it has learnt by then.
    async fn look_up(&self, endpoint: &Endpoint, offers: &[&Offer]) -> Fallible<()> {
        let mut by_location: BTreeMap<&str, BTreeSet<String>> = BTreeMap::new();
        for offer in offers {
            by_location.entry(&offer.location).or_default().insert(self.spelling(offer));
        }
        let client = Client::new(endpoint)?;
        for (location, sizes) in by_location {
            for sizes in Vec::from_iter(sizes).chunks(SIZES_PER_REQUEST) {
                let rows = client.rows(location, sizes, self.now()).await?;
                let was_asked_for = |offer: &Offer| {
                    offer.location == location
                        && sizes.iter().any(|size| size.eq_ignore_ascii_case(&offer.size))
                };
                let now = self.now();
                for offer in offers.iter().filter(|offer| was_asked_for(offer)) {
                    self.memory.prices_mut().note(offer, rows::price(&rows, offer, now), now);
                }
            }
        }
        Ok(())
    }

    /// A scale set may spell its size in any case, but the API's filter takes only the list's.
    fn spelling(&self, offer: &Offer) -> String {
        let known = self.size_named(&offer.location, &offer.size).ok().map(|size| size.name);
        known.filter(|name| name.eq_ignore_ascii_case(&offer.size)).unwrap_or(offer.size.clone())
    }

    fn overdue(&self, retail: &RetailPrices, wanted: &[Offer]) -> Option<Problem> {
        let due = self.due(wanted);
        if due.is_empty() {
            return None;
        }
        let (reason, cause) = match self.outage(retail) {
            Some(Outage { cause, is_throttled, until, .. }) => (
                if is_throttled { Reason::Throttled } else { Reason::PriceLookupFailed },
                format!("{cause}; the next try is at {until}"),
            ),
            None => (Reason::PriceLookupFailed, "the pass has no time to spare for it".to_owned()),
        };
        let message = format!(
            "cannot look up Azure's list prices: {cause}; scaling goes on {}",
            self.consequence(&due)
        );
        Some(Problem::cluster(reason, message))
    }

    fn unlisted(&self, wanted: &[Offer]) -> Option<Problem> {
        let records = self.memory.prices();
        let unlisted: Vec<&Offer> =
            wanted.iter().filter(|offer| records.is_unlisted(offer)).collect();
        if unlisted.is_empty() {
            return None;
        }
        let message = format!(
            "Azure's price list lacks a VM size; scaling goes on {}; set hourly-price for such groups",
            self.consequence(&unlisted)
        );
        Some(Problem::cluster(Reason::PriceLookupFailed, message))
    }

    fn consequence(&self, offers: &[&Offer]) -> String {
        let records = self.memory.prices();
        let (old, unknown): (Vec<&Offer>, Vec<&Offer>) =
            offers.iter().partition(|offer| records.price(offer).is_some());
        let parts = [("with no price for", unknown), ("with the earlier price for", old)]
            .into_iter()
            .filter(|(_, offers)| !offers.is_empty())
            .map(|(words, offers)| {
                format!("{words} {}", listed(offers.iter().map(ToString::to_string)))
            });
        parts.collect::<Vec<_>>().join(", and ")
    }
}
