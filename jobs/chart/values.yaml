image:
  # Point this at the image that you built from the Dockerfile.
  repository: autoscale
  # The chart's appVersion when empty.
  tag: ""
imagePullSecrets: []

# clusterapi or azure.
provider: clusterapi

# Keys are flag names. They go to the ConfigMap `autoscale`, so that `autoscale --dry-run` on a
# laptop plans exactly as the CronJob does.
settings: {}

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

# For what never comes from the cluster, such as --pushgateway-url and --cloud-config.
args: []
env: []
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

unstick:
  # Adds a Job that runs `unstick --yes` once, and the rights that it needs.
  enabled: false
