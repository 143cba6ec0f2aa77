//! `--node-group-auto-discovery=clusterapi:...`

use std::collections::BTreeSet;
use std::str::FromStr;

use anyhow::anyhow;

use super::objects::Scalable;
use crate::model::{Requirement, Selector};

/// All its parts must hold. Of several filters, any one must.
#[derive(Debug, Default)]
pub(super) struct Filter {
    namespace: Option<String>,
    cluster: Option<String>,
    labels: Selector,
}

impl FromStr for Filter {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        let invalid = || {
            anyhow!(
                "--node-group-auto-discovery: {text:?} is not like clusterapi:namespace=NAME,clusterName=NAME,LABEL=VALUE"
            )
        };
        let mut filter = Self::default();
        for part in text
            .strip_prefix("clusterapi:")
            .ok_or_else(invalid)?
            .split(',')
            .map(str::trim)
            .filter(|part| !part.is_empty())
        {
            match part.split_once('=').ok_or_else(invalid)? {
                ("", _) => return Err(invalid()),
                ("namespace", name) => {
                    filter.namespace = Some(name.to_owned()).filter(|name| !name.is_empty())
                }
                ("clusterName", name) => {
                    filter.cluster = Some(name.to_owned()).filter(|name| !name.is_empty())
                }
                (key, value) => filter.labels.0.push(Requirement::equals(key, value)),
            }
        }
        Ok(filter)
    }
}

pub(super) fn is_selected(filters: &[Filter], object: &Scalable) -> bool {
    filters.is_empty()
        || filters.iter().any(|filter| {
            filter
                .namespace
                .as_ref()
                .is_none_or(|namespace| *namespace == object.metadata.namespace)
                && filter.cluster.as_deref().is_none_or(|cluster| cluster == object.cluster_name())
                && filter.labels.matches(&object.metadata.labels)
        })
}

/// The namespaces to list, so that namespaced permissions are enough. `None` is all of them.
pub(super) fn scopes(filters: &[Filter]) -> Vec<Option<&str>> {
    let named: BTreeSet<Option<&str>> =
        filters.iter().map(|filter| filter.namespace.as_deref()).collect();
    if named.is_empty() || named.contains(&None) { vec![None] } else { named.into_iter().collect() }
}
