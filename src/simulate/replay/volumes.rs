//! The provisioner of a snapshot's volumes, and the controller of its ephemeral ones.

use crate::model::{Binding, Disk, Node, Pod, Storage, Volume, ZONE_LABEL};

/// Binds the claims that have waited for the pod's node. A new volume stays in that node's zone.
pub(super) fn bind(storage: &mut Storage, pod: &Pod, node: &Node) {
    let namespace = &pod.shape.namespace;
    for name in &pod.claims {
        let claim = storage.claims.get_mut(namespace).and_then(|claims| claims.get_mut(name));
        let Some(claim) = claim.filter(|claim| claim.binding == Binding::Unbound) else { continue };
        let id = format!("{namespace}/{name}");
        let suitable = storage.volumes.iter().filter(|(_, volume)| {
            volume.claim.as_ref().map_or(volume.available, |reserved| *reserved == id)
                && volume.class == claim.class
                && volume.size >= claim.size
                && claim.selector.matches(&volume.labels)
                && volume.node_affinity.as_ref().is_none_or(|it| it.matches_labels(&node.labels))
        });
        let existing = suitable.min_by_key(|(_, volume)| (volume.claim.is_none(), volume.size));
        let volume_name = existing.map_or(id.clone(), |(name, _)| name.clone());
        let class = storage.classes.get(&claim.class);
        let volume = storage.volumes.entry(volume_name.clone()).or_insert_with(|| Volume {
            labels: node
                .labels
                .iter()
                .filter(|(key, _)| *key == ZONE_LABEL)
                .map(|(key, zone)| (key.clone(), zone.clone()))
                .collect(),
            node_affinity: class.and_then(|class| class.allowed_topologies.clone()),
            disk: class
                .and_then(|class| class.driver.clone())
                .map(|driver| Disk { driver, handle: id.clone() }),
            class: claim.class.clone(),
            size: claim.size,
            access_modes: claim.access_modes.clone(),
            ..Volume::default()
        });
        (volume.available, volume.claim) = (false, Some(id));
        (claim.binding, claim.selected_node) = (Binding::Bound(volume_name), None);
    }
}

/// Gives a successor claims of its own for the ephemeral volumes that the old pod had.
pub(super) fn renew_ephemeral(storage: &mut Storage, old: &Pod, successor: &mut Pod) {
    let Some(claims) = storage.claims.get_mut(&old.shape.namespace) else { return };
    for volume in &old.shape.rules.ephemeral_volumes {
        let [old_name, name] = [&old.name, &successor.name].map(|pod| format!("{pod}-{volume}"));
        let Some(mut claim) = claims.get(&old_name).cloned() else { continue };
        (claim.uid, claim.owner) =
            (format!("{}-{volume}", successor.uid), Some(successor.uid.clone()));
        // Any other class has made the volume before the pod is scheduled.
        if storage.classes.get(&claim.class).is_some_and(|class| class.waits_for_pod) {
            (claim.binding, claim.selected_node) = (Binding::Unbound, None);
        }
        claims.insert(name.clone(), claim);
        successor.claims.retain(|claim| *claim != old_name);
        successor.claims.push(name);
    }
}
