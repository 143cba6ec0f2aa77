//! `explain` and `unstick`: views of the planner that say why, and what would help.

pub mod cost;
pub mod explain;
pub mod unstick;
