//! Serves the objects of `kubectl get` dumps from memory as an API server would, so that the code
//! that reads a live cluster reads them too.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::bail;
use http::header::DATE;
use http::{Request, Response, StatusCode};
use kube::client::Body;
use regex::Regex;
use serde_json::json;

use super::File;
use super::objects::Object;
use crate::kube::api::{Api, ServerRole};
use crate::model::Timestamp;
use crate::runtime::context::PassContext;

/// Without these a plan is likely to differ from the cluster's.
const EXPECTED_KINDS: [&str; 6] =
    ["Node", "Pod", "ReplicaSet", "DaemonSet", "PodDisruptionBudget", "Machine"];
const GROUP_KINDS: [&str; 3] = ["MachineDeployment", "MachinePool", "MachineSet"];
/// Fields that say when something happened, also inside our annotations.
const PAST_TIMES: &str = r#"(?:creationTimestamp|lastHeartbeatTime|lastTransitionTime|renewTime|unneededSince|progressAt|failedAt|lastScaleUp|lastDeletion|lastFailure)\\?"\s*:\s*\\?"([0-9TZ:.+-]+)"#;

pub struct Dump {
    /// By API group and plural, then by namespace and name.
    collections: BTreeMap<(String, String), BTreeMap<(String, String), Object>>,
    /// A dump does not say when it was taken, so this is the latest time in it.
    pub time: Timestamp,
}

impl Dump {
    /// Collects the objects of the files. One given twice counts once. Times after `now` are
    /// damage, and do not date the dump.
    pub fn of(files: Vec<File>, now: Timestamp) -> anyhow::Result<Self> {
        let times = Regex::new(PAST_TIMES).expect("the pattern is valid");
        let mut dump = Self { collections: BTreeMap::new(), time: Timestamp::default() };
        let names = files.iter().map(|file| file.name.as_str()).collect::<Vec<_>>().join(", ");
        for file in files {
            if file.header().format_version.is_some() {
                bail!(
                    "{} is a report or a plan; --from takes what `snapshot` or `kubectl get` prints",
                    file.name
                );
            }
            for object in file.objects()? {
                let found = times
                    .captures_iter(object.json.get())
                    .filter_map(|found| found[1].parse().ok());
                dump.time = found.filter(|time| *time <= now).fold(dump.time, Timestamp::max);
                let collection = dump
                    .collections
                    .entry((group_of(&object.api_version).into(), plural(&object.kind)));
                collection
                    .or_default()
                    .insert((object.namespace.clone(), object.name.clone()), object);
            }
        }
        if !GROUP_KINDS.iter().any(|kind| dump.has(kind)) {
            bail!(
                "{names} has no node group; add the output of `kubectl get machinedeployments,machinepools,machinesets,machines,clusters -A -o yaml`, or for Azure use the `snapshot` command"
            );
        }
        if dump.time == Timestamp::default() {
            dump.time = now;
        }
        Ok(dump)
    }

    fn has(&self, kind: &str) -> bool {
        self.samples().any(|object| object.kind == kind)
    }

    /// One object of each kind.
    fn samples(&self) -> impl Iterator<Item = &Object> {
        self.collections.values().filter_map(|objects| objects.values().next())
    }

    pub fn missing_kinds(&self) -> Vec<&'static str> {
        EXPECTED_KINDS.into_iter().filter(|kind| !self.has(kind)).collect()
    }

    pub fn serve(self, context: &Rc<PassContext>) -> Api {
        let date = httpdate::fmt_http_date(
            UNIX_EPOCH + Duration::from_secs(self.time.unix().unsigned_abs()),
        );
        let dump = Arc::new(self);
        let service = tower::service_fn(move |request: Request<Body>| {
            let body = dump.answer(request.uri().path());
            let status = if body.is_some() { StatusCode::OK } else { StatusCode::NOT_FOUND };
            let body = body.unwrap_or_else(|| {
                json!({ "reason": "NotFound", "message": "it is not in the dump" }).to_string()
            });
            let mut response = Response::new(Body::from(body.into_bytes()));
            *response.status_mut() = status;
            response.headers_mut().extend(date.parse().map(|date| (DATE, date)));
            std::future::ready(Ok::<_, Infallible>(response))
        });
        Api::new(
            kube::Client::new(service, "default"),
            "the dump".into(),
            context.clone(),
            ServerRole::Workload,
        )
    }

    fn answer(&self, path: &str) -> Option<String> {
        let segments: Vec<&str> = path.split('/').skip(1).collect();
        let (group, rest) = match segments.as_slice() {
            ["api", _, rest @ ..] => ("", rest),
            ["apis", group] | ["apis", group, _] => return self.discover(group),
            ["apis", group, _, rest @ ..] => (*group, rest),
            _ => return None,
        };
        let (namespace, rest) = match rest {
            ["namespaces", namespace, rest @ ..] if !rest.is_empty() => (Some(*namespace), rest),
            rest => (None, rest),
        };
        let collection = self.collections.get(&(group.to_owned(), (*rest.first()?).to_owned()));
        let objects = collection.into_iter().flat_map(BTreeMap::values);
        let mut objects = objects
            .filter(|object| namespace.is_none_or(|namespace| object.namespace == namespace));
        Some(match rest.get(1) {
            Some(name) => objects.find(|object| object.name == *name)?.json.get().to_owned(),
            None => {
                let items: Vec<&str> = objects.map(|object| object.json.get()).collect();
                format!(r#"{{"kind":"List","metadata":{{}},"items":[{}]}}"#, items.join(","))
            }
        })
    }

    /// One document that serves as both a group's versions and a version's resources.
    fn discover(&self, group: &str) -> Option<String> {
        let samples = || self.samples().filter(|object| group_of(&object.api_version) == group);
        let versions: BTreeSet<&str> =
            samples().map(|object| object.api_version.as_str()).collect();
        let versions: Vec<_> =
            versions.into_iter().map(|version| json!({ "groupVersion": version })).collect();
        let resources: Vec<_> = samples()
            .map(|object| json!({ "name": plural(&object.kind), "kind": object.kind }))
            .collect();
        Some(json!({ "preferredVersion": versions.last()?, "versions": versions, "resources": resources }).to_string())
    }
}

fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

fn plural(kind: &str) -> String {
    let kind = kind.to_lowercase();
    match kind.strip_suffix('y') {
        Some(stem) => format!("{stem}ies"),
        None if kind.ends_with('s') => format!("{kind}es"),
        None => format!("{kind}s"),
    }
}
