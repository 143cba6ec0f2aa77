//! Chooses an offer's price among the many rows that the Retail Prices API has for one VM size.

use serde::Deserialize;

use super::offer::Offer;
use crate::model::{Price, Timestamp};
use crate::provider::azure::objects::{Moment, Word};

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Row {
    arm_region_name: Word,
    arm_sku_name: Word,
    product_name: String,
    sku_name: String,
    meter_name: String,
    #[serde(rename = "type")]
    kind: Word,
    unit_of_measure: Word,
    retail_price: f64,
    is_primary_meter_region: bool,
    effective_start_date: Moment,
}

/// The primary meter wins, then the newest row, then the dearest, so that order never decides.
pub(super) fn price(rows: &[Row], offer: &Offer, now: Timestamp) -> Option<Price> {
    let in_force = |row: &&Row| row.effective_start_date.0.is_none_or(|start| start <= now);
    let ranked =
        |row: &Row| Some((row.is_primary_meter_region, row.effective_start_date.0, row.price()?));
    let candidates = rows.iter().filter(|row| row.is_hourly_vm() && row.is_for(offer));
    candidates.filter(in_force).filter_map(ranked).max().map(|(.., price)| price)
}

impl Row {
    /// Other products are ruled out by name, since many VM products lack "Virtual Machines" in
    /// theirs.
    fn is_hourly_vm(&self) -> bool {
        let has = |name: &str, phrase: &str| name.to_lowercase().replace(' ', "").contains(phrase);
        self.kind.is("Consumption")
            && self.unit_of_measure.is("1 Hour")
            && !has(&self.product_name, "cloudservices")
            && !has(&self.product_name, "dedicatedhost")
            && !has(&self.sku_name, "lowpriority")
            && !has(&self.meter_name, "lowpriority")
    }

    fn is_for(&self, offer: &Offer) -> bool {
        // The word is not always last, and long names shorten it.
        let is_windows =
            has_word(&self.product_name, "Windows") || has_word(&self.product_name, "Win");
        let is_spot = has_word(&self.sku_name, "Spot") || has_word(&self.meter_name, "Spot");
        self.arm_region_name.is(&offer.location)
            && self.arm_sku_name.is(&offer.size)
            && (is_windows, is_spot) == (offer.is_windows, offer.is_spot)
    }

    /// A size that is not on sale yet may be listed at zero.
    fn price(&self) -> Option<Price> {
        self.retail_price.to_string().parse().ok().filter(|price| *price > Price::default())
    }
}

fn has_word(name: &str, word: &str) -> bool {
    name.split_whitespace().any(|own| own.eq_ignore_ascii_case(word))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// Each row is a regular Linux VM's at 1.00, but for its changes. Both orders must agree.
    fn chosen(changes: &[Value], is_windows: bool, is_spot: bool) -> Option<f64> {
        let row = |changes: &Value| {
            let mut row = json!({
                "armRegionName": "westeurope", "armSkuName": "Standard_D4s_v5", "skuName": "D4s v5",
                "meterName": "D4s v5", "productName": "Virtual Machines Dsv5 Series",
                "type": "Consumption", "unitOfMeasure": "1 Hour", "retailPrice": 1,
                "isPrimaryMeterRegion": true, "effectiveStartDate": "2024-01-01T00:00:00Z",
            });
            row.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
            serde_json::from_value::<Row>(row).unwrap()
        };
        let (location, size) = ("westeurope".into(), "standard_d4s_V5".into());
        let offer = Offer { location, size, is_windows, is_spot };
        let now = "2026-01-01T00:00:00Z".parse().unwrap();
        let mut rows: Vec<Row> = changes.iter().map(row).collect();
        let first = price(&rows, &offer, now);
        rows.reverse();
        assert_eq!(price(&rows, &offer, now), first);
        first.map(Price::as_f64)
    }

    #[test]
    fn spot_and_windows_are_told_apart_however_the_product_is_named() {
        for (linux, windows) in [
            ("Virtual Machines Dsv5 Series", "Virtual Machines Dsv5 Series Windows"),
            ("Lasv3 Series Linux", "Lasv3 Series Windows"),
            ("ECasv7 Series VM", "ECasv7 Series Windows VM"),
            ("Virtual Machines NCCadsv5 Srs", "Virtual Machines NCCadsv5 Srs Win"),
        ] {
            let rows = [
                json!({ "productName": linux }),
                json!({ "productName": linux, "skuName": "D4s v5 Spot", "retailPrice": 2 }),
                json!({ "productName": windows, "retailPrice": 3 }),
                json!({ "productName": windows, "meterName": "D4s v5 Spot", "retailPrice": 4 }),
            ];
            let prices = [(false, false), (false, true), (true, false), (true, true)]
                .map(|(is_windows, is_spot)| chosen(&rows, is_windows, is_spot));
            assert_eq!(prices, [1.0, 2.0, 3.0, 4.0].map(Some), "{linux}");
            assert_eq!(chosen(&rows[..1], false, true), None);
            assert_eq!(chosen(&rows[..1], true, false), None);
        }
    }

    #[test]
    fn other_rows_give_no_price() {
        for changes in [
            json!({ "skuName": "D4s v5 Low Priority" }),
            json!({ "meterName": "D4s v5 Low Priority" }),
            json!({ "productName": "Dsv5 Series Cloud Services" }),
            json!({ "productName": "Dsv5 Series CloudServices" }),
            json!({ "productName": "Dsv5 Series DedicatedHost" }),
            json!({ "unitOfMeasure": "1/Month" }),
            json!({ "unitOfMeasure": "100 Hours" }),
            json!({ "type": "DevTestConsumption" }),
            json!({ "type": "Reservation" }),
            json!({ "retailPrice": 0 }),
            json!({ "retailPrice": 1e-9 }),
            json!({ "retailPrice": -1 }),
            json!({ "retailPrice": 1e300 }),
            json!({ "effectiveStartDate": "2026-01-02T00:00:00Z" }),
            json!({ "armRegionName": "eastus" }),
            json!({ "armSkuName": "Standard_D4s_v5_Promo" }),
        ] {
            assert_eq!(chosen(std::slice::from_ref(&changes), false, false), None, "{changes}");
            assert_eq!(chosen(&[changes, json!({ "retailPrice": 0.5 })], false, false), Some(0.5));
        }
    }

    #[test]
    fn the_primary_meter_wins_and_then_the_newest_row() {
        let row = |is_primary: bool, year: u32, price: f64| {
            let start = format!("{year}-01-01T00:00:00Z");
            json!({ "isPrimaryMeterRegion": is_primary, "effectiveStartDate": start, "retailPrice": price })
        };
        let rows = [row(false, 2025, 4.0), row(true, 2020, 3.0), row(true, 2022, 2.0)];
        assert_eq!([1, 2, 3].map(|n| chosen(&rows[..n], false, false)), [4.0, 3.0, 2.0].map(Some));
    }
}
