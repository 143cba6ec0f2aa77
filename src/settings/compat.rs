//! Cluster Autoscaler's other flags: those that are accepted without effect, and those refused.

use super::values::{Setting, check};
use super::{Flag, Support};
use crate::model::Span;

macro_rules! flags {
    ($($support:ident $why:literal { $($name:literal: $type:ty),* $(,)? })*) => {
        pub(super) const FLAGS: &[Flag] = &[$($(Flag {
            name: $name,
            arity: <$type as Setting>::ARITY,
            placeholder: <$type as Setting>::PLACEHOLDER,
            default: "",
            heading: match Support::$support {
                Support::NoEffect => "Accepted without effect",
                _ => "Not supported",
            },
            help: $why,
            support: Support::$support,
            check: check::<$type>,
        },)*)*];
    };
}

type Text = Option<String>;

flags! {
    NoEffect "autoscale has no loop and no HTTP server" {
        "scan-interval": Span, "frequent-loops-enabled": bool, "address": Text, "profiling": bool,
        "debugging-snapshot-enabled": bool, "max-inactivity": Span, "max-failing-time": Span, "max-startup-time": Span,
        "emit-per-nodegroup-metrics": bool,
    }
    NoEffect "A pass always takes its Lease" {
        "leader-elect": bool, "leader-elect-renew-deadline": Span, "leader-elect-retry-period": Span,
        "leader-elect-resource-lock": Text,
    }
    NoEffect "The log always goes to stderr" {
        "scheduler-verbosity": i32, "logtostderr": bool, "log-flush-frequency": Span, "log-file-max-size": i32,
        "stderrthreshold": Text, "vmodule": Text, "log-dir": Text, "log-file": Text, "log-backtrace-at": Text,
        "log-json-info-buffer-size": Text, "log-text-info-buffer-size": Text, "alsologtostderr": bool,
        "add-dir-header": bool, "one-output": bool, "skip-headers": bool, "skip-log-headers": bool,
        "log-json-split-stream": bool, "log-text-split-stream": bool,
    }
    NoEffect "The API client needs no tuning" {
        "kube-api-content-type": Text, "kube-client-qps": f64, "kube-client-burst": i32, "user-agent": Text,
    }
    NoEffect "Every pass plans all scale-ups and scale-downs" {
        "salvo-scale-up": bool, "salvo-scale-up-budget": Span, "estimator": Text, "max-binpacking-time": Span,
        "max-nodegroup-binpacking-duration": Span, "fastpath-binpacking-enabled": bool,
        "scale-down-simulation-timeout": Span, "unremovable-node-recheck-timeout": Span, "predicate-parallelism": i32,
        "enable-graceful-degradation": bool, "pending-pods-batching-timeout": Span,
        "enable-inter-pod-affinity-hostname-fast-path": bool, "scale-down-non-empty-candidates-count": i32,
        "scale-down-candidates-pool-ratio": f64, "scale-down-candidates-pool-min-count": i32,
        "cluster-snapshot-parallelism": i32,
    }
    NoEffect "Every matching DaemonSet is always counted on a new node" {
        "force-ds": bool,
    }
    NoEffect "Attachment limits are always counted on a new node" {
        "enable-csi-node-aware-scheduling": bool,
    }
    NoEffect "Dynamic resource allocation is simulated wherever its API is served" {
        "enable-dynamic-resource-allocation": bool,
    }
    NoEffect "Writes are always batched and concurrent" {
        "parallel-scale-up": bool, "max-bulk-soft-taint-time": Span, "node-deletion-batcher-interval": Span,
        "dynamic-node-delete-delay-after-taint-enabled": bool,
    }
    NoEffect "The report gives these reasons in every pass" {
        "scaleup-simulation-for-skipped-node-groups-enabled": bool, "node-removal-latency-tracking-enabled": bool,
        "max-node-skip-eval-time-tracker-enabled": bool,
    }
    NoEffect "Removed from Cluster Autoscaler" {
        "max-empty-bulk-delete": i32, "parallel-drain": bool, "node-autoprovisioning-enabled": bool,
        "max-autoprovisioned-node-group-count": i32, "gce-expander-ephemeral-storage-support": bool,
        "lease-resource-name": Text,
    }
    NoEffect "Tunes another cloud, or a feature that is off" {
        "cluster-name": Text, "gce-concurrent-refreshes": i32, "gce-mig-instances-min-refresh-wait-time": Span,
        "cloud-provider-gce-lb-src-cidrs": Text, "cloud-provider-gce-l7lb-src-cidrs": Text,
        "capacity-buffer-pod-dry-run-enabled": bool, "pod-injection-limit": i32,
    }
    NoEffect "Every pass looks at every ProvisioningRequest" {
        "provisioning-request-initial-backoff-time": Span, "provisioning-request-max-backoff-time": Span,
        "provisioning-request-max-backoff-cache-size": i32, "check-capacity-batch-processing": bool,
        "check-capacity-provisioning-request-max-batch-size": i32,
        "check-capacity-provisioning-request-batch-timebox": Span,
    }
    Unsupported "Only Cluster API and Azure are supported" {
        "regional": bool, "aws-use-static-instance-list": bool,
        "bulk-mig-instances-listing-enabled": bool, "async-node-groups": bool,
    }
    Unsupported "Only the default scheduler profile is simulated" {
        "scheduler-config-file": Text, "feature-gates": Text,
    }
    Unsupported "There is no gRPC expander" {
        "grpc-expander-url": Text, "grpc-expander-cert": Text,
    }
    Unsupported "Capacity quotas and proactive scale-up are not built, but `groups` has headroom" {
        "capacity-quotas-enabled": bool, "enable-proactive-scaleup": bool,
    }
}
