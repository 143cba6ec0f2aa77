{{- $it := include "autoscale.release" . | fromJson -}}
{{- if not $it.hasJob }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: autoscale
  namespace: {{ quote $it.namespace }}
---
# Makes a command that was not told where the settings are say so, rather than use the defaults.
apiVersion: v1
kind: ConfigMap
metadata:
  name: autoscale
  namespace: {{ quote $it.namespace }}
data:
  management-cronjob: {{ .Release.Namespace }}/{{ $it.name }}
{{- end }}
