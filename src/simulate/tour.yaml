version: 1
title: One hour in a cluster where several things go wrong
duration: 60m

settings:
  scale-down-unready-enabled: false
  scale-down-unready-time: 5m
  scale-down-unneeded-time: 5m
  scale-down-delay-after-add: 5m
  max-node-provision-time: 10m
  ignore-daemonsets-utilization: true
  drain-surge: true

groups:
  - {name: broken, max: 5, size: 1, node: {cpu: 4, memory: 16Gi}}
  - {name: spot, max: 10, node: {cpu: 4, memory: 16Gi}, labels: {tier: web}}
  - {name: standard, max: 10, node: {cpu: 4, memory: 32Gi}, labels: {tier: web}}
  - {name: storage, max: 3, size: 1, node: {cpu: 4, memory: 16Gi}}
  - name: batch
    max: 4
    size: 2
    node: {cpu: 8, memory: 32Gi}
    options: {scale-down-utilization-threshold: 0}
  - {name: pool, kind: machine-pool, min: 1, max: 4, size: 2, node: {cpu: 4, memory: 16Gi}}
  - {name: large, max: 2, size: 1, node: {cpu: 32, memory: 128Gi}, labels: {tier: reports}, options: {hourly-price: 1.54, replace-nodes: cheaper}}
  - {name: small, max: 4, node: {cpu: 2, memory: 4Gi}, labels: {tier: reports}, options: {hourly-price: 0.06}}

workloads:
  - {name: logs, daemon-set: true, requests: {cpu: 100m, memory: 128Mi}}
  - name: shop
    replicas: {1m: 15, 35m: 4}
    requests: {cpu: 1200m, memory: 4Gi}
    node-selector: {tier: web}
    max-unavailable: 1
  - {name: tiny, replicas: 1, node-selector: {group: batch}}
  - {name: cache, replicas: 1, requests: {cpu: 3}, node-selector: {group: pool}}
  - {name: reports, replicas: 1, requests: {cpu: 1, memory: 2Gi}, node-selector: {tier: reports}, max-unavailable: 0}

faults:
  - {kind: unreadable, group: broken}
  - {kind: out-of-stock, group: spot, nodes: 2}
  - {kind: nodes-down, group: storage}

notes:
  1m: "» One group is broken all hour. The others scale up and down regardless."
  5m30s: "» With its threshold of 0, batch loses only its empty node. batch-1 holds a pod that requests nothing."
  6m: "» pool has no Machines, so its node goes by lowering the size, once."
  7m30s: "» One pod kept large-1, at 1.54 an hour. A node at 0.06 came first, and the pod gets a ready successor there before it stops."
  11m: "» Only 2 of 5 spot nodes came. The same pass undoes the rest of that scale-up, and scales up another group."
  16m: "» storage-1 has been down for long past its 5m, and --scale-down-unready-enabled=false keeps it."
