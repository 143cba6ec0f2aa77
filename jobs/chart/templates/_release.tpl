{{/*
What the templates need to know about this release, as JSON:

  name            of the CronJob, its ServiceAccount and the ConfigMap with the settings
  namespace       where a pass keeps its Lease, in the cluster whose nodes it scales
  settings        with each key spelt as its flag is
  workload        the value workloadCluster with its defaults, or empty
  hasJob          whether to render the CronJob
  hasPassRights   whether to render the rights in the cluster whose nodes are scaled

`helm upgrade --reuse-values` keeps the old chart's values.yaml, so a value that was added later may
be absent. Its default belongs in a template.
*/}}
{{- define "autoscale.release" -}}
{{- $settings := dict -}}
{{- range $key, $value := .Values.settings -}}
{{- if not (kindIs "invalid" $value) -}}
{{- $_ := set $settings (regexReplaceAll "^-+" $key "" | replace "_" "-") $value -}}
{{- end -}}
{{- end -}}
{{- $it := dict "name" "autoscale" "namespace" .Release.Namespace "settings" $settings "workload" dict "hasJob" true "hasPassRights" true -}}
{{- $given := default dict .Values.workloadCluster -}}
{{- if $given.name -}}
{{- if ne .Values.provider "clusterapi" -}}
{{- fail "workloadCluster is for Cluster API; with another provider, install the chart in the cluster that it scales" -}}
{{- end -}}
{{- if and $given.renderAccess (lookup "v1" "Namespace" "" .Release.Namespace) -}}
{{- fail "workloadCluster.renderAccess is for `helm template`; apply its output to the workload cluster" -}}
{{- end -}}
{{- if and .Values.expanderPriorities (not $given.renderAccess) -}}
{{- fail "a pass reads the expander's priorities in the workload cluster; give expanderPriorities together with workloadCluster.renderAccess" -}}
{{- end -}}
{{- $defaults := dict "namespace" .Release.Namespace "kubeconfigSecret" (print $given.name "-kubeconfig") "kubeconfigKey" "value" "leaseNamespace" "kube-system" -}}
{{- $workload := merge (deepCopy $given) $defaults -}}
{{- $_ := set $it "workload" $workload -}}
{{- $_ = set $it "name" (include "autoscale.managementName" (dict "workload" $workload "namespace" .Release.Namespace)) -}}
{{- $_ = set $it "namespace" $workload.leaseNamespace -}}
{{- $_ = set $it "hasJob" (not $given.renderAccess) -}}
{{- $_ = set $it "hasPassRights" (not $it.hasJob) -}}
{{- else if or $given.namespace $given.kubeconfigSecret $given.renderAccess -}}
{{- fail "set workloadCluster.name; without it, this release would scale the cluster that it is installed in" -}}
{{- end -}}
{{- toJson $it -}}
{{- end }}

{{/* Named after the Cluster, so that Helm refuses a second release for it. A CronJob's name has at most 52 characters. */}}
{{- define "autoscale.managementName" -}}
{{- $name := .workload.name -}}
{{- if ne .workload.namespace .namespace -}}
{{- $name = print .workload.namespace "-" $name -}}
{{- end -}}
{{- if gt (len $name) 42 -}}
{{- $name = print (trunc 33 $name | trimAll "-.") "-" (sha256sum $name | trunc 8) -}}
{{- end -}}
{{ $name }}-autoscale
{{- end }}

{{/* The text of a setting that takes one value, which may be written as a list of one. Takes the release and the flag's name. */}}
{{- define "autoscale.setting" -}}
{{- $value := get (first .).settings (last .) -}}
{{- if kindIs "slice" $value }}{{ join "" $value }}{{ else }}{{ $value }}{{ end -}}
{{- end }}

{{/* Not empty if that setting is a switch that is on. */}}
{{- define "autoscale.isOn" -}}
{{- if has (include "autoscale.setting" .) (list "true" "True" "TRUE" "t" "T" "1") }}on{{ end -}}
{{- end }}

{{/* The discovery filters as JSON, each confined to the workload cluster. Takes the release. */}}
{{- define "autoscale.discovery" -}}
{{- $given := get .settings "node-group-auto-discovery" -}}
{{- $own := dict "namespace" .workload.namespace "clusterName" .workload.name -}}
{{- $filters := list -}}
{{- range $filter := kindIs "slice" $given | ternary $given (list $given) | compact | default (list "clusterapi:") -}}
{{- if not (hasPrefix "clusterapi:" $filter) -}}
{{- fail (printf "node-group-auto-discovery has %q, which does not begin with clusterapi:" $filter) -}}
{{- end -}}
{{- $parts := list (print "namespace=" $own.namespace) (print "clusterName=" $own.clusterName) -}}
{{- range $part := trimPrefix "clusterapi:" $filter | nospace | splitList "," | compact -}}
{{- if not (hasKey $own (splitList "=" $part | first)) -}}
{{- $parts = append $parts $part -}}
{{- else if not (has $part $parts) -}}
{{- fail (printf "node-group-auto-discovery has %s, but workloadCluster names %s/%s" $part $own.namespace $own.clusterName) -}}
{{- end -}}
{{- end -}}
{{- $filters = append $filters (print "clusterapi:" (join "," $parts)) -}}
{{- end -}}
{{- toJson $filters -}}
{{- end }}

{{/* The labels of the CronJob and the unstick Job, as JSON. Takes the root and more labels. */}}
{{- define "autoscale.labels" -}}
{{- $it := include "autoscale.release" .root | fromJson -}}
{{- $own := dict "app.kubernetes.io/name" "autoscale" -}}
{{- if $it.workload }}{{ $_ := set $own "app.kubernetes.io/instance" $it.name }}{{ end -}}
{{- merge $own (default dict .more) (default dict .root.Values.additionalLabels) | toJson -}}
{{- end }}
