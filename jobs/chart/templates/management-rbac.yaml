{{- $it := include "autoscale.release" . | fromJson -}}
{{- if and $it.workload $it.hasJob }}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $it.name }}
  namespace: {{ quote .Release.Namespace }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ $it.name }}]
    verbs: [get]
  - apiGroups: [batch]
    resources: [cronjobs]
    resourceNames: [{{ $it.name }}]
    verbs: [get]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list]
---
{{ include "autoscale.binding" (dict "root" . "kind" "Role" "name" $it.name "account" $it.name) }}
{{- end }}
