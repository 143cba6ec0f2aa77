//! The checks. They run one after another on the same group, which saves setting one up for each.

use std::collections::BTreeSet;

use autoscale::model::{Change, GroupState, Instance, NodeGroup, Stored, Timestamp};
use autoscale::provider::registry;
use autoscale::runtime::failure::{FailureKind, Fallible};

use super::Subject;

pub fn check(subject: &Subject) {
    subject.reads_agree_and_a_broken_group_hides_no_other();
    subject.state_is_stored_and_a_stale_write_changes_nothing();
    subject.a_scale_up_is_stored_with_its_state();
    subject.a_scale_down_takes_only_what_it_names();
    subject.replaces_deleted_instances_only_if_it_says_so();
    subject.cancels_placeholders_only_if_it_says_so();
}

/// Neither the oldest nor the newest, which a provider would pick by itself.
fn middle_instance(group: &NodeGroup) -> &Instance {
    let mut instances: Vec<&Instance> = group.live().collect();
    instances.sort_by_key(|instance| &instance.node);
    assert!(instances.len() >= 3, "{instances:?}");
    instances[1]
}

fn state_with(change: &Change, group: &NodeGroup) -> GroupState {
    let now = Timestamp::from_unix(jiff::Timestamp::now().as_second());
    GroupState::default().recording(change, group, now).fenced(group)
}

fn node_names(group: &NodeGroup) -> BTreeSet<String> {
    group.instances.iter().filter_map(|instance| instance.node.clone()).collect()
}

impl Subject<'_> {
    fn observe(&self) -> NodeGroup {
        let nodes = (self.nodes)();
        let mut groups = self.runtime.block_on(self.provider.observe(&nodes)).unwrap().groups;
        assert_eq!(groups.len(), 1);
        groups.remove(0)
    }

    fn refresh(&self, id: &str) -> Fallible<NodeGroup> {
        let nodes = (self.nodes)();
        self.runtime.block_on(self.provider.refresh(id, &nodes))
    }

    fn write(&self, group: &NodeGroup, change: &Change) -> Fallible<String> {
        self.runtime.block_on(self.provider.write(group, change, &state_with(change, group)))
    }

    /// Ends the pass, and reads the group as the next pass finds it once the cloud is done.
    fn settled(&self) -> NodeGroup {
        assert_eq!(self.runtime.block_on(self.provider.finish()), []);
        (self.settle)();
        self.observe()
    }

    fn reads_agree_and_a_broken_group_hides_no_other(&self) {
        let nodes = (self.nodes)();
        let inventory = self.runtime.block_on(self.provider.observe(&nodes)).unwrap();
        assert_eq!((inventory.groups.len(), inventory.unreadable.len()), (1, 1), "{inventory:?}");
        let group = &inventory.groups[0];
        assert_eq!((group.target_size, group.live_count()), (3, 3));
        assert_eq!(node_names(group), nodes.into_iter().map(|node| node.name).collect());

        let again = self.refresh(&group.id).unwrap();
        assert_eq!((&again.revision, again.target_size), (&group.revision, group.target_size));
        assert_eq!(
            (&again.instances, again.capabilities()),
            (&group.instances, group.capabilities())
        );
        assert!(self.refresh(&format!("{}-absent", group.id)).is_err());

        let hints = registry::hints(&inventory, &group.id);
        assert_eq!(
            [hints.describe.is_some(), hints.delete_instances.is_some()],
            [self.has_hints; 2]
        );
    }

    fn state_is_stored_and_a_stale_write_changes_nothing(&self) {
        let stale = self.observe();
        let state = GroupState::default().fenced(&stale);
        let revision =
            self.runtime.block_on(self.provider.write(&stale, &Change::Remember, &state)).unwrap();
        let stored = self.refresh(&stale.id).unwrap();
        assert_ne!(revision, stale.revision);
        assert_eq!((&stored.revision, &stored.state), (&revision, &Stored::Valid(state)));

        let instances = vec![middle_instance(&stale).id.clone()];
        for change in [
            Change::Remember,
            Change::Increase { to: 5 },
            Change::Replace { instances: instances.clone() },
            Change::Decrease { to: 2, instances: instances.clone() },
        ] {
            assert_eq!(
                self.write(&stale, &change).unwrap_err().kind,
                FailureKind::Conflict,
                "{change:?}"
            );
        }
        let after = self.settled();
        assert_eq!(
            (after.target_size, node_names(&after), &after.state),
            (3, node_names(&stale), &stored.state)
        );

        // The scale-down may have marked its instance before it met the conflict.
        self.write(&after, &Change::Unmark { instances }).unwrap();
        assert!(
            self.refresh(&stale.id)
                .unwrap()
                .instances
                .iter()
                .all(|instance| instance.mark.is_none())
        );
    }

    fn a_scale_up_is_stored_with_its_state(&self) {
        let before = self.observe();
        let change = Change::Increase { to: 4 };
        let state = state_with(&change, &before);
        self.runtime.block_on(self.provider.write(&before, &change, &state)).unwrap();
        let requested = self.refresh(&before.id).unwrap();
        assert_eq!((requested.target_size, requested.state), (4, Stored::Valid(state)));

        let after = self.settled();
        assert_eq!(node_names(&after).len(), 4);
        assert!(node_names(&after).is_superset(&node_names(&before)));
    }

    fn a_scale_down_takes_only_what_it_names(&self) {
        let before = self.observe();
        let named = middle_instance(&before);
        // A provider that deletes by id must ignore a size that is out of date, and a repeat of the
        // request.
        let deletes_by_id = before.capabilities().deletes_by_id;
        let change = Change::Decrease {
            to: if deletes_by_id { 1 } else { 3 },
            instances: vec![named.id.clone()],
        };
        self.write(&before, &change).unwrap();
        if deletes_by_id
            && let Err(failure) = self.write(&self.refresh(&before.id).unwrap(), &change)
        {
            assert_eq!(
                failure.kind,
                FailureKind::Throttled,
                "only a busy cloud may refuse: {failure:?}"
            );
        }

        let after = self.settled();
        assert_eq!((after.target_size, after.instances.len()), (3, 3));
        assert!(node_names(&after).is_subset(&node_names(&before)));
        assert!(
            named.anonymous || after.instance(&named.id).is_none(),
            "{} is still there",
            named.id
        );
    }

    fn replaces_deleted_instances_only_if_it_says_so(&self) {
        let before = self.observe();
        let named = middle_instance(&before);
        if named.anonymous {
            return;
        }
        self.write(&before, &Change::Replace { instances: vec![named.id.clone()] }).unwrap();

        let after = self.settled();
        let size = if before.capabilities().replaces_deleted_instances { 3 } else { 2 };
        assert_eq!((after.target_size, after.live_count()), (size, size));
        assert!(after.instance(&named.id).is_none());
        assert_eq!(node_names(&after).intersection(&node_names(&before)).count(), 2);
    }

    fn cancels_placeholders_only_if_it_says_so(&self) {
        let before = self.observe();
        self.write(&before, &Change::Increase { to: before.target_size + 1 }).unwrap();
        let undo = Change::Decrease { to: before.target_size, instances: Vec::new() };
        let outcome = self.write(&self.refresh(&before.id).unwrap(), &undo);

        let after = self.settled();
        if before.capabilities().cancels_placeholders {
            outcome.unwrap();
            assert_eq!(
                (after.target_size, node_names(&after)),
                (before.target_size, node_names(&before))
            );
        } else {
            assert_eq!(
                after.target_size,
                before.target_size + 1,
                "a bare number must never be lowered"
            );
            assert!(node_names(&after).is_superset(&node_names(&before)));
        }
    }
}
