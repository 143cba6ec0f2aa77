//! Events, metrics and the status ConfigMap.

mod history;
mod monitoring;
