apiVersion: v1
kind: Node
metadata:
  creationTimestamp: '2026-12-27T13:37:51Z'
  labels:
    gpulab.dev/host: 'true'
    kubernetes.io/arch: amd64
    kubernetes.io/hostname: control-plane
    kubernetes.io/os: linux
    node-role.kubernetes.io/control-plane: ''
  name: control-plane
  uid: 9c12327d-3ec9-469c-b716-781b6a919635
spec:
  taints:
  - effect: NoSchedule
    key: node-role.kubernetes.io/control-plane
status:
  allocatable:
    cpu: '128'
    ephemeral-storage: 4Ti
    memory: 2Ti
    pods: '110'
  capacity:
    cpu: '128'
    ephemeral-storage: 4Ti
    memory: 2Ti
    pods: '110'
  conditions:
  - status: 'True'
    type: Ready
---
apiVersion: v1
kind: Node
metadata:
  creationTimestamp: '2026-12-27T13:37:51Z'
  labels:
    gpulab.dev/block: block-1
    gpulab.dev/fake-gpus: 'true'
    gpulab.dev/rack: rack-1
    kubernetes.io/arch: amd64
    kubernetes.io/hostname: node-1
    kubernetes.io/os: linux
    nvidia.com/gpu.compute.major: '9'
    nvidia.com/gpu.compute.minor: '0'
    nvidia.com/gpu.count: '8'
    nvidia.com/gpu.family: hopper
    nvidia.com/gpu.memory: '81559'
    nvidia.com/gpu.present: 'true'
    nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3
    nvidia.com/gpu.replicas: '1'
    nvidia.com/gpu.sharing-strategy: none
    nvidia.com/mig.capable: 'true'
  name: node-1
  uid: 375a3edb-7c54-429a-ab22-cbbf8e3f7bd0
spec: {}
status:
  allocatable:
    cpu: '128'
    ephemeral-storage: 4Ti
    memory: 2Ti
    nvidia.com/gpu: '8'
    pods: '110'
  capacity:
    cpu: '128'
    ephemeral-storage: 4Ti
    memory: 2Ti
    nvidia.com/gpu: '8'
    pods: '110'
  conditions:
  - status: 'True'
    type: Ready
---
apiVersion: v1
kind: Node
metadata:
  creationTimestamp: '2026-12-27T13:37:51Z'
  labels:
    gpulab.dev/block: block-1
    gpulab.dev/fake-gpus: 'true'
    gpulab.dev/rack: rack-1
    kubernetes.io/arch: amd64
    kubernetes.io/hostname: node-2
    kubernetes.io/os: linux
    nvidia.com/gpu.compute.major: '9'
    nvidia.com/gpu.compute.minor: '0'
    nvidia.com/gpu.count: '8'
    nvidia.com/gpu.family: hopper
    nvidia.com/gpu.memory: '81559'
    nvidia.com/gpu.present: 'true'
    nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3
    nvidia.com/gpu.replicas: '1'
    nvidia.com/gpu.sharing-strategy: none
    nvidia.com/mig.capable: 'true'
  name: node-2
  uid: ff79d0b3-4aef-46a6-aad0-1945a1b2ee62
spec: {}
status:
  allocatable:
    cpu: '128'
    ephemeral-storage: 4Ti
    memory: 2Ti
    nvidia.com/gpu: '8'
    pods: '110'
  capacity:
    cpu: '128'
    ephemeral-storage: 4Ti
    memory: 2Ti
    nvidia.com/gpu: '8'
    pods: '110'
  conditions:
  - status: 'True'
    type: Ready
---
apiVersion: v1
kind: Node
metadata:
  creationTimestamp: '2026-12-27T13:37:51Z'
  labels:
    gpulab.dev/block: block-1
    gpulab.dev/fake-gpus: 'true'
    gpulab.dev/rack: rack-2
    kubernetes.io/arch: amd64
    kubernetes.io/hostname: node-3
    kubernetes.io/os: linux
    nvidia.com/gpu.compute.major: '9'
    nvidia.com/gpu.compute.minor: '0'
    nvidia.com/gpu.count: '8'
    nvidia.com/gpu.family: hopper
    nvidia.com/gpu.memory: '81559'
    nvidia.com/gpu.present: 'true'
    nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3
    nvidia.com/gpu.replicas: '1'
    nvidia.com/gpu.sharing-strategy: none
    nvidia.com/mig.capable: 'true'
  name: node-3
  uid: 750a8b4e-7bb9-48f7-802e-fcd7322a2160
spec: {}
status:
  allocatable:
    cpu: '128'
    ephemeral-storage: 4Ti
    memory: 2Ti
    nvidia.com/gpu: '8'
    pods: '110'
  capacity:
    cpu: '128'
    ephemeral-storage: 4Ti
    memory: 2Ti
    nvidia.com/gpu: '8'
    pods: '110'
  conditions:
  - status: 'True'
    type: Ready
---
apiVersion: v1
kind: Node
metadata:
  creationTimestamp: '2026-12-27T13:37:51Z'
  labels:
    gpulab.dev/block: block-1
    gpulab.dev/fake-gpus: 'true'
    gpulab.dev/rack: rack-2
    kubernetes.io/arch: amd64
    kubernetes.io/hostname: node-4
    kubernetes.io/os: linux
    nvidia.com/gpu.compute.major: '9'
    nvidia.com/gpu.compute.minor: '0'
    nvidia.com/gpu.count: '8'
    nvidia.com/gpu.family: hopper
    nvidia.com/gpu.memory: '81559'
    nvidia.com/gpu.present: 'true'
    nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3
    nvidia.com/gpu.replicas: '1'
    nvidia.com/gpu.sharing-strategy: none
    nvidia.com/mig.capable: 'true'
  name: node-4
  uid: 9bd59ddd-2fd1-45aa-94e9-0260a56eae7f
spec: {}
status:
  allocatable:
    cpu: '128'
    ephemeral-storage: 4Ti
    memory: 2Ti
    nvidia.com/gpu: '8'
    pods: '110'
  capacity:
    cpu: '128'
    ephemeral-storage: 4Ti
    memory: 2Ti
    nvidia.com/gpu: '8'
    pods: '110'
  conditions:
  - status: 'True'
    type: Ready
