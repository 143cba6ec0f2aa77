//! Reads an infrastructure provider's objects, whose kinds are known only from references.

use std::collections::BTreeMap;
use std::rc::Rc;

use serde::Deserialize;
use tokio::sync::OnceCell;

use super::ClusterApi;
use super::objects::{Infrastructure, Reference};
use super::read::ApiGroup;
use crate::kube::api::Path;
use crate::runtime::failure::{Failure, FailureKind, Fallible, optional};

/// Where each kind is served, by a reference without a name. Each is looked up once.
pub(super) type Collections = BTreeMap<Reference, Rc<OnceCell<Fallible<Path>>>>;

#[derive(Deserialize)]
struct ApiResources {
    resources: Vec<ApiResource>,
}

#[derive(Deserialize)]
struct ApiResource {
    name: String,
    kind: String,
}

impl ClusterApi {
    pub(super) async fn read_infrastructure(
        &self,
        namespace: &str,
        reference: &Reference,
    ) -> Fallible<Infrastructure> {
        let kind = Reference { name: String::new(), ..reference.clone() };
        let known = self.infrastructure.borrow_mut().entry(kind.clone()).or_default().clone();
        let collection = known.get_or_init(|| self.find_collection(&kind)).await.clone()?;
        self.api.get(&collection.within(namespace).named(&reference.name)).await
    }

    async fn find_collection(&self, kind: &Reference) -> Fallible<Path> {
        let group = if kind.api_group.is_empty() {
            kind.api_version.split('/').next().unwrap_or_default()
        } else {
            &kind.api_group
        };
        let missing = || {
            Failure::new(
                FailureKind::NotFound,
                format!("the cluster does not serve the kind {:?} of {group:?}", kind.kind),
            )
        };
        if group.is_empty() {
            return Err(missing());
        }
        let served: ApiGroup =
            optional(self.api.get(&Path::discovery(group)).await)?.ok_or_else(missing)?;
        for version in served.versions {
            let listed: ApiResources =
                self.api.get(&Path::discovery(&version.group_version)).await?;
            if let Some(resource) = listed
                .resources
                .iter()
                .find(|resource| resource.kind == kind.kind && !resource.name.contains('/'))
            {
                return Ok(Path::new(&version.group_version, &resource.name));
            }
        }
        Err(missing())
    }
}
