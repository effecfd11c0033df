"""The checks that run pods: a small fraction on each node, and the CUDA probe on real GPUs."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from gpulab.components.kai.api import DEFAULTS, QUEUE
from gpulab.components.kai.sharing import gpus_in_use
from gpulab.documents import Obj, dig
from gpulab.fractions import readiness
from gpulab.fractions.migrate.rules import FRACTION
from gpulab.fractions.readiness import RUNAI, Platform
from gpulab.fractions.workloads import live_pods
from gpulab.hardware import gpus
from gpulab.hardware.shape import LEVELS
from gpulab.kube.client import ApiError, Kube, connect, ensure_default_service_account
from gpulab.kube.objects import (
    NAMESPACE,
    POD,
    Ref,
    condition,
    ended,
    has_kubelet,
    labels,
    name,
    new,
    phase,
)
from gpulab.provision.checks import Check
from gpulab.runner import cleanup, consent
from gpulab.runner.journal import Journal, journals
from gpulab.spec.lab import Approve
from gpulab.spec.values import fingerprint
from gpulab.support import timeouts
from gpulab.support.errors import InputError, last_lines
from gpulab.support.progress import say
from gpulab.support.waiting import TimedOut, wait_aloud
from gpulab.targets.target import CONTAINERS, SHARED, Target

_REQUEST_MIB, _LIMIT_MIB = 2048, 4096
#: A CUDA context counts against the limit too, so less than the limit is granted.
_CONTEXT_MIB = 1024
_OUT_OF_MEMORY = 2
#: Each way of sharing a GPU's cores, and its name in the annotation.
MODES = {"time-slicing": "time-slicing", "SM-sharing": "sm-sharing"}

_RUN = "fractions-verify"
_UNBOUNDED = {"quota": 0, "limit": -1, "overQuotaWeight": 1}
#: For a pod that has come far enough to be judged: whether it passed, and what was found.
_Judge = Callable[[Obj], tuple[bool, str] | None]

_SMALL = "a small fraction"


def ceiling_annotations(mode: str) -> dict[str, str]:
    prefix = "nvidia.com/container.probe."
    return {
        f"{prefix}gpu-memory.request": f"{_REQUEST_MIB}Mi",
        f"{prefix}gpu-memory.limit": f"{_LIMIT_MIB}Mi",
        f"{prefix}gpu-compute.mode": MODES[mode],
    }


def ceiling_container(image: str) -> Obj:
    script = Path(__file__).with_name("cuda_probe.py").read_text(encoding="utf-8")
    past_the_limit = str(_LIMIT_MIB + _CONTEXT_MIB)
    return {
        "image": image,
        "command": ["python3", "-c", script, past_the_limit, "/dev/termination-log"],
        "env": [{"name": "NVIDIA_DRIVER_CAPABILITIES", "value": "compute,utility"}],
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }


def judge_ceiling(pod: Obj) -> tuple[bool, str]:
    """Whether an ended probe was held to its limit, and what happened."""
    (status,) = dig(pod, "status", "containerStatuses", default=[{}])
    said = dig(status, "state", "terminated", "message") or dig(pod, "status", "message") or ""
    try:
        result = json.loads(said)
        granted = result["granted"]
    except (ValueError, TypeError):
        return False, f"the probe failed: {last_lines(said, 1).strip() or 'it left no message'}"
    limit = f"its limit of {_LIMIT_MIB} MiB"
    if granted > _LIMIT_MIB:
        return False, f"{granted} MiB were granted, past {limit}"
    if (result["call"], result["code"]) != ("cuMemAlloc", _OUT_OF_MEMORY):
        return False, f"{result['call']} failed with CUDA error {result['code']}"
    if granted < _LIMIT_MIB - _CONTEXT_MIB:
        return False, f"refused after {granted} MiB, well short of {limit}"
    return True, f"refused after {granted} MiB, at {limit}"


@dataclass(frozen=True)
class ProbePods:
    kube: Kube
    journal: Journal
    namespace: str
    labels: Mapping[str, str]
    scheduler_name: str
    timeout: float

    def run(
        self, subject: str, nodes: list[Obj], asks: Mapping[str, str], container: Obj, judge: _Judge
    ) -> list[Check]:
        """Run one pod on each node, judge it, and delete it."""
        wanted = {name(node): self._pod(node, asks, container) for node in nodes}
        self.journal.add(list(map(Ref.of, wanted.values())))
        verdicts: dict[str, tuple[bool, str]] = {}
        created = []
        for node, pod in wanted.items():
            try:
                created.append(self.kube.create(pod))
            except ApiError as error:
                if error.code >= 500:
                    raise
                verdicts[node] = False, f"refused: {error}"
        last: dict[str, Obj] = {}

        def undecided() -> str | None:
            found = {name(pod): pod for pod in self.kube.items(POD, self.namespace)}
            for node in wanted.keys() - verdicts.keys():
                last[node] = found.get(name(wanted[node]), {"metadata": {}})
                if verdict := judge(last[node]):
                    verdicts[node] = verdict
            late = min(wanted.keys() - verdicts.keys(), default=None)
            return late and f"on {late} it is {_why_waiting(last[late])}"

        with suppress(TimedOut):
            wait_aloud(f"the probe of {subject}", undecided, self.timeout, say)
        cleanup.remove_workloads(self.kube, created)
        fix = "see the table of symptoms in docs/fractions.md"
        results = {node: verdicts.get(node) or (False, _why_waiting(last[node])) for node in wanted}
        return [
            Check(subject, found, None if passed else fix, f"Node {node}")
            for node, (passed, found) in results.items()
        ]

    def _pod(self, node: Obj, asks: Mapping[str, str], container: Obj) -> Obj:
        number = len(self.journal.objects), name(node)
        ref = Ref(POD, f"{self.journal.namespace}-{fingerprint(number)[:8]}", self.namespace)
        taints = (
            t for t in node["spec"].get("taints", []) if "node.kubernetes.io/" not in t["key"]
        )
        spec = {
            "schedulerName": self.scheduler_name,
            "nodeSelector": {LEVELS["node"]: labels(node)[LEVELS["node"]]},
            "tolerations": [{"key": taint["key"], "operator": "Exists"} for taint in taints],
            "restartPolicy": "Never",
            "terminationGracePeriodSeconds": 1,
            "containers": [{"name": "probe", **container}],
        }
        pod = new(ref, self.labels, spec=spec)
        pod["metadata"]["annotations"] = dict(asks)
        return pod


def _why_waiting(pod: Obj) -> str:
    statuses = dig(pod, "status", "containerStatuses", default=[])
    waiting = next((dig(status, "state", "waiting") for status in statuses), None) or {}
    why = condition(pod, "PodScheduled").get("message") or waiting.get("message")
    return (
        f"still {phase(pod)}: {' '.join((why or waiting.get('reason', 'no reason given')).split())}"
    )


@contextmanager
def open_probes(
    target: Target, platform: Platform, namespace: str | None, approve: Approve, nodes: int
) -> Iterator[ProbePods]:
    """A namespace and a queue for the pods. All is journalled, so a killed run is cleaned up."""
    spec, kube = target.spec, connect(target.spec.kubeconfig)
    given = probe_namespace(kube, platform, namespace)
    stale = [journal for journal in journals(spec) if journal.scenario == _RUN]
    if SHARED in target.features:
        action = f"Run small fraction pods on {nodes} nodes, in {given or 'a new namespace'}"
        consent.ask(approve, [*consent.to_remove(stale), f"{action}, and remove them"])
    for journal in stale:
        cleanup.clean(kube, journal)
    journal = Journal.begin(replace(spec, components=()), _RUN)
    own = {cleanup.RUN_LABEL: journal.namespace}
    needed, queue_label = [], {}
    if not given:
        needed.append(new(Ref(NAMESPACE, journal.namespace), own))
    if platform.name != RUNAI:  # with no quota of its own, so that it reclaims from nobody
        resources = dict.fromkeys(("gpu", "cpu", "memory"), _UNBOUNDED)
        needed.append(new(Ref(QUEUE, journal.namespace), own, spec={"resources": resources}))
        queue_label = {(DEFAULTS | spec.settings.get("kai", {}))["queue_label"]: journal.namespace}
    pulling = timeouts.IMAGE_PULL if CONTAINERS in target.features else 0
    try:
        journal.add(list(map(Ref.of, needed)))
        for obj in needed:
            kube.create(obj)
        if not given:
            ensure_default_service_account(kube, journal.namespace)
        home, timeout = given or journal.namespace, timeouts.EXPECT + pulling + nodes
        yield ProbePods(kube, journal, home, own | queue_label, platform.scheduler_name, timeout)
    finally:
        cleanup.clean(kube, journal)


def probe_namespace(kube: Kube, platform: Platform, wanted: str | None) -> str | None:
    """The existing namespace in which probes must run. None where gpulab may make one."""
    given = wanted or (_a_project(kube) if platform.name == RUNAI else None)
    if given and not kube.get(Ref(NAMESPACE, given)):
        raise InputError(f"this cluster has no namespace {given}")
    return given


def _a_project(kube: Kube) -> str:
    projects = sorted(
        name(found) for found in kube.items(NAMESPACE) if "runai/queue" in labels(found)
    )
    if not projects:
        raise InputError("Run:ai runs pods only in a project; name its namespace with --namespace")
    return projects[0]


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
    real = [node for node in usable if not readiness.is_fake(node) and platform.enforces_limits]
    if usable:
        with open_probes(target, platform, probing.namespace, approve, len(usable)) as pods:
            sleeper = {"image": probing.image or "busybox:1.37", "command": ["sleep", "3600"]}
            rows += pods.run(_SMALL, usable, {FRACTION: "0.05"}, sleeper, _is_running)
            for mode in MODES:
                probe = ceiling_container(probing.image or "python:3.12-slim")
                rows += pods.run(_subject(mode), real, ceiling_annotations(mode), probe, _held)
    return [*rows, *_left_unchecked(platform, nodes, real)]


def _subject(mode: str) -> str:
    return f"ceiling, {mode}"


def _left_unchecked(platform: Platform, nodes: list[Obj], probed: list[Obj]) -> Iterator[Check]:
    for node in (node for node in nodes if node not in probed):
        if readiness.is_fake(node):
            why = "a fake GPU has no memory to refuse"
        elif not platform.enforces_limits:
            why = f"{platform} enforces no limit"
        else:
            why = "it can take no pod now"
        fix = f"verify on a free, real GPU, with {platform.name} {platform.minimum} or later"
        for mode in MODES:
            yield Check(_subject(mode), why, fix, f"Node {name(node)}", checked=False)


def _why_not(kube: Kube, nodes: list[Obj]) -> Iterator[tuple[Obj, str | None]]:
    """Why a pod that waits for each node would say nothing about fractions, if it would not."""
    used = gpus_in_use(live_pods(kube))
    for node in nodes:
        full = "all its GPUs are in use" if used[name(node)] >= gpus.allocatable(node) > 0 else None
        if readiness.is_fake(node) and has_kubelet(node):
            yield node, "its kubelet is real, and cannot share a fake GPU"
        else:
            yield node, "it is cordoned" if node["spec"].get("unschedulable") else full


def _is_running(pod: Obj) -> tuple[bool, str] | None:
    return None if phase(pod) == "Pending" else (phase(pod) == "Running", phase(pod))


def _held(pod: Obj) -> tuple[bool, str] | None:
    return judge_ceiling(pod) if ended(pod) else None
