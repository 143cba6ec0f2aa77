{{- $it := include "autoscale.release" . | fromJson -}}
{{- $kind := empty $it.workload | ternary "ClusterRole" "Role" -}}
{{- $name := print $it.name "-cluster-api" -}}
{{- if and $it.hasJob (eq .Values.provider "clusterapi") .Values.clusterApi.rbac }}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ $name }}
  {{- with $it.workload }}
  namespace: {{ quote .namespace }}
  {{- end }}
rules:
  - apiGroups: [cluster.x-k8s.io]
    resources: [machinedeployments, machinepools, machinesets]
    verbs: [get, list, patch]
  - apiGroups: [cluster.x-k8s.io]
    resources: [machines]
    verbs: [list, patch, delete]
  - apiGroups: [cluster.x-k8s.io]
    resources: [clusters]
    verbs: [list]
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: ["*"]
    verbs: [get]
---
{{ include "autoscale.binding" (dict "root" . "kind" $kind "name" $name "account" $it.name "namespace" $it.workload.namespace) }}
{{- end }}
