//! Arguments, help and usage errors.

mod bad_input;
mod command_line;
