"""What gpulab submits to KAI: sentinels, and the queues and jobs of replays and audits."""

import time
from collections import deque
from collections.abc import Mapping

from gpulab.components.idle import SENTINEL, PodBarrier, WatchedCluster, sentinel_pod
from gpulab.components.jobs import NAMESPACE, WHOLE_LAB, JobDemand, batch_job, priority_class
from gpulab.components.kai.api import DEFAULTS, POD_GROUP, QUEUE, SHARD
from gpulab.components.pod_groups import GroupSubmitter
from gpulab.components.replay_clock import ReplayClock
from gpulab.components.tenancy import QueueLimits, manifest, pod_spec
from gpulab.documents import Obj, dig
from gpulab.kube.fields import PRIORITY_CLASS
from gpulab.kube.objects import DEPLOYMENT, JOB, POD, Kind, Ref, condition, name, namespace, new
from gpulab.kube.times import seconds
from gpulab.observe.snapshot import Snapshot
from gpulab.support.versions import at_least

GROUP_KEY = str(POD_GROUP.group_key)
_BIND_REQUEST = Kind("scheduling.run.ai/v1alpha2", "BindRequest")

#: The real seconds for which an ended job's empty PodGroup stays.
_LINGER = 1.0


def replay_values(version: str) -> Obj:
    shard: Obj = {"args": {"schedule-period": "20ms", "qps": "1000", "burst": "2000", "v": "1"}}
    if at_least(version, "v0.13.0"):
        # A replay leaves no gang partial. But KAI would mark one that is just ending, remove the
        # mark twice, and repeat the refused patch without end or pause.
        shard["actions"] = {"stalegangeviction": {"enabled": False}}
    return {"shardSpec": shard}


class KaiBarrier(PodBarrier):
    def _make_sentinels(self) -> Obj:
        # A pod over its queue's limit is refused at once, and always in the same words.
        none = {"quota": 0, "limit": 0, "overQuotaWeight": 0}
        limits = {"resources": dict.fromkeys(("gpu", "cpu", "memory"), none)}
        self._make(new(self._ref(QUEUE), spec=limits))
        group = self._ref(POD_GROUP.kind, f"{SENTINEL}-kai")
        self._make(new(group, spec={"minMember": 1, "queue": SENTINEL}))
        names = DEFAULTS | self.cluster.snapshot().settings.get("kai", {})
        member = {GROUP_KEY: group.name}
        return self._make(sentinel_pod(group, names["scheduler_name"], member, {"cpu": "1m"}))

    def _is_refusal(self, said: Obj) -> bool:
        # Until the sentinel's queue has reached KAI, earlier changes to queues may not have either.
        return super()._is_refusal(said) and "does not exist" not in said["message"]

    def _pending_decision(self) -> str | None:
        """A cycle ends only once its evictions and its BindRequests are written."""
        cluster = self.cluster.snapshot()
        for request in self.kube.items(_BIND_REQUEST, metadata_only=True):
            pod = cluster.get(POD, name(request), namespace(request))
            # A binding that has failed is tried again without end.
            failed = pod and condition(pod, "PodBound").get("status") == "False"
            if pod and not dig(pod, "spec", "nodeName") and not failed:
                return f"KAI is binding {namespace(pod)}/{name(pod)}"
        return None


class KaiSubmitter(GroupSubmitter):
    group_kind, group_key, scheduler_name = POD_GROUP.kind, GROUP_KEY, DEFAULTS["scheduler_name"]

    def __init__(self, cluster: WatchedCluster, clock: ReplayClock) -> None:
        super().__init__(cluster, clock, KaiBarrier(cluster, NAMESPACE))
        shards = [shard["spec"] for shard in self.kube.items(SHARD)]
        settings = [
            *(queue["spec"] for queue in self.kube.items(QUEUE)),
            *(dig(shard, "minRuntime", default={}) for shard in shards),
            *(dig(shard, "plugins", "minruntime", "arguments", default={}) for shard in shards),
        ]
        stated = (v for each in settings for key, v in each.items() if key.endswith("MinRuntime"))
        self._after_start = set(filter(None, map(seconds, stated)))
        self._ended = deque[tuple[float, str]]()

    def _delete_group(self, job: str) -> None:
        """KAI patches a PodGroup a moment after a cycle, and if it is gone, tries again without
        end or pause. A few of those starve the lab. An empty PodGroup changes no decision."""
        self._ended.append((time.monotonic() + _LINGER, job))

    def _delete_pods(self, name: str) -> None:
        """And their BindRequests, since a replay's lab collects no garbage."""
        pods = self._pods.get(name, ())
        super()._delete_pods(name)
        for pod in pods:
            self.kube.delete(Ref(_BIND_REQUEST, pod["metadata"]["name"], NAMESPACE))

    def catch_up(self) -> None:
        while self._ended and self._ended[0][0] < time.monotonic():
            super()._delete_group(self._ended.popleft()[1])


def job_manifests(demand: JobDemand, _: Snapshot) -> list[Obj]:
    priority = priority_class(PRIORITY_CLASS, demand)
    job = batch_job(demand, annotations={"kai.scheduler/batch-min-member": str(demand.pods)})
    own = {"schedulerName": DEFAULTS["scheduler_name"], "priorityClassName": name(priority)}
    job["spec"]["template"] = {
        "metadata": {"labels": {DEFAULTS["queue_label"]: demand.queue}},
        "spec": demand.pod | own,
    }
    return [priority, job]


def whole_lab_queue(_: Mapping[str, object]) -> list[Obj]:
    unbounded = {"quota": -1, "limit": -1, "overQuotaWeight": 1}
    resources = dict.fromkeys(("gpu", "cpu", "memory"), unbounded)
    return [manifest(QUEUE, WHOLE_LAB, {"resources": resources})]


def _queue(name: str, quota: int = 0, limit: int = -1, weight: int = 1) -> Obj:
    unbounded = {"quota": -1, "limit": -1, "overQuotaWeight": 1}
    gpu = {"quota": quota, "limit": limit, "overQuotaWeight": weight}
    return manifest(QUEUE, name, {"resources": {"gpu": gpu, "cpu": unbounded, "memory": unbounded}})


def capped_queues(tenants: list[str], gpus: int) -> list[Obj]:
    return [_queue(tenant, quota=gpus, limit=gpus) for tenant in tenants]


def weighted_queues(weights: Mapping[str, int], _gpus: int) -> list[Obj]:
    return [_queue(tenant, weight=weight) for tenant, weight in weights.items()]


def audit_job(name: str, queue: str, gpus: int) -> Obj:
    template = {
        "metadata": {"labels": {DEFAULTS["queue_label"]: queue}},
        "spec": pod_spec(gpus, schedulerName=DEFAULTS["scheduler_name"]),
    }
    return manifest(JOB, name, {"template": template})


def audit_job_without_backoff(name: str, queue: str, gpus: int) -> Obj:
    """A Job replaces an evicted pod after 10 s, then 20, then 40. This does so at once."""
    template = audit_job(name, queue, gpus)["spec"]["template"]
    template["metadata"]["labels"]["job"] = name
    template["spec"] |= {"restartPolicy": "Always", "priorityClassName": "train"}
    spec = {"selector": {"matchLabels": {"job": name}}, "template": template}
    return manifest(DEPLOYMENT, name, spec)


def queue_limits(cluster: Snapshot, tenant: str, _: str) -> QueueLimits | None:
    if (queue := cluster.get(QUEUE, tenant)) is None:
        return None
    gpu = dig(queue, "spec", "resources", "gpu", default={})
    limit, where = gpu.get("limit", 0), f"Queue {tenant}: resources.gpu.limit"
    return QueueLimits(where, None if limit < 0 else limit, gpu.get("overQuotaWeight", 0))
