version: 2
pools:
  - name: h100
    nodes: 5
    gpus: 8
    product: NVIDIA-H100-80GB-HBM3
    gpu_memory: 80Gi
    cpu: 224
    memory: 2Ti
    nodes_per_rack: 2
    racks_per_block: 2
    labels: {team: research}
    taints: [{key: nvidia.com/gpu, value: present, effect: NoSchedule}]
    resources: {rdma/ib: 8}
  - {name: cpu, nodes: 2, cpu: 63.5, memory: 256Gi}
