# autoscale for Azure, signed in with workload identity. Fill in the values in capitals, then: kubectl apply -k jobs/azure
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
  - rbac.yaml
# To react to pending pods within seconds:
# components: [../watch]
patches:
  - path: identity.yaml
  - path: settings.yaml
images:
  # Point this at the image that you built from the Dockerfile.
  - name: autoscale
    newName: autoscale
    newTag: 0.1.0
