"""`capture` of 1,000 nodes and 10,000 pods under Kueue. Run it on a quiet machine."""

import argparse
import sys
import tempfile
from pathlib import Path

from large import FIRST, FIRST_TEAM, NODES, TEAMS, add_job, large_lab, wait_for_pods
from measure import Cost, Figure, report

from gpulab.capture.folder import read_capture
from gpulab.components.kueue.api import CLUSTER_QUEUE, LOCAL_QUEUE, QUEUE_LABEL, WORKLOAD
from gpulab.hardware.shape import GPU
from gpulab.kube.client import Kube
from gpulab.kube.objects import Kind, Ref, condition, new
from gpulab.support.waiting import wait_for

ROUNDS = 3
#: For each node, the GPUs of each pod of the Jobs that run. One more Job waits for quota.
RUNNING = (1, 1, 1, 1, 0)


def add_queue(kube: Kube, team: str, gpus: int, **more: object) -> None:
    flavors = [{"name": "gpu", "resources": [{"name": GPU, "nominalQuota": gpus}]}]
    groups = [{"coveredResources": [GPU], "flavors": flavors}]
    spec = {"namespaceSelector": {}, "resourceGroups": groups, **more}
    kube.create(new(Ref(CLUSTER_QUEUE, team), spec=spec))
    kube.create(new(Ref(LOCAL_QUEUE, team, "default"), spec={"clusterQueue": team}))


def fill(kube: Kube, nodes: int) -> None:
    kube.create(new(Ref(Kind(WORKLOAD.api_version, "ResourceFlavor"), "gpu")))
    add_queue(kube, FIRST_TEAM, 8)
    for team in TEAMS:
        shared = {"cohortName": "all", "preemption": {"reclaimWithinCohort": "Any"}}
        add_queue(kube, team, 8 * nodes // len(TEAMS), **shared)
    for number, gpus in enumerate(RUNNING):
        add_job(kube, f"{FIRST}-{number}", gpus, {QUEUE_LABEL: FIRST_TEAM})
    wait_for_pods(kube, Running=2 * len(RUNNING))
    add_job(kube, f"{FIRST}-{len(RUNNING)}", 1, {QUEUE_LABEL: FIRST_TEAM})

    def not_refused() -> str | None:
        said = (condition(each, "QuotaReserved") for each in kube.items(WORKLOAD))
        return (
            None if any("insufficient" in each.get("message", "") for each in said) else "not yet"
        )

    wait_for("Kueue to refuse the last Job", not_refused, 120)


def large_capture(folder: Path, nodes: int = NODES, rounds: int = 1) -> list[Cost]:
    """Leave a capture in `folder`, and say what it cost each time. `nodes` is a multiple of 10."""
    with large_lab(lambda kube: fill(kube, nodes), ["kueue"], nodes) as bench:
        return [bench.cost("capture", str(folder), quiet=True) for _ in range(rounds)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="where to leave the capture")
    parser.add_argument("--nodes", type=int, default=NODES)
    parser.add_argument("--rounds", type=int, default=ROUNDS)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        costs = large_capture(folder := given.keep or Path(scratch), given.nodes, given.rounds)
        states = [workload.state for workload in read_capture(folder).workloads]
    counts = states.count("running"), states.count("pending")
    if counts != (given.nodes * len(RUNNING), given.nodes):
        sys.exit("the capture has {} running and {} pending workloads".format(*counts))
    what = f"`capture` of {given.nodes:,} nodes and {2 * counts[0]:,} pods"
    return report(
        [
            Figure(what, [cost.seconds for cost in costs], "s", 20),
            Figure(f"{what}: its CPU time", [cost.cpu_seconds for cost in costs], "s"),
            Figure(f"{what}: its memory", [cost.mebibytes for cost in costs], "MiB", 1024),
        ]
    )


if __name__ == "__main__":
    sys.exit(main())
