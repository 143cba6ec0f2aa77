//! Tells the outside what a pass did: Kubernetes Events, the status ConfigMap, Prometheus metrics
//! and the history.
//!
//! `events`, `status`, `metrics` and `tally` say what is published, and do no I/O. `cluster` and
//! `export` send it.

pub mod cluster;
pub mod events;
pub mod export;
pub mod history;
pub mod metrics;
pub mod shadow_metrics;
pub mod status;
pub mod tally;
