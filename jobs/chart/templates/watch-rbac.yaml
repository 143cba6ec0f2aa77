{{- $it := include "autoscale.release" . | fromJson -}}
{{- if and $it.hasPassRights .Values.watch }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: autoscale-watch
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [watch]
---
{{ include "autoscale.binding" (dict "root" . "kind" "ClusterRole" "name" "autoscale-watch") }}
{{- end }}
