//! The nodes that a pod, a budget or an annotation keeps, whatever that costs.

use std::cmp::Reverse;

use schemars::JsonSchema;
use serde::Serialize;

use super::allocation::NodeCost;
use super::{Amount, rounded};
use crate::diagnose::explain::{Case, Remark};
use crate::model::{Cause, MoveCause, NodeCause, Pod, Reason, Target, Why};
use crate::plan::drainability::{DrainRules, Drainability, do_not_disrupt};

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Pin {
    pub node: String,
    pub cost: Option<Amount>,
    /// The part of it that no pod requests.
    pub idle: Option<Amount>,
    pub idle_share: f64,
    pub pinned_by: Vec<Remark>,
}

pub(super) fn find(case: Case, nodes: &[NodeCost]) -> Vec<Pin> {
    let rules = DrainRules::new(case.snapshot, case.settings);
    let mut pins = Vec::new();
    for it in nodes {
        let name = &it.node.name;
        let mut own: Vec<Why> = Vec::new();
        if it.node.scale_down_disabled {
            own.push(NodeCause::AnnotatedScaleDownDisabled.into());
        }
        if it.node.do_not_disrupt {
            own.push(MoveCause::Annotated.into());
        }
        if matches!(it.finding.why.cause(), Cause::Node(NodeCause::LocalVolume { .. })) {
            own.push(it.finding.why.clone());
        }
        let own = own.into_iter().map(|why| (Target::Node(name.clone()), why));
        let by_pods = it
            .pods
            .iter()
            .filter_map(|(pod, _)| Some((Target::Pod(pod.id()), blocker(pod, &rules, case)?)));
        let pinned_by: Vec<Remark> =
            own.chain(by_pods).map(|(target, why)| case.remark(target, why)).collect();
        if !pinned_by.is_empty() && it.finding.why.reason != Reason::Draining {
            let price = it.finding.hourly_price;
            pins.push(Pin {
                node: name.clone(),
                cost: price.map(Amount::from),
                idle: price.map(|price| price.scaled(1.0 - it.used).into()),
                idle_share: rounded(1.0 - it.used),
                pinned_by,
            });
        }
    }
    pins.sort_by_key(|pin| Reverse((pin.idle, pin.idle_share.to_bits())));
    pins
}

fn blocker(pod: &Pod, rules: &DrainRules, case: Case) -> Option<Why> {
    let now = case.snapshot.now;
    let of_eviction = match rules.drainability(pod, now) {
        Drainability::Blocks(why) | Drainability::Finishing(why) => Some(why),
        Drainability::Moved | Drainability::Dropped => rules.check_pdb(pod).err(),
        _ => None,
    };
    of_eviction.or_else(|| do_not_disrupt(pod, now))
}
