//! The planner's decisions, followed over several passes.

mod broken_group;
mod capacity;
mod only_empty_nodes;
mod timed_out_scale_up;
mod unready_nodes;
