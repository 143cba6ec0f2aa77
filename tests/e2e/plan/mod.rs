//! The planner's decisions, followed over several passes.

mod batch;
mod broken_group;
mod capacity;
mod moves;
mod only_empty_nodes;
pub mod surge;
mod timed_out_scale_up;
mod unready_nodes;
