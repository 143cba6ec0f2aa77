//! The real kube-scheduler as the judge of our answers.

mod closed_loop;
mod corner_cases;
pub mod devices;
mod field_cases;
mod generated;
mod nodes;
mod one_pass;
mod pods;
mod random;
mod rules;
mod sample;
mod scheduler;
mod storage;

/// The seeds to run: a few in CI, or the range in this variable, written like `0..50`.
fn seeds(variable: &str, quick: std::ops::Range<u64>) -> std::ops::Range<u64> {
    let Ok(text) = std::env::var(variable) else { return quick };
    let range =
        text.split_once("..").and_then(|(start, end)| Some(start.parse().ok()?..end.parse().ok()?));
    range.unwrap_or_else(|| panic!("{variable} must be a range like 0..50"))
}
