"""`status` on 1,000 nodes and 10,000 pods. Run it on a quiet machine.

The real controllers fill one node. They are then paused, and what they stored is copied in etcd,
which takes seconds where scheduling every pod would take minutes.
"""

from __future__ import annotations

import re
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from measure import Bench, Figure, open_bench, report

from gpulab.hardware.shape import FAKE_GPUS, GPU, LEVELS
from gpulab.kube.client import Kube, connect
from gpulab.kube.objects import EVENT, JOB, NODE, POD, Ref, labels, name, new, phase
from gpulab.targets.local import etcd
from gpulab.waiting import wait_for

NODES, ROUNDS = 1000, 3
#: For each node, Jobs of two pods with a GPU each: four run, and one waits.
JOBS, PODS = 5, 10
#: In the name of every object to copy. Its copies' are as long, so the protobuf stays valid.
FIRST = "copy-0000"
UID = re.compile(rb"([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{8})[0-9a-f]{4}")
INVENTORY = 'lab = [("@local", {"target": "local", "components": [], "shape": "single"})]'


def fill_one_node(kube: Kube) -> None:
    (worker,) = (node for node in kube.items(NODE) if FAKE_GPUS in labels(node))
    place = {LEVELS["block"]: "block-0", LEVELS["rack"]: "rack-00", LEVELS["node"]: FIRST}
    kube.delete(Ref.of(worker))
    kube.create(new(Ref(NODE, FIRST), labels(worker) | place, status=worker["status"]))
    container = {"name": "work", "image": "busybox", "resources": {"limits": {GPU: 1}}}
    template = {"spec": {"restartPolicy": "Never", "containers": [container]}}
    for number in range(JOBS):
        spec = {"parallelism": PODS // JOBS, "template": template}
        kube.create(new(Ref(JOB, f"{FIRST}-{number}", "default"), spec=spec))

    def not_settled() -> str | None:
        phases = Counter(map(phase, kube.items(POD, "default")))
        told = {event["involvedObject"]["name"] for event in kube.items(EVENT, "default")}
        done = phases == {"Running": 8, "Pending": 2} and len(told - {FIRST}) >= JOBS + PODS
        return None if done else f"its pods are {dict(phases)}"

    wait_for("the first node", not_settled, 120)


def copy_it(folder: Path) -> None:
    first = {key: value for key, value in etcd.read(folder).items() if FIRST.encode() in key}

    def numbered(stored: bytes, n: int) -> bytes:
        stored = stored.replace(FIRST.encode(), b"copy-%04d" % n)
        stored = stored.replace(b"block-0", b"block-%d" % (n // 100))
        stored = stored.replace(b"rack-00", b"rack-%02d" % (n // 10))
        return UID.sub(lambda found: b"%b%04d" % (found[1], n), stored)

    for n in range(1, NODES):
        puts = [
            {"key": etcd._text(numbered(key, n)), "value": etcd._text(numbered(value, n))}
            for key, value in first.items()
        ]
        etcd._call(folder, "txn", {"success": [{"request_put": put} for put in puts]})


@contextmanager
def controllers_paused(bench: Bench) -> Iterator[None]:
    names = ("kube-controller", "kube-scheduler", "kwok")
    paused = [process for process in bench.processes() if process.name().startswith(names)]
    for process in paused:
        process.suspend()
    try:
        yield
    finally:
        for process in paused:
            process.kill()


@contextmanager
def large_lab() -> Iterator[Bench]:
    with open_bench() as bench:
        (bench.home / "bare.py").write_text(INVENTORY)
        bench.seconds("up", "-i", str(bench.home / "bare.py"), "--name", "local")
        kube = connect((folder := bench.home / "labs/local") / "kubeconfig")
        fill_one_node(kube)
        with controllers_paused(bench):
            copy_it(folder)
            nodes = [node for node in kube.items(NODE) if name(node).startswith("copy-")]
            pods = kube.items(POD, "default", metadata_only=True)
            if (len(nodes), len(pods)) != (NODES, NODES * PODS):
                sys.exit(f"the lab has {len(nodes)} nodes and {len(pods)} pods")
            del nodes, pods  # a child's peak memory starts from its parent's
            yield bench


def main() -> int:
    figures = []
    with large_lab() as bench:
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
