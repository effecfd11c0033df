# Three teams with equal shares. Most of the cluster is promised to no one.
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata:
  name: red
spec:
  reclaimable: true
  deserved:
    nvidia.com/gpu: 8
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata:
  name: green
spec:
  reclaimable: true
  deserved:
    nvidia.com/gpu: 8
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata:
  name: blue
spec:
  reclaimable: true
  deserved:
    nvidia.com/gpu: 8
