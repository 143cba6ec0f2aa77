{{/* The pod template of the CronJob and of the unstick Job. Takes the root and the first arguments. */}}
{{- define "autoscale.pod" -}}
{{- $values := .root.Values -}}
{{- $it := include "autoscale.release" .root | fromJson -}}
{{- $args := .args -}}
{{- $volumes := $values.volumes -}}
{{- $mounts := $values.volumeMounts -}}
{{- $isAzure := eq $values.provider "azure" -}}
{{- if $isAzure -}}
{{- $token := dict "path" "token" "audience" "api://AzureADTokenExchange" "expirationSeconds" 600 -}}
{{- $volumes = append $volumes (dict "name" "azure-token" "projected" (dict "sources" (list (dict "serviceAccountToken" $token)))) -}}
{{- $mounts = append $mounts (dict "name" "azure-token" "mountPath" "/var/run/secrets/azure" "readOnly" true) -}}
{{- end -}}
{{- with $it.workload -}}
{{- $secret := dict "secretName" .kubeconfigSecret "items" (list (dict "key" .kubeconfigKey "path" "kubeconfig")) -}}
{{- $volumes = append $volumes (dict "name" "workload-kubeconfig" "secret" $secret) -}}
{{- $mounts = append $mounts (dict "name" "workload-kubeconfig" "mountPath" "/var/run/secrets/workload" "readOnly" true) -}}
{{- $args = concat $args (list "--kubeconfig=/var/run/secrets/workload/kubeconfig" "--clusterapi-cloud-config-authoritative") -}}
{{- end -}}
{{- $image := printf "%s:%s" $values.image.repository (default .root.Chart.AppVersion $values.image.tag) -}}
metadata:
  labels: {{ include "autoscale.labels" (dict "root" .root "more" $values.podLabels) }}
  {{- with $values.podAnnotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  serviceAccountName: {{ $it.name }}
  restartPolicy: Never
  {{- with hasKey $values "priorityClassName" | ternary $values.priorityClassName "system-cluster-critical" }}
  priorityClassName: {{ quote . }}
  {{- end }}
  terminationGracePeriodSeconds: 5
  enableServiceLinks: false
  {{- /* A hosted control plane is often reached through a Service of the management cluster. */}}
  dnsPolicy: {{ $values.dnsPolicy | default (empty $it.workload | ternary "Default" "ClusterFirst") }}
  {{- if $values.hostNetwork }}
  hostNetwork: true
  {{- end }}
  {{- range $field := list "dnsConfig" "affinity" "topologySpreadConstraints" }}
  {{- with get $values $field }}
  {{ $field }}: {{ toJson . }}
  {{- end }}
  {{- end }}
  nodeSelector: {{ toJson $values.nodeSelector }}
  tolerations:
    - {key: CriticalAddonsOnly, operator: Exists}
    - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
    - {key: node-role.kubernetes.io/master, operator: Exists, effect: NoSchedule}
    {{- range $values.tolerations }}
    - {{ toJson . }}
    {{- end }}
  securityContext:
    runAsNonRoot: true
    runAsUser: 65532
    runAsGroup: 65532
    seccompProfile:
      type: RuntimeDefault
  {{- with $values.imagePullSecrets }}
  imagePullSecrets: {{ toJson . }}
  {{- end }}
  {{- with $volumes }}
  volumes: {{ toJson . }}
  {{- end }}
  containers:
    - name: autoscale
      image: {{ list $image $values.image.digest | compact | join "@" | toJson }}
      {{- with $values.image.pullPolicy }}
      imagePullPolicy: {{ . }}
      {{- end }}
      {{- with concat $args $values.args }}
      args: {{ toJson . }}
      {{- end }}
      env:
        {{- if $isAzure }}
        - {name: AZURE_FEDERATED_TOKEN_FILE, value: /var/run/secrets/azure/token}
        - {name: AZURE_TENANT_ID, value: {{ required "set azure.tenantId" $values.azure.tenantId | toJson }}}
        - {name: AZURE_CLIENT_ID, value: {{ required "set azure.clientId" $values.azure.clientId | toJson }}}
        {{- end }}
        - name: POD_NAME
          valueFrom: {fieldRef: {fieldPath: metadata.name}}
        - name: POD_NAMESPACE
          valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
        {{- if $it.workload }}
        - {name: AUTOSCALE_NAMESPACE, value: {{ quote $it.namespace }}}
        - {name: AUTOSCALE_MANAGEMENT_CRONJOB, value: {{ .root.Release.Namespace }}/{{ $it.name }}}
        {{- else }}
        - name: AUTOSCALE_NAMESPACE
          valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
        {{- end }}
        {{- range $values.env }}
        - {{ toJson . }}
        {{- end }}
      {{- with $values.envFrom }}
      envFrom: {{ toJson . }}
      {{- end }}
      {{- with $mounts }}
      volumeMounts: {{ toJson . }}
      {{- end }}
      resources: {{ toJson $values.resources }}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities:
          drop: [ALL]
{{- end }}
