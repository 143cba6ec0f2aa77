//! A comparison as text.

use super::{Changes, Comparison, Run};
use crate::model::{Price, Problem, Span, counted, listed};
use crate::report::style::{CAUTION, FAINT, HEADING, PLAIN, paint, section, table};
use crate::settings::GROUPS_KEY;

/// Longer lists are cut; `-o json` has them whole.
const MOST_ROWS: usize = 10;

impl Comparison {
    pub fn render(&self) -> String {
        let (baseline, changed) = (&self.baseline, &self.changed);
        let mut text = format!(
            "{} {}\n",
            paint(HEADING, &self.headline()),
            paint(FAINT, &format!("(snapshot of {})", self.time))
        );
        let runs = [("Today", baseline), ("With the changes", changed)];
        let runs = &runs[..if self.has_changes() { 2 } else { 1 }];
        for (title, run) in runs.iter().filter(|(_, run)| !run.at_rest) {
            let after = Span::minutes(run.minutes);
            let title = format!(
                "{title}, the cluster is not at rest after {after}; --duration gives it longer"
            );
            text += &section(&title, &problems(&run.unfinished));
        }
        text += &section("Changes", &self.changes.render());
        text += &section("Groups", &self.groups());
        text += &section("In all", &self.totals());
        for (title, run) in runs {
            let pending = run.pending_pods.iter().map(|it| [listed(&it.pods), it.why.message()]);
            text += &section(&format!("{title}, pods left pending"), &abridged(pending.collect()));
        }
        text + &section("Errors of the last pass", &problems(&changed.errors))
    }

    fn has_changes(&self) -> bool {
        self.changes != Changes::default()
    }

    fn headline(&self) -> String {
        let (run, difference) = (&self.changed, &self.difference);
        let when = if run.at_rest && self.baseline.at_rest { "At rest" } else { "Not at rest" };
        if !self.has_changes() {
            let cost =
                run.hourly_cost.map_or("an unknown cost".into(), |it| format!("{it} an hour"));
            let [nodes, evictions] = [(run.nodes, "node"), (run.evictions, "eviction")]
                .map(|(count, noun)| counted(count as u64, noun));
            return format!("{when}, today's settings give {nodes}, {cost} and {evictions}");
        }
        let signed = |count: i64, noun| {
            format!("{}{}", if count < 0 { '-' } else { '+' }, counted(count.unsigned_abs(), noun))
        };
        format!(
            "{when}, the changes give {}, {} and {}",
            signed(difference.nodes, "node"),
            difference.hourly_cost.map_or("an unknown cost".into(), |it| format!("{it:+} an hour")),
            signed(difference.evictions, "eviction"),
        )
    }

    fn groups(&self) -> String {
        let header = ["NAME", "PRICE", "SNAPSHOT", "TODAY", "CHANGED", "DIFFERENCE"];
        let rows = self.changed.groups.iter().map(|(name, group)| {
            let today = self.baseline.groups.get(name);
            vec![
                name.clone(),
                known(group.hourly_price),
                today.map_or("-".into(), |it| known(it.size_at_start)),
                today.map_or("-".into(), |it| known(it.size)),
                known(group.size),
                self.difference.groups.get(name).map_or(String::new(), |it| format!("{it:+}")),
            ]
        });
        self.columns(&header, rows)
    }

    fn totals(&self) -> String {
        let (baseline, changed) = (&self.baseline, &self.changed);
        let count = |title: &str, of: fn(&Run) -> i64| {
            let (before, after) = (of(baseline), of(changed));
            vec![
                title.into(),
                before.to_string(),
                after.to_string(),
                format!("{:+}", after - before),
            ]
        };
        let signed = |price: Price| format!("{price:+}");
        let cost = vec![
            "cost an hour".into(),
            known(baseline.hourly_cost),
            known(changed.hourly_cost),
            known(self.difference.hourly_cost.map(signed)),
        ];
        let rows = [
            count("nodes", |run| run.nodes),
            cost,
            count("evictions", |run| run.evictions),
            count("  of a last ready pod", |run| run.outages),
            count("moves", |run| run.moves as i64),
            count("pods left pending", Run::pending),
            count("minutes to rest", |run| run.minutes),
        ];
        let mut unpriced = [&baseline.unpriced_groups[..], &changed.unpriced_groups].concat();
        unpriced.sort_unstable();
        unpriced.dedup();
        let note = (!unpriced.is_empty()).then(|| {
            let names = listed(&unpriced);
            (
                CAUTION,
                vec![format!(
                    "No cost is known for {names}. The setting groups takes an hourly-price."
                )],
            )
        });
        self.columns(&["", "TODAY", "CHANGED", "DIFFERENCE"], rows.into_iter()) + &table(note)
    }

    /// Without changes, the last two columns say nothing.
    fn columns(&self, header: &[&str], rows: impl Iterator<Item = Vec<String>>) -> String {
        let width = if self.has_changes() { header.len() } else { header.len() - 2 };
        let header = (FAINT, header.iter().map(|title| (*title).to_owned()).collect());
        let rows = [header].into_iter().chain(rows.map(|row| (PLAIN, row)));
        table(rows.map(|(style, cells)| (style, cells[..width].to_vec())))
    }
}

impl Changes {
    fn render(&self) -> String {
        let settings = serde_json::to_value(&self.settings).unwrap_or_default();
        let settings = settings.as_object().into_iter().flatten().map(|(name, value)| {
            let text = match value {
                _ if name == GROUPS_KEY => "another list".into(),
                serde_json::Value::String(text) => text.clone(),
                other => other.to_string(),
            };
            [name.clone(), text]
        });
        let rows = settings
            .chain(self.at.map(|time| ["time".into(), time.to_string()]))
            .chain(self.added_groups.iter().map(|name| ["added group".into(), name.clone()]))
            .chain(self.added_workloads.iter().map(|name| ["added workload".into(), name.clone()]))
            .chain(self.notes.iter().map(|note| ["note".into(), note.clone()]));
        table(rows.map(|row| (PLAIN, row.to_vec())))
    }
}

fn known(value: Option<impl ToString>) -> String {
    value.map_or("?".into(), |value| value.to_string())
}

fn problems(problems: &[Problem]) -> String {
    abridged(problems.iter().map(|it| [it.target.to_string(), it.why.message()]).collect())
}

fn abridged(rows: Vec<[String; 2]>) -> String {
    let hidden = rows.len().saturating_sub(MOST_ROWS);
    let more = (hidden > 0).then(|| (FAINT, vec![format!("and {hidden} more")]));
    table(rows.into_iter().take(MOST_ROWS).map(|row| (CAUTION, row.to_vec())).chain(more))
}
