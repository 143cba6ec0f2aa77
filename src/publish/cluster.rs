//! Writes Events and the status ConfigMap to the cluster, within the time that is left.

use std::cell::RefCell;
use std::collections::BTreeSet;

use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use serde::de::IgnoredAny;
use serde_json::json;

use super::events::{Event, Subject};
use super::status;
use crate::kube::api::{Api, Path};
use crate::kube::wire::{ConfigMap, api_time};
use crate::model::{Problem, Reason, Timestamp};
use crate::report::Report;
use crate::runtime::clock::Clock;
use crate::runtime::context::TimeoutClass;
use crate::runtime::failure::{FailureKind, Fallible};

const CONCURRENT_EVENTS: usize = 8;
const LAST_UPDATED: &str = "cluster-autoscaler.kubernetes.io/last-updated";

pub struct Publisher<'a> {
    pub api: &'a Api,
    pub namespace: &'a str,
    pub status_config_map: &'a str,
}

#[derive(Default)]
pub struct Published {
    /// The lasting conditions whose Event did not get through.
    pub unsent: BTreeSet<String>,
    pub problems: Vec<Problem>,
}

impl Publisher<'_> {
    /// Sends the Events and, given a report, writes the status ConfigMap.
    pub async fn publish(&self, events: &[Event], report: Option<&Report>) -> Published {
        let unsent =
            RefCell::new(events.iter().filter_map(|event| event.condition.clone()).collect());
        let (on_status, others): (Vec<&Event>, Vec<&Event>) =
            events.iter().partition(|event| event.subject == Subject::Status);
        // Its Events need its UID, so the ConfigMap comes first.
        let status_and_its_events = async {
            if report.is_none() && on_status.is_empty() {
                return (Ok(()), Ok(()));
            }
            let (uid, written) = self.update_status(report).await;
            (written, self.send_all(&on_status, uid.as_deref(), &unsent).await)
        };
        let all = async {
            Ok(futures::join!(status_and_its_events, self.send_all(&others, None, &unsent)))
        };
        // Half of what is left, so that slow Events cannot keep the lock from being released.
        let bounded = self.api.context().bound(
            "publish Events and the status",
            TimeoutClass::HalfOfRest,
            all,
        );
        let failures = match bounded.await {
            Ok(((written, sent_on_status), sent)) => {
                [sent_on_status.and(sent).err(), written.err()]
            }
            Err(failure) => [Some(failure), None],
        };
        let problems = failures
            .into_iter()
            .flatten()
            .map(|it| Problem::cluster(Reason::ActionFailed, it.message));
        Published { unsent: unsent.into_inner(), problems: problems.collect() }
    }

    /// Writes the report to the status ConfigMap. Returns the ConfigMap's UID even where it cannot
    /// be written.
    async fn update_status(&self, report: Option<&Report>) -> (Option<String>, Fallible<()>) {
        let previous = match self.api.config_map(self.namespace, self.status_config_map).await {
            Ok(previous) => previous,
            Err(failure) => return (None, Err(failure)),
        };
        let known_uid = previous.as_ref().map(|map| map.metadata.uid.clone());
        let Some(report) = report else { return (known_uid, Ok(())) };
        match self.write_status(report, previous.as_ref()).await {
            Ok(written) => (Some(written.metadata.uid), Ok(())),
            Err(failure) => (known_uid, Err(failure)),
        }
    }

    async fn write_status(
        &self,
        report: &Report,
        previous: Option<&ConfigMap>,
    ) -> Fallible<ConfigMap> {
        let text = status::render(
            report,
            previous.and_then(|map| map.data.get("status")).map(String::as_str),
        );
        let object = core::ConfigMap {
            metadata: ObjectMeta {
                name: Some(self.status_config_map.into()),
                annotations: Some([(LAST_UPDATED.into(), status::go_time(report.time))].into()),
                ..ObjectMeta::default()
            },
            data: Some([("status".into(), text)].into()),
            ..core::ConfigMap::default()
        };
        let maps = Path::of::<core::ConfigMap>().within(self.namespace);
        match previous {
            Some(_) => self.api.patch(&maps.named(self.status_config_map), &json!(object)).await,
            None => self.api.create(&maps, &object).await,
        }
    }

    /// Tries to send them all, and returns the first failure.
    async fn send_all(
        &self,
        events: &[&Event],
        status_uid: Option<&str>,
        unsent: &RefCell<BTreeSet<String>>,
    ) -> Fallible<()> {
        let now = self.api.context().now();
        let send_one = async |event: &Event| {
            // A namespace that is being deleted takes no Event, and its pods need none.
            if let Err(failure) = self.send(event, status_uid, now).await
                && failure.kind != FailureKind::NamespaceTerminating
            {
                return Err(failure);
            }
            if let Some(condition) = &event.condition {
                unsent.borrow_mut().remove(condition);
            }
            Ok(())
        };
        let sending =
            stream::iter(events).map(|event| send_one(event)).buffer_unordered(CONCURRENT_EVENTS);
        sending.collect::<Vec<_>>().await.into_iter().collect()
    }

    async fn send(&self, event: &Event, status_uid: Option<&str>, now: Timestamp) -> Fallible<()> {
        // `kubectl describe` finds an object's Events by its UID, but a node's by its name in place
        // of the UID.
        let (kind, namespace, name, uid) = match &event.subject {
            Subject::Status => {
                ("ConfigMap", Some(self.namespace), self.status_config_map, status_uid)
            }
            Subject::Node(name) => ("Node", None, name.as_str(), Some(name.as_str())),
            Subject::Pod(pod) => {
                ("Pod", Some(pod.namespace.as_str()), pod.name.as_str(), Some(pod.uid.as_str()))
            }
        };
        let object = core::Event {
            metadata: ObjectMeta {
                generate_name: Some("autoscale-".into()),
                ..ObjectMeta::default()
            },
            involved_object: core::ObjectReference {
                api_version: Some("v1".into()),
                kind: Some(kind.into()),
                namespace: namespace.map(str::to_owned),
                name: Some(name.into()),
                uid: uid.map(str::to_owned),
                ..core::ObjectReference::default()
            },
            type_: Some(if event.is_warning { "Warning" } else { "Normal" }.into()),
            reason: Some(event.reason.into()),
            message: Some(event.message.clone()),
            // Existing dashboards and runbooks select on this source.
            source: Some(core::EventSource {
                component: Some("cluster-autoscaler".into()),
                host: None,
            }),
            reporting_component: Some("autoscale".into()),
            first_timestamp: Some(Time(api_time(now))),
            last_timestamp: Some(Time(api_time(now))),
            count: Some(1),
            ..core::Event::default()
        };
        let path = Path::of::<core::Event>().within(namespace.unwrap_or("default"));
        self.api.create::<IgnoredAny>(&path, &object).await.map(drop)
    }
}
