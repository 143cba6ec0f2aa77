//! The levers of a scenario, as a pass reads them.

use anyhow::ensure;
use async_trait::async_trait;
use serde::Deserialize;

use super::scenario::GroupSpec;
use super::stand_in::StandIn;
use crate::kube::levers::LeverSource;
use crate::model::{Direction, Lever, LeverKind, LeverList, Ownership, PassRecord, Span, Stored};
use crate::runtime::failure::Fallible;
use crate::settings::suggestion;

/// Named after its command. Times count from the scenario's start.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct LeverSpec {
    kind: Command,
    group: Option<String>,
    direction: Option<Direction>,
    min: Option<u32>,
    node: Option<String>,
    #[serde(default)]
    from: Span,
    until: Span,
}

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Command {
    Pause,
    Scale,
    Remove,
}

impl LeverSpec {
    pub(super) fn check(&self, groups: &[GroupSpec]) -> anyhow::Result<()> {
        let (group, direction, min, node) = (
            self.group.is_some(),
            self.direction.is_some(),
            self.min.is_some(),
            self.node.is_some(),
        );
        match self.kind {
            Command::Pause => ensure!(!min && !node, "a pause takes only group and direction"),
            Command::Scale => {
                ensure!(group && min && !direction && !node, "scale takes group and min")
            }
            Command::Remove => {
                ensure!(node && !group && !direction && !min, "remove takes only node")
            }
        }
        ensure!(self.until > self.from, "until must be after from");
        let names = || groups.iter().map(|group| group.name.as_str());
        // A node is called after its group, like web-1.
        let of_node =
            self.node.as_deref().map(|node| node.rsplit_once('-').map_or(node, |it| it.0));
        if let Some(name) = self.group.as_deref().or(of_node) {
            ensure!(
                names().any(|it| it == name),
                "there is no group {name:?}{}",
                suggestion(name, names())
            );
        }
        Ok(())
    }
}

#[async_trait(?Send)]
impl LeverSource for StandIn<'_> {
    async fn list(&self) -> Fallible<Stored<LeverList>> {
        let world = self.world.borrow();
        let lever = |spec: &LeverSpec| {
            let kind = match spec.kind {
                Command::Pause => LeverKind::Pause {
                    group: spec.group.clone(),
                    direction: spec.direction.unwrap_or(Direction::Both),
                },
                Command::Scale => {
                    LeverKind::Minimum { group: spec.group.clone()?, nodes: spec.min? }
                }
                Command::Remove => {
                    let node = world.nodes.get(spec.node.as_ref()?)?;
                    LeverKind::Removal { node: node.name.clone(), uid: node.uid.clone() }
                }
            };
            let (set_at, until) =
                (world.scenario.start + spec.from, world.scenario.start + spec.until);
            let by = "the scenario".into();
            (set_at <= world.now).then_some(Lever {
                kind,
                by,
                reason: None,
                set_at,
                start: None,
                until,
            })
        };
        Ok(Stored::Valid(LeverList {
            levers: world.scenario.levers.iter().filter_map(lever).collect(),
        }))
    }

    async fn ownership(&self, _: Option<&PassRecord>) -> Fallible<Ownership> {
        Ok(Ownership::default())
    }

    async fn claim(&self, _: &[&str]) -> Fallible<Ownership> {
        Ok(Ownership::default())
    }
}
