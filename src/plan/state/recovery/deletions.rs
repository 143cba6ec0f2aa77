//! Checks that the provider deleted what earlier passes asked it to, and nothing else.

use super::Recovery;
use crate::model::{
    CLOCK_SLACK, DeletionMark, MOST_INSTANCES_PER_CHANGE, NodeCause, RecoveryCause, Span,
    Timestamp, Why,
};
use crate::plan::NodeReadiness;
use crate::plan::state::{NodeId, backoff_policy};

/// How long a deletion may take to reach the provider and to show there.
const DELETION_SHOWS_WITHIN: Span = Span::minutes(2);

impl Recovery<'_, '_> {
    pub(super) fn follow_deletions(&mut self) {
        let group = self.status.group;
        let deletes_by_id = group.capabilities().deletes_by_id;
        self.status.stored.state.deletion.confirm(group);
        self.wait_for_unrecorded_requests();
        if let Some(&asked_at) = self.status.stored.state.deletion.requested().values().min() {
            let is_lost =
                group.removal_failure.is_some() || self.now - asked_at >= DELETION_SHOWS_WITHIN;
            if deletes_by_id && is_lost && !group.removal_is_running {
                self.close_lost_request();
            } else if !deletes_by_id && group.surplus() == 0 {
                self.close_wrong_victim();
            } else {
                self.wait_for_provider(asked_at);
            }
        }
        self.keep_passed_over();
        if !deletes_by_id && group.surplus() > 0 {
            self.wait_for_surplus();
        } else {
            self.find_leftover_marks();
        }
    }

    /// The nodes of the instances that the provider was asked to delete.
    fn requested_nodes(&self) -> Vec<NodeId> {
        let deletion = &self.status.stored.state.deletion;
        let is_requested = |id: &NodeId| {
            self.nodes[*id].instance.is_some_and(|instance| deletion.is_requested(&instance.id))
        };
        self.status.members.iter().copied().filter(is_requested).collect()
    }

    fn requested_machines(&self) -> Vec<String> {
        self.status.stored.state.deletion.requested().keys().cloned().collect()
    }

    /// A pass that was cut short may have sent its request. Back in service, the node would go with
    /// its pods.
    fn wait_for_unrecorded_requests(&mut self) {
        let deletion = &self.status.stored.state.deletion;
        for &id in &self.status.members {
            let node = &mut self.nodes[id];
            let Some(removal) = node.node.removal() else { continue };
            let is_recorded =
                node.instance.is_some_and(|instance| deletion.is_requested(&instance.id));
            let is_recent = removal.progress_at <= self.now + CLOCK_SLACK
                && self.now - removal.progress_at < DELETION_SHOWS_WITHIN;
            if node.node.is_handed_over() && is_recent && !is_recorded && !node.is_leaving() {
                let why =
                    Why::from(RecoveryCause::DeletionMayBePending { node: node.name().to_owned() });
                node.leave_alone(why.clone());
                self.status.deletion_waits.add_first(why);
            }
        }
    }

    /// The pods of a wrong victim cannot move to such a node, so trying again would cost a good one
    /// each time.
    fn keep_passed_over(&mut self) {
        let deletion = &self.status.stored.state.deletion;
        for &id in &self.status.members {
            let node = &mut self.nodes[id];
            let takes_no_pods =
                node.readiness == NodeReadiness::Unready || node.node.has_foreign_cordon();
            let was_passed_over =
                node.instance.is_some_and(|instance| deletion.was_passed_over(&instance.id));
            if was_passed_over && takes_no_pods && node.decision.is_none() {
                node.keep(NodeCause::PassedOver);
            }
        }
    }

    fn wait_for_provider(&mut self, asked_at: Timestamp) {
        for id in self.requested_nodes() {
            self.nodes[id].readiness = NodeReadiness::Leaving;
        }
        let machines = self.requested_machines();
        let why = Why::from(RecoveryCause::DeletionPending { machines: machines.clone() });
        self.status.deletion_waits.add_first(why.clone());
        if self.now - asked_at < self.status.settings.provision_time {
            // A scale-up now could cancel the deletion half-way, and we could not tell.
            self.status.scale_up_blocks.add_first(why);
        } else {
            self.report(RecoveryCause::DeletionStuck { machines, requested: asked_at });
        }
    }

    /// Even with our record lost, a node that was handed over may vanish while there is a surplus.
    fn wait_for_surplus(&mut self) {
        self.status
            .deletion_waits
            .add_first(RecoveryCause::SurplusPending { machines: self.status.group.surplus() });
        for &id in &self.status.members {
            let node = &mut self.nodes[id];
            let has_our_mark =
                node.instance.is_some_and(|instance| instance.mark == Some(DeletionMark::Ours));
            if node.node.is_handed_over() || has_our_mark {
                node.readiness = NodeReadiness::Leaving;
            }
        }
    }

    fn find_leftover_marks(&mut self) {
        let marked =
            self.status.group.live().filter(|instance| instance.mark == Some(DeletionMark::Ours));
        let mut marked: Vec<String> = marked.map(|instance| instance.id.clone()).collect();
        if marked.len() > MOST_INSTANCES_PER_CHANGE {
            self.status
                .deletion_waits
                .add_first(RecoveryCause::LeftoverMarksFirst { marks: marked.len() });
            marked.truncate(MOST_INSTANCES_PER_CHANGE);
        }
        self.status.leftover_marks = marked;
    }

    /// The size has settled and our victims are still there, so others went or the size was put
    /// back.
    fn close_wrong_victim(&mut self) {
        let (group, deletion) = (self.status.group, &self.status.stored.state.deletion);
        let is_gone =
            |name: &&String| !group.live().any(|instance| instance.node.as_ref() == Some(name));
        let node_name = |id: &String| {
            group.instance(id).and_then(|instance| instance.node.as_ref()).unwrap_or(id).clone()
        };
        let why = Why::from(RecoveryCause::WrongVictim {
            meant: deletion.requested().keys().map(node_name).collect(),
            removed: deletion.bystanders().iter().filter(is_gone).cloned().collect(),
        });
        for id in self.requested_nodes() {
            self.nodes[id].keep(why.clone());
        }
        self.status.stored.state.deletion.wrong_victim(
            group,
            &why.message(),
            self.now,
            backoff_policy(self.settings),
        );
        self.report_and_store(why);
    }

    /// Deleting by id twice does no harm, so the nodes simply take up their removal again.
    fn close_lost_request(&mut self) {
        let machines = self.requested_machines();
        self.status.stored.state.deletion.abandon();
        self.status.stored.state.cooldowns.scale_down_failed(self.now);
        self.report_and_store(RecoveryCause::DeletionLost {
            machines,
            error: self.status.group.removal_failure.clone(),
        });
    }
}
