//! What a shadow remembers: the state that a pass would store on nodes and groups, and what the next
//! comparison needs.

use std::collections::BTreeMap;

use k8s_openapi::ByteString;
use serde::{Deserialize, Serialize};

use crate::kube::packed::{MOST_TEXT_BYTES, pack};
use crate::model::{
    DELETION_TAINT, Format, GroupState, Marks, NodeCondition, NodeGroup, NodeState, Snapshot,
    Stored, Timestamp, is_default,
};
use crate::plan::{NodeReadiness, Plan};
use crate::report::shadow::Score;

/// Leaves room for a provider's records in the same ConfigMap.
const MOST_BYTES: usize = 512 * 1024;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    pub(super) groups: BTreeMap<String, SeenGroup>,
    /// The groups' nodes, but for those that are leaving.
    pub(super) nodes: BTreeMap<String, SeenNode>,
    /// By kind and target: the actions that the last plan had.
    pub(super) wanted: BTreeMap<String, Wanted>,
    pub(super) score: Score,
}

impl Format for Memory {
    /// A key of the binary data.
    const ANNOTATION: &'static str = "shadow.json.gz";
    const VERSION: u64 = 1;
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct SeenGroup {
    pub size: u32,
    pub state: GroupState,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct SeenNode {
    pub group: String,
    /// The code of the reason why it would stay. Absent if it would go.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kept_for: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub state: NodeState,
    #[serde(default, skip_serializing_if = "is_default")]
    pub soft_taint: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Wanted {
    pub since: Timestamp,
    /// It has been counted as a difference.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_overdue: bool,
}

impl Memory {
    /// Nobody knows what happened while no pass ran, so nothing from before is compared.
    pub(super) fn after_gap(&self) -> Self {
        Self { score: self.score.clone(), ..Self::default() }
    }

    /// Puts the shadow's state and marks in the place of any that the objects have.
    pub(super) fn lend_to(&self, snapshot: &mut Snapshot) {
        for group in &mut snapshot.inventory.groups {
            let state = self.groups.get(&group.id).map(|seen| seen.state.clone());
            group.state = Stored::Valid(state.unwrap_or_default());
        }
        for node in &mut snapshot.nodes {
            // A pass would take this taint for a leftover, and count on the node.
            if node.has_taint(DELETION_TAINT) {
                node.condition = NodeCondition::Terminating;
                node.state = Stored::Absent;
                continue;
            }
            // A timer from before the node was made is that of another node with the same name.
            let seen = self.nodes.get(&node.name);
            let seen =
                seen.filter(|it| it.state.unneeded_since.is_none_or(|since| since >= node.created));
            let marks = seen.map(|it| Marks { state: it.state.clone(), soft_taint: it.soft_taint });
            *node = node.with_marks(&Marks::default()).with_marks(&marks.unwrap_or_default());
        }
    }

    /// The other's resizes delay scale-down as our own would have.
    pub(super) fn start_cooldowns(&self, snapshot: &mut Snapshot) {
        for group in &mut snapshot.inventory.groups {
            let change = self.change_of(group);
            let Stored::Valid(state) = &mut group.state else { continue };
            match change {
                1.. => state.cooldowns.scaled_up(snapshot.now),
                ..0 => state.cooldowns.deleted_nodes(snapshot.now),
                0 => {}
            }
        }
    }

    /// By how much the group's size has changed since it was last seen.
    pub(super) fn change_of(&self, group: &NodeGroup) -> i64 {
        let before = self.groups.get(&group.id).map_or(group.target_size, |seen| seen.size);
        i64::from(group.target_size) - i64::from(before)
    }

    /// Keeps the plan's timers and records, but none of its drains or resizes.
    pub(super) fn of_plan(snapshot: &Snapshot, plan: &Plan) -> Self {
        let groups = snapshot.inventory.groups.iter().map(|group| {
            let action = plan.group_actions.iter().rfind(|action| action.group == group.id);
            let state = action.map(|action| &action.state).or(group.state.valid());
            let seen =
                SeenGroup { size: group.target_size, state: state.cloned().unwrap_or_default() };
            (group.id.clone(), seen)
        });

        let mut marks: BTreeMap<&str, Marks> =
            snapshot.nodes.iter().map(|node| (node.name.as_str(), node.marks())).collect();
        marks.extend(plan.mark_actions.iter().map(|it| (it.node.as_str(), it.marks.clone())));
        let staying = plan.nodes.iter().filter(|node| node.standing != NodeReadiness::Leaving);
        let nodes = staying.filter_map(|node| {
            let Marks { mut state, soft_taint } = marks.remove(node.name.as_str())?;
            // The real scheduler goes on filling the node.
            state.replacing.iter_mut().for_each(|replacing| replacing.closed = false);
            let would_go = state.unneeded_since.is_some()
                || state.replacing.is_some()
                || plan.drains.iter().any(|drain| drain.node == node.name);
            let kept_for = (!would_go).then(|| node.why.reason.to_string());
            Some((
                node.name.clone(),
                SeenNode { group: node.group.clone()?, kept_for, state, soft_taint },
            ))
        });
        Self { groups: groups.collect(), nodes: nodes.collect(), ..Self::default() }
    }

    /// Forgets half of everything until the rest fits. What is forgotten is not compared.
    pub fn pack_to_fit(mut self) -> ByteString {
        loop {
            let text = self.encode();
            let packed = pack(&text);
            if text.len() <= MOST_TEXT_BYTES && packed.0.len() <= MOST_BYTES {
                return packed;
            }
            halve(&mut self.groups);
            halve(&mut self.nodes);
            halve(&mut self.wanted);
            if self.groups.is_empty() && self.nodes.is_empty() && self.wanted.is_empty() {
                self.score.differences.clear();
            }
        }
    }
}

fn halve<T>(map: &mut BTreeMap<String, T>) {
    let kept = map.len() / 2;
    *map = std::mem::take(map).into_iter().take(kept).collect();
}
