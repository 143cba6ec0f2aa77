//! The inside of the `autoscale` binary, exposed only so that its tests and benchmarks can reach
//! it.
//!
//! This library has no stable interface. The binary's flags, JSON and stored formats are the
//! public one.

pub mod apply;
pub mod cli;
pub mod diagnose;
pub mod input;
pub mod kube;
pub mod model;
pub mod offline;
pub mod pass;
pub mod plan;
pub mod provider;
pub mod publish;
pub mod report;
pub mod runtime;
pub mod scheduling;
pub mod settings;
pub mod simulate;
pub mod watch;
