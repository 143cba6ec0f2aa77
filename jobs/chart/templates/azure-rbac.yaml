{{- $it := include "autoscale.release" . | fromJson -}}
{{- if eq .Values.provider "azure" }}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: autoscale-azure
  namespace: {{ quote .Release.Namespace }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, patch]
---
{{ include "autoscale.binding" (dict "root" . "kind" "Role" "name" "autoscale-azure") }}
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
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:autoscale'
  validations:
    - expression: >-
        object.metadata.name.startsWith('autoscale-group-')
        || object.metadata.name in ['autoscale-azure', 'autoscale-history', 'autoscale-shadow', '{{ include "autoscale.statusMap" $it }}']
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
{{- end }}
