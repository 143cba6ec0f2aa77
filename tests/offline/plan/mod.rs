//! The planner's decisions, one snapshot at a time.

mod deleting_machines;
mod expanders;
mod flapping;
mod gpus;
mod headroom;
mod health;
mod large_clusters;
mod late_labels;
mod limits;
mod many_machines;
mod moves;
mod node_templates;
mod own_pod;
mod pending_pods;
mod planning_budget;
mod price_optimum;
mod prices;
mod recovery;
mod scale_down;
mod schedules;
mod silent_groups;
mod stages;
mod surge;
mod unremovable_nodes;
mod upstream_differences;
