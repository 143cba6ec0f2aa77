//! Tests that need no control plane.

mod capacity;
mod cluster_api;
mod command_line;
mod differences;
mod docs;
mod hostile;
mod monitoring;
mod operator;
mod planner;
mod scenarios;
mod seeded;
mod support;
mod wire;
