# 4 workers, 32 GPUs: on kind, this fits a laptop with 8 GB of memory.
version: 1
blocks: 2
racks_per_block: 1
nodes_per_rack: 2
gpus_per_node: 8
