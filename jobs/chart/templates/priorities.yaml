{{- $it := include "autoscale.release" . | fromJson -}}
{{- if .Values.expanderPriorities }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: cluster-autoscaler-priority-expander
  namespace: {{ quote $it.namespace }}
data:
  priorities: |
    {{- if kindIs "string" .Values.expanderPriorities }}
    {{- .Values.expanderPriorities | nindent 4 }}
    {{- else }}
    {{- /* toYaml would put the priorities in quotes. */}}
    {{- range $priority, $patterns := .Values.expanderPriorities }}
    {{ $priority }}: {{ toJson $patterns }}
    {{- end }}
    {{- end }}
{{- end }}
