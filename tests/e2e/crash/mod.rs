//! Passes that are killed, or lose a reply, at each of their writes.

mod cluster_api;
pub mod sweep;
