# One block of the shape `large`.
version: 1
blocks: 1
racks_per_block: 10
nodes_per_rack: 10
gpus_per_node: 8
