# 1,000 workers, 8,000 GPUs: for `local` only.
version: 1
blocks: 10
racks_per_block: 10
nodes_per_rack: 10
gpus_per_node: 8
