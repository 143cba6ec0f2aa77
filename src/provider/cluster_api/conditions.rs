//! Tells a provider's error from plain waiting, and a lack of capacity or quota from other errors.

use serde::{Deserialize, Deserializer};

use crate::kube::wire::or_default;
use crate::model::CloudError;

/// The conditions that mirror a provider's own, and the one that says why a MachineSet makes no
/// Machine.
const PROVISIONING: [&str; 4] =
    ["InfrastructureReady", "BootstrapConfigReady", "BootstrapReady", "MachinesCreated"];

/// v1beta2 conditions have no severity, so the reason must tell.
const ERROR_WORDS: [&str; 9] = [
    "fail",
    "error",
    "invalid",
    "missing",
    "denied",
    "unauthorized",
    "doesnotexist",
    "terminated",
    "stopped",
];

/// As [`squeezed`] spells them. Providers pass the cloud's words on.
const SHORTAGE_WORDS: [&str; 24] = [
    // AWS
    "insufficientinstancecapacity",
    "insufficienthostcapacity",
    "insufficientreservedinstancecapacity",
    "insufficientaddresscapacity",
    "insufficientfreeaddresses",
    "instancelimitexceeded",
    "vcpulimitexceeded",
    "volumelimitexceeded",
    "maxspotinstancecountexceeded",
    "spotmaxpricetoolow",
    // Azure
    "allocationfailed",
    "overconstrained",
    "skunotavailable",
    // Google Cloud
    "resourcepoolexhausted",
    "doesnothaveenoughresources",
    "stockout",
    // OpenStack
    "novalidhost",
    "notenoughhosts",
    "overquota",
    // Any
    "insufficientcapacity",
    "nothavesufficientcapacity",
    "insufficientquota",
    "outofcapacity",
    "outofstock",
];

/// A limit on requests passes by itself, though Google Cloud calls it a quota.
const THROTTLING_WORDS: [&str; 2] = ["ratelimitexceeded", "requestlimitexceeded"];

/// The message ends up in the group's state, whose size is bounded.
const MOST_CHARACTERS: usize = 1000;

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct Condition {
    r#type: String,
    status: String,
    severity: String,
    reason: String,
    message: String,
}

/// Only these tell of trouble, and most conditions of most Machines are true.
pub(super) fn not_true<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Vec<Condition>, D::Error> {
    let mut conditions: Vec<Condition> = or_default(deserializer)?;
    conditions.retain(|condition| condition.status != "True");
    conditions.shrink_to_fit();
    Ok(conditions)
}

#[derive(Debug, Clone, PartialEq)]
pub(super) struct ProviderError {
    pub error: CloudError,
    /// The cloud lacks capacity or quota, so waiting is unlikely to help.
    pub is_shortage: bool,
}

/// The error that Cluster API mirrors on a Machine, MachinePool or MachineSet.
pub(super) fn mirrored_error<'c>(
    conditions: impl Iterator<Item = &'c Condition>,
) -> Option<ProviderError> {
    error_among(conditions.filter(|condition| PROVISIONING.contains(&condition.r#type.as_str())))
}

/// The most telling error: a shortage, else one that names a cause, else the first.
pub(super) fn error_among<'c>(
    conditions: impl Iterator<Item = &'c Condition>,
) -> Option<ProviderError> {
    conditions
        .filter_map(Condition::error)
        .min_by_key(|found| (!found.is_shortage, !names_a_cause(&found.error)))
}

/// The AWS provider sums a machine up as `0 of 2 completed`, and keeps the cause on its own object.
pub(super) fn names_a_cause(error: &CloudError) -> bool {
    let words: Vec<&str> = error.message.split(' ').collect();
    !matches!(words.as_slice(), [""] | [_, "of", _, "completed"])
}

pub(super) fn says_outdated<'c>(mut conditions: impl Iterator<Item = &'c Condition>) -> bool {
    conditions.any(|condition| condition.r#type == "UpToDate" && condition.reason == "NotUpToDate")
}

impl Condition {
    fn error(&self) -> Option<ProviderError> {
        if self.status != "False" {
            return None;
        }
        // A v1beta1 summary adds ` @ Kind/name`.
        let code = self.reason.split(" @ ").next().unwrap_or_default();
        let reason = squeezed(code);
        let is_shortage = tells_of_shortage(&format!("{code} {}", self.message));
        let is_error =
            self.severity == "Error" || ERROR_WORDS.iter().any(|word| reason.contains(word));
        if !is_shortage && !is_error {
            return None;
        }
        let code = if code.is_empty() { &self.r#type } else { code };
        Some(ProviderError {
            error: CloudError { code: one_line(code), message: one_line(&self.message) },
            is_shortage,
        })
    }
}

fn tells_of_shortage(text: &str) -> bool {
    let text = squeezed(text).replace("deadlineexceeded", "");
    let has_any = |words: &[&str]| words.iter().any(|word| text.contains(word));
    let exceeds_quota = text.contains("quota") && text.contains("exceed");
    !has_any(&THROTTLING_WORDS) && (exceeds_quota || has_any(&SHORTAGE_WORDS))
}

/// Lower-case letters only, so that a code and its sentence read alike.
fn squeezed(text: &str) -> String {
    text.chars()
        .filter(char::is_ascii_alphabetic)
        .map(|letter| letter.to_ascii_lowercase())
        .collect()
}

fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ").chars().take(MOST_CHARACTERS).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether it is a shortage, if it is an error at all.
    fn is_shortage(reason: &str, message: &str) -> Option<bool> {
        let (reason, message) = (reason.to_owned(), message.to_owned());
        let condition =
            Condition { status: "False".into(), reason, message, ..Condition::default() };
        condition.error().map(|found| found.is_shortage)
    }

    #[test]
    fn each_clouds_words_for_capacity_and_quota_are_a_shortage() {
        for (reason, message) in [
            (
                "InstanceProvisionFailed",
                "failed to run instance: api error InsufficientInstanceCapacity",
            ),
            ("InstanceProvisionFailed", "api error VcpuLimitExceeded"),
            (
                "Failed",
                "virtualmachine failed to create or update. err: ERROR CODE: ZonalAllocationFailed",
            ),
            (
                "Failed",
                "OperationNotAllowed: it results in exceeding approved Total Regional Cores quota",
            ),
            ("NotReady", "ZONE_RESOURCE_POOL_EXHAUSTED_WITH_DETAILS"),
            ("NotReady", "Quota 'CPUS' exceeded. Limit: 24.0"),
            ("InstanceStateError", "Server entered ERROR state: No valid host was found"),
            ("InstanceCreateFailed", "Quota exceeded for cores"),
            ("InsufficientCapacity", ""),
        ] {
            assert_eq!(is_shortage(reason, message), Some(true), "{reason}: {message}");
        }
    }

    #[test]
    fn throttling_and_other_errors_are_no_shortage() {
        for message in [
            "api error RequestLimitExceeded",
            "Quota exceeded for quota metric 'Queries', rateLimitExceeded",
            "creating quota-team-1: context deadline exceeded",
            "InvalidAMIID.NotFound",
            "insufficient permissions",
        ] {
            assert_eq!(is_shortage("InstanceProvisionFailed", message), Some(false), "{message}");
        }
    }

    #[test]
    fn waiting_is_no_error() {
        for reason in [
            "WaitingForBootstrapData",
            "InstanceProvisionStarted",
            "InstanceNotReady",
            "Creating",
            "NotReady",
            "WaitingForInfrastructure @ Machine/failover-1",
        ] {
            assert_eq!(is_shortage(reason, "1 of 2 completed"), None, "{reason}");
        }
    }
}
