//! The Cluster API provider.

mod groups;
mod machines;
mod pool_without_machines;
