//! The command line.

mod terminal;
mod watch;
