# One worker with 8 GPUs, which is what many people own. Scenarios that scale run here.
version: 1
blocks: 1
racks_per_block: 1
nodes_per_rack: 1
gpus_per_node: 8
