//! Snapshots and saved plans.

mod formats;
