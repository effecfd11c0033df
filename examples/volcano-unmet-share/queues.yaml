apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata:
  name: red
spec:
  reclaimable: true
  deserved:
    nvidia.com/gpu: 16
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata:
  name: green
spec:
  reclaimable: true
  deserved:
    nvidia.com/gpu: 16
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata:
  name: blue
spec:
  reclaimable: true
  deserved:
    nvidia.com/gpu: 16
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata:
  name: gold
spec:
  reclaimable: true
  deserved:
    nvidia.com/gpu: 16
