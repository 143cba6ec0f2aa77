//! What a pass left undone because `--planning-budget` was used up.

use crate::model::counted;

#[derive(Debug, Clone, PartialEq)]
pub enum BudgetCause {
    Pod,
    Node,
    Headroom,
    PodsLeft { pods: usize, budget: u32 },
    NodesLeft { nodes: usize, budget: u32 },
}

impl BudgetCause {
    pub(super) fn describe(&self) -> String {
        match self {
            Self::Pod => "the pod is left for a later pass: --planning-budget was used up".into(),
            Self::Node => {
                "the node was not tried for removal: --planning-budget was used up".into()
            }
            Self::Headroom => {
                "no headroom is added while pending pods are left for a later pass".into()
            }
            Self::PodsLeft { pods, budget } => format!(
                "--planning-budget={budget} was used up, so this pass leaves out {}",
                counted(*pods, "pending pod")
            ),
            Self::NodesLeft { nodes, budget } => format!(
                "--planning-budget={budget} was used up before {} could be tried for removal",
                counted(*nodes, "node")
            ),
        }
    }
}
