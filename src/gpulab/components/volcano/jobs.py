"""What gpulab submits to Volcano: sentinels, and the queues and jobs of replays and audits."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from gpulab.components.idle import SENTINEL, PodBarrier, WatchedCluster, sentinel_pod
from gpulab.components.jobs import NAMESPACE, RETRIES, WHOLE_LAB, JobDemand, priority_class
from gpulab.components.pod_groups import GroupSubmitter
from gpulab.components.replay_clock import ReplayClock
from gpulab.components.tenancy import QueueLimits, manifest, pod_spec
from gpulab.components.volcano import reasons
from gpulab.components.volcano.api import POD_GROUP, QUEUE, VOLCANO_JOB
from gpulab.documents import Obj, dig
from gpulab.hardware import resources
from gpulab.hardware.gpus import amount
from gpulab.hardware.shape import GPU
from gpulab.kube.client import ApiError
from gpulab.kube.fields import PRIORITY_CLASS
from gpulab.kube.objects import POD, annotations_of, deleting, name, namespace, new, phase
from gpulab.kube.times import seconds
from gpulab.observe import placement
from gpulab.observe.snapshot import Snapshot
from gpulab.support import timeouts
from gpulab.support.waiting import wait_for

SCHEDULER_NAME = "volcano"
GROUP_KEY = str(POD_GROUP.group_key)
_GROUP = f"{SENTINEL}-volcano"
#: A PodGroup's namespace and name.
_Group = tuple[str | None, str | None]

_RESTARTING = {"maxRetry": RETRIES, "policies": [{"event": "PodEvicted", "action": "RestartJob"}]}
_MORE_THAN_ALL = {GPU: "1G", "cpu": "1G", "memory": "1E", "pods": "1G"}


def replay_values(_version: str) -> Obj:
    levels = {f"{program}_log_level": 1 for program in ("scheduler", "controller", "admission")}
    return {"custom": {"scheduler_schedule_period": "20ms", **levels}}


class VolcanoBarrier(PodBarrier):
    def _make_sentinels(self) -> Obj:
        self._make(new(self._ref(QUEUE), spec={"weight": 1}))
        # A gang that lacks a pod, and asks for nothing, is never tried and moves no queue's share.
        group = self._ref(POD_GROUP.kind, _GROUP)

        def refused() -> str | None:
            try:
                self._make(new(group, spec={"minMember": 2, "queue": SENTINEL}))
            except ApiError as error:  # until Volcano's webhook has seen the queue open
                return str(error)
            return None

        wait_for("Volcano's sentinel queue", refused, timeouts.REQUEST)
        return self._make(sentinel_pod(group, SCHEDULER_NAME, {GROUP_KEY: group.name}, {}))

    def await_groups(self) -> None:
        """Wait for a cycle that has seen every change to a PodGroup, by spoiling a count."""
        group = self._ref(POD_GROUP.kind, _GROUP)
        self.kube.patch(group, {"status": {"running": 1}})

        def wrong() -> str | None:
            return "it has not" if dig(self.kube.get(group), "status", "running") else None

        wait_for("Volcano to recount a sentinel's pods", wrong, timeouts.COMPONENT)

    def _pending_decision(self) -> str | None:
        """Volcano binds and evicts after a cycle's end, but reports its decisions before."""
        cluster, waiting, promised = self.cluster.snapshot(), set(), False
        bound, running = Counter[_Group](), Counter[_Group]()
        for pod in cluster.all(POD):
            group = namespace(pod), annotations_of(pod).get(GROUP_KEY)
            if "nodeName" in pod["spec"]:
                bound[group] += 1
                running[group] += phase(pod) == "Running" and not deleting(pod)
            elif placement.is_making_room(node := reasons.promised_node(pod), cluster):
                return f"Volcano is making room for {namespace(pod)}/{name(pod)}"
            else:
                waiting.add(group)
                promised |= node is not None
        for found in self.kube.items(POD_GROUP.kind):
            group, status = (namespace(found), name(found)), found.get("status", {})
            placed = status.get("phase") == "Running"
            if placed and group in waiting and bound[group] < found["spec"].get("minMember", 1):
                return f"Volcano is binding {namespace(found)}/{name(found)}"
            if promised and status.get("running", 0) < running[group]:
                return f"Volcano is evicting from {namespace(found)}/{name(found)}"
        return None


class VolcanoSubmitter(GroupSubmitter):
    group_kind, group_key, scheduler_name = POD_GROUP.kind, GROUP_KEY, SCHEDULER_NAME

    def __init__(self, cluster: WatchedCluster, clock: ReplayClock, configuration: Obj) -> None:
        self._sentinels = VolcanoBarrier(cluster, NAMESPACE)
        super().__init__(cluster, clock, self._sentinels)
        plugins = (each for tier in configuration.get("tiers", ()) for each in tier["plugins"])
        stated = (dig(plugin, "arguments", "sla-waiting-time") for plugin in plugins)
        self._after_submission = set(filter(None, map(seconds, stated)))

    @contextmanager
    def _queues_held(self) -> Iterator[None]:
        """Fill the queues, or `enqueue` would give the first GPUs that are freed to a small job."""
        queues = sorted({demand.queue for demand in self._jobs.values()})
        fillers = [self._group(f"filler-{number}") for number in range(len(queues))]
        for filler, queue in zip(fillers, queues, strict=True):
            spec = {"queue": queue, "minMember": 1, "minResources": _MORE_THAN_ALL}
            self.kube.create(new(filler, spec=spec, status={"phase": "Inqueue"}))
        self._sentinels.await_groups()
        yield
        self._sentinels.sync()
        for filler in fillers:
            self.kube.delete(filler)
        self._sentinels.await_groups()

    def _group_spec(self, demand: JobDemand) -> Obj:
        # As for a Volcano Job. Without it, `enqueue` lets every group in.
        each = resources.requests({"spec": demand.pod})
        return {"minResources": {name: f"{n * demand.pods:f}" for name, n in each.items()}}


def job_manifests(demand: JobDemand, _: Snapshot) -> list[Obj]:
    priority = priority_class(PRIORITY_CLASS, demand)
    pod = demand.pod | {"priorityClassName": name(priority)}
    spec = {
        "queue": demand.queue,
        "priorityClassName": name(priority),
        "tasks": [{"name": "work", "replicas": demand.pods, "template": {"spec": pod}}],
    }
    return [priority, manifest(VOLCANO_JOB, demand.name, spec | _RESTARTING)]


def whole_lab_queue(_: Mapping[str, object]) -> list[Obj]:
    return [manifest(QUEUE, WHOLE_LAB, {"weight": 1})]


def capped_queues(tenants: list[str], gpus: int) -> list[Obj]:
    return [manifest(QUEUE, tenant, {"capability": {GPU: gpus}}) for tenant in tenants]


def weighted_queues(weights: Mapping[str, int], gpus: int) -> list[Obj]:
    """The capacity plugin reads `deserved`, and proportion reads `weight`."""
    total = sum(weights.values())
    return [
        manifest(QUEUE, name, {"weight": weight, "deserved": {GPU: gpus * weight // total}})
        for name, weight in weights.items()
    ]


def audit_job(name: str, queue: str, gpus: int) -> Obj:
    tasks = [{"name": "work", "replicas": 1, "template": {"spec": pod_spec(gpus)}}]
    return manifest(VOLCANO_JOB, name, {"queue": queue, "tasks": tasks, **_RESTARTING})


def queue_limits(cluster: Snapshot, tenant: str, _: str) -> QueueLimits | None:
    if (queue := cluster.get(QUEUE, tenant)) is None:
        return None
    most = dig(queue, "spec", "capability", GPU)
    weight = dig(queue, "spec", "deserved", GPU) or dig(queue, "spec", "weight", default=1)
    return QueueLimits(f"Queue {tenant}: capability", most and amount(most), amount(weight))
