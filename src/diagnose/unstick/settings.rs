//! Findings about the settings in the cluster.

use super::{Finding, Severity};
use crate::diagnose::explain::Advice;
use crate::model::{Reason, Target, Why};
use crate::settings::Fault;

/// One finding for each fault of the ConfigMap.
pub fn bad_settings(faults: &[Fault]) -> Vec<Finding> {
    const REMEDY: &str = "correct the ConfigMap, or the Helm values that make it; no pass runs until then, and all else here assumes only its good keys";
    let findings = faults.iter().map(|fault| {
        let why = Why::new(Reason::InvalidConfiguration, &fault.message);
        Finding::new(Severity::Critical, Target::Cluster, why).advised(Advice::new(REMEDY, None))
    });
    findings.collect()
}
