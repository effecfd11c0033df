apiVersion: v1
kind: Node
metadata:
  creationTimestamp: '2026-12-25T13:55:20Z'
  labels:
    beta.kubernetes.io/arch: amd64
    beta.kubernetes.io/os: linux
    gpulab.dev/block: block-1
    gpulab.dev/fake-gpus: 'true'
    gpulab.dev/managed: 'true'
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
  uid: d7babb2d-58a9-4a93-8af2-0ed3a50e5de7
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
  creationTimestamp: '2026-12-25T13:55:20Z'
  labels:
    beta.kubernetes.io/arch: amd64
    beta.kubernetes.io/os: linux
    gpulab.dev/block: block-1
    gpulab.dev/fake-gpus: 'true'
    gpulab.dev/managed: 'true'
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
  uid: f0116765-d001-4d81-9b36-f7b9354c0747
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
  creationTimestamp: '2026-12-25T13:55:20Z'
  labels:
    beta.kubernetes.io/arch: amd64
    beta.kubernetes.io/os: linux
    gpulab.dev/block: block-1
    gpulab.dev/fake-gpus: 'true'
    gpulab.dev/managed: 'true'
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
  uid: b348acc4-1297-4689-a415-2cd5ad3a26bd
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
  creationTimestamp: '2026-12-25T13:55:20Z'
  labels:
    beta.kubernetes.io/arch: amd64
    beta.kubernetes.io/os: linux
    gpulab.dev/block: block-1
    gpulab.dev/fake-gpus: 'true'
    gpulab.dev/managed: 'true'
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
  uid: 971b69d2-cb9a-4383-b52f-be41adf2ba4e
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
  creationTimestamp: '2026-12-25T13:55:20Z'
  labels:
    beta.kubernetes.io/arch: amd64
    beta.kubernetes.io/os: linux
    gpulab.dev/block: block-2
    gpulab.dev/fake-gpus: 'true'
    gpulab.dev/managed: 'true'
    gpulab.dev/rack: rack-4
    kubernetes.io/arch: amd64
    kubernetes.io/hostname: node-8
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
  name: node-8
  uid: 4a7fe272-8994-444f-8cb5-33fed2d69f49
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
