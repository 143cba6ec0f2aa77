{{- $it := include "autoscale.release" . | fromJson -}}
{{- if and $it.hasPassRights (include "autoscale.isOn" (list $it "capacity-buffer-controller-enabled")) }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: autoscale-capacity-buffer-status
rules:
  - apiGroups: [autoscaling.x-k8s.io]
    resources: [capacitybuffers/status]
    verbs: [patch]
---
{{ include "autoscale.binding" (dict "root" . "kind" "ClusterRole" "name" "autoscale-capacity-buffer-status") }}
{{- end }}
