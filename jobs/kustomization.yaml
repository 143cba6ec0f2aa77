# autoscale for a cluster that holds its own Cluster API objects: kubectl apply -k jobs
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - base
  - cluster-api-rbac.yaml
# To react to pending pods within seconds:
# components: [watch]
images:
  # Point this at the image that you built from the Dockerfile.
  - name: autoscale
    newName: autoscale
    newTag: 0.1.0
