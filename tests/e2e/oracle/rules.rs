//! The rules that the generator exercises, and which refusals are theirs.

use autoscale::model::{CPU, EPHEMERAL_STORAGE, MEMORY, PODS, Reason};
use autoscale::scheduling::FilterFailure;

macro_rules! rules {
    ($($rule:ident),* $(,)?) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Rule { $($rule),* }

        impl Rule {
            pub const ALL: &[Self] = &[$(Self::$rule),*];
        }
    };
}

rules! {
    Requests, InitContainers, Sidecars, Overhead, PodLevelResources, InPlaceResize, ExtendedResources, PodCount,
    EphemeralStorage, NodeSelector, NodeAffinity, Taints, Cordon, HostPorts, PodAffinity, PodAntiAffinity,
    AntiAffinityOfOthers, NamespaceSelectors, AffinityLabelKeys, Spread, SpreadMinDomains, SpreadAffinityPolicy,
    SpreadTaintsPolicy, SpreadLabelKeys, VolumeNodeAffinity, VolumeZone, AllowedTopologies, StaticVolumes,
    StorageCapacity, ClaimState, EphemeralVolumes, AttachLimits, InlineDisks, ReadWriteOncePod,
}

impl Rule {
    /// These come of what a node is or holds, whatever the pod asks for.
    pub fn is_of_node(self) -> bool {
        matches!(
            self,
            Self::InPlaceResize | Self::PodCount | Self::Cordon | Self::AntiAffinityOfOthers
        )
    }

    pub fn accounts_for(self, refusal: &FilterFailure) -> bool {
        let reason = refusal.reason();
        match self {
            Self::Requests
            | Self::InitContainers
            | Self::Sidecars
            | Self::Overhead
            | Self::PodLevelResources
            | Self::InPlaceResize => {
                matches!(refusal, FilterFailure::Insufficient { resource: CPU | MEMORY, .. })
            }
            Self::ExtendedResources => {
                matches!(refusal, FilterFailure::Insufficient { resource, .. } if resource.contains(['/', '2']))
            }
            Self::PodCount => matches!(refusal, FilterFailure::Insufficient { resource: PODS, .. }),
            Self::EphemeralStorage => {
                matches!(refusal, FilterFailure::Insufficient { resource: EPHEMERAL_STORAGE, .. })
            }
            Self::NodeSelector => matches!(refusal, FilterFailure::NodeSelector(_)),
            Self::NodeAffinity => matches!(refusal, FilterFailure::NodeAffinity(_)),
            Self::Taints => matches!(refusal, FilterFailure::Taint(_)),
            Self::Cordon => matches!(refusal, FilterFailure::Cordoned),
            Self::HostPorts => reason == Reason::HostPort,
            Self::PodAffinity => reason == Reason::PodAffinity,
            Self::PodAntiAffinity => matches!(refusal, FilterFailure::AntiAffinity { .. }),
            Self::AntiAffinityOfOthers => matches!(refusal, FilterFailure::Repelled { .. }),
            Self::NamespaceSelectors | Self::AffinityLabelKeys => {
                matches!(refusal, FilterFailure::Affinity(_) | FilterFailure::AntiAffinity { .. })
            }
            Self::Spread => reason == Reason::TopologySpread,
            Self::SpreadMinDomains
            | Self::SpreadAffinityPolicy
            | Self::SpreadTaintsPolicy
            | Self::SpreadLabelKeys => {
                matches!(refusal, FilterFailure::Skew { .. })
            }
            Self::VolumeNodeAffinity | Self::AllowedTopologies => {
                matches!(refusal, FilterFailure::VolumeAffinity { .. })
            }
            Self::VolumeZone => matches!(refusal, FilterFailure::VolumeZone { .. }),
            Self::StaticVolumes | Self::StorageCapacity => {
                matches!(refusal, FilterFailure::NoVolumeSpace { .. })
            }
            Self::ClaimState | Self::ReadWriteOncePod => {
                matches!(refusal, FilterFailure::Claim { .. })
            }
            Self::EphemeralVolumes | Self::InlineDisks => {
                matches!(reason, Reason::Volume | Reason::VolumeLimit)
            }
            Self::AttachLimits => reason == Reason::VolumeLimit,
        }
    }
}
