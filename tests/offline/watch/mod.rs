//! When `--watch` runs a pass, on a virtual clock.

mod commands;
mod watcher;
