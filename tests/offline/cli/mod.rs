//! Arguments, help and usage errors.

mod bad_config_map;
mod bad_input;
mod command_line;
mod results;
mod validate;
