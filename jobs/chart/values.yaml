image:
  # Point this at the image that you built from the Dockerfile.
  repository: autoscale
  # The chart's appVersion when empty.
  tag: ""
  # Like sha256:..., to pin the image whatever its tag.
  digest: ""
  pullPolicy: ""
imagePullSecrets: []

# clusterapi or azure.
provider: clusterapi

# Keys are flag names. They go to the ConfigMap `autoscale`, so that `autoscale --dry-run` on a
# laptop plans exactly as the CronJob does.
settings: {}
# For `expander: priority`: each priority with its patterns of group names, like {10: [".*"], 50: [spot]}.
expanderPriorities: {}

# On a Cluster API management cluster, install one release for each workload cluster.
workloadCluster:
  # Of the Cluster object. When empty, the release scales the cluster that it is installed in.
  name: ""
  # Of the Cluster object. The release's namespace when empty.
  namespace: ""
  # A Secret in the release's namespace. Cluster API's own NAME-kubeconfig when empty.
  kubeconfigSecret: ""
  kubeconfigKey: value
  # In the workload cluster: where a pass keeps its Lease and its status.
  leaseNamespace: kube-system
  # For `helm template` only: renders what belongs in the workload cluster, and nothing else.
  renderAccess: false

clusterApi:
  # False where the Cluster API objects live in another cluster.
  rbac: true

azure:
  # Of the workload identity.
  tenantId: ""
  clientId: ""
  # The keys of azure.json that say where the machines are, such as resourceGroup.
  config: {}

schedule: "* * * * *"
suspend: false
# Each Job stays for 55 s, and runs another pass when pods turn unschedulable. Made for a Job a minute.
watch: false
# How long a Job may live. When 0, that is 58, or 120 with `watch`. Keep it above the setting `timeout`.
activeDeadlineSeconds: 0

# For what never comes from the cluster, such as --pushgateway-url and --cloud-config.
args: []
env: []
envFrom: []
volumes: []
volumeMounts: []

resources:
  requests: {cpu: 200m, memory: 64Mi}
  limits: {memory: 512Mi}
nodeSelector:
  kubernetes.io/os: linux
# Added to the tolerations for control-plane and critical-add-on nodes. Name each taint: a blanket
# toleration would let the pod land on dead nodes and on the node that is being drained.
tolerations: []
affinity: {}
topologySpreadConstraints: []
# Lets the pod preempt its way onto a full cluster. Empty for none.
priorityClassName: system-cluster-critical
# When empty, that is Default, which works while the cluster's DNS pods are pending, or ClusterFirst
# with `workloadCluster`.
dnsPolicy: ""
dnsConfig: {}
hostNetwork: false

podAnnotations: {}
podLabels: {}
# For the CronJob, the unstick Job and their pods.
additionalLabels: {}
serviceAccount:
  annotations: {}

unstick:
  # Adds a Job that runs `unstick --yes` once, and the rights that it needs.
  enabled: false
