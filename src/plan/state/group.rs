//! A node group with its nodes, its limits and what blocks it.

use super::{EffectiveLimits, NodeId};
use crate::model::{
    BackoffPolicy, Change, DeletionMark, Direction, GroupState, Levers, NodeGroup, SeenNode,
    Shortage, Span, Timestamp, Why,
};
use crate::plan::{NodeCounts, Overrides, validation};
use crate::settings::{GroupSettings, Settings};

const USUAL_DELETION_TIME: Span = Span::minutes(3);

pub struct GroupStatus<'a> {
    pub group: &'a NodeGroup,
    pub settings: GroupSettings,
    pub limits: EffectiveLimits,
    /// How many nodes it can lose before it reaches the minimum in force.
    pub nodes_above_minimum: u32,
    pub has_foreign_marks: bool,
    pub members: Vec<NodeId>,
    pub counts: NodeCounts,
    /// Nodes on their way that pending pods may count on.
    pub upcoming: u32,
    /// Several machines that we have only just removed are still being deleted. Scaling up past
    /// them all would bring each of them back, so they get a little time to go.
    pub awaits_deletions: bool,

    /// It is another installation's, and so are the marks on its nodes.
    pub is_foreign: bool,
    pub is_scale_up_paused: bool,
    /// Why nothing at all may be written to it.
    pub holds: BlockList,
    pub scale_up_blocks: BlockList,
    /// These stop timers and drains.
    pub scale_down_blocks: BlockList,
    /// These only postpone deletions.
    pub deletion_waits: BlockList,

    pub stored: NextState,
    /// The shape of its ready nodes, to store with the next write.
    pub last_node: Option<SeenNode>,
    /// The shortage to store if the open scale-up stops timing it.
    pub unrecorded_shortage: Option<Shortage>,
    /// The write that removes the part of its size that never arrived.
    pub undo: Option<(Change, Why)>,
    /// Instances that have our deletion mark, though the size was not lowered for them.
    pub leftover_marks: Vec<String>,
}

/// Reasons why something may not be done. None is ever taken back, and the first is the one that is
/// shown.
#[derive(Debug, Clone, Default)]
pub struct BlockList(Vec<Why>);

/// The state to leave on a group. Each stage returns its own.
#[derive(Debug, Clone, Default)]
pub struct NextState {
    pub state: GroupState,
    /// Why it differs from what is stored.
    pub why: Option<Why>,
}

impl<'a> GroupStatus<'a> {
    pub(super) fn new(
        group: &'a NodeGroup,
        settings: &Settings,
        overrides: &Overrides,
        levers: &Levers,
        now: Timestamp,
    ) -> Self {
        let overrides = overrides.groups.get(&group.id).cloned().unwrap_or_default();
        let mut settings = settings.for_group(group);
        settings.provision_time = overrides.provision_time.unwrap_or(settings.provision_time);
        let limits = EffectiveLimits::new(group, &settings, levers, now);
        let pause = |direction| levers.pause(&group.id, direction, now);
        let foreign = levers.ownership.hold(&group.id);
        let state = group.state.valid().cloned().unwrap_or_default();
        let awaits_deletions = group.deleting_outlasts_size
            && group.deleting_count() > 1
            && state
                .cooldowns
                .last_deletion()
                .is_some_and(|time| time <= now && now - time < USUAL_DELETION_TIME);
        Self {
            group,
            nodes_above_minimum: validation::nodes_above_minimum(group)
                .saturating_sub(limits.min.size - group.min),
            has_foreign_marks: group
                .live()
                .any(|instance| instance.mark == Some(DeletionMark::Foreign)),
            limits,
            settings,
            members: Vec::new(),
            counts: NodeCounts::default(),
            upcoming: 0,
            awaits_deletions,
            is_foreign: foreign.is_some(),
            is_scale_up_paused: pause(Direction::Up).is_some(),
            holds: BlockList::of([foreign, group.hold.clone()]),
            scale_up_blocks: BlockList::of([
                pause(Direction::Up),
                group.scale_up_block.clone(),
                overrides.scale_up_block,
            ]),
            scale_down_blocks: BlockList::of([
                pause(Direction::Down),
                group.scale_down_block.clone(),
            ]),
            deletion_waits: BlockList::of([group.deletion_wait.clone()]),
            stored: NextState { state, why: None },
            last_node: None,
            unrecorded_shortage: None,
            undo: None,
            leftover_marks: Vec::new(),
        }
    }

    pub fn id(&self) -> &'a str {
        &self.group.id
    }

    pub fn is_held(&self) -> bool {
        self.holds.first().is_some()
    }

    pub fn scale_up_block(&self) -> Option<&Why> {
        self.holds.first().or(self.scale_up_blocks.first())
    }

    pub fn scale_down_block(&self) -> Option<&Why> {
        self.holds.first().or(self.scale_down_blocks.first())
    }

    /// Its size once the part that never arrived is removed.
    pub fn size(&self) -> u32 {
        match &self.undo {
            Some((change, _)) => change.size_after(self.group.target_size),
            None => self.group.target_size,
        }
    }

    /// How far the size must rise before the provider creates a machine.
    pub fn deleting_beyond_size(&self) -> u32 {
        if self.awaits_deletions { 0 } else { self.group.deleting_beyond_target() }
    }
}

impl BlockList {
    fn of<const N: usize>(reasons: [Option<Why>; N]) -> Self {
        Self(reasons.into_iter().flatten().collect())
    }

    pub fn first(&self) -> Option<&Why> {
        self.0.first()
    }

    pub(super) fn add(&mut self, why: impl Into<Why>) {
        self.0.push(why.into());
    }

    /// For a change of our own that is under way, which says more than the provider's word.
    pub(super) fn add_first(&mut self, why: impl Into<Why>) {
        self.0.insert(0, why.into());
    }
}

pub fn backoff_policy(settings: &Settings) -> BackoffPolicy {
    BackoffPolicy {
        initial: settings.initial_node_group_backoff_duration,
        max: settings.max_node_group_backoff_duration,
        reset_timeout: settings.node_group_backoff_reset_timeout,
    }
}
