//! The `simulate` command.

mod moves;
mod scenarios;
