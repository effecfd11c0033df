"""`status` on 1,000 nodes and 10,000 pods. Run it on a quiet machine."""

import sys

from large import FIRST, PODS, add_job, large_lab, wait_for_pods
from measure import Figure, report

from gpulab.kube.client import Kube

ROUNDS = 3


def fill(kube: Kube) -> None:
    """Jobs of two pods with a GPU each: four run, and one waits."""
    for number in range(PODS // 2):
        add_job(kube, f"{FIRST}-{number}", gpus=1)
    wait_for_pods(kube, Running=8, Pending=2)


def main() -> int:
    figures = []
    with large_lab(fill) as bench:
        for command in ("status", "status --json"):
            costs = [bench.cost(*command.split(), quiet=True) for _ in range(ROUNDS)]
            what = f"`{command}` on 1,000 nodes and 10,000 pods"
            figures += [
                Figure(what, [cost.seconds for cost in costs], "s", 10),
                Figure(f"{what}: its CPU time", [cost.cpu_seconds for cost in costs], "s"),
                Figure(f"{what}: its memory", [cost.mebibytes for cost in costs], "MiB", 500),
            ]
    return report(figures)


if __name__ == "__main__":
    sys.exit(main())
