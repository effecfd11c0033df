"""Running a probe pod on each node, and removing it again."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

from gpulab import timeouts
from gpulab.components.kai.api import DEFAULTS, QUEUE
from gpulab.documents import Obj, dig
from gpulab.errors import InputError
from gpulab.fractions.platform import RUNAI, Platform
from gpulab.hardware.shape import LEVELS
from gpulab.kube.client import ApiError, Kube, connect, ensure_default_service_account
from gpulab.kube.objects import (
    NAMESPACE,
    POD,
    Ref,
    condition,
    labels,
    name,
    new,
    phase,
)
from gpulab.progress import say
from gpulab.provision.checks import Check
from gpulab.runner import cleanup, consent
from gpulab.runner.journal import Journal, journals
from gpulab.spec.request import Approve
from gpulab.spec.values import fingerprint
from gpulab.targets.target import CONTAINERS, SHARED, Target
from gpulab.waiting import TimedOut, wait_aloud

_RUN = "fractions-verify"
_UNBOUNDED = {"quota": 0, "limit": -1, "overQuotaWeight": 1}
#: For a pod that has come far enough to be judged: whether it passed, and what was found.
_Judge = Callable[[Obj], tuple[bool, str] | None]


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
