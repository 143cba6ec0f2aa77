{{- $it := include "autoscale.release" . | fromJson -}}
{{- $watches := not (empty .Values.watch) -}}
{{- if $it.hasJob }}
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ $it.name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{ include "autoscale.labels" (dict "root" .) }}
spec:
  schedule: {{ quote .Values.schedule }}
  {{- if .Values.suspend }}
  suspend: true
  {{- end }}
  concurrencyPolicy: {{ ternary "Allow" "Replace" $watches }}
  startingDeadlineSeconds: 45
  successfulJobsHistoryLimit: 1
  failedJobsHistoryLimit: 3
  jobTemplate:
    spec:
      backoffLimit: 0
      activeDeadlineSeconds: {{ .Values.activeDeadlineSeconds | default (ternary 120 58 $watches) | int }}
      template:
        {{- include "autoscale.pod" (dict "root" . "args" (ternary (list "--watch=55s") (list) $watches)) | nindent 8 }}
{{- end }}
