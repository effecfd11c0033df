# Blocks hold racks, and racks hold nodes. The queue may use the whole cluster.
apiVersion: kai.scheduler/v1alpha1
kind: Topology
metadata:
  name: lab
spec:
  levels:
    - nodeLabel: gpulab.dev/block
    - nodeLabel: gpulab.dev/rack
    - nodeLabel: kubernetes.io/hostname
---
apiVersion: scheduling.run.ai/v2
kind: Queue
metadata:
  name: serving
spec:
  resources:
    gpu: {quota: 64, limit: -1, overQuotaWeight: 1}
    cpu: {quota: -1, limit: -1, overQuotaWeight: 1}
    memory: {quota: -1, limit: -1, overQuotaWeight: 1}
