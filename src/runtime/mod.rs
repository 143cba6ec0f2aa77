//! The deadline, clock and right to write of one pass, and the ways a request can fail.

pub mod clock;
pub mod context;
pub mod failure;
mod server_time;
