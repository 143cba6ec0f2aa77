//! Tests that need no control plane. The folders mirror `src/`.

mod batch_histories;
mod cli;
mod diagnose;
mod input;
mod kube;
mod levers;
mod model;
mod offline;
mod pass;
mod plan;
mod provider;
mod publish;
mod report;
mod repository;
mod settings;
mod simulate;
mod simulation;
mod support;
mod watch;
