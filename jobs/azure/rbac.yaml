# Each Azure group keeps its state in a ConfigMap of its own. RBAC cannot match a prefix of a name,
# so the policy below narrows the writes.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: autoscale-azure
  namespace: kube-system
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: autoscale-azure
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: autoscale-azure}
subjects:
  - {kind: ServiceAccount, name: autoscale, namespace: kube-system}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: autoscale-azure
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE, UPDATE]}
  matchConditions:
    - name: by-autoscale
      expression: request.userInfo.username == 'system:serviceaccount:kube-system:autoscale'
  validations:
    - expression: >-
        object.metadata.name.startsWith('autoscale-group-')
        || object.metadata.name in ['autoscale-azure', 'autoscale-history', 'autoscale-shadow', 'cluster-autoscaler-status']
      message: autoscale may write only its own ConfigMaps
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: autoscale-azure
spec:
  policyName: autoscale-azure
  validationActions: [Deny]
