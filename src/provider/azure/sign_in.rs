//! Gets the one token that a pass needs, and keeps it out of every message.

use std::cell::RefCell;
use std::error::Error;
use std::sync::{Arc, OnceLock};

use anyhow::anyhow;
use async_trait::async_trait;
use azure_core_v1::cloud::CustomConfiguration;
use azure_core_v1::credentials::{Secret, TokenCredential};
use azure_core_v1::error::ErrorKind;
use azure_core_v1::http::policies::{Policy, PolicyResult};
use azure_core_v1::http::{
    ClientOptions, Context, FixedRetryOptions, Request, RetryOptions, Transport, Url, headers,
};
use azure_identity::{
    AzureCliCredential, AzureCliCredentialOptions, ClientAssertionCredentialOptions,
    ClientSecretCredential, ClientSecretCredentialOptions, ManagedIdentityCredential,
    ManagedIdentityCredentialOptions, UserAssignedId, WorkloadIdentityCredential,
    WorkloadIdentityCredentialOptions,
};
use tokio::sync::OnceCell;

use super::access::{Access, Identity};
use crate::input;
use crate::kube::api::root_cause;
use crate::runtime::context::{PassContext, TimeoutClass};
use crate::runtime::failure::{Failure, FailureKind, Fallible};

const RETRIES: u32 = 2;
const LONGEST_SLEEP_SECONDS: u32 = 5;

pub(super) struct SignIn {
    credential: Arc<dyn TokenCredential>,
    /// Completes "sign in to Azure ...".
    manner: &'static str,
    scope: String,
    token: OnceCell<Fallible<Secret>>,
    /// What a server might echo.
    secrets: RefCell<Vec<String>>,
    throttle: Arc<GiveUpWhenThrottled>,
}

impl SignIn {
    pub fn new(access: &Access, transport: Transport) -> anyhow::Result<Self> {
        let mut cloud = CustomConfiguration::default();
        cloud.authority_host = access.authority.to_string();
        let throttle = Arc::<GiveUpWhenThrottled>::default();
        let mut client_options = ClientOptions {
            per_try_policies: vec![throttle.clone()],
            cloud: Some(Arc::new(cloud.into())),
            transport: Some(transport),
            retry: RetryOptions::fixed(FixedRetryOptions {
                max_retries: RETRIES,
                ..Default::default()
            }),
            ..Default::default()
        };
        let mut secrets = Vec::new();
        let (manner, credential): (_, azure_core_v1::Result<Arc<dyn TokenCredential>>) =
            match &access.identity {
                Identity::Workload { tenant, client, token_file } => {
                    let assertion = input::read_text(token_file, input::SMALL_FILE_LIMIT);
                    secrets.push(
                        assertion
                            .map_err(|error| anyhow!("workload identity: {error:#}"))?
                            .trim()
                            .to_owned(),
                    );
                    let options = WorkloadIdentityCredentialOptions {
                        credential_options: ClientAssertionCredentialOptions { client_options },
                        client_id: Some(client.clone()),
                        tenant_id: Some(tenant.clone()),
                        token_file_path: Some(token_file.clone()),
                    };
                    (
                        "with workload identity",
                        WorkloadIdentityCredential::new(Some(options)).map(|built| built as _),
                    )
                }
                Identity::Managed { user_assigned, metadata_host } => {
                    if let Some(host) = metadata_host {
                        client_options.per_call_policies.push(Arc::new(Reroute(host.clone())));
                    }
                    let user_assigned_id = user_assigned.clone().map(|id| {
                        if id.starts_with('/') {
                            UserAssignedId::ResourceId(id)
                        } else {
                            UserAssignedId::ClientId(id)
                        }
                    });
                    let options =
                        ManagedIdentityCredentialOptions { user_assigned_id, client_options };
                    (
                        "with managed identity",
                        ManagedIdentityCredential::new(Some(options)).map(|built| built as _),
                    )
                }
                Identity::ClientSecret { tenant, client, secret } => {
                    secrets.push(secret.secret().to_owned());
                    let options = Some(ClientSecretCredentialOptions { client_options });
                    let built = ClientSecretCredential::new(
                        tenant,
                        client.clone(),
                        secret.clone(),
                        options,
                    );
                    ("with the client secret", built.map(|built| built as _))
                }
                Identity::Cli { tenant } => {
                    let options = AzureCliCredentialOptions {
                        tenant_id: tenant.clone(),
                        ..Default::default()
                    };
                    let manner = "with the Azure CLI (run az login, or configure workload identity, managed identity or a client secret)";
                    (manner, AzureCliCredential::new(Some(options)).map(|built| built as _))
                }
            };
        let encoded: Vec<String> = secrets
            .iter()
            .map(|secret| form_urlencoded::byte_serialize(secret.as_bytes()).collect())
            .collect();
        Ok(Self {
            credential: credential
                .map_err(|error| anyhow!("cannot sign in to Azure {manner}: {error}"))?,
            manner,
            scope: format!("{}.default", access.endpoint),
            token: OnceCell::new(),
            secrets: RefCell::new([secrets, encoded].concat()),
            throttle,
        })
    }

    /// A failure is kept too, so that a wrong secret is tried once and not once for each group.
    pub async fn token(&self, context: &PassContext) -> Fallible<&Secret> {
        let what = format!("sign in to Azure {}", self.manner);
        let fetch = async {
            let granted =
                self.credential.get_token(&[&self.scope], None).await.map_err(|error| {
                    Failure::new(
                        FailureKind::Refused,
                        self.redact(&format!("cannot {what}: {}", cause_of(&error))),
                    )
                })?;
            self.secrets.borrow_mut().push(granted.token.secret().to_owned());
            Ok(granted.token)
        };
        self.token
            .get_or_init(|| context.bound(&what, TimeoutClass::Long, fetch))
            .await
            .as_ref()
            .map_err(Clone::clone)
    }

    /// The `Retry-After` that ended the sign-in.
    pub fn retry_after(&self) -> Option<&str> {
        self.throttle.0.get().map(String::as_str)
    }

    /// The text on one line, without any secret of ours.
    pub fn redact(&self, text: &str) -> String {
        let secrets = self.secrets.borrow();
        let known = secrets.iter().filter(|secret| !secret.is_empty());
        let text = known.fold(text.to_owned(), |text, secret| text.replace(secret, "[secret]"));
        text.split_whitespace().collect::<Vec<_>>().join(" ")
    }
}

/// A parser's complaint quotes what it found, and that may be a token which we never got to know.
fn cause_of(error: &azure_core_v1::Error) -> String {
    let mut causes = std::iter::successors(Some(error as &dyn Error), |error| (*error).source());
    if causes.any(|cause| cause.is::<serde_json::Error>()) {
        "the reply is not in the form of a token".into()
    } else {
        root_cause(error)
    }
}

/// Keeps a long `Retry-After` for later passes. The crate would sleep through it.
#[derive(Debug, Default)]
struct GiveUpWhenThrottled(OnceLock<String>);

#[async_trait]
impl Policy for GiveUpWhenThrottled {
    async fn send(
        &self,
        context: &Context,
        request: &mut Request,
        next: &[Arc<dyn Policy>],
    ) -> PolicyResult {
        let response = next[0].send(context, request, &next[1..]).await?;
        let is_long =
            |text: &&str| !text.parse().is_ok_and(|seconds: u32| seconds <= LONGEST_SLEEP_SECONDS);
        match response.headers().get_optional_str(&headers::RETRY_AFTER).filter(is_long) {
            Some(text) if !response.status().is_success() => {
                self.0.get_or_init(|| text.to_owned());
                Err(azure_core_v1::Error::with_message(
                    ErrorKind::Other,
                    "the server asked for a pause",
                ))
            }
            _ => Ok(response),
        }
    }
}

/// Sends requests for the metadata service to another host. The crate has its address built in.
#[derive(Debug)]
struct Reroute(Url);

#[async_trait]
impl Policy for Reroute {
    async fn send(
        &self,
        context: &Context,
        request: &mut Request,
        next: &[Arc<dyn Policy>],
    ) -> PolicyResult {
        let mut url = self.0.clone();
        url.set_path(request.url().path());
        url.set_query(request.url().query());
        *request.url_mut() = url;
        next[0].send(context, request, &next[1..]).await
    }
}
