//! Checks that the provider removed what earlier passes asked it to, and nothing else.

use super::Recovery;
use crate::model::{
    CLOCK_SLACK, DeletionMark, InstancePhase, MOST_INSTANCES_NAMED, MOST_INSTANCES_PER_CHANGE, Marks, Reason,
    RemovalMethod, Span, Timestamp, Why, counted, listed,
};
use crate::plan::{NodeReadiness, backoff};

/// How long a deletion may take to reach the provider and to show there.
const DELETION_SHOWS_WITHIN: Span = Span::minutes(2);

impl Recovery<'_, '_> {
    pub(crate) fn follow_removals(&mut self) {
        let group = self.view.group;
        let is_live = |id: &str| group.instance(id).is_some_and(|instance| instance.phase != InstancePhase::Deleting);
        self.view.state.removing.retain(|id, _| is_live(id));
        self.view.state.passed_over.retain(|id| is_live(id));
        self.wait_for_unrecorded_requests();
        if let Some(&asked_at) = self.view.state.removing.values().min() {
            match group.removal_method {
                RemovalMethod::MarkAndLower if group.surplus() == 0 => self.admit_wrong_victim(),
                RemovalMethod::DeleteById if group.removal_is_running => self.wait_for_provider(asked_at),
                RemovalMethod::DeleteById if group.removal_failure.is_some() => self.admit_lost_request(),
                RemovalMethod::DeleteById if self.now - asked_at >= DELETION_SHOWS_WITHIN => self.admit_lost_request(),
                _ => self.wait_for_provider(asked_at),
            }
        }
        self.keep_passed_over();
        if self.view.state.removing.is_empty() {
            self.view.state.bystanders.clear();
        }
        if group.removal_method == RemovalMethod::MarkAndLower && group.surplus() > 0 {
            let message = format!("the provider has yet to remove {}", counted(group.surplus(), "machine"));
            self.view.shrink_wait = Some(Why::new(Reason::Settling, message));
            self.presume_marked_nodes_leave();
        } else {
            let marked = group.live().filter(|instance| instance.mark == Some(DeletionMark::Ours));
            self.view.leftover_marks = marked.map(|instance| instance.id.clone()).collect();
            if self.view.leftover_marks.len() > MOST_INSTANCES_PER_CHANGE {
                let marks = counted(self.view.leftover_marks.len(), "leftover deletion mark");
                self.view.shrink_wait = Some(Why::new(Reason::Settling, format!("{marks} must be lifted first")));
                self.view.leftover_marks.truncate(MOST_INSTANCES_PER_CHANGE);
            }
        }
    }

    /// A pass that was cut short may have sent its request. Back in service, the node would go with its pods.
    fn wait_for_unrecorded_requests(&mut self) {
        for &i in &self.view.members {
            let view = &mut self.nodes[i];
            let is_recorded = view.instance.is_some_and(|instance| self.view.state.removing.contains_key(&instance.id));
            let handed_over = view.node.removal().filter(|_| view.node.is_handed_over());
            let is_in_doubt = handed_over.is_some_and(|removal| {
                removal.progress_at <= self.now + CLOCK_SLACK && self.now - removal.progress_at < DELETION_SHOWS_WITHIN
            });
            if is_in_doubt && !is_recorded && view.standing != NodeReadiness::Leaving {
                let message = format!("a request to remove {} may still be on its way", view.node.name);
                view.leave_alone(Reason::Settling, &message);
                self.view.shrink_wait = Some(Why::new(Reason::Settling, message));
            }
        }
    }

    /// The pods of a wrong victim cannot move to such a node, so trying again would cost a good one each time.
    fn keep_passed_over(&mut self) {
        for &i in &self.view.members {
            let view = &mut self.nodes[i];
            let is_of_no_use =
                view.standing == NodeReadiness::Unready || view.node.with_marks(&Marks::default()).cordoned;
            let was_passed_over =
                view.instance.is_some_and(|instance| self.view.state.passed_over.contains(&instance.id));
            if was_passed_over && is_of_no_use && view.verdict.is_none() {
                let message = "it takes no pods, and the provider picked another node when it was to go; delete it at the provider";
                view.keep(Why::new(Reason::WrongNodeRemoved, message));
            }
        }
    }

    fn wait_for_provider(&mut self, asked_at: Timestamp) {
        let removing = &self.view.state.removing;
        for &i in &self.view.members {
            if self.nodes[i].instance.is_some_and(|instance| removing.contains_key(&instance.id)) {
                self.nodes[i].standing = NodeReadiness::Leaving;
            }
        }
        let names = listed(removing.keys());
        let why = Why::new(Reason::Settling, format!("the provider has yet to remove {names}"));
        self.view.shrink_wait = Some(why.clone());
        if self.now - asked_at < self.view.settings.provision_time {
            // Growing now could cancel the removal half-way, and we could not tell.
            self.view.growth_hold = Some(why);
        } else {
            self.report(
                Reason::RemovalStuck,
                format!("the provider was asked at {asked_at} to remove {names} and has not; check its controller"),
            );
        }
    }

    /// Even with our record lost, a node that was handed over may vanish while there is a surplus.
    fn presume_marked_nodes_leave(&mut self) {
        for &i in &self.view.members {
            let view = &mut self.nodes[i];
            if view.node.is_handed_over()
                || view.instance.is_some_and(|instance| instance.mark == Some(DeletionMark::Ours))
            {
                view.standing = NodeReadiness::Leaving;
            }
        }
    }

    /// The size has settled and our victims are still there, so others went or the size was put back.
    fn admit_wrong_victim(&mut self) {
        let state = &mut self.view.state;
        let survivors = std::mem::take(&mut state.removing);
        let is_present = |name: &String| self.view.group.live().any(|instance| instance.node.as_ref() == Some(name));
        let lost: Vec<&String> = state.bystanders.iter().filter(|name| !is_present(name)).collect();
        let names = survivors
            .keys()
            .map(|id| self.view.group.instance(id).and_then(|instance| instance.node.as_ref()).unwrap_or(id));
        let message = match lost.as_slice() {
            [] => format!("{} should have gone, but another machine went or the size was put back", listed(names)),
            _ => format!("the provider removed {} instead of {}", listed(lost), listed(names)),
        };
        let is_anonymous = |id: &&String| self.view.group.instance(id).is_some_and(|instance| instance.anonymous);
        let room = MOST_INSTANCES_NAMED.saturating_sub(state.passed_over.len());
        state.passed_over.extend(survivors.keys().filter(is_anonymous).take(room).cloned());
        let code = Reason::WrongNodeRemoved.to_string();
        state.removal_backoff =
            Some(backoff::after_failure(state.removal_backoff.as_ref(), &code, &message, self.now, self.settings));
        for &i in &self.view.members {
            if self.nodes[i].instance.is_some_and(|instance| survivors.contains_key(&instance.id)) {
                self.nodes[i].keep(Why::new(Reason::WrongNodeRemoved, &message));
            }
        }
        self.report_and_remember(Reason::WrongNodeRemoved, message);
    }

    /// Deleting by id twice does no harm, so the nodes simply take up their removal again.
    fn admit_lost_request(&mut self) {
        let names = listed(std::mem::take(&mut self.view.state.removing).keys());
        self.view.state.last_failure = Some(self.now);
        let message = match &self.view.group.removal_failure {
            Some(error) => format!("the request to delete {names} failed: {}: {}", error.code, error.message),
            None => format!("the request to delete {names} had no effect"),
        };
        self.report_and_remember(Reason::RemovalStuck, message);
    }
}
