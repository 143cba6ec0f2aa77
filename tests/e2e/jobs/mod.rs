//! The manifests in `jobs/`, and the guides that use them.

mod guides;
mod installation;
mod management_cluster;
mod migrating;
mod upgrades;
mod values;
