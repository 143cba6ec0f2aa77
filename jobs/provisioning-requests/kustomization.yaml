# The rights that `enable-provisioning-requests: true` in the settings needs.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - rbac.yaml
