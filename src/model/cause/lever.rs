//! What a person's command, or another installation, means for a group or a node.

use crate::model::{LEVERS_CONFIG_MAP, Lever, LeverKind, Reason, TimeStyle, Why};

#[derive(Debug, Clone, PartialEq)]
pub enum LeverCause {
    Set(Lever),
    Garbled {
        error: String,
    },
    TooNew {
        version: u64,
    },
    /// The group's maximum is below a minimum that a lever or a schedule asks for.
    MinimumCutShort {
        wanted: u32,
        max: u32,
        source: String,
    },
    RemovalWithdrawn,
    RemovalHeldUp {
        obstacle: Why,
    },
    OtherInstallation {
        group: String,
        namespace: String,
    },
    NotInstalled {
        group: String,
        namespace: String,
    },
    OnlyForeignGroups,
    OwnersTooNew {
        version: u64,
    },
}

impl LeverCause {
    pub(super) fn reason(&self) -> Reason {
        match self {
            Self::Set(lever) => match lever.kind {
                LeverKind::Pause { .. } => Reason::Paused,
                LeverKind::Minimum { .. } => Reason::RequestedMinimum,
                LeverKind::Removal { .. } => Reason::Requested,
            },
            Self::Garbled { .. } | Self::TooNew { .. } => Reason::LeversUnreadable,
            Self::MinimumCutShort { .. } => Reason::AtMaximum,
            Self::RemovalWithdrawn => Reason::Interrupted,
            Self::RemovalHeldUp { obstacle } => obstacle.reason,
            Self::OtherInstallation { .. }
            | Self::NotInstalled { .. }
            | Self::OnlyForeignGroups => Reason::OtherInstallation,
            Self::OwnersTooNew { .. } => Reason::StateTooNew,
        }
    }

    pub(super) fn describe(&self, time: TimeStyle) -> String {
        match self {
            Self::Set(lever) => lever.describe(time),
            Self::Garbled { error } => format!(
                "nothing is scaled: the ConfigMap {LEVERS_CONFIG_MAP} may hold a pause, and is damaged ({error}); correct it, or erase it with `autoscale resume`"
            ),
            Self::TooNew { version } => format!(
                "nothing is scaled: the ConfigMap {LEVERS_CONFIG_MAP} may hold a pause, and a later release wrote it (format {version}); run that release, or delete the ConfigMap"
            ),
            Self::MinimumCutShort { wanted, max, source } => {
                format!(
                    "the group's maximum of {max} cuts short the minimum of {wanted} that {source} asks for"
                )
            }
            Self::RemovalWithdrawn => {
                "the request to remove the node was cancelled or has expired".into()
            }
            Self::RemovalHeldUp { obstacle } => {
                format!("the requested removal is held up: {}", obstacle.describe(time))
            }
            Self::OtherInstallation { group, namespace } => format!(
                "the group belongs to the installation in the namespace {namespace}; take it over with `autoscale adopt group/{group}`, or pass --namespace={namespace} if autoscale is still installed there"
            ),
            Self::NotInstalled { group, namespace } => format!(
                "--namespace says where autoscale is installed, and that is {namespace}; pass --namespace={namespace}, or take the group over with `autoscale adopt group/{group}`"
            ),
            Self::OnlyForeignGroups => "nothing is scaled: every group belongs to an installation in another namespace; check --namespace, or run `autoscale adopt --all` if autoscale has moved to this one".into(),
            Self::OwnersTooNew { version } => {
                format!(
                    "a later release wrote which installation owns each group (format {version})"
                )
            }
        }
    }
}
