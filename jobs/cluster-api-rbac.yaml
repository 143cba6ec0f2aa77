# Belongs in the cluster that holds the Cluster API objects.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: autoscale-cluster-api
rules:
  # The size and the remembered state are one write, so the scale subresource is not enough.
  - apiGroups: [cluster.x-k8s.io]
    resources: [machinedeployments, machinepools, machinesets]
    verbs: [get, list, patch]
  # `delete` replaces a Machine that never joined when its group is at its minimum.
  - apiGroups: [cluster.x-k8s.io]
    resources: [machines]
    verbs: [list, patch, delete]
  - apiGroups: [cluster.x-k8s.io]
    resources: [clusters]
    verbs: [list]
  # Infrastructure templates give the node size for scaling from zero, and infrastructure machines the
  # cause of an error. Narrow this to your kinds.
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: ["*"]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: autoscale-cluster-api
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: autoscale-cluster-api}
subjects:
  - {kind: ServiceAccount, name: autoscale, namespace: kube-system}
