//! Snapshots, dumps and saved plans, taken from a live cluster.

mod replay;
mod saved_plans;
