"""The checks that run pods: a small fraction on each node, and the CUDA probe on real GPUs."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from gpulab.documents import Obj
from gpulab.fractions import stack
from gpulab.fractions.migrate.rules import FRACTION
from gpulab.fractions.platform import Platform
from gpulab.fractions.pods import live_pods
from gpulab.fractions.verify import ceiling
from gpulab.fractions.verify.pods import open_probes
from gpulab.hardware import gpus
from gpulab.kube.client import Kube, connect
from gpulab.kube.objects import (
    ended,
    has_kubelet,
    name,
    phase,
)
from gpulab.provision.checks import Check
from gpulab.spec.request import Approve
from gpulab.targets.target import Target

_SMALL = "a small fraction"


@dataclass(frozen=True)
class Probing:
    #: Where the pods run. Run:ai needs a project's namespace; with KAI, gpulab makes one.
    namespace: str | None = None
    #: An image with `sleep` and `python3`, in place of the two public ones.
    image: str | None = None


def probe_checks(
    target: Target, platform: Platform, nodes: list[Obj], probing: Probing, approve: Approve
) -> list[Check]:
    if platform.version is None:
        return []
    kube = connect(target.spec.kubeconfig)
    rows, usable = [], []
    for node, why in _why_not(kube, nodes):
        if why:
            fix = "verify again once it can take a pod"
            rows.append(Check(_SMALL, why, fix, f"Node {name(node)}", checked=False))
        else:
            usable.append(node)
    real = [node for node in usable if not stack.is_fake(node) and platform.enforces_limits]
    if usable:
        with open_probes(target, platform, probing.namespace, approve, len(usable)) as pods:
            sleeper = {"image": probing.image or "busybox:1.37", "command": ["sleep", "3600"]}
            rows += pods.run(_SMALL, usable, {FRACTION: "0.05"}, sleeper, _is_running)
            for mode in ceiling.MODES:
                probe = ceiling.container(probing.image or "python:3.12-slim")
                rows += pods.run(_subject(mode), real, ceiling.annotations(mode), probe, _held)
    return [*rows, *_left_unchecked(platform, nodes, real)]


def _subject(mode: str) -> str:
    return f"ceiling, {mode}"


def _left_unchecked(platform: Platform, nodes: list[Obj], probed: list[Obj]) -> Iterator[Check]:
    for node in (node for node in nodes if node not in probed):
        if stack.is_fake(node):
            why = "a fake GPU has no memory to refuse"
        elif not platform.enforces_limits:
            why = f"{platform} enforces no limit"
        else:
            why = "it can take no pod now"
        fix = f"verify on a free, real GPU, with {platform.name} {platform.minimum} or later"
        for mode in ceiling.MODES:
            yield Check(_subject(mode), why, fix, f"Node {name(node)}", checked=False)


def _why_not(kube: Kube, nodes: list[Obj]) -> Iterator[tuple[Obj, str | None]]:
    """Why a pod that waits for each node would say nothing about fractions, if it would not."""
    used = Counter[str | None]()
    for pod in live_pods(kube):
        used[pod["spec"].get("nodeName")] += gpus.requested(pod)
    for node in nodes:
        full = "all its GPUs are in use" if used[name(node)] >= gpus.allocatable(node) > 0 else None
        if stack.is_fake(node) and has_kubelet(node):
            yield node, "its kubelet is real, and cannot share a fake GPU"
        else:
            yield node, "it is cordoned" if node["spec"].get("unschedulable") else full


def _is_running(pod: Obj) -> tuple[bool, str] | None:
    return None if phase(pod) == "Pending" else (phase(pod) == "Running", phase(pod))


def _held(pod: Obj) -> tuple[bool, str] | None:
    return ceiling.judge(pod) if ended(pod) else None
