//! The command line.

mod terminal;
