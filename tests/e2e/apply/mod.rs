//! How actions are carried out.

mod drains;
mod late_writes;
