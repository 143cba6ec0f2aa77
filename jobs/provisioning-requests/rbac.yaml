apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: autoscale-provisioning-requests
rules:
  - apiGroups: [autoscaling.x-k8s.io]
    resources: [provisioningrequests]
    verbs: [list]
  - apiGroups: [autoscaling.x-k8s.io]
    resources: [provisioningrequests/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [podtemplates]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: autoscale-provisioning-requests
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: autoscale-provisioning-requests}
subjects:
  - {kind: ServiceAccount, name: autoscale, namespace: kube-system}
