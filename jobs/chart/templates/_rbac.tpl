{{/*
Binds the role of this kind and name to a service account: the one named `account` in the release's
namespace, or else the one that a pass uses in the cluster that it scales. A Role's namespace may be
given.
*/}}
{{- define "autoscale.binding" -}}
{{- $it := include "autoscale.release" .root | fromJson -}}
{{- $home := empty .account | ternary $it.namespace .root.Release.Namespace -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}Binding
metadata:
  name: {{ .name }}
  {{- if eq .kind "Role" }}
  namespace: {{ default $home .namespace | quote }}
  {{- end }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ .kind }}, name: {{ .name }}}
subjects:
  - {kind: ServiceAccount, name: {{ default "autoscale" .account }}, namespace: {{ quote $home }}}
{{- end }}

{{/* Takes the release. */}}
{{- define "autoscale.statusMap" -}}
{{ include "autoscale.setting" (list . "status-config-map-name") | default "cluster-autoscaler-status" }}
{{- end }}
