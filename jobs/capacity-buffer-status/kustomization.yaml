# What `capacity-buffer-controller-enabled: true` in the settings needs beyond capacity-buffers.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - rbac.yaml
