//! The providers. Azure's tests are in [`crate::azure`].

mod cluster_api;
pub mod conformance;
