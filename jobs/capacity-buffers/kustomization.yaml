# The rights that `capacity-buffer-pod-injection-enabled: true` in the settings needs.
# `capacity-buffer-controller-enabled: true` needs these and those of capacity-buffer-status.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - rbac.yaml
