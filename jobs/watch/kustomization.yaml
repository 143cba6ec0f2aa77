# Each Job stays for 55 s, and runs another pass when pods turn unschedulable.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - rbac.yaml
patches:
  - path: cronjob.yaml
