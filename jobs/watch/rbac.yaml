apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: autoscale-watch
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: autoscale-watch
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: autoscale-watch}
subjects:
  - {kind: ServiceAccount, name: autoscale, namespace: kube-system}
