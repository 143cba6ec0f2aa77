//! DeviceClasses, ResourceClaims and their templates.

use super::pod_rules::Toleration;
use super::{Metadata, NodeSelector, Quantities, non_empty, or_default};
use crate::model::{
    self, AllocatedDevice, Amounts, AttributeRelation, ClaimAllocation, ClaimSource, ClaimSpec,
    DeviceConstraint, DeviceCount, DeviceRequest, ExactRequest, GeneratedClaims,
};

pub const RESOURCE_API: &str = "resource.k8s.io/v1";

/// Kubernetes' limits, which a manifest has not been checked against.
const MOST_IN_A_LIST: usize = 32;
const MOST_ALTERNATIVES: usize = 8;

messages! {
    pub struct DeviceClass {
        metadata: Metadata = [message, required, tag = "1"],
        spec: ClassSpec = [message, required, tag = "2"],
    }

    struct ClassSpec {
        selectors: Vec<DeviceSelector> = [message, repeated, tag = "1"],
        extended_resource_name: String = [string, tag = "4"],
    }

    struct DeviceSelector {
        cel: CelSelector = [message, required, tag = "1"],
    }

    struct CelSelector {
        expression: String = [string, tag = "1"],
    }

    pub struct ClaimTemplate {
        metadata: Metadata = [message, required, tag = "1"],
        spec: TemplateSpec = [message, required, tag = "2"],
    }

    struct TemplateSpec {
        spec: Spec = [message, required, tag = "2"],
    }

    pub struct ResourceClaim {
        metadata: Metadata = [message, required, tag = "1"],
        spec: Spec = [message, required, tag = "2"],
        status: Status = [message, required, tag = "3"],
    }

    struct Spec {
        devices: DeviceClaim = [message, required, tag = "1"],
    }

    struct DeviceClaim {
        #[serde(deserialize_with = "or_default")]
        requests: Vec<Request> = [message, repeated, tag = "1"],
        constraints: Vec<Constraint> = [message, repeated, tag = "2"],
    }

    struct Request {
        name: String = [string, tag = "1"],
        exactly: Option<Exactly> = [message, optional, tag = "2"],
        first_available: Vec<SubRequest> = [message, repeated, tag = "3"],
    }

    struct Exactly {
        device_class_name: String = [string, tag = "1"],
        selectors: Vec<DeviceSelector> = [message, repeated, tag = "2"],
        allocation_mode: String = [string, tag = "3"],
        count: i64 = [int64, tag = "4"],
        admin_access: bool = [bool, tag = "5"],
        tolerations: Vec<Toleration> = [message, repeated, tag = "6"],
        capacity: CapacityRequirements = [message, required, tag = "7"],
    }

    struct SubRequest {
        name: String = [string, tag = "1"],
        device_class_name: String = [string, tag = "2"],
        selectors: Vec<DeviceSelector> = [message, repeated, tag = "3"],
        allocation_mode: String = [string, tag = "4"],
        count: i64 = [int64, tag = "5"],
        tolerations: Vec<Toleration> = [message, repeated, tag = "6"],
        capacity: CapacityRequirements = [message, required, tag = "7"],
    }

    struct CapacityRequirements {
        requests: Quantities = [btree_map = "string, message", tag = "1"],
    }

    struct Constraint {
        requests: Vec<String> = [string, repeated, tag = "1"],
        match_attribute: Option<String> = [string, optional, tag = "2"],
        distinct_attribute: Option<String> = [string, optional, tag = "3"],
    }

    struct Status {
        allocation: Option<Allocation> = [message, optional, tag = "1"],
        reserved_for: Vec<Consumer> = [message, repeated, tag = "2"],
    }

    struct Consumer {
        uid: String = [string, tag = "5"],
    }

    struct Allocation {
        devices: Results = [message, required, tag = "1"],
        node_selector: Option<NodeSelector> = [message, optional, tag = "3"],
    }

    struct Results {
        results: Vec<DeviceResult> = [message, repeated, tag = "1"],
    }

    struct DeviceResult {
        driver: String = [string, tag = "2"],
        pool: String = [string, tag = "3"],
        device: String = [string, tag = "4"],
        #[serde(deserialize_with = "or_default")]
        admin_access: bool = [bool, tag = "5"],
        #[serde(rename = "shareID")]
        share_id: Option<String> = [string, optional, tag = "9"],
        consumed_capacity: Quantities = [btree_map = "string, message", tag = "10"],
    }

    pub(super) struct PodClaim {
        name: String = [string, tag = "1"],
        resource_claim_name: Option<String> = [string, optional, tag = "3"],
        resource_claim_template_name: String = [string, tag = "4"],
    }

    pub(super) struct PodClaimStatus {
        name: String = [string, tag = "1"],
        resource_claim_name: Option<String> = [string, optional, tag = "2"],
    }

    pub(super) struct ExtendedClaimStatus {
        resource_claim_name: String = [string, tag = "2"],
    }
}

pub(super) fn amounts(quantities: &Quantities) -> Result<Amounts, String> {
    quantities.iter().map(|(name, it)| Ok((name.clone(), it.text.parse()?))).collect()
}

fn expressions(selectors: Vec<DeviceSelector>) -> Vec<String> {
    selectors.into_iter().map(|selector| selector.cel.expression).collect()
}

impl DeviceClass {
    pub fn into_model(self) -> (String, model::DeviceClass) {
        let class = model::DeviceClass {
            selectors: expressions(self.spec.selectors),
            extended_resource: non_empty(self.spec.extended_resource_name),
            created: self.metadata.created(),
        };
        (self.metadata.name, class)
    }
}

impl ClaimTemplate {
    /// With its namespace and name.
    pub fn into_model(self) -> (String, String, ClaimSpec) {
        (self.metadata.namespace, self.metadata.name, self.spec.spec.into_model())
    }
}

impl ResourceClaim {
    /// With its namespace and name.
    pub fn into_model(self) -> (String, String, model::ResourceClaim) {
        let Self { metadata, spec, status } = self;
        let claim = model::ResourceClaim {
            spec: spec.into_model(),
            allocation: status.allocation.map(Allocation::into_model),
            reserved_for: status.reserved_for.into_iter().map(|user| user.uid).collect(),
            is_deleting: metadata.deletion_timestamp.is_some(),
        };
        (metadata.namespace, metadata.name, claim)
    }
}

impl Allocation {
    fn into_model(self) -> ClaimAllocation {
        let device = |result: DeviceResult| AllocatedDevice {
            // A share that cannot be read counts as the whole device.
            share: result.share_id.and_then(|_| amounts(&result.consumed_capacity).ok()),
            driver: result.driver,
            pool: result.pool,
            device: result.device,
        };
        let results = self.devices.results.into_iter().filter(|result| !result.admin_access);
        ClaimAllocation {
            devices: results.map(device).collect(),
            nodes: self.node_selector.map(NodeSelector::into_model),
        }
    }
}

impl Spec {
    fn into_model(self) -> ClaimSpec {
        let read = |DeviceClaim { requests, constraints }| {
            if requests.len().max(constraints.len()) > MOST_IN_A_LIST {
                return Err(format!("has more than {MOST_IN_A_LIST} requests or constraints"));
            }
            Ok(ClaimSpec {
                requests: requests
                    .into_iter()
                    .map(Request::into_model)
                    .collect::<Result<_, _>>()?,
                constraints: constraints
                    .into_iter()
                    .map(Constraint::into_model)
                    .collect::<Result<_, _>>()?,
                fault: None,
            })
        };
        read(self.devices)
            .unwrap_or_else(|fault| ClaimSpec { fault: Some(fault), ..ClaimSpec::default() })
    }
}

impl Request {
    fn into_model(self) -> Result<DeviceRequest, String> {
        let alternatives = match self.exactly {
            Some(exactly) => vec![exactly.into_model()?],
            None if self.first_available.len() > MOST_ALTERNATIVES => {
                return Err(format!("has more than {MOST_ALTERNATIVES} alternatives in a request"));
            }
            None => self
                .first_available
                .into_iter()
                .map(SubRequest::into_model)
                .collect::<Result<_, _>>()?,
        };
        Ok(DeviceRequest { name: self.name, alternatives })
    }
}

impl Exactly {
    fn into_model(self) -> Result<ExactRequest, String> {
        let count = match (self.allocation_mode.as_str(), self.count) {
            ("All", _) => DeviceCount::All,
            ("" | "ExactCount", ..0) => return Err("has a negative count".into()),
            ("" | "ExactCount", count) => DeviceCount::Exactly(count.max(1).unsigned_abs()),
            (other, _) => return Err(format!("has the unknown allocationMode {other:?}")),
        };
        if self.selectors.len() > MOST_IN_A_LIST {
            return Err(format!("has more than {MOST_IN_A_LIST} selectors in a request"));
        }
        let capacity = amounts(&self.capacity.requests)
            .map_err(|error| format!("asks for a capacity that cannot be read: {error}"))?;
        if capacity.values().any(|amount| *amount < model::Amount::ZERO) {
            return Err("asks for a negative capacity".into());
        }
        Ok(ExactRequest {
            name: String::new(),
            class: self.device_class_name,
            selectors: expressions(self.selectors),
            count,
            admin_access: self.admin_access,
            tolerations: self.tolerations.into_iter().filter_map(Toleration::into_model).collect(),
            capacity,
        })
    }
}

impl SubRequest {
    fn into_model(self) -> Result<ExactRequest, String> {
        let Self {
            name,
            device_class_name,
            selectors,
            allocation_mode,
            count,
            tolerations,
            capacity,
        } = self;
        let admin_access = false;
        let exactly = Exactly {
            device_class_name,
            selectors,
            allocation_mode,
            count,
            admin_access,
            tolerations,
            capacity,
        };
        Ok(ExactRequest { name, ..exactly.into_model()? })
    }
}

impl Constraint {
    fn into_model(self) -> Result<DeviceConstraint, String> {
        let (attribute, relation) = match (self.match_attribute, self.distinct_attribute) {
            (Some(attribute), _) => (attribute, AttributeRelation::Match),
            (None, Some(attribute)) => (attribute, AttributeRelation::Distinct),
            (None, None) => return Err("has a constraint of an unknown kind".into()),
        };
        Ok(DeviceConstraint { requests: self.requests, attribute, relation })
    }
}

impl PodClaim {
    pub fn into_model(self) -> model::PodClaim {
        let template = ClaimSource::Template(self.resource_claim_template_name);
        let source = self.resource_claim_name.map_or(template, ClaimSource::Claim);
        model::PodClaim { name: self.name, source }
    }
}

pub(super) fn generated_claims(
    from_templates: Vec<PodClaimStatus>,
    for_extended_resources: Option<ExtendedClaimStatus>,
) -> Option<Box<GeneratedClaims>> {
    if from_templates.is_empty() && for_extended_resources.is_none() {
        return None;
    }
    let named = from_templates.into_iter().map(|status| (status.name, status.resource_claim_name));
    Some(Box::new(GeneratedClaims {
        from_templates: named.collect(),
        for_extended_resources: for_extended_resources.map(|status| status.resource_claim_name),
    }))
}
