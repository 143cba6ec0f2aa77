//! Why a pod does not fit a node. Cheap to make; turned into words only when shown.

use std::fmt;

use super::DeviceFailure;
use crate::model::{
    AffinityTerm, HostPort, NodeAffinity, PODS, Pod, PodMatcher, Reason, Requirement, Spread,
    Taint, Why, counted, quantity,
};

#[derive(Debug, Clone)]
pub enum FilterFailure<'a> {
    NotSimulated(&'a str),
    Insufficient { resource: &'a str, requested: i64, free: i64 },
    NodeSelector(&'a Requirement),
    NodeAffinity(&'a NodeAffinity),
    Taint(Box<Taint>),
    Cordoned,
    HostPort { port: &'a HostPort, holder: &'a Pod },
    Affinity(&'a AffinityTerm),
    AntiAffinity { term: &'a AffinityTerm, pods: u32 },
    Repelled { topology_key: &'a str, pods: u32 },
    NoSpreadLabel(&'a Spread),
    Skew { rule: &'a Spread, here: u32, fewest: u32 },
    Claim { name: &'a str, fault: &'static str },
    DiskInUse { disk: &'a str, holder: &'a Pod },
    VolumeAffinity { claim: &'a str, affinity: &'a NodeAffinity },
    VolumeZone { claim: &'a str, zone: &'a str },
    NoVolumeSpace { claim: &'a str, size: i64 },
    VolumeLimit { driver: &'a str, attached: usize, wanted: usize, limit: u32 },
    Devices(DeviceFailure<'a>),
}

impl FilterFailure<'_> {
    pub fn reason(&self) -> Reason {
        match self {
            Self::NotSimulated(_) => Reason::NotSimulated,
            Self::Insufficient { .. } => Reason::InsufficientResource,
            Self::NodeSelector(_) | Self::NodeAffinity(_) => Reason::NodeSelector,
            Self::Taint(_) | Self::Cordoned => Reason::Taint,
            Self::HostPort { .. } => Reason::HostPort,
            Self::Affinity(_) => Reason::PodAffinity,
            Self::AntiAffinity { .. } | Self::Repelled { .. } => Reason::PodAntiAffinity,
            Self::NoSpreadLabel(_) | Self::Skew { .. } => Reason::TopologySpread,
            Self::Claim { .. }
            | Self::DiskInUse { .. }
            | Self::VolumeAffinity { .. }
            | Self::VolumeZone { .. }
            | Self::NoVolumeSpace { .. } => Reason::Volume,
            Self::VolumeLimit { .. } => Reason::VolumeLimit,
            Self::Devices(failure) => failure.reason(),
        }
    }

    pub fn why(&self) -> Why {
        Why::new(self.reason(), self.to_string())
    }
}

impl fmt::Display for FilterFailure<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotSimulated(rule) => write!(f, "the pod uses {rule}, which is not simulated"),
            Self::Insufficient { resource: PODS, .. } => write!(f, "the node has 0 pod slots free"),
            Self::Insufficient { resource, requested, free } => {
                let [requested, free] =
                    [*requested, (*free).max(0)].map(|amount| quantity::display(resource, amount));
                write!(f, "the pod needs {requested} {resource} and {free} is free")
            }
            Self::NodeSelector(requirement) => {
                write!(f, "the pod needs the node label {requirement}")
            }
            Self::NodeAffinity(affinity) => write!(f, "the pod's node affinity needs {affinity}"),
            Self::Taint(taint) => write!(f, "the pod does not tolerate the taint {taint}"),
            Self::Devices(failure) => failure.fmt(f),
            Self::Cordoned => write!(f, "the node is cordoned"),
            Self::HostPort { port, holder } => {
                write!(f, "host port {}/{} is taken by {}", port.port, port.protocol, holder.id())
            }
            Self::Affinity(term) => {
                write!(
                    f,
                    "the pod needs a pod with {} in the same {}, and there are 0",
                    labels(&term.pods),
                    term.topology_key
                )
            }
            Self::AntiAffinity { term, pods } => {
                write!(
                    f,
                    "the pod avoids {} with {} in the same {}",
                    counted(*pods, "pod"),
                    labels(&term.pods),
                    term.topology_key
                )
            }
            Self::Repelled { topology_key, pods } => {
                write!(
                    f,
                    "the anti-affinity of {} in the same {topology_key} keeps the pod away",
                    counted(*pods, "pod")
                )
            }
            Self::NoSpreadLabel(rule) => {
                write!(
                    f,
                    "the pod spreads over {} and the node has no such label",
                    rule.topology_key
                )
            }
            Self::Skew { rule, here, fewest } => write!(
                f,
                "the pod would make {} with {} in this {} against {fewest} in the emptiest, and maxSkew is {}",
                counted(*here, "pod"),
                labels(&rule.pods),
                rule.topology_key,
                rule.max_skew
            ),
            Self::Claim { name, fault } => {
                write!(f, "the pod's PersistentVolumeClaim {name} {fault}")
            }
            Self::DiskInUse { disk, holder } => {
                write!(f, "the pod's disk {disk} is mounted there by {}", holder.id())
            }
            Self::VolumeAffinity { claim, affinity } => {
                write!(f, "the volume of the pod's claim {claim} needs {affinity}")
            }
            Self::VolumeZone { claim, zone } => {
                write!(f, "the volume of the pod's claim {claim} is in {zone}")
            }
            Self::NoVolumeSpace { claim, size } => {
                let size = quantity::display(crate::model::EPHEMERAL_STORAGE, *size);
                write!(f, "no volume of {size} can be had on the node for the pod's claim {claim}")
            }
            Self::VolumeLimit { driver, attached, wanted, limit } => {
                write!(
                    f,
                    "the pod needs {} of {driver} and {attached} of {limit} are in use",
                    counted(*wanted, "attachment")
                )
            }
        }
    }
}

fn labels(pods: &PodMatcher) -> String {
    pods.selector.as_ref().map_or_else(|| "no selector".into(), ToString::to_string)
}
