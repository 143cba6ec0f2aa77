{{- $it := include "autoscale.release" . | fromJson -}}
{{- if $it.hasJob }}
{{- $settings := set (deepCopy $it.settings) "cloud-provider" .Values.provider }}
{{- if $it.workload }}
{{- $_ := set $settings "node-group-auto-discovery" (include "autoscale.discovery" $it | fromJsonArray) }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $it.name }}
  namespace: {{ quote .Release.Namespace }}
data:
  config.yaml: |
    {{- toYaml $settings | nindent 4 }}
  {{- if and (eq .Values.provider "azure") .Values.azure.config }}
  azure.json: {{ toJson .Values.azure.config | toJson }}
  {{- end }}
{{- end }}
