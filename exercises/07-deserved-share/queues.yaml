# Two shares that add up to the cluster.
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata:
  name: batch
spec:
  reclaimable: false
  deserved:
    nvidia.com/gpu: 48
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata:
  name: analytics
spec:
  reclaimable: true
  deserved:
    nvidia.com/gpu: 16
