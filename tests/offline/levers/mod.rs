//! What the planner, `status` and the command line make of levers and of other installations.

mod arguments;
mod list;
mod minimums;
mod owners;
mod pauses;
mod removals;
mod scenarios;
mod status;

use autoscale::model::*;

use crate::support::builder::SnapshotBuilder;

const NONE: [&str; 0] = [];

fn pause(group: Option<&str>, direction: Direction) -> LeverKind {
    LeverKind::Pause { group: group.map(str::to_owned), direction }
}

fn minimum(group: &str, nodes: u32) -> LeverKind {
    LeverKind::Minimum { group: group.into(), nodes }
}

fn removal(node: &str) -> LeverKind {
    LeverKind::Removal { node: node.into(), uid: node.into() }
}

/// It holds for an hour.
fn lever(kind: LeverKind, now: Timestamp) -> Lever {
    let until = now + Span::minutes(60);
    Lever {
        kind,
        by: "alice".into(),
        reason: Some("a test".into()),
        set_at: now,
        start: None,
        until,
    }
}

fn set(cluster: &mut SnapshotBuilder, kind: LeverKind) -> &mut Lever {
    let mut list = cluster.0.levers.list.valid().cloned().unwrap_or_default();
    list.levers.push(lever(kind, cluster.0.now));
    cluster.0.levers.list = Stored::Valid(list);
    let Stored::Valid(list) = &mut cluster.0.levers.list else { unreachable!() };
    list.levers.last_mut().unwrap()
}
