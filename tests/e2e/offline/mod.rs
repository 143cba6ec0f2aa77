//! Snapshots, dumps and saved plans, taken from a live cluster.

mod bad_settings;
mod replay;
mod saved_plans;
mod simulate;
