# Enough for --dry-run, status, explain, cost, snapshot and unstick --dry-run. Put your own group or
# user in the two bindings.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: autoscale-reader
rules:
  - apiGroups: [""]
    resources: [nodes, pods, namespaces, persistentvolumeclaims, persistentvolumes, replicationcontrollers]
    verbs: [list]
  - apiGroups: [apps]
    resources: [daemonsets, deployments, replicasets, statefulsets]
    verbs: [list]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list]
  - apiGroups: [storage.k8s.io]
    resources: [csidrivers, csinodes, csistoragecapacities, storageclasses, volumeattachments]
    verbs: [list]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, devicetaintrules, resourceclaims, resourceclaimtemplates, resourceslices]
    verbs: [list]
  - apiGroups: [scheduling.x-k8s.io, scheduling.volcano.sh, scheduling.k8s.io]
    resources: [podgroups]
    verbs: [list]
  - apiGroups: [scheduling.k8s.io]
    resources: [workloads]
    verbs: [list]
  - apiGroups: [cluster.x-k8s.io]
    resources: [machinedeployments, machinepools, machinesets, machines, clusters]
    verbs: [list]
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: ["*"]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: autoscale-reader
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: autoscale-reader}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: autoscale-readers}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: autoscale-reader
  namespace: kube-system
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [autoscale, autoscale-owners, autoscale-shadow, cluster-autoscaler]
    verbs: [get]
  # By no name, since each Azure group has a ConfigMap of its own.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get]
  - apiGroups: [batch]
    resources: [cronjobs]
    resourceNames: [autoscale]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: autoscale-reader
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: autoscale-reader}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: autoscale-readers}
