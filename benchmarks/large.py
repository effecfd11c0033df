"""A lab of 1,000 nodes and 10,000 pods, for commands that only read.

The real controllers fill one node. They are then paused, and what they stored is copied in etcd,
which takes seconds where scheduling every pod would take minutes.
"""

from __future__ import annotations

import re
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from measure import Bench, open_bench

from gpulab.hardware.shape import FAKE_GPUS, GPU, LEVELS
from gpulab.kube.client import Kube, connect
from gpulab.kube.objects import EVENT, JOB, NODE, POD, Ref, labels, name, new, phase
from gpulab.support.waiting import wait_for
from gpulab.targets.local import etcd
from gpulab.targets.local.lifecycle import LabFiles

NODES = 1000
#: For each node.
PODS = 10
#: In the name of every object to copy. Its copies' are as long, so the protobuf stays valid.
FIRST = "copy-0000"
#: A queue that the first node's Jobs may name. Each node's copies name one of `TEAMS` instead.
FIRST_TEAM, TEAMS = "team-x", [f"team-{n}" for n in range(10)]
UID = re.compile(rb"([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{8})[0-9a-f]{4}")


def add_job(kube: Kube, name: str, gpus: int, labels: Mapping[str, str] | None = None) -> None:
    """A Job of two pods."""
    limits = {GPU: gpus} if gpus else {}
    container = {"name": "work", "image": "busybox", "resources": {"limits": limits}}
    template = {"spec": {"restartPolicy": "Never", "containers": [container]}}
    kube.create(
        new(Ref(JOB, name, "default"), labels, spec={"parallelism": 2, "template": template})
    )


def wait_for_pods(kube: Kube, **wanted: int) -> None:
    """Until so many are in each phase, and each has had its event."""

    def not_settled() -> str | None:
        pods = kube.items(POD, "default")
        told = {event["involvedObject"]["name"] for event in kube.items(EVENT, "default")}
        phases = Counter(map(phase, pods))
        done = phases == wanted and told.issuperset(map(name, pods))
        return None if done else f"its pods are {dict(phases)}"

    wait_for("the first node", not_settled, 120)


def rename_the_node(kube: Kube) -> None:
    (worker,) = (node for node in kube.items(NODE) if FAKE_GPUS in labels(node))
    place = {LEVELS["block"]: "block-0", LEVELS["rack"]: "rack-00", LEVELS["node"]: FIRST}
    kube.delete(Ref.of(worker))
    kube.create(new(Ref(NODE, FIRST), labels(worker) | place, status=worker["status"]))


def copy_it(folder: Path, nodes: int) -> None:
    first = {key: value for key, value in etcd.read(folder).items() if FIRST.encode() in key}

    def numbered(stored: bytes, n: int) -> bytes:
        stored = stored.replace(FIRST.encode(), b"copy-%04d" % n)
        stored = stored.replace(b"block-0", b"block-%d" % (n // 100))
        stored = stored.replace(b"rack-00", b"rack-%02d" % (n // 10))
        stored = stored.replace(FIRST_TEAM.encode(), TEAMS[n % len(TEAMS)].encode())
        return UID.sub(lambda found: b"%b%04d" % (found[1], n), stored)

    for n in range(nodes):
        puts = [
            {"key": etcd._text(numbered(key, n)), "value": etcd._text(numbered(value, n))}
            for key, value in first.items()
        ]
        etcd._call(folder, "txn", {"success": [{"request_put": put} for put in puts]})


@contextmanager
def controllers_paused(bench: Bench) -> Iterator[None]:
    names = ("kube-controller", "kube-scheduler", "kwok", "kueue")
    paused = [process for process in bench.processes() if process.name().startswith(names)]
    # Or it would restart a component whose probe gets no answer.
    (supervisor,) = LabFiles(bench.home / "labs/local").supervisors()
    for process in (supervisor, *paused):
        process.suspend()
    try:
        yield
    finally:
        for process in paused:
            process.kill()
        supervisor.resume()


@contextmanager
def large_lab(
    fill: Callable[[Kube], None], components: Sequence[str] = (), nodes: int = NODES
) -> Iterator[Bench]:
    """`fill` gives the first node its `PODS` pods."""
    settings = {"target": "local", "components": list(components), "shape": "single"}
    with open_bench() as bench:
        (bench.home / "bare.py").write_text(f'lab = [("@local", {settings})]')
        bench.seconds("up", "-i", str(bench.home / "bare.py"), "--name", "local")
        kube = connect((folder := bench.home / "labs/local") / "kubeconfig")
        rename_the_node(kube)
        fill(kube)
        with controllers_paused(bench):
            copy_it(folder, nodes)
            made = [node for node in kube.items(NODE) if name(node).startswith("copy-")]
            pods = kube.items(POD, "default", metadata_only=True)
            if (len(made), len(pods)) != (nodes, nodes * PODS):
                sys.exit(f"the lab has {len(made)} nodes and {len(pods)} pods")
            del made, pods  # a child's peak memory starts from its parent's
            yield bench
