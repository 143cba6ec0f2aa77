{{- $it := include "autoscale.release" . | fromJson -}}
{{- if and $it.hasPassRights (include "autoscale.isOn" (list $it "drain-surge")) }}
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
{{ include "autoscale.binding" (dict "root" . "kind" "ClusterRole" "name" "autoscale-surge") }}
{{- end }}
