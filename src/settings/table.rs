//! Every setting that has an effect: its name, type, default and help, stated once.

use std::path::PathBuf;

use super::values::*;
use super::{Flag, Layers, Support};
use crate::model::Span;

macro_rules! settings {
    ($($heading:literal { $(#[doc = $help:literal] $(@$support:ident)? $name:literal $field:ident: $type:ty = $default:literal;)* })*) => {
        #[derive(Debug, Clone, PartialEq)]
        pub struct Settings {
            $($(#[doc = $help] pub $field: $type,)*)*
            /// The one setting that is no flag.
            pub groups: Vec<super::GroupRule>,
        }

        pub(super) const FLAGS: &[Flag] = &[$($(Flag {
            name: $name,
            arity: <$type as Setting>::ARITY,
            placeholder: <$type as Setting>::PLACEHOLDER,
            default: $default,
            heading: $heading,
            help: $help.trim_ascii(),
            support: settings!(support $($support)?),
            check: check::<$type>,
        },)*)*];

        impl Settings {
            pub(super) fn read(layers: &Layers) -> Result<Self, String> {
                Ok(Self { $($($field: layers.value($name, $default)?,)*)* groups: layers.groups().0 })
            }
        }
    };
    (support) => { Support::Honoured };
    (support run) => { Support::RunOnly };
    (support local) => { Support::LocalOnly };
}

settings! {
    "Run" {
        /// Print what a pass would do, and write nothing at all
        @run "dry-run" dry_run: bool = "false";
        /// How to print the result
        @run "output" output: Output = "text";
        /// Exit with 3 when there are changes, and with 4 when the report has errors
        @run "detailed-exit-code" detailed_exit_code: bool = "false";
        /// End the pass by this time; longer work resumes in the next pass
        @run "timeout" timeout: Span = "50s";
        /// Read settings from this YAML file; its keys are flag names
        @local "config" config: Option<PathBuf> = "";
        /// After a longer time without a pass, unneeded timers start again
        "max-pass-gap" max_pass_gap: Span = "15m";
        /// Act even while a live Cluster Autoscaler holds its Lease
        @run "ignore-cluster-autoscaler" ignore_cluster_autoscaler: bool = "false";
        /// How long the lock of a pass that died keeps other passes out
        @run "leader-elect-lease-duration" leader_elect_lease_duration: Span = "15s";
        /// The name of Cluster Autoscaler's Lease
        @run "leader-elect-resource-name" leader_elect_resource_name: Name = "cluster-autoscaler";
        /// The namespace of Cluster Autoscaler's Lease, if not --namespace
        @run "leader-elect-resource-namespace" leader_elect_resource_namespace: Option<Name> = "";
        /// Log detail: 0 warnings, 1 actions, 5 every request
        @run "v" verbosity: Count = "0";
        /// The format of the log on stderr
        @run "logging-format" logging_format: LogFormat = "text";
    }
    "Connection" {
        /// The workload cluster's kubeconfig; else KUBECONFIG, ~/.kube/config, then in-cluster
        @local "kubeconfig" kubeconfig: Option<PathBuf> = "";
        /// The kubeconfig context to use
        @local "context" context: Option<String> = "";
        /// The API server's URL, used when there is no kubeconfig
        @local "kubernetes" kubernetes: Option<String> = "";
        /// Where the Lease and the ConfigMaps live
        @local "namespace" namespace: Name = "kube-system";
    }
    "Provider" {
        /// Who makes the nodes; detected when not named
        "cloud-provider" cloud_provider: Option<ProviderName> = "";
        /// Cluster API: the management cluster's kubeconfig. Azure: azure.json
        @local "cloud-config" cloud_config: Option<PathBuf> = "";
        /// Which groups to manage, as clusterapi:namespace=N,clusterName=C,LABEL=VALUE or label:TAG=VALUE
        "node-group-auto-discovery" node_group_auto_discovery: Vec<String> = "";
        /// An Azure group and its bounds, as MIN:MAX:NAME
        "nodes" nodes: Vec<String> = "";
        /// Without --cloud-config, the management cluster is the one this pod runs in
        @local "clusterapi-cloud-config-authoritative" clusterapi_cloud_config_authoritative: bool = "false";
        /// More kinds of infrastructure pool that remove a Machine annotated delete-machine first
        "clusterapi-delete-machine-kinds" clusterapi_delete_machine_kinds: Names = "";
    }
    "Limits" {
        /// The most nodes in the cluster; 0 is no limit
        "max-nodes-total" max_nodes_total: Count = "0";
        /// The fewest and most cores in the cluster
        "cores-total" cores_total: Bounds = "0:320000";
        /// The least and most memory in the cluster, in GiB
        "memory-total" memory_total: Bounds = "0:6400000";
        /// The fewest and most GPUs of a type in the cluster
        "gpu-total" gpu_total: Vec<GpuBounds> = "";
        /// The most nodes that one pass adds to one group; 0 is no limit
        "max-nodes-per-scaleup" max_nodes_per_scaleup: Count = "1000";
        /// Grow a group that is below its minimum even when no pod needs it
        "enforce-node-group-min-size" enforce_node_group_min_size: bool = "false";
    }
    "Scale-up" {
        /// How to choose between groups: a chain of least-waste, most-pods, least-nodes, priority, price and random
        "expander" expander: Expanders = "least-waste";
        /// Pods younger than this buy no node
        "new-pod-scale-up-delay" new_pod_scale_up_delay: Span = "0s";
        /// Pods below this priority buy no node and keep none
        "expendable-pods-priority-cutoff" expendable_pods_priority_cutoff: i32 = "-10";
        /// Schedulers whose pods count as pending before they have been judged
        "bypassed-scheduler-names" bypassed_scheduler_names: Names = "";
        /// Only pods of these schedulers buy nodes
        "allowed-scheduler-names" allowed_scheduler_names: Names = "";
        /// Scale even when the cluster has no ready node
        "scale-up-from-zero" scale_up_from_zero: bool = "true";
        /// Expect new nodes to be schedulable even when the only known node of the group is cordoned
        "scale-from-unschedulable" scale_from_unschedulable: bool = "false";
        /// How long the shape of a group's last node is trusted
        "node-info-cache-expire-time" node_info_cache_expire_time: Span = "87600h";
        /// A taint that new nodes carry until they have started
        "startup-taint" startup_taint: Vec<String> = "";
        /// The older name of --startup-taint
        "ignore-taint" ignore_taint: Vec<String> = "";
        /// A prefix of such taints
        "startup-taint-prefix" startup_taint_prefix: Vec<String> = "";
        /// A taint that reports a node's state and that new nodes will not have
        "status-taint" status_taint: Vec<String> = "";
    }
    "Balancing" {
        /// Share new nodes among similar groups
        "balance-similar-node-groups" balance_similar_node_groups: bool = "false";
        /// A label that may differ between similar groups
        "balancing-ignore-label" balancing_ignore_label: Vec<String> = "";
        /// Groups are similar when these labels agree, and nothing else is compared
        "balancing-label" balancing_label: Vec<String> = "";
        /// How much memory capacity may differ between similar groups
        "memory-difference-ratio" memory_difference_ratio: Share = "0.015";
        /// How much allocatable resources may differ between similar groups
        "max-allocatable-difference-ratio" max_allocatable_difference_ratio: Share = "0.05";
        /// How much free resources may differ between similar groups
        "max-free-difference-ratio" max_free_difference_ratio: Share = "0.05";
    }
    "Health" {
        /// Take back nodes that have not arrived in this time
        "max-node-provision-time" max_node_provision_time: Span = "15m";
        /// How long a new node may be unready and still count as starting
        "max-node-startup-time" max_node_startup_time: Span = "15m";
        /// The share of unready nodes above which a group or the cluster is unhealthy
        "max-total-unready-percentage" max_total_unready_percentage: f64 = "45";
        /// This many unready nodes are fine, whatever their share
        "ok-total-unready-count" ok_total_unready_count: Count = "3";
        /// Remove machines that have no Node even below the group's minimum, rather than replace them
        "force-delete-unregistered-nodes" force_delete_unregistered_nodes: bool = "false";
        /// Remove machines that failed to start even below the group's minimum, rather than replace them
        "force-delete-failed-nodes" force_delete_failed_nodes: bool = "false";
        /// How long a group rests after its first failure
        "initial-node-group-backoff-duration" initial_node_group_backoff_duration: Span = "5m";
        /// The rest doubles with each failure, up to this
        "max-node-group-backoff-duration" max_node_group_backoff_duration: Span = "30m";
        /// Failures older than this are forgotten
        "node-group-backoff-reset-timeout" node_group_backoff_reset_timeout: Span = "3h";
    }
    "Scale-down" {
        /// Remove unneeded nodes
        "scale-down-enabled" scale_down_enabled: bool = "true";
        /// Remove unready nodes too; false keeps them however long they are down
        "scale-down-unready-enabled" scale_down_unready_enabled: bool = "true";
        /// How long a ready node must be unneeded; zero or less is at once
        "scale-down-unneeded-time" scale_down_unneeded_time: Span = "10m";
        /// How long an unready node must be unneeded; zero or less is at once
        "scale-down-unready-time" scale_down_unready_time: Span = "20m";
        /// Nodes with at most this share requested may go; 0 means only empty nodes
        "scale-down-utilization-threshold" scale_down_utilization_threshold: Share = "0.5";
        /// The same for GPU nodes, which are judged by their GPUs alone
        "scale-down-gpu-utilization-threshold" scale_down_gpu_utilization_threshold: Share = "0.5";
        /// Leave DaemonSet pods out of utilisation
        "ignore-daemonsets-utilization" ignore_daemonsets_utilization: bool = "false";
        /// Leave mirror pods out of utilisation
        "ignore-mirror-pods-utilization" ignore_mirror_pods_utilization: bool = "false";
        /// Start no removal this soon after a scale-up
        "scale-down-delay-after-add" scale_down_delay_after_add: Span = "10m";
        /// Start no removal this soon after a deletion
        "scale-down-delay-after-delete" scale_down_delay_after_delete: Span = "0s";
        /// Start no removal in a group this soon after one failed there
        "scale-down-delay-after-failure" scale_down_delay_after_failure: Span = "3m";
        /// Count the delays after a scale-up and a deletion per group
        "scale-down-delay-type-local" scale_down_delay_type_local: bool = "false";
        /// Trust a timer from before a gap, or Cluster Autoscaler's soft taint, while it is younger than this
        "node-deletion-candidate-ttl" node_deletion_candidate_ttl: Span = "0s";
        /// The most removals under way at once
        "max-scale-down-parallelism" max_scale_down_parallelism: Count = "10";
        /// How many of those may be evicting pods
        "max-drain-parallelism" max_drain_parallelism: Count = "1";
        /// The most soft taints added in one pass; 0 turns them off
        "max-bulk-soft-taint-count" max_bulk_soft_taint_count: Count = "10";
    }
    "Draining" {
        /// Keep nodes with young kube-system pods that have no disruption budget
        "skip-nodes-with-system-pods" skip_nodes_with_system_pods: bool = "true";
        /// How long such a pod counts as young
        "blocking-system-pod-distruption-timeout" blocking_system_pod_timeout: Span = "1h";
        /// Keep nodes with pods that use hostPath or an on-disk emptyDir
        "skip-nodes-with-local-storage" skip_nodes_with_local_storage: bool = "true";
        /// Keep nodes with pods whose controller is of a custom kind, or is missing
        "skip-nodes-with-custom-controller-pods" skip_nodes_with_custom_controller_pods: bool = "true";
        /// Keep nodes with pods of a ReplicaSet or ReplicationController that has fewer replicas
        "min-replica-count" min_replica_count: i32 = "0";
        /// Cordon a node as well as tainting it
        "cordon-node-before-terminating" cordon_node_before_terminating: bool = "true";
        /// Wait this long between tainting a node and looking at it again
        "node-delete-delay-after-taint" node_delete_delay_after_taint: Span = "5s";
        /// Wait at most this long for a node's delay-deletion annotations to go
        "node-deletion-delay-timeout" node_deletion_delay_timeout: Span = "2m";
        /// The longest grace period an evicted pod gets; zero or less is no limit
        "max-graceful-termination-sec" max_graceful_termination_sec: i32 = "600";
        /// Evict in bands, lowest priority first, each with its longest grace period
        "drain-priority-config" drain_priority_config: Option<DrainBands> = "";
        /// Give a drain up when no pod could be evicted for this long
        "max-pod-eviction-time" max_pod_eviction_time: Span = "2m";
        /// Evict DaemonSet pods from empty nodes
        "daemonset-eviction-for-empty-nodes" daemonset_eviction_for_empty_nodes: bool = "false";
        /// Evict DaemonSet pods from nodes that are drained
        "daemonset-eviction-for-occupied-nodes" daemonset_eviction_for_occupied_nodes: bool = "true";
    }
    "Reporting" {
        /// Keep Cluster Autoscaler's status ConfigMap up to date
        @run "write-status-configmap" write_status_configmap: bool = "true";
        /// Its name
        @run "status-config-map-name" status_config_map_name: Name = "cluster-autoscaler-status";
        /// Send the Events about lasting conditions in every pass
        @run "record-duplicated-events" record_duplicated_events: bool = "false";
        /// Push metrics to the Prometheus Pushgateway at this URL after each pass
        @local "pushgateway-url" pushgateway_url: Option<String> = "";
        /// Write metrics to this file after each pass, for node_exporter's textfile collector
        @local "metrics-file" metrics_file: Option<PathBuf> = "";
    }
}
