apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: autoscale-capacity-buffer-status
rules:
  - apiGroups: [autoscaling.x-k8s.io]
    resources: [capacitybuffers/status]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: autoscale-capacity-buffer-status
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: autoscale-capacity-buffer-status}
subjects:
  - {kind: ServiceAccount, name: autoscale, namespace: kube-system}
