"""A shape of pools names its nodes after them."""

from gpulab.hardware.shape import GPU
from gpulab.kube.objects import NODE, labels, name

POOLS = """\
version: 2
pools:
  - {name: h100, nodes: 1, gpus: 8, taints: [{key: reserved, effect: NoSchedule}]}
  - {name: cpu, nodes: 1}
"""


def test_pools_come_up_and_a_second_up_changes_nothing(tiny, tmp_path):
    (shape := tmp_path / "pools.yaml").write_text(POOLS)
    lab = tiny(shape=str(shape))
    lab("up")
    found = {
        name(node): (
            int(node["status"]["allocatable"].get(GPU, 0)),
            [taint["key"] for taint in node["spec"].get("taints", [])],
        )
        for node in lab.kube.items(NODE)
        if "gpulab.dev/pool" in labels(node)
    }
    assert found == {"h100-1": (8, ["reserved"]), "cpu-1": (0, [])}
    assert "No changes" in lab("up")
