apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata:
  creationTimestamp: '2026-12-27T13:38:45Z'
  finalizers:
  - kueue.x-k8s.io/resource-in-use
  name: h100
  uid: 66b108c5-2917-4cab-8bd5-51d5e68fc8fe
spec:
  nodeLabels:
    nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3
