//! The docs and the other files that must keep in step with the source.

mod dockerfile;
pub mod docs;
