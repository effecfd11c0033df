import pytest

from gpulab.hardware.shape import load_shape
from gpulab.support.errors import InputError

SHAPE = "blocks: 2\nracks_per_block: 2\nnodes_per_rack: 2\ngpus_per_node: 8\n"


@pytest.mark.parametrize(
    ("name", "nodes", "gpus"), [("default", 8, 64), ("small", 4, 32), ("large", 1000, 8000)]
)
def test_built_in_shapes_have_their_documented_sizes(name, nodes, gpus):
    shape = load_shape(name)
    assert (shape.nodes, shape.gpus) == (nodes, gpus)


def test_racks_are_numbered_across_the_whole_lab():
    workers = load_shape("default").workers().values()
    assert [(labels["gpulab.dev/block"], labels["gpulab.dev/rack"]) for labels in workers] == [
        (f"block-{block}", f"rack-{rack}")
        for block, rack in [(1, 1), (1, 1), (1, 2), (1, 2), (2, 3), (2, 3), (2, 4), (2, 4)]
    ]


def test_a_file_with_the_same_counts_is_the_same_shape(write, tmp_path):
    write("mine.yaml", SHAPE)
    assert load_shape("mine.yaml", tmp_path) == load_shape("default")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("rack: 2", "rack: 0", ":3: nodes_per_rack must be a whole number"),
        ("rack: 2", "rack: 1.5", ":3: nodes_per_rack must be a whole number"),
        ("rack: 2", "rack: true", ":3: nodes_per_rack must be a whole number"),
        ("gpus_per_node: 8", "", ":1: a shape needs gpus_per_node"),
        ("gpus_per", "gpu_per", ":4: unknown key 'gpu_per_node'; did you mean 'gpus_per_node'"),
        ("node: 8", "node: 80000000000", ":4: gpus_per_node is too large"),
        ("blocks: 2", "blocks: 1251", "5004 nodes; the limit is 5000"),
        ("blocks: 2", "version: 3\nblocks: 2", ":1: format version 3 .* upgrade gpulab"),
    ],
)
def test_a_bad_shape_says_what_to_fix(write, old, new, message):
    with pytest.raises(InputError, match=message):
        load_shape(str(write("mine.yaml", SHAPE.replace(old, new))))
