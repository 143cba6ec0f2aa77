apiVersion: batch/v1
kind: CronJob
metadata:
  name: autoscale
  namespace: {{ quote .Release.Namespace }}
  labels:
    app.kubernetes.io/name: autoscale
spec:
  schedule: {{ quote .Values.schedule }}
  {{- if .Values.suspend }}
  suspend: true
  {{- end }}
  concurrencyPolicy: {{ ternary "Allow" "Replace" .Values.watch }}
  startingDeadlineSeconds: 45
  successfulJobsHistoryLimit: 1
  failedJobsHistoryLimit: 3
  jobTemplate:
    spec:
      backoffLimit: 0
      activeDeadlineSeconds: {{ ternary 120 58 .Values.watch }}
      template:
        {{- include "autoscale.pod" (dict "root" . "args" (ternary (list "--watch=55s") (list) .Values.watch)) | nindent 8 }}
