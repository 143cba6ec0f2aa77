//! What `cost` shows.

use anstyle::Style;
use schemars::JsonSchema;
use serde::Serialize;

use super::style::{CAUTION, FAINT, GOOD, HEADING, PLAIN, paint, section, table};
use super::{FORMAT_VERSION, text};
use crate::diagnose::cost::{Amount, Costs};
use crate::model::{Problem, Timestamp, counted, listed};

/// The result of `autoscale cost`.
#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CostReport {
    pub format_version: u32,
    pub time: Timestamp,
    #[serde(flatten)]
    pub costs: Costs,
    /// What a pass would report now. A group or a list that could not be read leaves a gap here too.
    pub errors: Vec<Problem>,
}

impl CostReport {
    pub fn new(time: Timestamp, costs: Costs, errors: Vec<Problem>) -> Self {
        Self { format_version: FORMAT_VERSION, time, costs, errors }
    }

    pub fn render(&self) -> String {
        let idle = percent(self.costs.idle_share);
        let headline = match self.costs.total {
            Some(total) => {
                let [hourly, monthly] = cells(Some(total));
                format!(
                    "The cluster costs {hourly} an hour, or {monthly} a month, and {idle} of that is idle"
                )
            }
            None => format!("No node has a price, and {idle} of the nodes is idle"),
        };
        [
            format!(
                "{} {}\n",
                paint(HEADING, &headline),
                paint(FAINT, &format!("({})", self.time))
            ),
            self.left_out(),
            section("Errors", &text::errors(&self.errors, self.time)),
            section("Possible savings", &self.savings()),
            section("Groups", &self.groups()),
            section("Namespaces", &self.namespaces()),
            section("Pinned nodes", &self.pins()),
        ]
        .concat()
    }

    fn left_out(&self) -> String {
        let mut notes = Vec::new();
        if !self.costs.unpriced_groups.is_empty() {
            notes.push(format!(
                "No price is known for {}. Set hourly-price in the setting groups, or on Azure pass --azure-retail-prices.",
                listed(&self.costs.unpriced_groups)
            ));
        }
        if self.costs.other_nodes > 0 {
            notes.push(format!(
                "Not counted: {} of no group.",
                counted(self.costs.other_nodes, "node")
            ));
        }
        notes.iter().map(|note| paint(CAUTION, note) + "\n").collect()
    }

    fn savings(&self) -> String {
        if self.costs.savings.is_empty() {
            return table(self.costs.total.map(|_| (PLAIN, vec!["None was found.".into()])));
        }
        let rows = self.costs.savings.iter().map(|it| {
            let [hourly, monthly] = cells(Some(it.saving));
            (GOOD, vec![hourly, monthly, it.remedy.clone(), listed(&it.nodes)])
        });
        with_header(&["HOUR", "MONTH", "TO DO", "NODES THAT GO"], rows.collect())
    }

    fn groups(&self) -> String {
        let rows = self.costs.groups.iter().map(|it| {
            let [hourly, monthly] = cells(it.cost);
            let size = it.size.map_or_else(unknown, |size| size.to_string());
            let price = it.hourly_price.map_or_else(unknown, |price| price.to_string());
            let idle = if it.size > Some(0) { percent(it.idle_share) } else { String::new() };
            (PLAIN, vec![it.name.clone(), size, price, hourly, monthly, idle])
        });
        with_header(&["NAME", "SIZE", "PRICE", "HOUR", "MONTH", "IDLE"], rows.collect())
    }

    fn namespaces(&self) -> String {
        let rows = self.costs.namespaces.iter().map(|it| {
            let [hourly, monthly] = cells(it.cost);
            let note = match it.unpriced_pods {
                pods if pods == 0 || it.cost.is_none() => String::new(),
                pods => format!("and {} with no price", counted(pods, "pod")),
            };
            (
                PLAIN,
                vec![
                    it.name.clone(),
                    it.pods.to_string(),
                    format!("{:.2}", it.nodes),
                    hourly,
                    monthly,
                    note,
                ],
            )
        });
        with_header(&["NAME", "PODS", "NODES", "HOUR", "MONTH", ""], rows.collect())
    }

    fn pins(&self) -> String {
        let rows = self.costs.pins.iter().map(|it| {
            let [hourly, monthly] = cells(it.cost);
            let mut why =
                it.pinned_by.first().map(|by| by.why.message_at(self.time)).unwrap_or_default();
            if it.pinned_by.len() > 1 {
                why += &format!(" (and {} more)", it.pinned_by.len() - 1);
            }
            (PLAIN, vec![it.node.clone(), hourly, monthly, percent(it.idle_share), why])
        });
        with_header(&["NODE", "HOUR", "MONTH", "IDLE", "PINNED BY"], rows.collect())
    }
}

fn with_header(header: &[&str], mut rows: Vec<(Style, Vec<String>)>) -> String {
    if !rows.is_empty() {
        rows.insert(0, (FAINT, header.iter().map(|title| (*title).to_owned()).collect()));
    }
    text::abridged(text::MOST_ROWS + 1, rows.into_iter())
}

fn cells(amount: Option<Amount>) -> [String; 2] {
    let Some(Amount { hourly, monthly }) = amount else { return [unknown(), unknown()] };
    // A small amount must not look like nothing.
    let decimals = if hourly.as_f64() < 0.1 { 3 } else { 2 };
    [format!("{:.decimals$}", hourly.as_f64()), format!("{:.2}", monthly.as_f64())]
}

fn unknown() -> String {
    "?".into()
}

fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}
