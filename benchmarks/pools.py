"""How long a lab with the nodes of a real cluster takes to come up. Run it on a quiet machine.

Usage: python benchmarks/pools.py openb_node_list_gpu_node.csv
"""

from __future__ import annotations

import sys
from pathlib import Path

from measure import Figure, open_bench, report

from gpulab.hardware.shape import load_shape
from gpulab.kube.client import connect
from gpulab.kube.objects import NODE, is_true, name

RUNS = range(3)


def main(node_list: Path) -> int:
    shape = load_shape(str(node_list))
    up = "up", "kueue", "--shape", str(node_list)
    with open_bench() as bench:
        bench.seconds("up", "kueue")  # fills the cache
        bench.env["GPULAB_FRESH"] = "1"
        cold = []
        for _ in RUNS:
            bench.seconds("down")
            cold.append(bench.seconds(*up))
        nodes = connect(bench.home / "labs" / "local" / "kubeconfig").items(NODE)
        ready = {name(node) for node in nodes if is_true(node, "Ready")}
        if missing := {node.name for node in shape.fake_nodes()} - ready:
            sys.exit(f"{len(missing)} nodes are missing or not Ready")
        idle = [bench.seconds(*up) for _ in RUNS]
        status = [bench.seconds("status") for _ in RUNS]
    return report(
        [
            Figure(f"No lab to Kueue on {shape}, with no saved state", cold, "s", 45),
            Figure("`up` with nothing to do", idle, "s"),
            Figure("`status`", status, "s"),
        ]
    )


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve()) if len(sys.argv) == 2 else __doc__)
