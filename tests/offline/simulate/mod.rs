//! The `simulate` command.

mod capacity;
mod moves;
mod replay;
mod scenarios;
