//! Which cloud to call, and as whom.

use std::path::PathBuf;

use anyhow::{Result, anyhow};
use azure_core_v1::credentials::Secret;
use reqwest::Url;

use super::config::Sources;
use super::keys::*;

/// By name: Resource Manager, and the sign-in authority.
const CLOUDS: [(&[&str], &str, &str); 3] = [
    (
        &["AzurePublicCloud", "AzureCloud"],
        "https://management.azure.com",
        "https://login.microsoftonline.com",
    ),
    (&["AzureChinaCloud"], "https://management.chinacloudapi.cn", "https://login.chinacloudapi.cn"),
    (
        &["AzureUSGovernmentCloud", "AzureUSGovernment"],
        "https://management.usgovcloudapi.net",
        "https://login.microsoftonline.us",
    ),
];

/// How to reach Azure. Never taken from the cluster.
#[derive(Debug)]
pub struct Access {
    pub endpoint: Url,
    pub authority: Url,
    pub identity: Identity,
    pub force_delete: bool,
    pub extra_authority: Option<reqwest::Certificate>,
}

#[derive(Debug, PartialEq)]
pub enum Identity {
    Workload { tenant: String, client: String, token_file: PathBuf },
    Managed { user_assigned: Option<String>, metadata_host: Option<Url> },
    ClientSecret { tenant: String, client: String, secret: Secret },
    Cli { tenant: Option<String> },
}

impl Sources {
    pub fn access(&self) -> Result<Access> {
        self.check_spelling()?;
        if let Some((name, _)) = AKS_INTERNAL.iter().find_map(|names| self.find(names)) {
            return Err(anyhow!(
                "{name} is for AKS's own autoscaler and is not supported; unset it"
            ));
        }
        let cloud = self.text(CLOUD)?.unwrap_or_else(|| CLOUDS[0].0[0].to_owned());
        let known = CLOUDS
            .iter()
            .find(|(names, ..)| names.iter().any(|name| name.eq_ignore_ascii_case(&cloud)));
        let origin = |names: Names, default: Option<&str>| {
            let url = self.url(names)?.or_else(|| default?.parse().ok()).ok_or_else(|| {
                let known = CLOUDS.map(|(names, ..)| names[0]).join(", ");
                anyhow!(
                    "the cloud {cloud:?} is not one of {known}; correct it, or set {}",
                    names[0]
                )
            })?;
            match url.scheme() {
                "https" => Ok(url),
                _ => Err(anyhow!(
                    "{} must start with https://, as credentials are sent to it",
                    names[0]
                )),
            }
        };
        Ok(Access {
            endpoint: origin(ENDPOINT, known.map(|cloud| cloud.1))?,
            authority: origin(AUTHORITY, known.map(|cloud| cloud.2))?,
            identity: self.identity()?,
            force_delete: self.switch(FORCE_DELETE)?,
            extra_authority: self.extra_authority.clone(),
        })
    }

    /// One identity is chosen and no other is tried, so the metadata service is only asked on
    /// request.
    fn identity(&self) -> Result<Identity> {
        let wants_cli = match self.text(AUTH_METHOD)?.map(|method| method.to_lowercase()).as_deref()
        {
            None | Some("principal") => false,
            Some("cli") => true,
            Some(_) => {
                return Err(anyhow!("authMethod in {} must be principal or cli", self.file_name));
            }
        };
        let (workload, managed) = (self.switch(USE_WORKLOAD)?, self.switch(USE_MANAGED)?);
        if wants_cli {
            Ok(Identity::Cli { tenant: self.text(TENANT)? })
        } else if workload && managed {
            Err(anyhow!("workload identity and managed identity are both switched on; choose one"))
        } else if workload || self.find(TOKEN_FILE).is_some() {
            let required = |names| self.required(names, "workload identity");
            Ok(Identity::Workload {
                token_file: required(TOKEN_FILE)?.into(),
                tenant: required(TENANT)?,
                client: required(CLIENT)?,
            })
        } else if managed {
            Ok(Identity::Managed {
                user_assigned: self.text(MANAGED_ID)?,
                metadata_host: self.url(METADATA_HOST)?,
            })
        } else if let Some(secret) = self.text(SECRET)?.or(self.text(SDK_SECRET)?) {
            let required = |names| self.required(names, "a client secret");
            Ok(Identity::ClientSecret {
                tenant: required(TENANT)?,
                client: required(CLIENT)?,
                secret: secret.into(),
            })
        } else if let Some((name, _)) = self.find(CERTIFICATE) {
            Err(anyhow!(
                "{name}: certificates are not supported; use workload identity, managed identity or a client secret"
            ))
        } else {
            Ok(Identity::Cli { tenant: self.text(TENANT)? })
        }
    }
}
