# 10 workers, 64 GPUs of two models. Only pods that tolerate its taint land in the H100 pool.
version: 2
pools:
  - name: h100
    nodes: 4
    gpus: 8
    product: NVIDIA-H100-80GB-HBM3
    nodes_per_rack: 2
    taints: [{key: nvidia.com/gpu, value: present, effect: NoSchedule}]
    resources: {rdma/ib: 8}
  - name: a100
    nodes: 4
    gpus: 8
    product: NVIDIA-A100-SXM4-80GB
    nodes_per_rack: 2
  - name: cpu
    nodes: 2
