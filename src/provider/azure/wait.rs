//! The things at Azure that a group may have to wait for.

use std::fmt;

use serde::Serialize;
use serde_json::json;

use crate::model::{CloudError, counted, digest, listed};

#[derive(Debug, Serialize)]
pub(super) enum Wait {
    /// The agent pool has this provisioning state.
    PoolBusy(String),
    /// Azure refused a write in this pass, as another operation was running.
    WriteRefused(CloudError),
    ScaleUpUnseen {
        to: u32,
        answer: Option<CloudError>,
    },
    MoreVmsThanCapacity {
        vms: u32,
        capacity: u32,
    },
    DeletingVms(Vec<String>),
    DeletionRunning,
    CapacityAheadOfVms,
    /// Azure lists no VM for these Nodes.
    UnlistedNodes(Vec<String>),
}

impl Wait {
    /// Equal in two passes if the group waits for the same thing in both. It is a digest, as the
    /// lists can be long.
    pub fn key(&self) -> String {
        format!("{:016x}", digest(&json!(self).to_string()))
    }
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::PoolBusy(state) => write!(f, "AKS is busy with the agent pool ({state})"),
            Self::WriteRefused(error) => write!(f, "Azure is busy with the group: {error}"),
            Self::ScaleUpUnseen { to, answer } => {
                write!(
                    f,
                    "Azure does not show the scale-up to {to} yet, but may still carry it out"
                )?;
                match answer {
                    Some(error) => write!(f, " ({error})"),
                    None => Ok(()),
                }
            }
            Self::MoreVmsThanCapacity { vms, capacity } => {
                write!(f, "the group has {} for a capacity of {capacity}", counted(*vms, "VM"))
            }
            Self::DeletingVms(names) => write!(f, "Azure is deleting {}", listed(names)),
            Self::DeletionRunning => f.write_str("Azure is still working on the last deletion"),
            Self::CapacityAheadOfVms => {
                f.write_str("the group's capacity does not match its VMs yet")
            }
            Self::UnlistedNodes(names) => write!(
                f,
                "Azure lists no VM for {}, so a size that is based on Azure's list could delete those nodes",
                listed(names)
            ),
        }
    }
}
