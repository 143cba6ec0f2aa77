//! Stands between the binary and the API server: records requests, injects faults, and moves time.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use super::http::{Answer, Request, Response, Server};
use super::kube::{Kube, NODES};

pub enum Fault {
    /// Answers with this status, and never asks the server.
    Refuse(u16),
    /// The request is lost on its way.
    LoseRequest,
    /// The server acts, and its reply is lost.
    LoseReply,
    Hang,
    /// Changes the request, or the server's reply.
    Rewrite(fn(&mut Request), fn(&mut Response)),
}

/// Sees each request before the server does, and may act on the cluster meanwhile.
type Interceptor = Arc<dyn Fn(&Request) -> Option<Fault> + Send + Sync>;

#[derive(Default)]
struct Shared {
    requests: Vec<Request>,
    interceptor: Option<Interceptor>,
    minutes_ahead: i64,
    /// By uid: how far ahead the clock was when the node registered.
    node_shifts: Option<BTreeMap<String, i64>>,
}

pub struct Proxy {
    server: Server,
    upstream: Kube,
    shared: Arc<Mutex<Shared>>,
}

impl Proxy {
    pub fn start(upstream: &Kube) -> Self {
        let shared = Arc::<Mutex<Shared>>::default();
        let (upstream, state) = (upstream.clone(), shared.clone());
        Self {
            upstream: upstream.clone(),
            server: Server::start(
                |stream| stream,
                move |request| relay(&upstream, &state, request),
            ),
            shared,
        }
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.server.address)
    }

    pub fn intercept(
        &self,
        interceptor: impl Fn(&Request) -> Option<Fault> + Send + Sync + 'static,
    ) {
        self.shared.lock().unwrap().interceptor = Some(Arc::new(interceptor));
    }

    /// Refuses every request of this method whose path contains `path_part`.
    pub fn refuse(&self, method: &'static str, path_part: &'static str, status: u16) {
        self.intercept(move |request| {
            request.is(method, path_part).then_some(Fault::Refuse(status))
        });
    }

    /// Calls `action` just before the first matching request goes through.
    pub fn before(
        &self,
        method: &'static str,
        path_part: &'static str,
        action: impl FnOnce() + Send + 'static,
    ) {
        let action = Mutex::new(Some(action));
        self.intercept(move |request| {
            if let Some(action) = action.lock().unwrap().take_if(|_| request.is(method, path_part))
            {
                action();
            }
            None
        });
    }

    pub fn stop_intercepting(&self) {
        self.shared.lock().unwrap().interceptor = None;
    }

    /// The binary takes its time from the `Date` header, so this is its clock. The server still
    /// stamps new objects with the real time, and they look this much older.
    pub fn advance(&self, minutes: u64) {
        self.shift(minutes as i64);
    }

    /// Like [`Self::advance`], in either direction.
    pub fn shift(&self, minutes: i64) {
        let shared = &mut *self.shared.lock().unwrap();
        if let Some(shifts) = &mut shared.node_shifts {
            for node in self.upstream.list(NODES) {
                shifts.entry(node["metadata"]["uid"].to_string()).or_insert(shared.minutes_ahead);
            }
        }
        shared.minutes_ahead += minutes;
    }

    /// From now on, a node looks as if it had registered by the shifted clock. A move and a request
    /// know their nodes by that time.
    pub fn date_nodes_by_shifted_clock(&self) {
        self.shared.lock().unwrap().node_shifts = Some(BTreeMap::new());
    }

    pub fn now(&self) -> SystemTime {
        shifted_time(self.shared.lock().unwrap().minutes_ahead)
    }

    pub fn take_requests(&self) -> Vec<Request> {
        std::mem::take(&mut self.shared.lock().unwrap().requests)
    }
}

fn shifted_time(minutes: i64) -> SystemTime {
    let shift = Duration::from_secs(minutes.unsigned_abs() * 60);
    if minutes < 0 { SystemTime::now() - shift } else { SystemTime::now() + shift }
}

fn relay(upstream: &Kube, shared: &Mutex<Shared>, mut request: Request) -> Answer {
    let (interceptor, minutes_ahead, node_shifts) = {
        let mut shared = shared.lock().unwrap();
        shared.requests.push(request.clone());
        (shared.interceptor.clone(), shared.minutes_ahead, shared.node_shifts.clone())
    };
    let node_shifts = node_shifts.filter(|_| request.path.starts_with(NODES));
    if node_shifts.is_some() {
        request.headers.retain(|(name, _)| name != "accept");
    }
    let mut response = match interceptor.and_then(|interceptor| interceptor(&request)) {
        None => forward(upstream, &request),
        Some(Fault::Refuse(status)) => Response::json(
            status,
            &json!({ "kind": "Status", "code": status, "message": "injected fault" }),
        ),
        Some(Fault::LoseRequest) => return Answer::Disconnect,
        Some(Fault::Hang) => return Answer::Hang,
        Some(Fault::LoseReply) => {
            forward(upstream, &request);
            return Answer::Disconnect;
        }
        Some(Fault::Rewrite(on_request, on_response)) => {
            on_request(&mut request);
            let mut response = forward(upstream, &request);
            on_response(&mut response);
            response
        }
    };
    if let Some(shifts) = node_shifts {
        redate_nodes(&mut response, |uid| shifts.get(uid).copied().unwrap_or(minutes_ahead));
    }
    response.headers.push(("date".into(), httpdate::fmt_http_date(shifted_time(minutes_ahead))));
    Answer::Respond(response)
}

fn redate_nodes(response: &mut Response, shift_of: impl Fn(&str) -> i64) {
    let mut body: Value = serde_json::from_slice(&response.body).unwrap();
    let nodes = match body["kind"].as_str() {
        Some("NodeList") => body["items"].as_array_mut().unwrap().iter_mut().collect(),
        Some("Node") => vec![&mut body],
        _ => Vec::new(),
    };
    for metadata in nodes.into_iter().map(|node| &mut node["metadata"]) {
        let shift = jiff::SignedDuration::from_mins(shift_of(&metadata["uid"].to_string()));
        let created: jiff::Timestamp =
            metadata["creationTimestamp"].as_str().unwrap().parse().unwrap();
        metadata["creationTimestamp"] = json!((created + shift).to_string());
    }
    response.body = body.to_string().into_bytes();
}

/// On an older etcd, the API server learns that its pod cache is up to date only when some pod
/// changes, as pods in a real cluster keep doing. etcd's notices of progress would do too, but
/// frequent ones cost an idle control plane a seventh of a core.
fn change_some_pod(upstream: &Kube) {
    const PODS: &str = "/api/v1/namespaces/kube-public/pods";
    let spec =
        json!({ "schedulerName": "none", "containers": [{ "name": "main", "image": "none" }] });
    let pod =
        upstream.create(PODS, json!({ "metadata": { "generateName": "passing-" }, "spec": spec }));
    upstream.delete(PODS, super::name(&pod));
}

fn forward(upstream: &Kube, request: &Request) -> Response {
    if request.is("GET", "resourceVersionMatch=NotOlderThan") {
        change_some_pod(upstream);
    }
    let mut outgoing = upstream
        .client
        .request(request.method.parse().unwrap(), format!("{}{}", upstream.url, request.path));
    // The server names a write's field manager after the user agent.
    for name in ["accept", "authorization", "content-type", "user-agent"] {
        if let Some(value) = request.header(name) {
            outgoing = outgoing.header(name, value);
        }
    }
    let reply = outgoing.body(request.body.clone()).send().unwrap();
    let content_type = reply
        .headers()
        .get("content-type")
        .map(|value| ("content-type".to_owned(), value.to_str().unwrap().to_owned()));
    Response {
        status: reply.status().as_u16(),
        headers: content_type.into_iter().collect(),
        body: reply.bytes().unwrap().to_vec(),
    }
}
