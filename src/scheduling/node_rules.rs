//! The rules that need only the pod and the one node.

use super::FilterFailure;
use crate::model::{
    Effect, ExclusiveDisk, HostPort, Node, Pod, Rules, Taint, UNSCHEDULABLE_TAINT, tolerates,
};

/// Whether the node's labels, taints and cordon let such a pod in.
pub fn admits<'a>(node: &Node, rules: &'a Rules) -> Result<(), FilterFailure<'a>> {
    check_affinity(node, rules)?;
    match repelling_taint(node, rules) {
        Some(taint) => Err(FilterFailure::Taint(Box::new(taint.clone()))),
        None if is_cordoned_for(node, rules) => Err(FilterFailure::Cordoned),
        None => Ok(()),
    }
}

pub(super) fn check_affinity<'a>(node: &Node, rules: &'a Rules) -> Result<(), FilterFailure<'a>> {
    if let Some(unmet) =
        rules.node_selector.0.iter().find(|requirement| !requirement.matches(&node.labels))
    {
        return Err(FilterFailure::NodeSelector(unmet));
    }
    match &rules.node_affinity {
        Some(affinity) if !affinity.matches(&node.name, &node.labels) => {
            Err(FilterFailure::NodeAffinity(affinity))
        }
        _ => Ok(()),
    }
}

pub(super) fn repelling_taint<'n>(node: &'n Node, rules: &Rules) -> Option<&'n Taint> {
    node.taints.iter().find(|taint| taint.repels(&rules.tolerations))
}

fn is_cordoned_for(node: &Node, rules: &Rules) -> bool {
    node.cordoned && !tolerates(&rules.tolerations, UNSCHEDULABLE_TAINT, "", Effect::NoSchedule)
}

pub(super) fn check_ports<'a>(
    present: &[&'a Pod],
    rules: &'a Rules,
) -> Result<(), FilterFailure<'a>> {
    for port in &rules.host_ports {
        let holds_it =
            |pod: &&&Pod| pod.shape.rules.host_ports.iter().any(|held| clash(held, port));
        if let Some(holder) = present.iter().find(holds_it) {
            return Err(FilterFailure::HostPort { port, holder });
        }
    }
    Ok(())
}

pub(super) fn check_disks<'a>(
    present: &[&'a Pod],
    rules: &'a Rules,
) -> Result<(), FilterFailure<'a>> {
    for wanted in &rules.exclusive_disks {
        let is_in_the_way = |held: &ExclusiveDisk| {
            held.disk == wanted.disk && !(held.read_only && wanted.read_only)
        };
        if let Some(holder) =
            present.iter().find(|pod| pod.shape.rules.exclusive_disks.iter().any(is_in_the_way))
        {
            return Err(FilterFailure::DiskInUse { disk: &wanted.disk.handle, holder });
        }
    }
    Ok(())
}

fn clash(a: &HostPort, b: &HostPort) -> bool {
    a.port == b.port
        && a.protocol == b.protocol
        && (a.address.is_none() || b.address.is_none() || a.address == b.address)
}
