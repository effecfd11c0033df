# Blocks hold racks, and racks hold nodes.
apiVersion: kueue.x-k8s.io/v1beta2
kind: Topology
metadata:
  name: lab
spec:
  levels:
    - nodeLabel: gpulab.dev/block
    - nodeLabel: gpulab.dev/rack
    - nodeLabel: kubernetes.io/hostname
