//! Label selectors and node selectors.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

pub type Labels = BTreeMap<String, String>;

pub const HOSTNAME_LABEL: &str = "kubernetes.io/hostname";
pub const ZONE_LABEL: &str = "topology.kubernetes.io/zone";
pub const REGION_LABEL: &str = "topology.kubernetes.io/region";
pub const OS_LABEL: &str = "kubernetes.io/os";
pub const ARCH_LABEL: &str = "kubernetes.io/arch";
pub const INSTANCE_TYPE_LABEL: &str = "node.kubernetes.io/instance-type";
pub const LEGACY_ZONE_LABEL: &str = "failure-domain.beta.kubernetes.io/zone";
pub const LEGACY_REGION_LABEL: &str = "failure-domain.beta.kubernetes.io/region";

/// Stable labels and the older names that kubelets and cloud controllers still set beside them.
pub const LEGACY_LABELS: [(&str, &str); 5] = [
    (ZONE_LABEL, LEGACY_ZONE_LABEL),
    (REGION_LABEL, LEGACY_REGION_LABEL),
    (OS_LABEL, "beta.kubernetes.io/os"),
    (ARCH_LABEL, "beta.kubernetes.io/arch"),
    (INSTANCE_TYPE_LABEL, "beta.kubernetes.io/instance-type"),
];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
    /// Added to Kubernetes after this release. Matches nothing.
    Unknown,
}

impl Operator {
    pub fn named(name: &str) -> Self {
        match name {
            "In" => Self::In,
            "NotIn" => Self::NotIn,
            "Exists" => Self::Exists,
            "DoesNotExist" => Self::DoesNotExist,
            "Gt" => Self::Gt,
            "Lt" => Self::Lt,
            _ => Self::Unknown,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Requirement {
    pub key: String,
    pub operator: Operator,
    #[serde(default)]
    pub values: Vec<String>,
}

impl Requirement {
    pub fn equals(key: impl Into<String>, value: impl Into<String>) -> Self {
        Self { key: key.into(), operator: Operator::In, values: vec![value.into()] }
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.accepts(labels.get(&self.key).map(String::as_str))
    }

    fn accepts(&self, value: Option<&str>) -> bool {
        let is_listed =
            || value.is_some_and(|value| self.values.iter().any(|listed| listed == value));
        let numbers =
            || Some((value?.parse::<i64>().ok()?, self.values.first()?.parse::<i64>().ok()?));
        match self.operator {
            Operator::In => is_listed(),
            Operator::NotIn => !is_listed(),
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
            Operator::Gt => numbers().is_some_and(|(value, bound)| value > bound),
            Operator::Lt => numbers().is_some_and(|(value, bound)| value < bound),
            Operator::Unknown => false,
        }
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (key, values) = (&self.key, self.values.join(","));
        match self.operator {
            Operator::In if self.values.len() == 1 => write!(f, "{key}={values}"),
            Operator::In => write!(f, "{key} in ({values})"),
            Operator::NotIn => write!(f, "{key} notin ({values})"),
            Operator::Exists => write!(f, "{key}"),
            Operator::DoesNotExist => write!(f, "!{key}"),
            Operator::Gt => write!(f, "{key}>{values}"),
            Operator::Lt => write!(f, "{key}<{values}"),
            Operator::Unknown => write!(f, "{key} (unknown operator)"),
        }
    }
}

/// All requirements must hold, so an empty selector matches everything.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Selector(pub Vec<Requirement>);

impl Selector {
    pub fn from_labels(labels: impl IntoIterator<Item = (String, String)>) -> Self {
        Self(labels.into_iter().map(|(key, value)| Requirement::equals(key, value)).collect())
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.0.iter().all(|requirement| requirement.matches(labels))
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts: Vec<String> = self.0.iter().map(Requirement::to_string).collect();
        f.write_str(if parts.is_empty() { "any labels".into() } else { parts.join(",") }.as_str())
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct NodeTerm {
    pub labels: Selector,
    /// Requirements on the node's name.
    pub name: Vec<Requirement>,
}

/// Any one term must hold. An empty term matches no node.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct NodeAffinity(pub Vec<NodeTerm>);

impl NodeAffinity {
    pub fn matches(&self, name: &str, labels: &Labels) -> bool {
        self.terms_matching(labels)
            .any(|term| term.name.iter().all(|requirement| requirement.accepts(Some(name))))
    }

    /// For a volume's affinity the scheduler passes over requirements on the node's name.
    pub fn matches_labels(&self, labels: &Labels) -> bool {
        self.terms_matching(labels).next().is_some()
    }

    fn terms_matching(&self, labels: &Labels) -> impl Iterator<Item = &NodeTerm> {
        self.0.iter().filter(|term| **term != NodeTerm::default() && term.labels.matches(labels))
    }
}

impl fmt::Display for NodeAffinity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let describe = |term: &NodeTerm| {
            let parts: Vec<String> =
                term.labels.0.iter().chain(&term.name).map(Requirement::to_string).collect();
            parts.join(",")
        };
        f.write_str(&self.0.iter().map(describe).collect::<Vec<_>>().join(" or "))
    }
}

/// Whether the label names a zone or a region, under Kubernetes' key or a driver's own.
pub fn is_zone_or_region(key: &str) -> bool {
    ["zone", "zone-id", "region"].iter().any(|ending| key.ends_with(ending))
}
