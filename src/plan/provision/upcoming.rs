//! Places pods on nodes that are already on their way. A pod left over here gets a second node, so
//! several ways of packing are tried.

use super::estimator::{FEW_GROUPS, pack_most_constrained_first};
use super::trials::Trials;
use super::{ExpanderChain, GroupOption, Limits, Placements, PlannedGroups, provision};
use crate::plan::demand::PodEquivalenceGroup;
use crate::plan::state::GroupId;
use crate::scheduling::ClusterSnapshot;

#[derive(Clone, Copy)]
enum Packing {
    /// As the expanders choose among the upcoming nodes.
    ByExpander,
    MostConstrainedFirst,
    /// As if the upcoming nodes had not been requested. The search for the cheapest mix, and the
    /// shortlist among many groups, need not find the same packing with less to choose from.
    Replay,
}

pub(super) struct Upcoming<'r, 'a> {
    pub pods: &'r [PodEquivalenceGroup<'a>],
    pub groups: &'r PlannedGroups<'a>,
    pub expander: &'r ExpanderChain<'a>,
    pub trials: &'r Trials<'r, 'a>,
}

impl<'a> Upcoming<'_, 'a> {
    pub fn schedule_on_upcoming(
        &self,
        before: Placements,
        cluster: &mut ClusterSnapshot<'a>,
    ) -> Placements {
        let options = self.options(cluster, |g| self.groups.upcoming(g));
        if options.is_empty() {
            return before;
        }
        let start = cluster.checkpoint();
        let (mut fewest_left, mut best) = (usize::MAX, Packing::ByExpander);
        for packing in [Packing::ByExpander, Packing::MostConstrainedFirst, Packing::Replay] {
            match self.pack(packing, &options, &before, cluster) {
                Some(placements) if placements.count_unplaced() == 0 => return placements,
                Some(placements) if placements.count_unplaced() < fewest_left => {
                    fewest_left = placements.count_unplaced();
                    best = packing;
                }
                _ => {}
            }
            cluster.roll_back(start);
        }
        self.pack(best, &options, &before, cluster).unwrap_or(before)
    }

    fn pack(
        &self,
        packing: Packing,
        options: &[GroupOption<'a>],
        before: &Placements,
        cluster: &mut ClusterSnapshot<'a>,
    ) -> Option<Placements> {
        let Self { pods, groups, expander, .. } = *self;
        match packing {
            Packing::ByExpander => Some(
                provision(pods, options, &Limits::default(), expander, before, cluster).placements,
            ),
            Packing::MostConstrainedFirst if options.len() > 1 => {
                Some(pack_most_constrained_first(pods, options, expander, before, cluster))
            }
            Packing::Replay if expander.goes_by_price() || groups.count() > FEW_GROUPS => {
                let options =
                    self.options(cluster, |g| groups.upcoming(g).saturating_add(groups.room(g)));
                let replayed = provision(
                    pods,
                    &options,
                    &groups.limits_without_upcoming(),
                    expander,
                    before,
                    cluster,
                )
                .placements;
                let nodes_of =
                    |g: GroupId| replayed.new_nodes.iter().filter(|node| node.group == g).count();
                let are_all_upcoming = options
                    .iter()
                    .all(|option| nodes_of(option.group) <= groups.upcoming(option.group) as usize);
                are_all_upcoming.then_some(replayed)
            }
            Packing::MostConstrainedFirst | Packing::Replay => None,
        }
    }

    fn options(
        &self,
        cluster: &mut ClusterSnapshot<'a>,
        room: impl Fn(GroupId) -> u32,
    ) -> Vec<GroupOption<'a>> {
        let mut options = self.groups.options(self.pods, cluster, room);
        if self.trials.has_history() {
            for option in &mut options {
                option.exclude(|g, pod_group| self.trials.is_overtaken(g, pod_group));
            }
        }
        options
    }
}
