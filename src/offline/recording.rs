//! The file that `snapshot` writes. It holds the planner's model, which has no place for
//! environment values, commands, images or other people's annotations.

use std::sync::Arc;

use anyhow::{Context, bail};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::File;
use crate::kube::wire::Shapes;
use crate::model::{INSTALLATION, Installation, Snapshot};
use crate::settings::{Document, Fault, Flag, Layers, Source};

const KIND: &str = "AutoscaleSnapshot";
/// Fields may be added within a version. Renaming one in the model needs a new version.
const VERSION: u32 = 1;

/// What `autoscale snapshot` prints.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Recording {
    kind: String,
    format_version: u32,
    /// The release that wrote it.
    written_by: String,
    /// What was wrong with the ConfigMap. `clusterSettings` has only its good keys.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub settings_errors: Vec<Fault>,
    pub cluster_uid: Option<String>,
    namespace: String,
    /// From the ConfigMap.
    cluster_settings: Document,
    /// From flags, variables and `--config`.
    settings: Document,
    pub installation: Installation,
    /// The planner's model. Later releases read it; it is no interface for other programs.
    #[schemars(with = "serde_json::Map<String, serde_json::Value>")]
    pub snapshot: Snapshot,
}

impl Recording {
    pub fn new(
        snapshot: Snapshot,
        installation: Installation,
        cluster_uid: Option<String>,
        namespace: &str,
        layers: &Layers,
    ) -> Self {
        Self {
            kind: KIND.into(),
            format_version: VERSION,
            written_by: env!("CARGO_PKG_VERSION").into(),
            settings_errors: Vec::new(),
            cluster_uid,
            namespace: namespace.to_owned(),
            cluster_settings: layers.export(Source::is_cluster),
            settings: layers.export(|source| !source.is_cluster()),
            installation,
            snapshot,
        }
    }

    pub fn is_in(file: &File) -> bool {
        file.header().kind.as_deref() == Some(KIND)
    }

    /// Reads a snapshot, and adds the settings that it was taken under to `layers`, below any that
    /// are given now.
    pub fn restore(file: &File, layers: &mut Layers) -> anyhow::Result<Self> {
        let mut recording: Self = file.decode("a valid snapshot", VERSION)?;
        // The planner tells pods that are alike by their sharing one shape.
        let shapes = Shapes::default();
        for pod in &mut recording.snapshot.workloads.pods {
            pod.shape = shapes.share(Arc::unwrap_or_clone(std::mem::take(&mut pod.shape)));
        }
        recording.check_names().with_context(|| file.name.clone())?;

        let namespace = &recording.namespace;
        let flag = Flag::named("namespace").expect("the table has this flag");
        layers
            .set(flag, vec![namespace.clone()], Source::Default)
            .with_context(|| file.name.clone())?;
        // Whatever it says of their source, these too come from a file that anyone may have
        // written.
        let (saved, map) = (
            Source::Saved(file.name.clone()),
            Source::ConfigMap(format!("{namespace}/{INSTALLATION}")),
        );
        Layers::default().add_document(recording.cluster_settings.clone(), &saved)?;
        layers.add_document(recording.cluster_settings.clone(), &map)?;
        layers.add_document(recording.settings.clone(), &saved)?;
        Ok(recording)
    }

    /// Refuses repeated names. People edit snapshots, and copy a node or a group without renaming
    /// it.
    fn check_names(&self) -> anyhow::Result<()> {
        let groups = &self.snapshot.inventory.groups;
        let members = groups
            .iter()
            .flat_map(|group| &group.instances)
            .filter_map(|instance| instance.node.as_ref());
        let lists: [(&str, Vec<&String>); 3] = [
            ("nodes are named", self.snapshot.nodes.iter().map(|node| &node.name).collect()),
            ("groups are named", groups.iter().map(|group| &group.id).collect()),
            ("machines have the node", members.collect()),
        ];
        for (what, mut names) in lists {
            names.sort_unstable();
            if let Some(pair) = names.windows(2).find(|pair| pair[0] == pair[1]) {
                bail!("two {what} {}", pair[0]);
            }
        }
        Ok(())
    }
}
