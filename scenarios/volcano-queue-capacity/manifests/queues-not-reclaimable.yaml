# The same, but nothing may be taken from team A.
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata:
  name: team-a
spec:
  reclaimable: false
  deserved:
    nvidia.com/gpu: 48
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata:
  name: team-b
spec:
  deserved:
    nvidia.com/gpu: 16
