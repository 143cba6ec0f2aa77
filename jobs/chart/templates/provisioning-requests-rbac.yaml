{{- $it := include "autoscale.release" . | fromJson -}}
{{- if and $it.hasPassRights (include "autoscale.isOn" (list $it "enable-provisioning-requests")) }}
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
{{ include "autoscale.binding" (dict "root" . "kind" "ClusterRole" "name" "autoscale-provisioning-requests") }}
{{- end }}
