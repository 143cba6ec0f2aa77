//! Events, metrics and the status ConfigMap.

mod monitoring;
