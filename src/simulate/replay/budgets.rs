//! The controller of a snapshot's PodDisruptionBudgets, and the eviction API's check of them.

use crate::model::{Pdb, Pod, PodHealth, Workloads};
use crate::runtime::failure::{Failure, FailureKind, Fallible};
use crate::scheduling::SelectorIndex;

/// How many serving pods each budget wants. A snapshot has only its status, from which that follows.
pub(super) struct Budgets(Vec<i64>);

impl Budgets {
    pub fn of(workloads: &Workloads) -> Self {
        let wanted = workloads.budgets.iter().zip(serving(workloads)).map(|(budget, serving)| {
            serving - i64::from(budget.disruptions_allowed) + i64::from(budget.is_short)
        });
        Self(wanted.collect())
    }

    pub fn recount(&self, workloads: &mut Workloads) {
        let spare = serving(workloads).into_iter().zip(&self.0).map(|(has, wanted)| has - wanted);
        for (budget, spare) in workloads.budgets.iter_mut().zip(spare) {
            budget.disruptions_allowed = spare.clamp(0, i32::MAX.into()) as i32;
            budget.is_short = spare < 0;
        }
    }
}

/// Takes an eviction from the pod's budgets, or refuses it.
pub(super) fn charge(budgets: &mut [Pdb], pod: &Pod) -> Fallible<()> {
    for budget in budgets.iter_mut().filter(|budget| covers(budget, pod)) {
        match pod.health {
            PodHealth::NotStarted => {}
            PodHealth::Unready if budget.unready_pods_are_free => {}
            _ if budget.disruptions_allowed > 0 => budget.disruptions_allowed -= 1,
            _ => {
                let message =
                    format!("evicting {} would break the budget {}", pod.id(), budget.name);
                return Err(Failure::new(FailureKind::BudgetSpent, message));
            }
        }
    }
    Ok(())
}

fn covers(budget: &Pdb, pod: &Pod) -> bool {
    budget.namespace == pod.shape.namespace
        && budget.selector.as_ref().is_some_and(|selector| selector.matches(&pod.shape.labels))
}

/// For each budget, the pods that it covers and that serve.
fn serving(workloads: &Workloads) -> Vec<i64> {
    let budgets = &workloads.budgets;
    let mut index = SelectorIndex::default();
    for (position, budget) in budgets.iter().enumerate() {
        if let Some(selector) = &budget.selector {
            index.insert(position, Some(&budget.namespace), selector.0.iter());
        }
    }
    let mut counts = vec![0; budgets.len()];
    for pod in workloads.pods.iter().filter(|pod| pod.is_serving()) {
        for position in index.candidates(&pod.shape) {
            counts[position] += i64::from(covers(&budgets[position], pod));
        }
    }
    counts
}
