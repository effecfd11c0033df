# KAI knows the levels by their node labels.
apiVersion: kai.scheduler/v1alpha1
kind: Topology
metadata:
  name: serving
spec:
  levels:
    - nodeLabel: gpulab.dev/block
    - nodeLabel: gpulab.dev/rack
    - nodeLabel: kubernetes.io/hostname
---
# Grove gives them the names that a PodCliqueSet uses. KAI looks for a Topology of this same name.
apiVersion: grove.io/v1alpha1
kind: ClusterTopologyBinding
metadata:
  name: serving
spec:
  levels:
    - {domain: block, key: gpulab.dev/block}
    - {domain: rack, key: gpulab.dev/rack}
    - {domain: host, key: kubernetes.io/hostname}
  schedulerTopologyBindings:
    - {schedulerName: kai-scheduler, topologyReference: serving}
---
# No quota stands in the way.
apiVersion: scheduling.run.ai/v2
kind: Queue
metadata:
  name: inference
spec:
  resources:
    gpu: {quota: -1, limit: -1, overQuotaWeight: 1}
    cpu: {quota: -1, limit: -1, overQuotaWeight: 1}
    memory: {quota: -1, limit: -1, overQuotaWeight: 1}
