//! Why a pod cannot have its devices.

use std::fmt;

use super::cel::SelectorError;
use crate::model::{DeviceCount, DevicePool, Reason, counted};

#[derive(Debug, Clone)]
pub struct DeviceFailure<'a> {
    /// The pod's own name for the claim, or an extended resource.
    pub(super) claim: &'a str,
    pub(super) fault: Fault<'a>,
}

#[derive(Debug, Clone)]
pub(super) enum Fault<'a> {
    NoClaim(&'a str),
    NoTemplate(&'a str),
    NoClass(&'a str),
    Deleting,
    Malformed(&'a str),
    TooManyDevices,
    TooManyUsers,
    Selector(SelectorError),
    AllBreakConstraint,
    TooManyClaims,
    SearchTooLong,
    AllocatedElsewhere,
    /// The request's first alternative.
    Unmet {
        class: &'a str,
        count: DeviceCount,
    },
    /// Each request could be met by itself.
    UnmetTogether,
    BrokenPool(&'a DevicePool),
}

impl<'a> Fault<'a> {
    pub fn of(self, claim: &'a str) -> DeviceFailure<'a> {
        DeviceFailure { claim, fault: self }
    }
}

impl DeviceFailure<'_> {
    pub fn reason(&self) -> Reason {
        match self.fault {
            Fault::Selector(SelectorError::NotSimulated(_))
            | Fault::TooManyClaims
            | Fault::SearchTooLong => Reason::NotSimulated,
            Fault::NoClaim(_)
            | Fault::NoTemplate(_)
            | Fault::NoClass(_)
            | Fault::Deleting
            | Fault::Malformed(_)
            | Fault::TooManyDevices
            | Fault::TooManyUsers
            | Fault::AllBreakConstraint
            | Fault::Selector(SelectorError::Invalid(_)) => Reason::DeviceClaim,
            Fault::AllocatedElsewhere
            | Fault::Unmet { .. }
            | Fault::UnmetTogether
            | Fault::BrokenPool(_) => Reason::Device,
        }
    }
}

impl fmt::Display for DeviceFailure<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = if self.claim.contains('/') { "request for" } else { "claim" };
        write!(f, "the pod's {kind} {} ", self.claim)?;
        match &self.fault {
            Fault::NoClaim(name) => write!(f, "needs the ResourceClaim {name}, which is missing"),
            Fault::NoTemplate(name) => {
                write!(f, "needs the ResourceClaimTemplate {name}, which is missing")
            }
            Fault::NoClass(name) => write!(f, "needs the DeviceClass {name}, which is missing"),
            Fault::Deleting => f.write_str("is being deleted"),
            Fault::Malformed(fault) => f.write_str(fault),
            Fault::TooManyDevices => f.write_str("asks for more than the limit of 32 devices"),
            Fault::TooManyUsers => f.write_str("already has the limit of 256 users"),
            Fault::AllBreakConstraint => {
                f.write_str("asks for all matching devices, and they break one of its constraints")
            }
            Fault::Selector(error) => error.fmt(f),
            Fault::TooManyClaims => f.write_str("is one of more than 32, which is not simulated"),
            Fault::SearchTooLong => {
                f.write_str("has too many combinations of devices to try, which is not simulated")
            }
            Fault::AllocatedElsewhere => f.write_str("has devices that the node cannot reach"),
            Fault::Unmet { class, count: DeviceCount::Exactly(count) } => write!(
                f,
                "needs {} of class {class}, and the node has too few that match and are free",
                counted(*count, "device")
            ),
            Fault::Unmet { class, count: DeviceCount::All } => write!(
                f,
                "needs all matching devices of class {class}, and the node has none or some are taken"
            ),
            Fault::UnmetTogether => f.write_str(
                "finds no set of free devices on the node that meets all its conditions",
            ),
            Fault::BrokenPool(DevicePool { driver, name, fault, .. }) => {
                write!(f, "cannot be met while the pool {driver}/{name} ")?;
                fault.iter().try_for_each(|fault| fault.fmt(f))
            }
        }
    }
}
