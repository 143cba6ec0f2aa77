//! Every setting that has an effect: its name, type, default and help, stated once.

use std::path::PathBuf;

use super::values::*;
use super::{Flag, Layers, Support};
use crate::model::{ReplaceReasons, Span};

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
        /// Run beside another autoscaler: change no node or group, and record in the history where the two differ
        @run "shadow" shadow: bool = "false";
        /// The format of the result on stdout
        @run "output" output: Output = "text";
        /// Exit with 3 when there are changes, and with 4 when there are errors or problems
        @run "detailed-exit-code" detailed_exit_code: bool = "false";
        /// The longest time that a pass or command may run; the next pass continues longer work, such as a drain
        @run "timeout" timeout: Span = "50s";
        /// Stay until this long after the start, and run another pass whenever pods turn unschedulable
        @local "watch" watch: Span = "0s";
        /// Read settings from this YAML file; its keys are flag names
        @local "config" config: Option<PathBuf> = "";
        /// Restart the timers of unneeded nodes when no pass has run for longer than this
        "max-pass-gap" max_pass_gap: Span = "15m";
        /// The most steps of simulation for scale-up, and again for scale-down; past it, a pass plans the most important pods and nodes only; 0 means no limit
        "planning-budget" planning_budget: Count = "100000000";
        /// List every node group's answer to every pending pod, however large the report gets
        @run "full-report" full_report: bool = "false";
        /// Scale even while a running Cluster Autoscaler holds its Lease
        @run "ignore-cluster-autoscaler" ignore_cluster_autoscaler: bool = "false";
        /// How long the lock (the Lease) of a pass that died keeps other passes out
        @run "leader-elect-lease-duration" leader_elect_lease_duration: Span = "15s";
        /// The name of Cluster Autoscaler's Lease, by which a running Cluster Autoscaler is detected
        @run "leader-elect-resource-name" leader_elect_resource_name: Name = "cluster-autoscaler";
        /// The namespace of Cluster Autoscaler's Lease, if not --namespace
        @run "leader-elect-resource-namespace" leader_elect_resource_namespace: Option<Name> = "";
        /// Log verbosity: 0 logs warnings, 1 every action, and 5 every request
        @run "v" verbosity: Count = "0";
        /// The format of the log on stderr
        @run "logging-format" logging_format: LogFormat = "text";
    }
    "Connection" {
        /// The workload cluster's kubeconfig; otherwise KUBECONFIG, then ~/.kube/config, then the pod's own account
        @local "kubeconfig" kubeconfig: Option<PathBuf> = "";
        /// The kubeconfig context to use
        @local "context" context: Option<String> = "";
        /// The API server's URL, used when --kubeconfig is not given
        @local "kubernetes" kubernetes: Option<String> = "";
        /// The namespace that autoscale is installed in, with its Lease and ConfigMaps; it does not filter pods
        @local "namespace" namespace: Name = "kube-system";
    }
    "Provider" {
        /// The provider that creates and deletes nodes; detected when not given
        "cloud-provider" cloud_provider: Option<ProviderName> = "";
        /// The management cluster's kubeconfig for Cluster API, or azure.json for Azure
        @local "cloud-config" cloud_config: Option<PathBuf> = "";
        /// Which node groups to scale, as clusterapi:namespace=N,clusterName=C,LABEL=VALUE or label:TAG=VALUE
        "node-group-auto-discovery" node_group_auto_discovery: Vec<String> = "";
        /// An Azure node group with its minimum and maximum size, as MIN:MAX:NAME
        "nodes" nodes: Vec<String> = "";
        /// Without --cloud-config, use the cluster that this pod runs in as Cluster API's management cluster
        @local "clusterapi-cloud-config-authoritative" clusterapi_cloud_config_authoritative: bool = "false";
        /// The chart's CronJob on the management cluster, as NAMESPACE/NAME; the settings are then read from the ConfigMap of that name there
        @local "management-cronjob" management_cronjob: Option<String> = "";
        /// More kinds of infrastructure MachinePool that honour Cluster API's delete-machine annotation
        "clusterapi-delete-machine-kinds" clusterapi_delete_machine_kinds: Names = "";
        /// Look up the list price of Azure node groups that have no hourly-price, in the Retail Prices API
        "azure-retail-prices" azure_retail_prices: bool = "false";
        /// The endpoint of Azure's Retail Prices API
        @local "azure-retail-prices-url" azure_retail_prices_url: String = "https://prices.azure.com/api/retail/prices";
    }
    "Limits" {
        /// The maximum number of nodes in the cluster; 0 means no limit
        "max-nodes-total" max_nodes_total: Count = "0";
        /// The minimum and maximum number of CPU cores in the cluster
        "cores-total" cores_total: Bounds = "0:320000";
        /// The minimum and maximum memory in the cluster, in GiB
        "memory-total" memory_total: Bounds = "0:6400000";
        /// The minimum and maximum number of GPUs of one type in the cluster
        "gpu-total" gpu_total: Vec<GpuBounds> = "";
        /// The maximum number of nodes that one scale-up adds to one node group; 0 means no limit
        "max-nodes-per-scaleup" max_nodes_per_scaleup: Count = "1000";
        /// Scale up a node group that is below its minimum size, even when no pod is pending
        "enforce-node-group-min-size" enforce_node_group_min_size: bool = "false";
    }
    "Scale-up" {
        /// How to choose the node group to scale up: a chain of least-waste, most-pods, least-nodes, priority, price and random
        "expander" expander: Expanders = "least-waste";
        /// Pending pods younger than this trigger no scale-up
        "new-pod-scale-up-delay" new_pod_scale_up_delay: Span = "0s";
        /// Pods with a priority below this trigger no scale-up and block no scale-down
        "expendable-pods-priority-cutoff" expendable_pods_priority_cutoff: i32 = "-10";
        /// Schedulers whose pods may trigger a scale-up before they are marked unschedulable
        "bypassed-scheduler-names" bypassed_scheduler_names: Names = "";
        /// Only pods of these schedulers trigger a scale-up; empty means all schedulers
        "allowed-scheduler-names" allowed_scheduler_names: Names = "";
        /// Scale up even when the cluster has no ready node
        "scale-up-from-zero" scale_up_from_zero: bool = "true";
        /// Expect a node group's new nodes to be schedulable even when its only known node is cordoned
        "scale-from-unschedulable" scale_from_unschedulable: bool = "false";
        /// How long a node group's last real node is used as its template for new nodes
        "node-info-cache-expire-time" node_info_cache_expire_time: Span = "87600h";
        /// The key of a taint that new nodes have until they have started; such a node counts as upcoming
        "startup-taint" startup_taint: Vec<String> = "";
        /// The older name of --startup-taint
        "ignore-taint" ignore_taint: Vec<String> = "";
        /// Treat every taint whose key has this prefix as a startup taint
        "startup-taint-prefix" startup_taint_prefix: Vec<String> = "";
        /// The key of a taint that reports a node's status, and that new nodes will not have
        "status-taint" status_taint: Vec<String> = "";
    }
    "Requests and buffers" {
        /// Serve ProvisioningRequests of the classes check-capacity and best-effort-atomic-scale-up
        "enable-provisioning-requests" enable_provisioning_requests: bool = "false";
        /// Serve only the check-capacity requests whose parameter processorInstance is this
        "check-capacity-processor-instance" check_capacity_processor_instance: Option<String> = "";
        /// Work out how many pods each CapacityBuffer stands for, and write its status
        "capacity-buffer-controller-enabled" capacity_buffer_controller_enabled: bool = "false";
        /// Keep room for the pods of each CapacityBuffer
        "capacity-buffer-pod-injection-enabled" capacity_buffer_pod_injection_enabled: bool = "false";
    }
    "Balancing" {
        /// Spread a scale-up over similar node groups, to keep their sizes balanced
        "balance-similar-node-groups" balance_similar_node_groups: bool = "false";
        /// A label to ignore when deciding whether node groups are similar
        "balancing-ignore-label" balancing_ignore_label: Vec<String> = "";
        /// A label that must match for node groups to be similar; with this flag nothing else is compared
        "balancing-label" balancing_label: Vec<String> = "";
        /// The largest share by which memory capacity may differ between similar node groups
        "memory-difference-ratio" memory_difference_ratio: Share = "0.015";
        /// The largest share by which allocatable resources may differ between similar node groups
        "max-allocatable-difference-ratio" max_allocatable_difference_ratio: Share = "0.05";
        /// The largest share by which free resources may differ between similar node groups
        "max-free-difference-ratio" max_free_difference_ratio: Share = "0.05";
    }
    "Health" {
        /// How long to wait for an upcoming node to register before its scale-up times out and is undone
        "max-node-provision-time" max_node_provision_time: Span = "15m";
        /// How long a new node may be unready and still count as an upcoming node
        "max-node-startup-time" max_node_startup_time: Span = "15m";
        /// The percentage of unready nodes above which a node group or the cluster is unhealthy
        "max-total-unready-percentage" max_total_unready_percentage: f64 = "45";
        /// Up to this many unready nodes never make a node group or the cluster unhealthy
        "ok-total-unready-count" ok_total_unready_count: Count = "3";
        /// Delete machines that never registered as a Node even below the group's minimum, rather than replace them
        "force-delete-unregistered-nodes" force_delete_unregistered_nodes: bool = "false";
        /// Delete machines that failed to start even below the group's minimum, rather than replace them
        "force-delete-failed-nodes" force_delete_failed_nodes: bool = "false";
        /// How long a node group is in backoff after its first failed scale-up
        "initial-node-group-backoff-duration" initial_node_group_backoff_duration: Span = "5m";
        /// The longest backoff of a node group; the backoff doubles with each failed scale-up
        "max-node-group-backoff-duration" max_node_group_backoff_duration: Span = "30m";
        /// A node group's backoff starts from the initial duration again after this long without a failure
        "node-group-backoff-reset-timeout" node_group_backoff_reset_timeout: Span = "3h";
    }
    "Scale-down" {
        /// Scale down by removing unneeded nodes
        "scale-down-enabled" scale_down_enabled: bool = "true";
        /// Scale down unready nodes too; false keeps them however long they are unready
        "scale-down-unready-enabled" scale_down_unready_enabled: bool = "true";
        /// How long a ready node must be unneeded before it is scaled down; zero or less means at once
        "scale-down-unneeded-time" scale_down_unneeded_time: Span = "10m";
        /// How long an unready node must be unneeded before it is scaled down; zero or less means at once
        "scale-down-unready-time" scale_down_unready_time: Span = "20m";
        /// A node may be scaled down when pods request at most this share of it; 0 means only empty nodes
        "scale-down-utilization-threshold" scale_down_utilization_threshold: Share = "0.5";
        /// A GPU node may be scaled down when pods request at most this share of its GPUs
        "scale-down-gpu-utilization-threshold" scale_down_gpu_utilization_threshold: Share = "0.5";
        /// Leave DaemonSet pods out of a node's utilization for scale-down
        "ignore-daemonsets-utilization" ignore_daemonsets_utilization: bool = "false";
        /// Leave mirror (static) pods out of a node's utilization for scale-down
        "ignore-mirror-pods-utilization" ignore_mirror_pods_utilization: bool = "false";
        /// The cooldown after a scale-up, during which no scale-down starts
        "scale-down-delay-after-add" scale_down_delay_after_add: Span = "10m";
        /// The cooldown after a node is deleted, during which no scale-down starts
        "scale-down-delay-after-delete" scale_down_delay_after_delete: Span = "0s";
        /// The cooldown after a failed scale-down, during which no scale-down starts in that node group
        "scale-down-delay-after-failure" scale_down_delay_after_failure: Span = "3m";
        /// Apply the cooldowns after a scale-up and a deletion to each node group, not to the whole cluster
        "scale-down-delay-type-local" scale_down_delay_type_local: bool = "false";
        /// Trust an unneeded timer from before a gap in passes, or Cluster Autoscaler's soft taint, up to this age
        "node-deletion-candidate-ttl" node_deletion_candidate_ttl: Span = "0s";
        /// The maximum number of nodes that are being scaled down at once, empty or not
        "max-scale-down-parallelism" max_scale_down_parallelism: Count = "10";
        /// The maximum number of nodes that are being drained of pods at once
        "max-drain-parallelism" max_drain_parallelism: Count = "1";
        /// The maximum number of unneeded nodes that get a PreferNoSchedule taint in one pass; 0 turns that taint off
        "max-bulk-soft-taint-count" max_bulk_soft_taint_count: Count = "10";
    }
    "Replacing nodes" {
        /// Replace working nodes, new first, for any of these reasons: cheaper, preferred and expired
        "replace-nodes" replace_nodes: ReplaceReasons = "none";
        /// A cheaper move must save this share of the old nodes' cost, and this share of an average pod's cost for each pod that moves
        "replace-min-saving" replace_min_saving: Percentage = "10%";
        /// Nodes younger than this are not replaced
        "replace-min-node-age" replace_min_node_age: Span = "15m";
        /// The most nodes that are being replaced at once, as a count or as a share of the managed nodes; 0 begins no move
        "replace-budget" replace_budget: NodeBudget = "10%";
        /// With --replace-nodes=expired, the age at which a node is renewed
        "max-node-age" max_node_age: MaxAge = "720h";
    }
    "Draining" {
        /// Give a Deployment's only replica a ready successor before evicting it
        "drain-surge" drain_surge: bool = "false";
        /// Cancel a drain when a successor is not ready after this long
        "drain-surge-timeout" drain_surge_timeout: Span = "10m";
        /// Do not scale down a node with a young kube-system pod that has no PodDisruptionBudget
        "skip-nodes-with-system-pods" skip_nodes_with_system_pods: bool = "true";
        /// The age up to which a kube-system pod without a PodDisruptionBudget blocks scale-down
        "blocking-system-pod-distruption-timeout" blocking_system_pod_timeout: Span = "1h";
        /// Do not scale down a node with a pod that uses hostPath or an on-disk emptyDir
        "skip-nodes-with-local-storage" skip_nodes_with_local_storage: bool = "true";
        /// Do not scale down a node with a pod whose controller is of a custom kind, or is missing
        "skip-nodes-with-custom-controller-pods" skip_nodes_with_custom_controller_pods: bool = "true";
        /// Do not scale down a node with a pod whose ReplicaSet or ReplicationController has fewer replicas than this
        "min-replica-count" min_replica_count: i32 = "0";
        /// Cordon a node before draining it, as well as tainting it
        "cordon-node-before-terminating" cordon_node_before_terminating: bool = "true";
        /// How long to wait after tainting a node before checking its pods again and draining it
        "node-delete-delay-after-taint" node_delete_delay_after_taint: Span = "5s";
        /// The longest time that a node's delay-deletion annotations may hold up its deletion
        "node-deletion-delay-timeout" node_deletion_delay_timeout: Span = "2m";
        /// The longest grace period that an evicted pod gets, in seconds; zero or less means no limit
        "max-graceful-termination-sec" max_graceful_termination_sec: i32 = "600";
        /// Drain pods in bands of priority, lowest first, each with its own longest grace period
        "drain-priority-config" drain_priority_config: Option<DrainBands> = "";
        /// Cancel a drain when no pod could be evicted for this long
        "max-pod-eviction-time" max_pod_eviction_time: Span = "2m";
        /// Evict DaemonSet pods from an empty node before deleting it
        "daemonset-eviction-for-empty-nodes" daemonset_eviction_for_empty_nodes: bool = "false";
        /// Evict DaemonSet pods from a drained node before deleting it
        "daemonset-eviction-for-occupied-nodes" daemonset_eviction_for_occupied_nodes: bool = "true";
    }
    "Reporting" {
        /// Keep Cluster Autoscaler's status ConfigMap up to date
        @run "write-status-configmap" write_status_configmap: bool = "true";
        /// The name of the status ConfigMap
        @run "status-config-map-name" status_config_map_name: Name = "cluster-autoscaler-status";
        /// Repeat the Events about lasting conditions in every pass, not only every 30 minutes
        @run "record-duplicated-events" record_duplicated_events: bool = "false";
        /// Push metrics to the Prometheus Pushgateway at this URL after each pass
        @local "pushgateway-url" pushgateway_url: Option<String> = "";
        /// Write metrics to this file after each pass, for node_exporter's textfile collector
        @local "metrics-file" metrics_file: Option<PathBuf> = "";
    }
}
