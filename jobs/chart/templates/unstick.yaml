{{- $it := include "autoscale.release" . | fromJson -}}
{{- $name := print $it.name "-unstick" -}}
{{- if and $it.hasJob .Values.unstick.enabled }}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
rules:
  - apiGroups: [batch]
    resources: [cronjobs]
    resourceNames: [{{ $it.name }}]
    verbs: [patch]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [delete]
---
{{ include "autoscale.binding" (dict "root" . "kind" "Role" "name" $name "account" $it.name) }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{ include "autoscale.labels" (dict "root" .) }}
spec:
  backoffLimit: 0
  activeDeadlineSeconds: 300
  template:
    {{- include "autoscale.pod" (dict "root" . "args" (list "unstick" "--yes" "--timeout=2m")) | nindent 4 }}
{{- end }}
