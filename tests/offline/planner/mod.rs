//! The behaviour that Cluster Autoscaler's users rely on, one snapshot at a time.

mod choosing;
mod deleting;
mod gpus;
mod health;
mod keeping;
mod limits;
mod loops;
mod many_machines;
mod new_node;
mod own_pod;
mod pending;
mod recovery;
mod scale_down;
mod silent_groups;
