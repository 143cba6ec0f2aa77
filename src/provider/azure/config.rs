//! `azure.json` and Cluster Autoscaler's environment variables.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow};
use reqwest::Url;
use serde_json::Value;

use super::keys::*;

/// The file and the variables, before they are checked.
pub struct Sources {
    /// For messages.
    pub(super) file_name: String,
    file: serde_json::Map<String, Value>,
    variables: BTreeMap<String, String>,
    pub(super) extra_authority: Option<reqwest::Certificate>,
}

/// Where the machines are.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Place {
    /// Empty until the cluster's nodes have been asked.
    pub subscription: String,
    pub resource_group: String,
    pub location: Option<String>,
    pub cluster: Option<ManagedCluster>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct ManagedCluster {
    pub resource_group: String,
    pub name: String,
}

impl Sources {
    /// Errors give a position but never quote the file: it holds secrets.
    pub fn new(file: Option<(&str, &str)>, variables: &BTreeMap<String, String>) -> Result<Self> {
        let (name, text) = file.unwrap_or(("azure.json", "{}"));
        let mut text = text.to_owned();
        // Comments and trailing commas become spaces. What is wrong beyond that, the parser says
        // better.
        let _ = json_strip_comments::strip(&mut text);
        match serde_json::from_str(&text) {
            Ok(Value::Object(file)) => Ok(Self {
                file_name: name.to_owned(),
                file,
                variables: variables.clone(),
                extra_authority: None,
            }),
            Ok(_) => Err(anyhow!(
                "{name} must hold one JSON object, like {{\"resourceGroup\": \"NAME\"}}"
            )),
            Err(error) => Err(anyhow!("{name} is not valid JSON: {error}")),
        }
    }

    /// Also trusts this certificate authority. It is for a caller that cannot set its own
    /// `SSL_CERT_FILE`.
    pub fn trusting(self, pem: &str) -> Result<Self> {
        Ok(Self { extra_authority: Some(reqwest::Certificate::from_pem(pem.as_bytes())?), ..self })
    }

    /// The place, completed from a file that the cluster holds and that must hold nothing else.
    pub fn shared_place(&self, name: &str, text: &str) -> Result<Option<Place>> {
        let mut sources = Self::new(Some((name, text)), &BTreeMap::new())?;
        match ACCESS.iter().find_map(|names| sources.find(names)) {
            Some((key, _)) => Err(anyhow!(
                "{name} sets {key}, which is never taken from the cluster; use a variable or --cloud-config"
            )),
            None => {
                sources.check_spelling()?;
                for names in PLACE {
                    if let Some(own) = self.text(names)? {
                        sources.variables.insert(names[names.len() - 1].to_owned(), own);
                    }
                }
                sources.place()
            }
        }
    }

    /// Other programs share the file, so only a key that is nearly one of ours can be called wrong.
    pub(super) fn check_spelling(&self) -> Result<()> {
        let keys = || {
            PLACE.iter().chain(&ACCESS).flat_map(|names| *names).filter(|name| !is_variable(name))
        };
        for typed in
            self.file.keys().filter(|typed| !keys().any(|key| key.eq_ignore_ascii_case(typed)))
        {
            let is_near = |key: &&&str| {
                strsim::damerau_levenshtein(&typed.to_lowercase(), &key.to_lowercase())
                    <= (key.len() / 4).min(2)
            };
            if let Some(key) = keys().find(is_near).filter(|key| self.in_file(key).is_none()) {
                return Err(anyhow!(
                    "{} has the key {typed:?}; did you mean {key}?",
                    self.file_name
                ));
            }
        }
        Ok(())
    }

    /// The file is not parsed, so that a damaged azure.json is not taken for a kubeconfig.
    pub fn are_for_azure(file: Option<&str>, variables: &BTreeMap<String, String>) -> bool {
        let text = file.unwrap_or_default().to_lowercase();
        let has_key = |names: &Names| text.contains(&format!("\"{}\"", names[0].to_lowercase()));
        let has_variable =
            variables.get(RESOURCE_GROUP[1]).is_some_and(|name| !name.trim().is_empty());
        // A kubeconfig outranks a variable that was set for some other tool.
        [SUBSCRIPTION, RESOURCE_GROUP, ENDPOINT].iter().any(has_key)
            || (has_variable && !text.contains("clusters"))
    }

    /// Nothing if no resource group is named.
    pub fn place(&self) -> Result<Option<Place>> {
        let Some(resource_group) = self.text(RESOURCE_GROUP)? else { return Ok(None) };
        // CLUSTER_NAME alone is set for many other reasons.
        let cluster = match self.text(CLUSTER_RESOURCE_GROUP)? {
            Some(resource_group) => Some(ManagedCluster {
                resource_group,
                name: self.required(CLUSTER, "driving AKS agent pools")?,
            }),
            None => None,
        };
        match self.text(VM_TYPE)?.map(|kind| kind.to_lowercase()).as_deref() {
            None | Some("vmss" | "vmssflex") => {}
            Some(_) if cluster.is_some() => {}
            Some(kind) => {
                return Err(anyhow!(
                    "vmType (ARM_VM_TYPE) is {kind:?}; only scale sets (vmss) and AKS agent pools are supported"
                ));
            }
        }
        let subscription = self.text(SUBSCRIPTION)?.unwrap_or_default();
        Ok(Some(Place { subscription, resource_group, location: self.text(LOCATION)?, cluster }))
    }

    pub fn lacks_place(&self) -> anyhow::Error {
        self.lacks(RESOURCE_GROUP, "Azure")
    }

    pub fn lacks_subscription(&self) -> anyhow::Error {
        self.lacks(SUBSCRIPTION, "Azure")
    }

    fn in_file(&self, key: &str) -> Option<Value> {
        self.file
            .iter()
            .find(|(name, _)| name.eq_ignore_ascii_case(key))
            .map(|(_, value)| value.clone())
    }

    /// The strongest value that is not blank, with the name it was given under.
    pub(super) fn find(&self, names: Names) -> Option<(&'static str, Value)> {
        names.iter().rev().find_map(|name| {
            let value = if is_variable(name) {
                Value::from(self.variables.get(*name)?.as_str())
            } else {
                self.in_file(name)?
            };
            let is_blank =
                value.is_null() || value.as_str().is_some_and(|text| text.trim().is_empty());
            (!is_blank).then_some((*name, value))
        })
    }

    pub(super) fn text(&self, names: Names) -> Result<Option<String>> {
        match self.find(names) {
            None => Ok(None),
            Some((_, Value::String(text))) => Ok(Some(text.trim().to_owned())),
            Some((name, _)) => {
                Err(anyhow!("{name} in {} must be text in double quotes", self.file_name))
            }
        }
    }

    /// Takes Go's spellings.
    pub(super) fn switch(&self, names: Names) -> Result<bool> {
        let Some((name, value)) = self.find(names) else { return Ok(false) };
        match value
            .as_str()
            .map_or_else(|| value.to_string(), |text| text.trim().to_lowercase())
            .as_str()
        {
            "true" | "t" | "1" => Ok(true),
            "false" | "f" | "0" => Ok(false),
            _ => Err(anyhow!("{name} must be true or false")),
        }
    }

    /// Only the origin is kept.
    pub(super) fn url(&self, names: Names) -> Result<Option<Url>> {
        let origin = |text: String| {
            let origin =
                text.parse::<Url>().and_then(|url| url.origin().ascii_serialization().parse());
            origin.map_err(|_| anyhow!("{} is not a URL; write it like https://HOST", names[0]))
        };
        self.text(names)?.map(origin).transpose()
    }

    pub(super) fn required(&self, names: Names, purpose: &str) -> Result<String> {
        self.text(names)?.ok_or_else(|| self.lacks(names, purpose))
    }

    fn lacks(&self, names: Names, purpose: &str) -> anyhow::Error {
        let (key, variable) = (names[0], names[names.len() - 1]);
        anyhow!(
            "{purpose} needs {key}; set the variable {variable}, or put it in {} (--cloud-config)",
            self.file_name
        )
    }
}
