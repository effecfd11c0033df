"""Working out the reasons of 2,000 waiting pods on 1,000 nodes. It needs no lab.

This times all that `why`, `status` and `capture` do between reading the objects and printing.
"""

import random
import sys
import time
from collections.abc import Callable
from dataclasses import replace

from measure import Figure, report

from gpulab.components import CATALOG
from gpulab.documents import Obj
from gpulab.documents.files import collector_paused
from gpulab.hardware.shape import GPU, LEVELS
from gpulab.observe.catalog import Catalog
from gpulab.observe.picture import picture
from gpulab.observe.selectors import REQUIRED
from gpulab.observe.snapshot import Snapshot

NODES, WAITING, RUNS = 1000, 2000, range(3)
#: From a waiting pod's number to its GPUs, its label `app`, and more of its spec.
Waiting = Callable[[int], tuple[int, str, Obj]]


def head(kind: str, called: str, labels: Obj, **more: str) -> Obj:
    metadata = {"name": called, "uid": called, "creationTimestamp": "2026-01-01T00:00:00Z"}
    return {"apiVersion": "v1", "kind": kind, "metadata": metadata | {"labels": labels} | more}


def node(number: int) -> Obj:
    called = f"node-{number}"
    labels = {LEVELS["node"]: called, LEVELS["rack"]: f"rack-{number // 8}"}
    # Real nodes of one type differ a little in their memory.
    offers = {GPU: "8", "cpu": "128", "memory": f"{2**31 - 4 * number}Ki", "pods": "110"}
    status = {"allocatable": offers, "conditions": [{"type": "Ready", "status": "True"}]}
    return head("Node", called, labels) | {"spec": {}, "status": status}


def pod(called: str, gpus: int, app: str, spec: Obj) -> Obj:
    asks = {GPU: str(gpus), "cpu": f"{random.randint(1000, 16000)}m"}
    asks["memory"] = f"{random.randint(1000, 200000)}Mi"
    containers = [{"name": "work", "resources": {"requests": asks}}]
    refused = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
    refused["message"] = f"0/{NODES} nodes are available: {NODES} Insufficient {GPU}."
    status = {"phase": "Running"} if "nodeName" in spec else {"conditions": [refused]}
    spec = {"schedulerName": "default-scheduler", "containers": containers} | spec
    return head("Pod", called, {"app": app}, namespace="team") | {"spec": spec, "status": status}


def apart_from(app: str) -> Obj:
    term = {"topologyKey": LEVELS["node"], "labelSelector": {"matchLabels": {"app": app}}}
    return {"affinity": {"podAntiAffinity": {REQUIRED: [term]}}}


def cluster(waiting: Waiting, running: list[int], rules: Obj) -> list[Obj]:
    """Each node has a pod for each of `running`, with that many GPUs."""
    objects = list(map(node, range(NODES)))
    for number in range(NODES):
        where = {"nodeName": f"node-{number}"} | rules
        objects += (pod(f"runs-{number}-{i}", n, "all", where) for i, n in enumerate(running))
    return objects + [pod(f"waits-{number}", *waiting(number)) for number in range(WAITING)]


@collector_paused()
def seconds(objects: list[Obj], catalog: Catalog, explained: int) -> float:
    started = time.perf_counter()
    rows = picture(Snapshot.of(objects), catalog, LEVELS).workloads
    took = time.perf_counter() - started
    if (found := sum(bool(row.holders or row.numbers) for row in rows)) != explained:
        sys.exit(f"{found} workloads were explained, and not {explained}")
    return took


def main() -> int:
    def in_a_rack(number: int) -> tuple[int, str, Obj]:
        rack = {"nodeSelector": {LEVELS["rack"]: f"rack-{number % 125}"}}
        return random.randint(1, 9), str(number), rack | apart_from(str(number))

    unlike = cluster(lambda _: (random.randint(1, 8), "all", {}), [4, 2, 1, 1], {})
    cases = {
        "unlike requests": unlike,
        "anti-affinity to all": cluster(
            lambda _: (1, "all", apart_from("all")), [1], apart_from("all")
        ),
        "a selector and a term each": cluster(in_a_rack, [4, 2, 1, 1], {}),
    }
    figures = [
        Figure(f"Reasons: {what}", [seconds(objects, CATALOG, WAITING) for _ in RUNS], "s", 3)
        for what, objects in cases.items()
    ]
    one = replace(CATALOG, focus=lambda workload: workload.name == "waits-7")
    figures.append(Figure("One pod's reason", [seconds(unlike, one, 1) for _ in RUNS], "s"))
    return report(figures)


if __name__ == "__main__":
    sys.exit(main())
