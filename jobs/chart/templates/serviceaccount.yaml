{{- $it := include "autoscale.release" . | fromJson -}}
{{- if $it.hasJob }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $it.name }}
  namespace: {{ quote .Release.Namespace }}
  {{- with (default dict .Values.serviceAccount).annotations }}
  annotations: {{ toJson . }}
  {{- end }}
{{- end }}
