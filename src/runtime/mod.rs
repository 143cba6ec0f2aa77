//! What a pass gets from its process: the deadline, the clock, the right to write and local files.
//! Also the ways a request can fail.

pub mod clock;
pub mod context;
pub mod failure;
pub mod files;
mod server_time;
