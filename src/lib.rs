//! The inside of the `autoscale` binary, exposed only so that its tests and benchmarks can reach it.
//!
//! This library has no stable interface. The binary's flags, JSON and stored formats are the
//! public one.

pub mod apply;
pub mod cli;
pub mod clock;
pub mod cluster;
pub mod failure;
pub mod fit;
pub mod gate;
pub mod input;
mod json;
pub mod model;
pub mod pass;
pub mod plan;
pub mod provider;
pub mod replay;
pub mod report;
pub mod settings;
pub mod simulate;
pub mod upkeep;
