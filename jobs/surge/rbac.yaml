apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: autoscale-surge
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [patch]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: autoscale-surge
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: autoscale-surge}
subjects:
  - {kind: ServiceAccount, name: autoscale, namespace: kube-system}
