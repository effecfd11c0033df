# 8 workers, 64 GPUs: the lab that the scenario library is written for.
version: 1
blocks: 2
racks_per_block: 2
nodes_per_rack: 2
gpus_per_node: 8
