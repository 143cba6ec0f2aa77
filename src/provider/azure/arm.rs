//! Requests to Azure Resource Manager: bound by the pass's deadline and lock, throttled, and never
//! sent to another origin.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::anyhow;
use azure_core_v1::http::Transport;
use http::header::{CONTENT_TYPE, HeaderMap, IF_MATCH, RETRY_AFTER};
use http::{Method, StatusCode};
use reqwest::Url;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::access::{Access, Identity};
use super::memory::Memory;
use super::objects::{self, Entry, ErrorDetail, Operation};
use super::paths::Path;
use super::sign_in::SignIn;
use super::size_rules::Outcome;
use crate::kube::api::root_cause;
use crate::model::{CloudError, Span, Timestamp};
use crate::runtime::clock::Clock;
use crate::runtime::context::{PassContext, TimeoutClass};
use crate::runtime::failure::{Failure, FailureKind, Fallible};

/// For a 429 that names no time.
const DEFAULT_PENALTY: Span = Span::minutes(1);
const MESSAGE_CHARS: usize = 1000;

pub(super) struct Arm {
    client: reqwest::Client,
    endpoint: Url,
    sign_in: SignIn,
    context: Rc<PassContext>,
    memory: Rc<Memory>,
}

/// One request, still without its token.
#[derive(Debug)]
pub(super) struct Call {
    pub method: Method,
    pub url: Url,
    pub if_match: Option<String>,
    pub body: Vec<u8>,
}

impl Call {
    fn get(url: Url) -> Self {
        Self { method: Method::GET, url, if_match: None, body: Vec::new() }
    }
}

pub(super) struct Reply {
    status: StatusCode,
    headers: HeaderMap,
    body: bytes::Bytes,
}

impl Reply {
    fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// Where the outcome of an accepted write will show.
    pub fn operation(&self) -> Option<&str> {
        self.header("azure-asyncoperation").or(self.header("location"))
    }
}

/// A write that Azure did not accept.
pub(super) struct Rejection {
    pub failure: Failure,
    /// Azure's own words, where it answered.
    pub error: CloudError,
}

impl From<Failure> for Rejection {
    fn from(failure: Failure) -> Self {
        let code =
            if failure.kind == FailureKind::OutcomeUnknown { "NoAnswer" } else { &failure.code };
        Self {
            error: CloudError { code: code.to_owned(), message: failure.message.clone() },
            failure,
        }
    }
}

/// What a `Retry-After` applies to: reading or writing one resource, or all of them.
#[derive(Clone, Copy)]
pub(super) struct Bucket<'a> {
    verb: &'static str,
    resource: &'a str,
}

impl<'a> Bucket<'a> {
    pub fn writing(resource: &'a Path) -> Self {
        Self { verb: "write", resource: resource.id() }
    }

    fn key(self) -> String {
        format!("{} {}", self.verb, self.resource.to_lowercase())
    }

    fn widened(self) -> Self {
        Self { resource: "*", ..self }
    }
}

impl Arm {
    pub fn new(
        access: &Access,
        context: Rc<PassContext>,
        memory: Rc<Memory>,
    ) -> anyhow::Result<Self> {
        let build = |builder: reqwest::ClientBuilder| {
            let mut builder = builder.redirect(reqwest::redirect::Policy::none());
            if let Some(certificate) = &access.extra_authority {
                builder = builder.add_root_certificate(certificate.clone());
            }
            builder.user_agent(concat!("autoscale/", env!("CARGO_PKG_VERSION"))).build().map_err(|error| {
                let cause = root_cause(&error);
                anyhow!("cannot set up TLS for Azure: {cause}; install CA certificates, or check SSL_CERT_FILE")
            })
        };
        let client = build(reqwest::Client::builder())?;
        let for_sign_in = match access.identity {
            // A proxy would ask the metadata service of its own machine.
            Identity::Managed { .. } => build(reqwest::Client::builder().no_proxy())?,
            _ => client.clone(),
        };
        let sign_in = SignIn::new(access, Transport::new(Arc::new(for_sign_in)))?;
        Ok(Self { client, endpoint: access.endpoint.clone(), sign_in, context, memory })
    }

    pub fn endpoint(&self) -> &Url {
        &self.endpoint
    }

    pub async fn sign_in(&self) -> Fallible<()> {
        let bucket = Bucket { verb: "sign-in", resource: "*" };
        self.check_throttle("sign in", bucket)?;
        let outcome = self.sign_in.token(&self.context).await.map(drop);
        if let Some(until) =
            self.sign_in.retry_after().and_then(|text| retry_after(text, self.context.now()))
        {
            self.memory.set_throttle(bucket.key(), until, self.context.now());
        }
        outcome
    }

    pub async fn get<T: DeserializeOwned>(&self, what: &str, path: &Path) -> Fallible<T> {
        let reply =
            self.read(what, path.id(), &path.on(&self.endpoint), TimeoutClass::Short).await?;
        let parsed = serde_json::from_slice(&reply.body).map_err(|error| error.to_string());
        parsed
            .and_then(|object| objects::parse(&object))
            .map_err(|error| self.garbled(what, &error))
    }

    /// Follows the link of an accepted write. Nothing if that does not tell.
    pub async fn outcome(&self, link: &str) -> Option<Outcome> {
        let what = "read an operation's outcome";
        let url = self.own_url(what, link).ok()?;
        let path = url.path().to_lowercase();
        // The link was stored in the cluster, so it may only name an operation.
        if path.contains("/operations/") && !url.query_pairs().any(|(key, _)| key == "monitor") {
            let reply = self.read(what, "operations", &url, TimeoutClass::Short).await.ok()?;
            let operation: Operation =
                objects::parse(&serde_json::from_slice(&reply.body).ok()?).ok()?;
            Some(if operation.status.is_busy() {
                Outcome::Running
            } else if operation.status.is_unfinished() {
                Outcome::Failed(self.words(&operation.error))
            } else {
                Outcome::Succeeded
            })
        } else if path.contains("/operations/") || path.contains("/operationresults/") {
            self.result(what, url).await
        } else {
            None
        }
    }

    /// A `Location` link answers as the write itself would have, had it waited.
    async fn result(&self, what: &str, url: Url) -> Option<Outcome> {
        let bucket = Bucket { verb: "read", resource: "operations" };
        let reply = self.exchange(what, bucket, Call::get(url), TimeoutClass::Short).await.ok()?;
        match reply.status.as_u16() {
            202 => Some(Outcome::Running),
            200..300 => Some(Outcome::Succeeded),
            400 | 409 => Some(Outcome::Failed(self.refusal(what, bucket, &reply).error)),
            _ => {
                // Only for the `Retry-After` that it may carry.
                self.refusal(what, bucket, &reply);
                None
            }
        }
    }

    /// All pages or none. A malformed item is kept as such, so that it hides no other.
    pub async fn list<T: DeserializeOwned>(
        &self,
        what: &str,
        path: &Path,
        timeout: TimeoutClass,
    ) -> Fallible<Vec<Entry<T>>> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Page<'a> {
            #[serde(borrow)]
            value: Vec<&'a RawValue>,
            next_link: Option<String>,
        }
        let (mut items, mut seen, mut url) = (Vec::new(), BTreeSet::new(), path.on(&self.endpoint));
        while seen.insert(url.clone()) {
            let reply = self.read(what, path.id(), &url, timeout).await?;
            let page: Page = serde_json::from_slice(&reply.body)
                .map_err(|error| self.garbled(what, &error.to_string()))?;
            items.extend(page.value.into_iter().map(objects::entry));
            match page.next_link.filter(|link| !link.is_empty()) {
                Some(link) => url = self.own_url(what, &link)?,
                None => return Ok(items),
            }
        }
        Err(self.garbled(what, "its nextLink leads back to an earlier page"))
    }

    /// Sent once: only the caller knows what a lost reply means.
    pub async fn write(&self, what: &str, resource: &Path, call: Call) -> Result<Reply, Rejection> {
        self.context.check_permit(what)?;
        self.send(what, Bucket::writing(resource), call, TimeoutClass::Short).await
    }

    /// What Azure said when it was last too busy for a write to this resource, in this pass.
    pub fn busy(&self, resource: &Path) -> Option<CloudError> {
        self.memory.busy(&Bucket::writing(resource).key())
    }

    pub fn throttled_until(&self, bucket: Bucket) -> Option<Timestamp> {
        let until = [bucket, bucket.widened()]
            .into_iter()
            .filter_map(|bucket| self.memory.throttle(&bucket.key()));
        until.max().filter(|until| self.context.now() < *until)
    }

    fn check_throttle(&self, what: &str, bucket: Bucket) -> Fallible<()> {
        let Some(until) = self.throttled_until(bucket) else { return Ok(()) };
        let message = format!("did not {what}: Azure asked for no such request until {until}");
        Err(Failure::new(FailureKind::Throttled, message))
    }

    /// Azure's words, fit to be shown and stored.
    pub fn quote(&self, text: &str) -> String {
        self.sign_in.redact(text).chars().take(MESSAGE_CHARS).collect()
    }

    pub fn words(&self, error: &ErrorDetail) -> CloudError {
        let or = |text: &str, default: &str| {
            if text.is_empty() { default.to_owned() } else { self.quote(text) }
        };
        CloudError {
            code: or(&error.code, "ProvisioningFailed"),
            message: or(&error.full_message(), "see Azure's activity log"),
        }
    }

    async fn read(
        &self,
        what: &str,
        resource: &str,
        url: &Url,
        timeout: TimeoutClass,
    ) -> Fallible<Reply> {
        let attempt = async || {
            let sent = self
                .send(
                    what,
                    Bucket { verb: "read", resource },
                    Call::get(url.clone()),
                    TimeoutClass::Full,
                )
                .await;
            sent.map_err(|rejection| rejection.failure)
        };
        self.context
            .read_with_retries(
                what,
                timeout,
                |failure| failure.kind == FailureKind::OutcomeUnknown,
                attempt,
            )
            .await
    }

    async fn send(
        &self,
        what: &str,
        bucket: Bucket<'_>,
        call: Call,
        timeout: TimeoutClass,
    ) -> Result<Reply, Rejection> {
        let reply = self.exchange(what, bucket, call, timeout).await?;
        if reply.status.is_success() { Ok(reply) } else { Err(self.refusal(what, bucket, &reply)) }
    }

    async fn exchange(
        &self,
        what: &str,
        bucket: Bucket<'_>,
        call: Call,
        timeout: TimeoutClass,
    ) -> Fallible<Reply> {
        self.check_throttle(what, bucket)?;
        let (method, path) = (call.method.clone(), call.url.path().to_owned());
        let token = self.sign_in.token(&self.context).await?;
        let mut request = self.client.request(call.method, call.url).bearer_auth(token.secret());
        if let Some(etag) = call.if_match {
            request = request.header(IF_MATCH, etag);
        }
        if !call.body.is_empty() {
            request = request.header(CONTENT_TYPE, "application/json").body(call.body);
        }
        let exchange = async {
            let unreachable = |error| self.unreachable(what, error);
            let response = request.send().await.map_err(unreachable)?;
            let (status, headers) = (response.status(), response.headers().clone());
            Ok(Reply { status, headers, body: response.bytes().await.map_err(unreachable)? })
        };
        let reply = self.context.bound(what, timeout, exchange).await?;
        // Without the query, where links carry their signature.
        tracing::debug!(%method, uri = path, status = reply.status.as_u16(), "request to Azure");
        Ok(reply)
    }

    fn own_url(&self, what: &str, link: &str) -> Fallible<Url> {
        let is_own =
            |url: &Url| url.origin() == self.endpoint.origin() && url.username().is_empty();
        link.parse().ok().filter(is_own).ok_or_else(|| {
            let message = format!(
                "cannot {what}: Azure's link leads away from {}, and is not followed",
                self.endpoint
            );
            Failure::new(FailureKind::Refused, message)
        })
    }

    /// Also notes how long Azure wants to be left alone.
    fn refusal(&self, what: &str, bucket: Bucket, reply: &Reply) -> Rejection {
        let (status, now) = (reply.status, self.context.now());
        let detail = ErrorDetail::of_reply(&reply.body);
        let mut error = CloudError {
            code: self.quote(&detail.code),
            message: self.quote(&detail.full_message()),
        };
        if error.code.is_empty() {
            error.code = status.as_u16().to_string();
        }
        if error.message.is_empty() {
            error.message = format!("HTTP {status}");
        }
        let is_busy = detail.means_busy(status);
        let stated = reply.header(RETRY_AFTER.as_str()).and_then(|text| retry_after(text, now));
        let until = if status == StatusCode::TOO_MANY_REQUESTS {
            stated.or(Some(now + DEFAULT_PENALTY))
        } else if status.is_server_error() || is_busy {
            stated
        } else {
            None
        };
        let mut message = format!("cannot {what}: {}: {}", error.code, error.message);
        if let Some(until) = until {
            let scope = if !is_busy && detail.covers_the_subscription() {
                bucket.widened()
            } else {
                bucket
            };
            self.memory.set_throttle(scope.key(), until, now);
            message += &format!("; no such request is made until {until}");
        } else if is_busy {
            self.memory.set_busy(bucket.key(), error.clone());
        } else if status == StatusCode::UNAUTHORIZED {
            message += "; check the tenant and the cloud";
        } else if error.code == "LinkedAuthorizationFailed" {
            message += "; grant the identity that action on the linked resource";
        } else if error.code == "AuthorizationFailed" {
            message +=
                "; grant the identity the roles in jobs/azure/role.json and role-subscription.json";
        }
        let mut failure = Failure::from_status(status.as_u16(), &error.code, message);
        if is_busy {
            failure.kind = FailureKind::Throttled;
        } else if status == StatusCode::CONFLICT {
            // Azure also says 409 for a spent quota or a lock, which asking again at once does not
            // fix.
            failure.kind = FailureKind::Refused;
        }
        Rejection { failure, error }
    }

    fn unreachable(&self, what: &str, error: reqwest::Error) -> Failure {
        let cause = self.quote(&root_cause(&error.without_url()));
        Failure::new(
            FailureKind::OutcomeUnknown,
            format!("cannot {what}: no answer from {} ({cause})", self.endpoint),
        )
    }

    fn garbled(&self, what: &str, error: &str) -> Failure {
        let message =
            format!("cannot {what}: Azure's reply cannot be parsed ({})", self.quote(error));
        Failure::new(FailureKind::OutcomeUnknown, message)
    }
}

/// Seconds, or a date. One second is added, as `now` is rounded down.
pub(super) fn retry_after(text: &str, now: Timestamp) -> Option<Timestamp> {
    let date = || jiff::Timestamp::try_from(httpdate::parse_http_date(text).ok()?).ok();
    let until = match text.trim().parse::<u32>() {
        Ok(seconds) => now + Span::seconds(seconds.into()),
        Err(_) => Timestamp::from_unix(date()?.as_second()),
    };
    Some(until + Span::seconds(1))
}
