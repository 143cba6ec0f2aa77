//! Puts one node, pod or group to the planner's rules by itself.

use crate::model::{Node, Pod, Snapshot, Why};
use crate::plan::{GroupVerdict, scale_down, scale_up, seating, survey, template};
use crate::settings::{GroupSettings, Settings};

/// Every reason why the node could not go now.
pub fn remove_node(snapshot: &Snapshot, settings: &Settings, name: &str) -> Vec<Why> {
    let mut census = survey(snapshot, settings);
    let templates = template::for_each_group(&mut census);
    let mut layout = seating::lay_out(&mut census, &templates);
    let reserves = scale_up::serve_pending_pods(&mut census, &mut layout, &templates);
    census.node_index.get(name).map(|i| scale_down::objections(&census, &mut layout, reserves, *i)).unwrap_or_default()
}

/// Whether each group could add a node for the pod.
pub fn buy_node_for(snapshot: &Snapshot, settings: &Settings, pod: &Pod) -> Vec<GroupVerdict> {
    let mut census = survey(snapshot, settings);
    let templates = template::for_each_group(&mut census);
    let mut layout = seating::lay_out(&mut census, &templates);
    scale_up::ask_each_group(&census, &templates, &mut layout, pod)
}

/// The settings in force for a group that was read, and the node that it would add.
pub fn inspect_group(snapshot: &Snapshot, settings: &Settings, id: &str) -> Option<(GroupSettings, Result<Node, Why>)> {
    let mut census = survey(snapshot, settings);
    let templates = template::for_each_group(&mut census);
    let (view, template) = census.groups.into_iter().zip(templates).find(|(view, _)| view.id() == id)?;
    Some((view.settings, template.map(|template| template.node)))
}
