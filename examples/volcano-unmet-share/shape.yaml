version: 2
pools:
- name: pool-1
  nodes: 8
  gpus: 8
  product: NVIDIA-H100-80GB-HBM3
  cpu: '128'
  memory: 2Ti
  nodes_per_rack: 2
  racks_per_block: 2
