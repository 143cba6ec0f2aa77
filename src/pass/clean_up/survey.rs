//! Finds what of ours is on the cluster, and what of that can safely go now.

use std::collections::BTreeMap;

use crate::model::{
    CANDIDATE_TAINT, CLOSED_TAINT, DELETION_TAINT, DeletionMark, InstancePhase, Node, NodeGroup,
    Pod, Release, Snapshot, Span, Stored, Taint, Target, Timestamp, counted, listed,
};
use crate::report::clean_up::Left;

/// How long a deletion may take to reach the provider and to show there.
const DELETION_SHOWS_WITHIN: Span = Span::minutes(2);

#[derive(Default)]
pub(super) struct Survey<'a> {
    /// The steps of each group, in order. Each is safe only once those before it are done.
    pub steps: Vec<Vec<Step<'a>>>,
    /// The groups that we own. They are given up last, once all else is done.
    pub owned: Vec<&'a str>,
    pub left: Vec<Left>,
    pub warnings: Vec<String>,
}

pub(super) enum Step<'a> {
    UnmarkMachines(&'a NodeGroup, Vec<String>),
    RestorePod(&'a Pod, &'a Release),
    ClearNode(&'a Node),
    ForgetGroup(&'a NodeGroup),
}

/// Whether Cluster Autoscaler, whose taints have the same keys as ours, may be at work.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Upstream {
    Stopped,
    MayRun,
}

impl Step<'_> {
    pub fn describe(&self, upstream: Upstream) -> (Target, String) {
        match self {
            Self::UnmarkMachines(group, machines) => (
                Target::Group(group.id.clone()),
                format!("take the deletion mark off {}", listed(machines)),
            ),
            Self::RestorePod(pod, release) => (
                Target::Pod(pod.id()),
                format!("return it to the ReplicaSet {}", release.replica_set),
            ),
            Self::ClearNode(node) => {
                let clean = cleared(node, upstream);
                let taints = node.taints.iter().filter(|taint| !clean.has_taint(&taint.key));
                let marks = (taints.map(|taint| format!("the taint {}", taint.key)))
                    .chain((node.cordoned != clean.cordoned).then(|| "the cordon".into()))
                    .chain((node.state != clean.state).then(|| "the stored state".into()));
                (Target::Node(node.name.clone()), format!("remove {}", listed(marks)))
            }
            Self::ForgetGroup(group) => {
                (Target::Group(group.id.clone()), "remove the stored state".into())
            }
        }
    }
}

/// The node without our marks.
pub(super) fn cleared(node: &Node, upstream: Upstream) -> Node {
    let state = node.marks().state;
    let our_times = [
        state.unneeded_since,
        state.removal.map(|it| it.since),
        state.replacing.map(|it| it.since),
    ];
    let has_our_time = |taint: &Taint| {
        our_times.iter().flatten().any(|time| time.unix().to_string() == taint.value)
    };
    let is_ours = |taint: &Taint| match taint.key.as_str() {
        CLOSED_TAINT => true,
        DELETION_TAINT | CANDIDATE_TAINT => {
            node.state != Stored::Absent && (upstream == Upstream::Stopped || has_our_time(taint))
        }
        _ => false,
    };
    Node {
        taints: node.taints.iter().filter(|taint| !is_ours(taint)).cloned().collect(),
        cordoned: node.has_foreign_cordon(),
        state: Stored::Absent,
        ..node.clone()
    }
}

pub(super) fn survey(snapshot: &Snapshot) -> Survey<'_> {
    let mut survey = Survey::default();
    let mut marked: BTreeMap<&str, &Node> = (snapshot.nodes.iter())
        .filter(|node| node.state != Stored::Absent || node.has_taint(CLOSED_TAINT))
        .map(|node| (node.name.as_str(), node))
        .collect();
    let pods = snapshot.workloads.pods.iter().filter(|pod| pod.deletion_timestamp.is_none());
    let released: Vec<(&Pod, &Release)> =
        pods.filter_map(|pod| Some((pod, pod.shape.eviction.release.as_deref()?))).collect();

    for group in &snapshot.inventory.groups {
        let names = group.instances.iter().filter_map(|instance| instance.node.as_deref());
        let nodes: Vec<&Node> = names.filter_map(|name| marked.remove(name)).collect();
        if let Some(why) = snapshot.levers.ownership.hold(&group.id) {
            survey.warnings.push(format!("{} is left alone: {}", group.id, why.message()));
            continue;
        }
        if let Some(version) = newer_version(group, &nodes) {
            let message = format!("it has state in format version {version}; upgrade autoscale");
            survey.leave(Target::Group(group.id.clone()), message);
            continue;
        }
        let is_here = |pod: &Pod| pod.node().is_some_and(|node| group.instance_of(node).is_some());
        for (pod, release) in released.iter().filter(|(pod, _)| is_here(pod)) {
            survey.add_pod(pod, release, snapshot);
        }
        survey.add_group(group, &nodes, snapshot.now);
    }
    for problem in &snapshot.inventory.unreadable {
        survey.leave(problem.target.clone(), problem.why.message());
    }
    if survey.left.is_empty() {
        survey.owned = snapshot.levers.ownership.own.iter().map(String::as_str).collect();
    }
    if !marked.is_empty() {
        survey.warnings.push(format!(
            "marks stay on {} in no group that these settings find, which another installation may own: {}",
            counted(marked.len(), "node"),
            listed(marked.keys())
        ));
    }
    survey
}

impl<'a> Survey<'a> {
    fn add_pod(&mut self, pod: &'a Pod, release: &'a Release, snapshot: &Snapshot) {
        let has_replica_set = snapshot.workloads.controllers.iter().any(|it| {
            it.namespace == pod.shape.namespace
                && it.owner.kind == "ReplicaSet"
                && it.owner.name == release.replica_set
        });
        if has_replica_set {
            self.steps.push(vec![Step::RestorePod(pod, release)]);
        } else {
            let message = format!(
                "its ReplicaSet {} was not found; if that is gone, delete the pod",
                release.replica_set
            );
            self.leave(Target::Pod(pod.id()), message);
        }
    }

    fn add_group(&mut self, group: &'a NodeGroup, nodes: &[&'a Node], now: Timestamp) {
        let is_recent = |time: Timestamp| now - time < DELETION_SHOWS_WITHIN;
        let requested = group.state.valid().map(|state| state.deletion.requested());
        let is_requested =
            |id: &String| requested.and_then(|all| all.get(id)).is_some_and(|at| is_recent(*at));
        let is_removing = group.surplus() > 0
            || group.removal_is_running
            || group.live().any(|instance| is_requested(&instance.id));

        let (mut staying, mut going) = (Vec::new(), Vec::new());
        for &node in nodes {
            let Some(instance) = group.instance_of(&node.name) else { continue };
            let has_our_mark = instance.mark == Some(DeletionMark::Ours);
            // A pass that was cut short may have sent its request.
            let was_just_handed_over =
                node.is_handed_over() && node.removal().is_some_and(|it| is_recent(it.progress_at));
            if instance.phase == InstancePhase::Deleting {
                // Its taint keeps pods off until it is gone.
            } else if was_just_handed_over
                || (is_removing && (node.is_handed_over() || has_our_mark))
            {
                going.push(node.name.clone());
            } else {
                staying.push(Step::ClearNode(node));
            }
        }

        let machines = group.live().filter(|instance| instance.mark == Some(DeletionMark::Ours));
        let machines: Vec<String> = machines.map(|instance| instance.id.clone()).collect();
        // Without its marks, the provider would pick other victims.
        if going.is_empty() && is_removing {
            going.clone_from(&machines);
        }
        let mut steps = Vec::new();
        // Unmarking stores state too.
        let has_state = group.state != Stored::Absent || !machines.is_empty();
        if going.is_empty() && !machines.is_empty() {
            steps.push(Step::UnmarkMachines(group, machines));
        }
        steps.extend(staying);
        if !going.is_empty() {
            let message = format!(
                "the provider may still remove {}; run clean-up again in two minutes",
                listed(going)
            );
            self.leave(Target::Group(group.id.clone()), message);
        } else if has_state {
            // Last, since a pass takes marked nodes in a group without state for damage.
            steps.push(Step::ForgetGroup(group));
        }
        self.steps.push(steps);
    }

    fn leave(&mut self, target: Target, message: String) {
        self.left.push(Left { target, message });
    }
}

fn newer_version(group: &NodeGroup, nodes: &[&Node]) -> Option<u64> {
    if let Stored::Newer(version) = group.state {
        return Some(version);
    }
    nodes.iter().find_map(|node| match node.state {
        Stored::Newer(version) => Some(version),
        _ => None,
    })
}
