//! Passes that are killed, or lose a reply, at each of their writes.

mod cluster_api;
mod optional;
pub mod sweep;
