//! The `simulate` command.

mod scenarios;
