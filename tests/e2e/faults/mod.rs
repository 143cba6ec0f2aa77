//! Passes that die, overlap or are lied to.

mod busy_server;
mod cluster_api_sweep;
mod deadlines;
mod hostile_cluster;
mod late_writes;
mod processes;
mod servers;
pub mod sweep;
