"""The queues and jobs that replays and audits give Kueue.

A replay submits Workloads, which get their pods once they are admitted.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial

from gpulab.components.idle import WatchedCluster
from gpulab.components.jobs import (
    NAMESPACE,
    WHOLE_LAB,
    JobDemand,
    Submitter,
    batch_job,
    priority_class,
)
from gpulab.components.kube_scheduler import KubeSchedulerBarrier
from gpulab.components.kueue import admissions
from gpulab.components.kueue.api import (
    CLUSTER_QUEUE,
    LOCAL_QUEUE,
    PRIORITY_LABEL,
    QUEUE_LABEL,
    RESOURCE_FLAVOR,
    TOPOLOGY,
    WORKLOAD,
    WORKLOAD_PRIORITY_CLASS,
)
from gpulab.components.kueue.idle import KueueBarrier
from gpulab.components.kueue.timers import KueueTimers
from gpulab.components.replay_clock import ReplayClock
from gpulab.components.tenancy import QueueLimits, manifest, pod_spec
from gpulab.documents import Obj, dig
from gpulab.hardware.gpus import amount
from gpulab.hardware.shape import FAKE_GPUS, GPU, LEVELS
from gpulab.kube import objects
from gpulab.kube.concurrency import concurrently
from gpulab.kube.objects import JOB, Ref, condition, is_true, name, new
from gpulab.kube.times import moment
from gpulab.observe import placement
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.types import Gang
from gpulab.support import timeouts

_NAME_LABEL = "kubernetes.io/metadata.name"
#: How long an arrival is given to be admitted, before sentinels find out whether it will be.
_ADMISSION = 0.1
_PREEMPTING = ("Any", "LowerPriority", "LowerOrNewerEqualPriority")
_NOT_NAMED = {"key": _NAME_LABEL, "operator": "NotIn"}
_CONFIGURATION = {
    # The pods are made after their admission, so Kueue is to leave them alone.
    "managedJobsNamespaceSelector": {
        "matchExpressions": [_NOT_NAMED | {"values": ["kube-system", "kueue-system", NAMESPACE]}]
    },
    "clientConnection": {"qps": 1000, "burst": 2000},
}

_AUDIT_FLAVOR = "gpulab-audit"
_FAIR_SHARING = {"fairSharing": {"preemptionStrategies": ["LessThanOrEqualToFinalShare"]}}
FAIR_SHARING_VALUES = {"managerConfig": {"controllerManagerConfigYaml": _FAIR_SHARING}}


def replay_values(_version: str) -> Obj:
    return {
        "controllerManager": {"manager": {"logLevel": 1}},
        "managerConfig": {"controllerManagerConfigYaml": _CONFIGURATION},
    }


class KueueSubmitter(Submitter):
    def __init__(self, cluster: WatchedCluster, clock: ReplayClock, configuration: Obj) -> None:
        super().__init__(cluster, clock)
        self._barrier = KueueBarrier(cluster, NAMESPACE, clock)
        self._placing = KubeSchedulerBarrier(cluster, NAMESPACE)
        self._timers = KueueTimers(cluster, clock, configuration)
        self._workloads: dict[str, Ref] = {}
        #: The jobs whose Workloads say that their pods run.
        self._ready: set[str] = set()
        self._last_arrival = self._last_admission = 0.0
        self._waiting = False
        #: Quota was freed, so Kueue will try refused Workloads again; and there were such.
        self._retry_due = self._retry_matters = False

    def prepare(self, demands: Sequence[JobDemand]) -> None:
        queues = {name(queue): queue["spec"] for queue in self.kube.items(CLUSTER_QUEUE)}
        local = {name(queue): queue for queue in self.kube.items(LOCAL_QUEUE)}
        #: The LocalQueue for each queue that the trace names.
        self._local_queues = {
            queue: self._ensure_local_queue(queue, queues[queue], f"{NAMESPACE}-{number}")
            if queue in queues
            else Ref.of(local[queue])
            for number, queue in enumerate(dict.fromkeys(each.queue for each in demands), 1)
        }
        self._flavors = {
            name(flavor): flavor.get("spec", {}) for flavor in self.kube.items(RESOURCE_FLAVOR)
        }
        policies = (p for spec in queues.values() for p in spec.get("preemption", {}).values())
        self._preempts = any(policy in _PREEMPTING for policy in policies)
        self._barrier.sync()

    def _ensure_local_queue(self, queue: str, spec: Obj, namespace: str) -> Ref:
        """Make a namespace that a ClusterQueue takes, and a LocalQueue of its name in there."""
        ref, wanted = _selected_namespace(spec, namespace)
        if self.kube.get(ref) is None:
            self.kube.create(new(ref))
        self.kube.patch(ref, {"metadata": {"labels": wanted}})
        local = Ref(LOCAL_QUEUE, f"replay-{queue}"[:253].rstrip("-."), ref.name)
        self.kube.apply(new(local, spec={"clusterQueue": queue}))
        return local

    def submit(self, demand: JobDemand) -> None:
        # Kueue orders Workloads by the second of their creation, and then by their random UIDs.
        if self.clock.is_to_scale or self._waiting or self._preempts:
            self.clock.pass_second_of(self._last_arrival)
        local, self._jobs[demand.name] = self._local_queues[demand.queue], demand
        ref = self._workloads[demand.name] = Ref(WORKLOAD, demand.name, local.namespace)
        pods = {"name": "main", "count": demand.pods, "template": {"spec": demand.pod}}
        spec = {"queueName": local.name, "priority": demand.priority, "podSets": [pods]}
        self.cluster.note_write(self.kube.create(new(ref, spec=spec)))
        self._last_arrival = self.clock.now()

    def catch_up(self) -> None:
        if self._timers.await_due(self._workloads):
            self._retry_due = self._retry_matters = self._waiting = True

    def end(self, names: Sequence[str]) -> None:
        if self._waiting and self._retry_due and len(names) > 1:
            self._barrier.sync()  # or an earlier end's retry could fall between two of these
        concurrently(self._delete_pods, names)
        concurrently(self.kube.delete, [self._workloads.pop(job) for job in names])
        for job in names:
            del self._jobs[job]
            self._ready.discard(job)
            self._timers.forget(job)
        self._retry_due, self._retry_matters = True, self._waiting

    def clear(self) -> None:
        """Until its next retry, Kueue sets aside any Workload that is like one it has refused."""
        super().clear()
        self._barrier.sync()
        self._retry_due = self._retry_matters = False

    def gang(self, name: str) -> Gang:
        """Kueue's observer finds a Workload by the name that a pod gives."""
        demand, ref = self._jobs[name], self._workloads[name]
        pods = self._current_pods(name)
        if not pods:
            unmade = self._new_pod(demand, 0, {})
            created = self._workload(name)["metadata"]["creationTimestamp"]
            unmade["metadata"] |= {
                "uid": name,
                "namespace": ref.namespace,
                "creationTimestamp": created,
            }
            unmade["metadata"]["annotations"]["kueue.x-k8s.io/prebuilt-workload-name"] = ref.name
            pods = [unmade] * demand.pods
        return Gang(pods[0], name, pods, demand.pods)

    def _await_idle(self) -> set[str]:
        self.cluster.await_writes()
        if not self._waiting:
            self.cluster.wait_for("an admission", lambda _: not self._unadmitted(), _ADMISSION)
        while True:
            is_idle = self._await_admissions()
            if victims := self._victims():
                self._stop(victims)
                continue
            self._start_admitted()
            running = self._await_placements()
            self._report_ready(running)
            if is_idle or self._is_blocked():
                self._timers.set(self._pods.keys() - self._ready)
                return running

    def _await_admissions(self) -> bool:
        """Wait until Kueue admits no more. False if it first needs a Workload stopped or ready."""

        def is_held_up(_: object = None) -> bool:
            return bool(self._victims()) or self._is_blocked()

        while waiting := self._unadmitted():
            retries, self._waiting = self._retry_matters, True
            if is_held_up():  # until then, no sentinel behind that Workload gets a turn
                return False
            with self.cluster.interrupted_when(is_held_up):
                pending = self._barrier.sync(retries=retries)
                if retries:
                    self._retry_due = self._retry_matters = False
                if not pending and self._unadmitted() == waiting and not is_held_up():
                    return True
        self._waiting = self._retry_matters = False
        return True

    def _is_blocked(self) -> bool:
        """With `blockAdmission`, Kueue admits nothing while one admitted Workload is not ready."""
        unready = (job for job in self._jobs if job not in self._ready)
        return self._timers.blocks_admission and any(
            is_true(self._workload(job), "Admitted") for job in unready
        )

    def _stop(self, victims: Sequence[str]) -> None:
        for job in victims:
            self._delete_pods(job)
            self._ready.discard(job)
            again, workload = self._note_eviction(job), self._workload(job)
            released = admissions.release_quota(
                self.kube, workload, self.clock.now(), requeue=again
            )
            self._timers.note_eviction(job, self.cluster.note_write(released))
        self._retry_due = self._retry_matters = True
        self.cluster.await_writes()

    def _requeue(self, names: Sequence[str]) -> None:
        for job in names:
            again = admissions.requeue(self.kube, self._workload(job), self.clock.now())
            self.cluster.note_write(again)

    def _start_admitted(self) -> None:
        for demand in self._by_priority(self._jobs.keys() - self._pods.keys()):
            workload = self._workload(demand.name)
            if not is_true(workload, "Admitted"):
                continue
            annotations = admissions.BY_TOPOLOGY if admissions.has_topology(workload) else {}
            specs = enumerate(admissions.pod_specs(workload, self._flavors))
            pods = [self._new_pod(demand, index, annotations, **spec) for index, spec in specs]
            self._create_pods(demand.name, pods)

    def _report_ready(self, running: set[str]) -> None:
        """Kueue evicts the latest admission first, and of one second's, any. So that two replays
        agree, those that it admitted together get a second each, in the order of its queues."""
        # With a fixed clock, a timeout would come by the real time, and so at random.
        ready = running if self.clock.is_to_scale else self._pods.keys()
        for demand in self._by_priority(ready - self._ready):
            workload, second = self._workload(demand.name), None
            if self._preempts:
                stated = condition(workload, "QuotaReserved")["lastTransitionTime"]
                second = max(moment(stated), self._last_admission + 1)
                self._last_admission = second
            now = self.clock.now()
            self.cluster.note_write(admissions.report_ready(self.kube, workload, now, second))
            self._ready.add(demand.name)
        self.cluster.await_writes()
        if self._preempts:
            self.clock.pass_second_of(self._last_admission)

    def _by_priority(self, names: Iterable[str]) -> list[JobDemand]:
        return sorted(map(self._jobs.__getitem__, names), key=lambda j: (-j.priority, j.name))

    def _await_placements(self) -> set[str]:
        """Without a topology, Kueue may admit what kube-scheduler finds no room for."""

        def unbound() -> dict[str, list[Obj]]:
            pods = {job: self._current_pods(job) for job in self._pods}
            found = {job: [p for p in pods[job] if "nodeName" not in p["spec"]] for job in pods}
            return {job: waiting for job, waiting in found.items() if waiting}

        def decided(_: Snapshot) -> bool:
            return all(placement.was_refused(pod) for pods in unbound().values() for pod in pods)

        def moved(before: object, _: Snapshot) -> bool:
            return unbound() != before

        self.cluster.await_writes()
        while True:
            self.cluster.wait_for("kube-scheduler has not tried a pod", decided)
            before = unbound()
            if before and (pending := self._placing.sync()):
                self.cluster.wait_for(pending, partial(moved, before), timeouts.POLL)
            elif unbound() == before:
                return self._pods.keys() - before

    def _workload(self, job: str) -> Obj:
        ref = self._workloads[job]
        return self.cluster.snapshot().get(WORKLOAD, ref.name, ref.namespace) or {}

    def _unadmitted(self) -> list[str]:
        podless = (job for job in self._jobs if job not in self._pods)
        return [job for job in podless if not is_true(self._workload(job), "Admitted")]

    def _victims(self) -> list[str]:
        exposed = self._jobs if self._preempts else self._pods.keys() - self._ready
        workloads = ((job, self._workload(job)) for job in exposed)
        return [
            job for job, w in workloads if is_true(w, "Evicted") and is_true(w, "QuotaReserved")
        ]


def _selected_namespace(queue_spec: Obj, free_name: str) -> tuple[Ref, dict[str, str]]:
    """A namespace that a ClusterQueue takes, and the labels that it needs for that."""
    selector = queue_spec.get("namespaceSelector") or {}
    wanted = dict(selector.get("matchLabels", {}))
    for rule in selector.get("matchExpressions", ()):
        if rule["operator"] in ("In", "Exists"):
            wanted.setdefault(rule["key"], (rule.get("values") or ["true"])[0])
    return Ref(objects.NAMESPACE, wanted.pop(_NAME_LABEL, free_name)), wanted


def job_manifests(demand: JobDemand, queues: Snapshot) -> list[Obj]:
    spec = dig(queues.get(CLUSTER_QUEUE, demand.queue), "spec")
    space, wanted = _selected_namespace(spec, demand.name)
    local, priority = (
        Ref(LOCAL_QUEUE, demand.name, space.name),
        priority_class(WORKLOAD_PRIORITY_CLASS, demand),
    )
    job = batch_job(demand, labels={QUEUE_LABEL: local.name, PRIORITY_LABEL: name(priority)})
    job["metadata"]["namespace"] = space.name
    return [new(space, wanted), new(local, spec={"clusterQueue": demand.queue}), priority, job]


def whole_lab_queue(resources: Mapping[str, object]) -> list[Obj]:
    """With a topology, Kueue admits a job only if the nodes have room, as the others do."""
    levels = {"levels": [{"nodeLabel": LEVELS["node"]}]}
    flavor = {"nodeLabels": {FAKE_GPUS: "true"}, "topologyName": WHOLE_LAB}
    quotas = [{"name": resource, "nominalQuota": n} for resource, n in resources.items()]
    flavors = [{"name": WHOLE_LAB, "resources": quotas}]
    groups = [{"coveredResources": list(resources), "flavors": flavors}]
    return [
        manifest(TOPOLOGY, WHOLE_LAB, levels),
        manifest(RESOURCE_FLAVOR, WHOLE_LAB, flavor),
        manifest(CLUSTER_QUEUE, WHOLE_LAB, {"namespaceSelector": {}, "resourceGroups": groups}),
    ]


def _queues(specs: Mapping[str, tuple[int, Obj]]) -> list[Obj]:
    manifests = [manifest(RESOURCE_FLAVOR, _AUDIT_FLAVOR, {})]
    for queue, (quota, more) in specs.items():
        flavors = [{"name": _AUDIT_FLAVOR, "resources": [{"name": GPU, "nominalQuota": quota}]}]
        groups = [{"coveredResources": [GPU], "flavors": flavors}]
        spec = {"namespaceSelector": {}, "resourceGroups": groups, **more}
        manifests.append(manifest(CLUSTER_QUEUE, queue, spec))
        manifests.append(manifest(LOCAL_QUEUE, queue, {"clusterQueue": queue}))
    return manifests


def capped_queues(tenants: list[str], gpus: int) -> list[Obj]:
    return _queues({tenant: (gpus, {}) for tenant in tenants})


def weighted_queues(weights: Mapping[str, int], gpus: int) -> list[Obj]:
    shared = {"cohortName": _AUDIT_FLAVOR, "preemption": {"reclaimWithinCohort": "Any"}}
    tenants = {name: (0, shared | {"fairSharing": {"weight": w}}) for name, w in weights.items()}
    return _queues({"audit-pool": (gpus, shared), **tenants})


def audit_job(name: str, queue: str, gpus: int) -> Obj:
    spec = {"template": {"spec": pod_spec(gpus)}}
    return manifest(JOB, name, spec, labels={QUEUE_LABEL: queue})


def queue_limits(cluster: Snapshot, tenant: str, namespace: str) -> QueueLimits | None:
    name = dig(cluster.get(LOCAL_QUEUE, tenant, namespace), "spec", "clusterQueue")
    if (queue := cluster.get(CLUSTER_QUEUE, name)) is None:
        return None
    spec = queue["spec"]
    flavors = (flavor for group in spec.get("resourceGroups", []) for flavor in group["flavors"])
    quotas = [row for flavor in flavors for row in flavor["resources"] if row["name"] == GPU]
    borrowed = [quota.get("borrowingLimit") if "cohortName" in spec else 0 for quota in quotas]
    amounts = [*(quota["nominalQuota"] for quota in quotas), *borrowed]
    ceiling = None if None in amounts else sum(map(amount, amounts))
    fields = "nominalQuota + borrowingLimit" if "cohortName" in spec else "nominalQuota"
    where = f"ClusterQueue {name}: {fields}"
    return QueueLimits(where, ceiling, amount(dig(spec, "fairSharing", "weight", default=1)))
