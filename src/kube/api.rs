//! Requests to one API server: bounded in time, writing only under the lock, and with errors that
//! name the remedy.

mod path;
mod refusal;
mod watch;

use std::cell::{Cell, RefCell};
use std::error::Error;
use std::rc::Rc;

use http::header::{ACCEPT, CONTENT_TYPE, DATE};
use http::{Method, Request, Response};
use http_body_util::BodyExt;
use kube::client::Body;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Freshness;
use super::framing::{JsonListDecoder, ListDecoder};
use super::wire::ConfigMap;
use crate::runtime::context::{PassContext, TimeoutClass};
use crate::runtime::failure::{Failure, FailureKind, Fallible, optional};
pub use path::{Path, path_segment};

const JSON: &str = "application/json";
const STRATEGIC_PATCH: &str = "application/strategic-merge-patch+json";
const MERGE_PATCH: &str = "application/merge-patch+json";
const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";
const PROTOBUF_OR_JSON: &str = "application/vnd.kubernetes.protobuf, application/json";
const LEASES: &str = "leases";

/// The ConfigMap of the history.
pub const HISTORY: &str = "autoscale-history";
/// The ConfigMap and the Lease of `--shadow`. It writes nothing but these and the history.
pub const SHADOW: &str = "autoscale-shadow";

#[derive(Clone)]
pub struct Api {
    client: kube::Client,
    /// Host and port, for messages.
    server: String,
    context: Rc<PassContext>,
    role: ServerRole,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ServerRole {
    /// Its clock is the pass's clock.
    Workload,
    Management,
}

impl Api {
    pub fn new(
        client: kube::Client,
        server: String,
        context: Rc<PassContext>,
        role: ServerRole,
    ) -> Self {
        Self { client, server, context, role }
    }

    pub fn context(&self) -> &Rc<PassContext> {
        &self.context
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &Path) -> Fallible<T> {
        let what = path.describe("get");
        self.read(&what, TimeoutClass::Short, async || {
            self.json(&what, self.fetch(&what, path, JSON).await?).await
        })
        .await
    }

    /// Like `v1.34.3-eks-1`.
    pub async fn version(&self) -> Fallible<String> {
        let info: Value = self.get(&Path::version()).await?;
        Ok(info["gitVersion"].as_str().unwrap_or_default().to_owned())
    }

    /// A path on which the server's cache answers only once it has every change made before this
    /// call.
    pub async fn not_older_than_now(&self, collection: Path) -> Fallible<Path> {
        let list: Value = self.get(&collection.clone().query("limit", "1")).await?;
        let revision = list["metadata"]["resourceVersion"]
            .as_str()
            .filter(|revision| !["", "0"].contains(revision));
        let revision = revision
            .ok_or_else(|| garbled(&collection.describe("list"), "it has no resourceVersion"))?;
        Ok(collection
            .query("resourceVersion", revision)
            .query("resourceVersionMatch", "NotOlderThan"))
    }

    pub async fn config_map(&self, namespace: &str, name: &str) -> Fallible<Option<ConfigMap>> {
        optional(self.get(&Path::new("v1", "configmaps").within(namespace).named(name)).await)
    }

    /// Lists a built-in kind, decoding each item as its bytes arrive and keeping what `convert`
    /// makes of it.
    pub async fn list<W, T>(
        &self,
        path: &Path,
        freshness: Freshness,
        class: TimeoutClass,
        convert: impl Fn(W) -> Option<T>,
    ) -> Fallible<Vec<T>>
    where
        W: prost::Message + Default + DeserializeOwned,
    {
        let what = path.describe("list");
        self.pages(path, freshness, class, async |page: &Path, items: &mut Vec<T>| {
            let response = match self.fetch(&what, page, PROTOBUF_OR_JSON).await {
                Err(failure)
                    if ["406", "NotAcceptable", "415"].contains(&failure.code.as_str()) =>
                {
                    self.fetch(&what, page, JSON).await
                }
                other => other,
            }?;
            let is_protobuf = response
                .headers()
                .get(CONTENT_TYPE)
                .is_some_and(|kind| kind.as_bytes().starts_with(PROTOBUF.as_bytes()));
            let mut keep = |item: W| items.extend(convert(item));
            if !is_protobuf {
                return self.json_page(&what, response, keep).await;
            }
            let mut decoder = ListDecoder::default();
            self.stream(&what, response, |chunk| decoder.feed(chunk, &mut keep)).await?;
            decoder.finish().map_err(|error| garbled(&what, &error))
        })
        .await
    }

    /// Lists a kind that only speaks JSON.
    pub async fn list_json<T: DeserializeOwned>(&self, path: &Path) -> Fallible<Vec<T>> {
        let what = path.describe("list");
        self.pages(
            path,
            Freshness::Consistent,
            TimeoutClass::Long,
            async |page: &Path, items: &mut Vec<T>| {
                let response = self.fetch(&what, page, JSON).await?;
                self.json_page(&what, response, |item| items.push(item)).await
            },
        )
        .await
    }

    pub async fn create<T: DeserializeOwned>(
        &self,
        path: &Path,
        object: &impl Serialize,
    ) -> Fallible<T> {
        self.write("create", Method::POST, path, JSON, &encode(object)?).await
    }

    pub async fn patch<T: DeserializeOwned>(&self, path: &Path, patch: &Value) -> Fallible<T> {
        self.write("patch", Method::PATCH, path, MERGE_PATCH, patch).await
    }

    /// Merges lists item by item, where [`Self::patch`] replaces them. Only for built-in kinds.
    pub async fn patch_lists<T: DeserializeOwned>(
        &self,
        path: &Path,
        patch: &Value,
    ) -> Fallible<T> {
        self.write("patch", Method::PATCH, path, STRATEGIC_PATCH, patch).await
    }

    pub async fn delete(&self, path: &Path, options: &impl Serialize) -> Fallible<Value> {
        self.write("delete", Method::DELETE, path, JSON, &encode(options)?).await
    }

    /// Sent once, for a caller whose patch holds the time and must be made anew for each attempt.
    pub(super) async fn patch_once<T: DeserializeOwned>(
        &self,
        path: &Path,
        patch: &Value,
    ) -> Fallible<T> {
        self.write_once(
            &path.describe("patch"),
            Method::PATCH,
            path,
            (MERGE_PATCH, patch),
            &Cell::default(),
        )
        .await
    }

    /// Like [`Self::patch_once`].
    pub(super) async fn create_once<T: DeserializeOwned>(
        &self,
        path: &Path,
        object: &impl Serialize,
    ) -> Fallible<T> {
        self.write_once(
            &path.describe("create"),
            Method::POST,
            path,
            (JSON, &encode(object)?),
            &Cell::default(),
        )
        .await
    }

    /// Repeated after a 429 or a server error, which is safe as every write is conditional or
    /// harmless twice. Never repeated after silence: only the caller knows what a lost reply means.
    async fn write<T: DeserializeOwned>(
        &self,
        verb: &str,
        method: Method,
        path: &Path,
        content_type: &str,
        body: &Value,
    ) -> Fallible<T> {
        let what = path.describe(verb);
        let was_answered = Cell::new(false);
        let doubt = RefCell::new(None);
        let attempt = async || {
            was_answered.set(false);
            let result = self
                .write_once(&what, method.clone(), path, (content_type, body), &was_answered)
                .await;
            if let Err(failure) = &result
                && failure.kind == FailureKind::OutcomeUnknown
            {
                doubt.replace(Some(failure.clone()));
            }
            result
        };
        let is_passing = |failure: &Failure| was_answered.get() && failure.is_transient();
        let result = self.context.with_retries(TimeoutClass::Short, is_passing, attempt).await;
        // An attempt that met a server error may have landed, whatever became of the later ones.
        result.map_err(|last| match doubt.take() {
            Some(_) if last.is_cut_off() => Failure::cut_off(last.message),
            Some(doubt) => doubt,
            None => last,
        })
    }

    /// Sets `was_answered` when the server replies with an error status.
    async fn write_once<T: DeserializeOwned>(
        &self,
        what: &str,
        method: Method,
        path: &Path,
        body: (&str, &Value),
        was_answered: &Cell<bool>,
    ) -> Fallible<T> {
        let name = path.name.as_deref().or(body.1["metadata"]["name"].as_str());
        match (path.plural.as_str(), name) {
            // The Lease is how a permit is won.
            (LEASES, _) => {}
            ("configmaps", Some(HISTORY | SHADOW)) => self.context.check_lock(what)?,
            _ => self.context.check_permit(what)?,
        }
        let request = async {
            let response = self.exchange(what, method, path, JSON, Some(body)).await?;
            was_answered.set(!response.status().is_success());
            self.json(what, self.check_status(what, response).await?).await
        };
        self.context.bound(what, TimeoutClass::Short, request).await
    }

    /// Follows continue tokens. A failure starts the whole list again, so a part is never taken for
    /// it.
    async fn pages<T>(
        &self,
        path: &Path,
        freshness: Freshness,
        class: TimeoutClass,
        read_page: impl AsyncFn(&Path, &mut Vec<T>) -> Fallible<Option<String>>,
    ) -> Fallible<Vec<T>> {
        self.read(&path.describe("list"), class, async || {
            let mut items = Vec::new();
            let page = if freshness == Freshness::Cached {
                path.clone().query("resourceVersion", "0")
            } else {
                path.clone()
            };
            let mut next = read_page(&page, &mut items).await?;
            while let Some(token) = next {
                let page = path.clone().query("continue", token);
                next = read_page(&page, &mut items).await.map_err(restart_if_expired)?;
            }
            Ok(items)
        })
        .await
    }

    async fn read<T>(
        &self,
        what: &str,
        class: TimeoutClass,
        attempt: impl AsyncFn() -> Fallible<T>,
    ) -> Fallible<T> {
        // After a timeout the server has had its wait.
        let is_passing = |failure: &Failure| failure.is_transient() && failure.code != "Timeout";
        self.context.read_with_retries(what, class, is_passing, attempt).await
    }

    async fn fetch(&self, what: &str, path: &Path, accept: &str) -> Fallible<Response<Body>> {
        self.check_status(what, self.exchange(what, Method::GET, path, accept, None).await?).await
    }

    async fn exchange(
        &self,
        what: &str,
        method: Method,
        path: &Path,
        accept: &str,
        body: Option<(&str, &Value)>,
    ) -> Fallible<Response<Body>> {
        let mut request = Request::builder().method(&method).uri(path.uri()).header(ACCEPT, accept);
        if let Some((content_type, _)) = body {
            request = request.header(CONTENT_TYPE, content_type);
        }
        let bytes = body.map(|(_, body)| body.to_string().into_bytes()).unwrap_or_default();
        let request = request.body(Body::from(bytes)).map_err(|error| {
            Failure::new(FailureKind::Refused, format!("cannot {what}: {error}"))
        })?;
        let response =
            self.client.send(request).await.map_err(|error| self.unreachable(what, &error))?;
        tracing::debug!(%method, uri = path.uri(), status = response.status().as_u16(), "request");
        let date = response
            .headers()
            .get(DATE)
            .and_then(|date| httpdate::parse_http_date(date.to_str().ok()?).ok());
        if self.role == ServerRole::Workload
            && let Some(date) = date
        {
            self.context.note_server_time(date);
        }
        Ok(response)
    }

    async fn check_status(&self, what: &str, response: Response<Body>) -> Fallible<Response<Body>> {
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let headers = response.headers().clone();
        Err(refusal::describe(
            what,
            status,
            &headers,
            &self.bytes(what, response).await.unwrap_or_default(),
        ))
    }

    /// Hands over each item, and returns the token of the next page.
    async fn json_page<W: DeserializeOwned>(
        &self,
        what: &str,
        response: Response<Body>,
        mut keep: impl FnMut(W),
    ) -> Fallible<Option<String>> {
        let mut decoder = JsonListDecoder::default();
        self.stream(what, response, |chunk| decoder.feed(chunk, &mut keep)).await?;
        decoder.finish().map_err(|error| garbled(what, &error))
    }

    async fn stream(
        &self,
        what: &str,
        response: Response<Body>,
        mut feed: impl FnMut(&[u8]) -> Result<(), String>,
    ) -> Fallible<()> {
        let mut body = response.into_body();
        while let Some(frame) = body.frame().await {
            if let Ok(chunk) = frame.map_err(|error| self.unreachable(what, &error))?.into_data() {
                feed(&chunk).map_err(|error| garbled(what, &error))?;
            }
        }
        Ok(())
    }

    async fn bytes(&self, what: &str, response: Response<Body>) -> Fallible<bytes::Bytes> {
        response.into_body().collect_bytes().await.map_err(|error| self.unreachable(what, &error))
    }

    async fn json<T: DeserializeOwned>(&self, what: &str, response: Response<Body>) -> Fallible<T> {
        serde_json::from_slice(&self.bytes(what, response).await?)
            .map_err(|error| garbled(what, &error.to_string()))
    }

    fn unreachable(&self, what: &str, error: &kube::Error) -> Failure {
        if let kube::Error::Auth(error) = error {
            return Failure::new(
                FailureKind::Refused,
                format!("cannot {what}: {}", super::connect::describe_auth_error(error)),
            );
        }
        let cause = root_cause(error);
        let message = format!(
            "cannot {what}: no answer from the API server at {} ({cause}); check that it is up and that the kubeconfig and context are right",
            self.server
        );
        Failure::new(FailureKind::OutcomeUnknown, message)
    }
}

pub fn root_cause(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| (*error).source())
        .last()
        .map(ToString::to_string)
        .unwrap_or_default()
}

fn encode(object: &impl Serialize) -> Fallible<Value> {
    serde_json::to_value(object).map_err(|error| {
        Failure::new(FailureKind::Refused, format!("cannot encode a request: {error}"))
    })
}

pub(super) fn garbled(what: &str, error: &str) -> Failure {
    Failure::new(
        FailureKind::OutcomeUnknown,
        format!("cannot {what}: the reply is cut short or garbled ({error})"),
    )
}

/// A continue token lasts only until the store is compacted, and a new list gets a new one.
fn restart_if_expired(failure: Failure) -> Failure {
    if ["Expired", "Gone", "410"].contains(&failure.code.as_str()) {
        return Failure { kind: FailureKind::OutcomeUnknown, ..failure };
    }
    failure
}
