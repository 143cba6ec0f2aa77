//! Sorts the pods that have no node by why they have none.
//!
//! One verdict for each pod and group would not fit in memory, so they are worked out for each kind
//! of pod. Past a limit, a finding leaves out the groups whose new node does not fit.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::Placements;
use super::verdicts::{Outline, Verdicts, name_groups};
use crate::model::{CPU, EPHEMERAL_STORAGE, MEMORY, PendingPodCause, Pod, Reason, Why};
use crate::plan::PodFinding;
use crate::plan::demand::PodEquivalenceGroup;
use crate::plan::state::{ByGroup, ClusterState, GroupId};
use crate::scheduling::{ClusterSnapshot, Room};

/// How many verdicts a plan words in full, unless `--full-report` is set.
const MOST_VERDICTS: usize = 50_000;
/// Verdicts that only repeat the finding before take time to word, but no room in the report.
const REPEATS_PER_VERDICT: usize = 10;

/// Pods that have no node, for one and the same reason.
pub(super) struct Unserved<'a> {
    pub pods: Vec<&'a Pod>,
    pub why: Why,
    /// Empty for pods that were not offered to the groups.
    pub answers: Vec<(GroupId, Why)>,
    pub omitted_groups: u32,
}

/// Pods to which each group gives the same reason.
#[derive(PartialEq, Eq, Hash)]
struct Kind {
    constraints: Option<usize>,
    /// Only for a pod group that is like no other.
    position: Option<usize>,
    size: Size,
    /// Only if some group has a record about it.
    workload: Option<String>,
}

#[derive(PartialEq, Eq, Hash)]
enum Size {
    /// For each resource: how many of the groups' distinct amounts are too small.
    Rank([usize; 3]),
    Exact(Room),
}

/// Pods of one kind to which each group gives the same words.
type Wording<'a> = (usize, Option<Room>, &'a [String]);

struct Findings<'r, 'a> {
    verdicts: &'r Verdicts<'r, 'a>,
    /// By kind.
    outlines: &'r [ByGroup<Outline>],
    list: Vec<Unserved<'a>>,
    verdicts_left: usize,
    /// The positions in `list` of findings with all verdicts, and of those that leave some out.
    whole: FxHashMap<Wording<'a>, usize>,
    abridged: FxHashMap<&'r [Outline], usize>,
}

impl<'a> Unserved<'a> {
    pub fn waiting(pods: Vec<&'a Pod>, why: Why) -> Self {
        Self { pods, why, answers: Vec::new(), omitted_groups: 0 }
    }

    pub fn into_finding(self, state: &ClusterState) -> PodFinding {
        let mut finding = PodFinding::new(self.pods, self.why);
        if finding.why.reason == Reason::NoGroupFits {
            finding.groups = name_groups(state, self.answers);
            finding.omitted_groups = self.omitted_groups;
        }
        finding
    }
}

/// `waits` has, by pod group, why its pods were not offered to the groups.
pub(super) fn list<'a>(
    pods: &[PodEquivalenceGroup<'a>],
    placements: &Placements,
    waits: &FxHashMap<usize, Why>,
    verdicts: &Verdicts<'_, 'a>,
    cluster: &mut ClusterSnapshot<'a>,
) -> Vec<Unserved<'a>> {
    let left = |pod_group: usize| &pods[pod_group].pods[placements.placed[pod_group].len()..];
    let unserved = || (0..pods.len()).filter(|pod_group| !left(*pod_group).is_empty());
    let amounts = free_amounts(verdicts.state);
    let (mut numbers, mut samples) = (FxHashMap::default(), Vec::new());
    let mut kinds = vec![0; pods.len()];
    for pod_group in unserved().filter(|pod_group| !waits.contains_key(pod_group)) {
        let kind = Kind::of(pod_group, &pods[pod_group], &amounts, verdicts);
        kinds[pod_group] = *numbers.entry(kind).or_insert_with(|| {
            samples.push(left(pod_group)[0]);
            samples.len() - 1
        });
    }

    let outlines =
        if samples.is_empty() { Vec::new() } else { verdicts.outlines(&samples, cluster) };
    let mut findings = Findings {
        verdicts,
        outlines: &outlines,
        list: Vec::new(),
        verdicts_left: if verdicts.state.settings.full_report { usize::MAX } else { MOST_VERDICTS },
        whole: FxHashMap::default(),
        abridged: FxHashMap::default(),
    };
    for pod_group in unserved() {
        if let Some(why) = waits.get(&pod_group) {
            findings.push(Unserved::waiting(left(pod_group).to_vec(), why.clone()));
            continue;
        }
        for pods in left(pod_group).chunk_by(|a, b| a.claims == b.claims) {
            findings.add(pods, kinds[pod_group], cluster);
        }
    }
    findings.list
}

impl Kind {
    fn of(
        position: usize,
        pod_group: &PodEquivalenceGroup,
        amounts: &[Vec<i64>; 3],
        verdicts: &Verdicts,
    ) -> Self {
        let pod = pod_group.sample();
        let shape = &pod.shape;
        let rank = |resource: usize| {
            let requested = shape.requests.get(RESOURCES[resource]);
            amounts[resource].partition_point(|free| *free < requested)
        };
        // Such a pod cannot use the room of all expendable pods, so the amounts do not apply to it.
        let has_less_room = (shape.never_preempts || !shape.rules.affinity.is_empty())
            && verdicts.state.templates.iter().flatten().any(|it| !it.expendable.is_empty());
        let mut records = verdicts.stored.iter().filter_map(|it| it.state.anti_flapping.mismatch());
        Self {
            constraints: pod_group.constraints,
            position: pod_group.constraints.is_none().then_some(position),
            size: if has_less_room {
                Size::Exact(pod_group.size)
            } else {
                Size::Rank([0, 1, 2].map(rank))
            },
            workload: records.any(|mismatch| mismatch.is_about(pod)).then(|| pod.workload()),
        }
    }
}

const RESOURCES: [&str; 3] = [CPU, MEMORY, EPHEMERAL_STORAGE];

/// For each resource: what the groups' new nodes have free, in ascending order.
fn free_amounts(state: &ClusterState) -> [Vec<i64>; 3] {
    RESOURCES.map(|resource| {
        let templates = state.templates.iter().flatten();
        let mut amounts: Vec<i64> = templates.map(|it| it.free().get(resource)).collect();
        amounts.sort_unstable();
        amounts
    })
}

impl<'r, 'a> Findings<'r, 'a> {
    fn add(&mut self, pods: &[&'a Pod], kind: usize, cluster: &mut ClusterSnapshot<'a>) {
        let (pod, outlines) = (pods[0], &self.outlines[kind]);
        let says = |reason| outlines.iter().any(|outline| outline.reason == reason);
        let wording: Wording = (
            kind,
            says(Reason::InsufficientResource).then(|| Room::needed_by(pod)),
            if says(Reason::Volume) { &pod.claims } else { &[] },
        );
        let known = self.whole.get(&wording).copied();
        if let Some(last) = known.filter(|position| position + 1 == self.list.len()) {
            self.list[last].pods.extend(pods);
        } else if self.verdicts_left >= outlines.len() {
            let answers = match known {
                Some(position) => self.list[position].answers.clone(),
                None => self.verdicts.of_all_groups(pod, cluster),
            };
            let why = self.sole_cause(&answers).unwrap_or_else(|| self.count_reasons(outlines));
            let findings = self.list.len();
            self.push(Unserved { answers, ..Unserved::waiting(pods.to_vec(), why) });
            let weight = if self.list.len() > findings { 1 } else { REPEATS_PER_VERDICT };
            self.verdicts_left -= outlines.len().div_ceil(weight);
            self.whole.insert(wording, self.list.len() - 1);
        } else {
            self.add_abridged(pods, outlines, cluster);
        }
    }

    fn add_abridged(
        &mut self,
        pods: &[&'a Pod],
        outlines: &'r ByGroup<Outline>,
        cluster: &mut ClusterSnapshot<'a>,
    ) {
        let position = *self.abridged.entry(&outlines.raw).or_insert(self.list.len());
        if let Some(known) = self.list.get_mut(position) {
            known.pods.extend(pods);
            return;
        }
        let listed = outlines.iter_enumerated().filter(|(_, outline)| !outline.is_misfit);
        let answers: Vec<(GroupId, Why)> =
            listed.map(|(g, _)| (g, self.verdicts.of_group(g, pods[0], cluster))).collect();
        self.list.push(Unserved {
            pods: pods.to_vec(),
            why: self.count_reasons(outlines),
            omitted_groups: (outlines.len() - answers.len()) as u32,
            answers,
        });
    }

    /// Joins it to the finding before, if they say the same.
    fn push(&mut self, next: Unserved<'a>) {
        match self.list.last_mut() {
            Some(last) if last.why == next.why && last.answers == next.answers => {
                last.pods.extend(next.pods)
            }
            _ => self.list.push(next),
        }
    }

    /// A fault in the pod's own claim is the whole story.
    fn sole_cause(&self, answers: &[(GroupId, Why)]) -> Option<Why> {
        let mut all = answers.iter().map(|(_, why)| why).chain(self.unreadable());
        let first = all.next().filter(|first| first.reason == Reason::Volume)?;
        all.all(|why| why == first)
            .then(|| PendingPodCause::NoGroupFitsBecause(first.clone()).into())
    }

    fn count_reasons(&self, outlines: &ByGroup<Outline>) -> Why {
        let read = outlines.iter().map(|outline| outline.reason);
        let mut counts: BTreeMap<Reason, u32> = BTreeMap::new();
        for reason in read.chain(self.unreadable().map(|why| why.reason)) {
            *counts.entry(reason).or_default() += 1;
        }
        PendingPodCause::NoGroupFits(counts.into_iter().collect()).into()
    }

    fn unreadable(&self) -> impl Iterator<Item = &Why> {
        self.verdicts.state.snapshot.inventory.unreadable.iter().map(|problem| &problem.why)
    }
}
