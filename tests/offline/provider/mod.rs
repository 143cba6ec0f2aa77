//! The providers, on dumps.

mod cluster_api;
