{{- $it := include "autoscale.release" . | fromJson -}}
{{- if and $it.hasPassRights (or (include "autoscale.isOn" (list $it "capacity-buffer-controller-enabled")) (include "autoscale.isOn" (list $it "capacity-buffer-pod-injection-enabled"))) }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: autoscale-capacity-buffers
rules:
  - apiGroups: [autoscaling.x-k8s.io]
    resources: [capacitybuffers]
    verbs: [list]
  - apiGroups: [""]
    resources: [podtemplates, resourcequotas]
    verbs: [list]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [list]
  - apiGroups: [apps]
    resources: [deployments, replicasets, statefulsets]
    verbs: [get]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get]
  - apiGroups: [""]
    resources: [replicationcontrollers]
    verbs: [get]
  - apiGroups: ["*"]
    resources: ["*/scale"]
    verbs: [get]
---
{{ include "autoscale.binding" (dict "root" . "kind" "ClusterRole" "name" "autoscale-capacity-buffers") }}
{{- end }}
