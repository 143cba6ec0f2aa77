apiVersion: v1
kind: ServiceAccount
metadata:
  name: autoscale
  namespace: kube-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: autoscale
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, patch]
  - apiGroups: [""]
    resources: [pods, namespaces, persistentvolumeclaims, persistentvolumes, replicationcontrollers]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods/eviction, events]
    verbs: [create]
  - apiGroups: [apps]
    resources: [daemonsets, replicasets, statefulsets]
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
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: autoscale
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: autoscale}
subjects:
  - {kind: ServiceAccount, name: autoscale, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: autoscale
  namespace: kube-system
rules:
  # RBAC cannot limit `create` to a name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [autoscale, autoscale-owners]
    verbs: [get, patch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [autoscale-shadow]
    verbs: [get, patch, update]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [cluster-autoscaler]
    verbs: [get]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [cluster-autoscaler-status]
    verbs: [get, patch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [autoscale, autoscale-levers, cluster-autoscaler-priority-expander]
    verbs: [get]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [autoscale-history, autoscale-shadow]
    verbs: [get, patch, update]
  - apiGroups: [batch]
    resources: [cronjobs]
    resourceNames: [autoscale]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: autoscale
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: autoscale}
subjects:
  - {kind: ServiceAccount, name: autoscale, namespace: kube-system}
