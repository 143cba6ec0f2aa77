apiVersion: batch/v1
kind: CronJob
metadata:
  name: autoscale
  namespace: kube-system
spec:
  # Replace would kill a pass that began late in the minute, and Forbid waits for ever for a pod on a
  # dead node. The Lease lets only one pass act at a time.
  concurrencyPolicy: Allow
  jobTemplate:
    spec:
      # The watch, a last pass with its whole --timeout, and the start of the pod.
      activeDeadlineSeconds: 120
      template:
        spec:
          containers:
            - name: autoscale
              # The other 5 s let the pod start and stop. The next one then finds its room free, and
              # preempts no workload.
              args: [--watch=55s]
