//! Stands in for Entra and Resource Manager, each over TLS on a loopback port of its own.
//! Operations that it accepts stay unfinished until a test calls [`Cloud::reconcile`].

mod aks;
mod catalogue;
mod compute;
pub mod entra;
mod fleet;
pub mod retail_prices;
mod routes;
mod world;

use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use rustls::pki_types::PrivateKeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::{Value, json};

pub use aks::NODE_IMAGE;
pub use fleet::{Group, Kind, Supply, group, pool};
pub use world::{Leftover, Links, NodesStatus, World};

use crate::support::http::{Answer, Request, Response, Server};
use crate::support::proxy::Fault;

pub const SUBSCRIPTION: &str = "0000aaaa-0000-0000-0000-000000000000";
/// As on AKS, provider IDs spell it in lower case.
pub const RESOURCE_GROUP: &str = "MC_Shop_Nodes";
pub const CLUSTER: &str = "shop";
pub const CLUSTER_RESOURCE_GROUP: &str = "Clusters";
pub const LOCATION: &str = "westeurope";
/// Of every operation that fails.
pub const ERROR_MESSAGE: &str = "The operation could not be completed.";

/// The authority's certificate, and a server's settings under it.
static TLS: LazyLock<(String, Arc<ServerConfig>)> = LazyLock::new(|| {
    let mut authority = rcgen::CertificateParams::default();
    authority.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    authority.distinguished_name.push(rcgen::DnType::CommonName, "test authority");
    let authority =
        rcgen::CertifiedIssuer::self_signed(authority, rcgen::KeyPair::generate().unwrap())
            .unwrap();
    let key = rcgen::KeyPair::generate().unwrap();
    let certificate = rcgen::CertificateParams::new(["127.0.0.1".into()])
        .unwrap()
        .signed_by(&key, &authority)
        .unwrap();
    let key = PrivateKeyDer::try_from(key.serialize_der()).unwrap();
    let builder =
        ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
    let config = builder
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![certificate.der().clone()], key);
    (authority.pem(), Arc::new(config.unwrap()))
});

pub fn trusted_certificate() -> &'static str {
    &TLS.0
}

/// What happens to a request instead of its usual answer.
pub enum Interception {
    Reply(Response),
    /// The gateway answers 504, and the request lands if a test calls
    /// [`World::land_late_requests`].
    GatewayTimeout,
    /// As at the API server's proxy.
    Network(Fault),
}

/// Sees each request to either server first, and may change the world meanwhile.
type Interceptor = Box<dyn FnMut(&Request, &mut World) -> Option<Interception> + Send>;

struct Shared {
    world: Mutex<World>,
    interceptor: Mutex<Option<Interceptor>>,
}

pub struct Cloud {
    arm: Server,
    entra: Server,
    shared: Arc<Shared>,
}

impl Cloud {
    pub fn start(world: World) -> Self {
        let shared = Arc::new(Shared { world: Mutex::new(world), interceptor: Mutex::default() });
        let serve = |log: fn(&mut World) -> &mut Vec<Request>,
                     answer: fn(&mut World, &Request) -> Response| {
            let shared = shared.clone();
            let secure =
                |stream| StreamOwned::new(ServerConnection::new(TLS.1.clone()).unwrap(), stream);
            Server::start(secure, move |request| {
                let world = &mut *shared.world.lock().unwrap();
                log(world).push(request.clone());
                let interception = shared
                    .interceptor
                    .lock()
                    .unwrap()
                    .as_mut()
                    .and_then(|interceptor| interceptor(&request, world));
                if matches!(interception, Some(Interception::GatewayTimeout)) {
                    world.late.push(request.clone());
                }
                deliver(request, interception, |request| answer(world, request))
            })
        };
        let arm = serve(|world| &mut world.requests, routes::answer);
        let cloud =
            Self { arm, entra: serve(|world| &mut world.entra_requests, entra::answer), shared };
        cloud.world().endpoint = cloud.endpoint();
        cloud
    }

    pub fn endpoint(&self) -> String {
        format!("https://{}", self.arm.address)
    }

    /// It also plays the metadata service.
    pub fn authority(&self) -> String {
        format!("https://{}", self.entra.address)
    }

    pub fn world(&self) -> MutexGuard<'_, World> {
        self.shared.world.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn reconcile(&self) {
        self.world().reconcile();
    }

    pub fn intercept(
        &self,
        interceptor: impl FnMut(&Request, &mut World) -> Option<Interception> + Send + 'static,
    ) {
        *self.shared.interceptor.lock().unwrap() = Some(Box::new(interceptor));
    }

    /// Gives this reply to every request of this method whose path contains `path_part`.
    pub fn reply(&self, method: &'static str, path_part: &'static str, response: Response) {
        self.intercept(move |request, _| {
            request.is(method, path_part).then(|| Interception::Reply(response.clone()))
        });
    }

    /// Calls `action` just before the first matching request is served.
    pub fn before(&self, method: &'static str, path_part: &'static str, action: fn(&mut World)) {
        let mut action = Some(action);
        self.intercept(move |request, world| {
            action
                .take_if(|_| request.is(method, path_part))
                .into_iter()
                .for_each(|action| action(world));
            None
        });
    }

    /// What Resource Manager answers to a read of this path and query.
    pub fn read(&self, path: &str) -> Value {
        let headers = vec![("authorization".into(), format!("Bearer {}", entra::TOKEN))];
        let request =
            Request { method: "GET".into(), path: path.into(), headers, body: Vec::new() };
        serde_json::from_slice(&routes::answer(&mut self.world(), &request).body).unwrap()
    }

    pub fn stop_intercepting(&self) {
        *self.shared.interceptor.lock().unwrap() = None;
    }

    /// What Resource Manager was asked since the last call.
    pub fn take_requests(&self) -> Vec<Request> {
        std::mem::take(&mut self.world().requests)
    }

    /// The writes among those, like `POST web/delete {"instanceIds":["1"]}`. A pool's long body is
    /// left out.
    pub fn take_writes(&self) -> Vec<String> {
        let describe = |request: &Request| {
            let path = request.path.split('?').next().unwrap();
            let resource =
                path.split("ScaleSets/").last().unwrap().split("/agentPools/").last().unwrap();
            let body = if request.method == "PUT" {
                String::new()
            } else {
                format!(" {}", request.json())
            };
            format!("{} {resource}{body}", request.method)
        };
        self.take_requests()
            .iter()
            .filter(|request| request.method != "GET")
            .map(describe)
            .collect()
    }
}

fn deliver(
    mut request: Request,
    interception: Option<Interception>,
    answer: impl FnOnce(&Request) -> Response,
) -> Answer {
    Answer::Respond(match interception {
        None => answer(&request),
        Some(Interception::Reply(response)) => response,
        Some(Interception::GatewayTimeout) => {
            error(504, "GatewayTimeout", "The resource provider did not answer in time.")
        }
        Some(Interception::Network(Fault::Refuse(status))) => {
            error(status, "InjectedFault", "injected fault")
        }
        Some(Interception::Network(Fault::LoseRequest)) => return Answer::Disconnect,
        Some(Interception::Network(Fault::Hang)) => return Answer::Hang,
        Some(Interception::Network(Fault::LoseReply)) => {
            answer(&request);
            return Answer::Disconnect;
        }
        Some(Interception::Network(Fault::Rewrite(on_request, on_response))) => {
            on_request(&mut request);
            let mut response = answer(&request);
            on_response(&mut response);
            response
        }
    })
}

pub fn error(status: u16, code: &str, message: &str) -> Response {
    Response::json(status, &json!({ "error": { "code": code, "message": message } }))
}

pub fn throttled(code: &str, seconds: u32) -> Response {
    with_header(
        error(429, code, "too many requests were received"),
        "retry-after",
        &seconds.to_string(),
    )
}

pub fn with_header(mut response: Response, name: &str, value: &str) -> Response {
    response.headers.push((name.into(), value.into()));
    response
}
