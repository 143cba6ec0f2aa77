{{- $it := include "autoscale.release" . | fromJson -}}
{{- $rivalLease := include "autoscale.setting" (list $it "leader-elect-resource-name") | default "cluster-autoscaler" -}}
{{- $rivalNamespace := include "autoscale.setting" (list $it "leader-elect-resource-namespace") | default "kube-system" -}}
{{- if $it.hasPassRights }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: autoscale
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, patch]
  - apiGroups: [""]
    resources: [pods, namespaces, persistentvolumeclaims, persistentvolumes, replicationcontrollers]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods/eviction, events]
    verbs: [create]
  - apiGroups: [apps]
    resources: [daemonsets, replicasets, statefulsets]
    verbs: [list]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list]
  - apiGroups: [storage.k8s.io]
    resources: [csidrivers, csinodes, csistoragecapacities, storageclasses, volumeattachments]
    verbs: [list]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, devicetaintrules, resourceclaims, resourceclaimtemplates, resourceslices]
    verbs: [list]
  - apiGroups: [scheduling.x-k8s.io, scheduling.volcano.sh, scheduling.k8s.io]
    resources: [podgroups]
    verbs: [list]
  - apiGroups: [scheduling.k8s.io]
    resources: [workloads]
    verbs: [list]
---
{{ include "autoscale.binding" (dict "root" . "kind" "ClusterRole" "name" "autoscale") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: autoscale
  namespace: {{ quote $it.namespace }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [autoscale, autoscale-owners]
    verbs: [get, patch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [autoscale-shadow]
    verbs: [get, patch, update]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ quote $rivalLease }}]
    verbs: [get]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ include "autoscale.statusMap" $it | quote }}]
    verbs: [get, patch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [autoscale, autoscale-levers, cluster-autoscaler-priority-expander]
    verbs: [get]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [autoscale-history, autoscale-shadow]
    verbs: [get, patch, update]
  - apiGroups: [batch]
    resources: [cronjobs]
    resourceNames: [autoscale]
    verbs: [get]
---
{{ include "autoscale.binding" (dict "root" . "kind" "Role" "name" "autoscale") }}
{{- if ne $it.namespace "kube-system" }}
---
# The list of which installation owns which group is in kube-system.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: autoscale-owners
  namespace: kube-system
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [autoscale-owners]
    verbs: [get, patch]
---
{{ include "autoscale.binding" (dict "root" . "kind" "Role" "name" "autoscale-owners" "namespace" "kube-system") }}
{{- end }}
{{- if ne $rivalNamespace $it.namespace }}
---
# Lets a pass see a Cluster Autoscaler in another namespace, and stand back.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: autoscale-lookout
  namespace: {{ quote $rivalNamespace }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ quote $rivalLease }}]
    verbs: [get]
---
{{ include "autoscale.binding" (dict "root" . "kind" "Role" "name" "autoscale-lookout" "namespace" $rivalNamespace) }}
{{- end }}
{{- end }}
