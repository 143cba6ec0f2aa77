//! The behaviour that Cluster Autoscaler's users rely on, one snapshot at a time.

mod choosing;
mod health;
mod limits;
mod loops;
mod pending;
mod recovery;
mod scale_down;
