//! What a pass acts on, and how it waits there.

use crate::kube::Cluster;
use crate::kube::levers::LeverSource;
use crate::model::Span;
use crate::provider::Provider;
use crate::runtime::clock::Clock;
use crate::settings::Settings;

/// The world that a pass acts on, real or simulated.
#[derive(Clone, Copy)]
pub struct Environment<'a> {
    pub cluster: &'a dyn Cluster,
    pub levers: &'a dyn LeverSource,
    pub provider: &'a dyn Provider,
    pub clock: &'a dyn Clock,
    pub settings: &'a Settings,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Waited {
    InFull,
    /// The pass is to finish early.
    Interrupted,
}

impl Environment<'_> {
    /// See [`crate::runtime::context::PassContext::finish_early`].
    pub fn must_finish_early(&self) -> bool {
        self.clock.context().is_some_and(|context| context.must_finish_early())
    }

    /// Sleeps, unless the pass is asked to finish early.
    pub async fn wait(&self, span: Span) -> Waited {
        let request = async {
            match self.clock.context() {
                Some(context) => context.asked_to_finish_early().await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            biased;
            () = request => Waited::Interrupted,
            () = self.clock.sleep(span) => Waited::InFull,
        }
    }
}
