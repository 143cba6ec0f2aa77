//! The Compute SDK composes the writes to scale sets, and [`super::arm`] sends them. Left to send
//! them itself, the SDK would log the token, repeat the write and hide `Retry-After`.

use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use azure_core::auth::{AccessToken, TokenCredential};
use azure_core::error::{Error, ErrorKind};
use azure_core::{Body, HttpClient, Request, Response, RetryOptions, TransportOptions, headers};
use azure_mgmt_compute::models::{
    Sku, VirtualMachineScaleSetUpdate, VirtualMachineScaleSetVmInstanceRequiredIDs,
};
use azure_mgmt_compute::virtual_machine_scale_sets::Client;
use reqwest::Url;

use super::arm::Call;
use super::config::Place;
use crate::kube::api::path_segment;
use crate::runtime::failure::{Failure, FailureKind, Fallible};

/// One scale set. The SDK puts names into paths as they are, so these are escaped.
pub(super) struct Composer {
    endpoint: Url,
    subscription: String,
    resource_group: String,
    name: String,
}

impl Composer {
    pub fn new(endpoint: &Url, place: &Place, name: &str) -> Self {
        Self {
            endpoint: endpoint.clone(),
            subscription: path_segment(&place.subscription),
            resource_group: path_segment(&place.resource_group),
            name: path_segment(name),
        }
    }

    /// Only the capacity is sent: tags in a PATCH would replace everyone else's.
    pub async fn set_capacity(&self, capacity: u32, etag: Option<&str>) -> Fallible<Call> {
        let sku = Sku { capacity: Some(capacity.into()), ..Sku::new() };
        let update =
            VirtualMachineScaleSetUpdate { sku: Some(sku), ..VirtualMachineScaleSetUpdate::new() };
        self.compose(|sets| {
            let mut request =
                sets.update(&self.resource_group, &self.name, update, &self.subscription);
            if let Some(etag) = etag {
                request = request.if_match(etag);
            }
            request.send()
        })
        .await
    }

    pub async fn delete_instances(&self, ids: Vec<String>, is_forced: bool) -> Fallible<Call> {
        let ids = VirtualMachineScaleSetVmInstanceRequiredIDs::new(ids);
        self.compose(|sets| {
            let request =
                sets.delete_instances(&self.resource_group, &self.name, ids, &self.subscription);
            if is_forced { request.force_deletion(true) } else { request }.send()
        })
        .await
    }

    async fn compose<T, F>(&self, operation: impl FnOnce(Client) -> F) -> Fallible<Call>
    where
        F: Future<Output = azure_core::Result<T>>,
    {
        let outbox = Arc::new(Outbox::default());
        let client = azure_mgmt_compute::Client::new(
            self.endpoint.clone(),
            outbox.clone(),
            Vec::new(),
            azure_core::ClientOptions::new(TransportOptions::new(outbox.clone()))
                .retry(RetryOptions::none()),
        );
        let error = operation(client.virtual_machine_scale_sets_client()).await.err();
        let call = outbox.0.get().and_then(|request| {
            let Body::Bytes(body) = request.body() else { return None };
            Some(Call {
                method: request.method().as_ref().parse().ok()?,
                url: request.url().clone(),
                if_match: request.headers().get_optional_string(&headers::IF_MATCH),
                body: body.to_vec(),
            })
        });
        call.ok_or_else(|| {
            let cause = error.map(|error| error.to_string()).unwrap_or_default();
            Failure::new(
                FailureKind::Refused,
                format!("cannot compose the request for {}: {cause}", self.name),
            )
        })
    }
}

/// The SDK's transport and credential: it keeps the request, and has no token to give.
#[derive(Debug, Default)]
struct Outbox(OnceLock<Request>);

#[async_trait]
impl HttpClient for Outbox {
    async fn execute_request(&self, request: &Request) -> azure_core::Result<Response> {
        self.0.get_or_init(|| request.clone());
        Err(Error::message(ErrorKind::Other, "kept for sending"))
    }
}

#[async_trait]
impl TokenCredential for Outbox {
    async fn get_token(&self, _: &[&str]) -> azure_core::Result<AccessToken> {
        Ok(AccessToken::new("", std::time::UNIX_EPOCH.into()))
    }

    async fn clear_cache(&self) -> azure_core::Result<()> {
        Ok(())
    }
}
