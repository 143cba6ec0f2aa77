version: 1
title: Three days with a spot outage of 30 minutes
duration: 72h

settings:
  expander: priority
  replace-nodes: preferred

groups:
  - {name: spot, priority: 20, max: 20, size: 10, node: {cpu: 4, memory: 16Gi}, options: {hourly-price: 0.06}}
  - {name: on-demand, priority: 10, max: 20, node: {cpu: 4, memory: 16Gi}, options: {hourly-price: 0.19}}

workloads:
  - {name: web, replicas: 30, requests: {cpu: 1200m, memory: 4Gi}, max-unavailable: 1}

faults:
  - {kind: outage, group: spot, from: 1h, until: 90m}
