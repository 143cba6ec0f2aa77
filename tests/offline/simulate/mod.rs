//! The `simulate` command.

mod capacity;
mod moves;
mod scenarios;
