"""The queues and jobs that replays and audits give Kueue.

A replay submits Workloads, which get their pods once they are admitted.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import count

from gpulab.components.idle import WatchedCluster
from gpulab.components.jobs import NAMESPACE, WHOLE_LAB, JobDemand, Submitter
from gpulab.components.kube_scheduler import KubeSchedulerBarrier
from gpulab.components.kueue import admissions
from gpulab.components.kueue.api import (
    CLUSTER_QUEUE,
    LOCAL_QUEUE,
    QUEUE_LABEL,
    RESOURCE_FLAVOR,
    TOPOLOGY,
    WORKLOAD,
)
from gpulab.components.kueue.idle import KueueBarrier
from gpulab.components.tenancy import QueueLimits, manifest, pod_spec
from gpulab.documents import Obj, dig
from gpulab.hardware.gpus import amount
from gpulab.hardware.shape import FAKE_GPUS, GPU, LEVELS
from gpulab.kube import objects
from gpulab.kube.concurrency import concurrently
from gpulab.kube.objects import JOB, Ref, is_true, name, new
from gpulab.observe import placement
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.types import Gang
from gpulab.support import timeouts

_NAME_LABEL = "kubernetes.io/metadata.name"
#: How long an arrival is given to be admitted, before sentinels find out whether it will be.
_ADMISSION = 0.25
_NOT_NAMED = {"key": _NAME_LABEL, "operator": "NotIn"}
_CONFIGURATION = {
    # The pods are made after their admission, so Kueue is to leave them alone.
    "managedJobsNamespaceSelector": {
        "matchExpressions": [_NOT_NAMED | {"values": ["kube-system", "kueue-system", NAMESPACE]}]
    },
    "waitForPodsReady": {"timeout": "8760h", "blockAdmission": False},
    "clientConnection": {"qps": 1000, "burst": 2000},
}
REPLAY_VALUES: Obj = {
    "controllerManager": {"manager": {"logLevel": 1}},
    "managerConfig": {"controllerManagerConfigYaml": _CONFIGURATION},
}

_AUDIT_FLAVOR = "gpulab-audit"
_FAIR_SHARING = {"fairSharing": {"preemptionStrategies": ["LessThanOrEqualToFinalShare"]}}
FAIR_SHARING_VALUES = {"managerConfig": {"controllerManagerConfigYaml": _FAIR_SHARING}}


class KueueSubmitter(Submitter):
    def __init__(self, cluster: WatchedCluster) -> None:
        super().__init__(cluster)
        self._barrier = KueueBarrier(cluster, NAMESPACE)
        self._placing = KubeSchedulerBarrier(cluster, NAMESPACE)
        self._workloads: dict[str, Ref] = {}
        self._admissions = count(1)
        self._waiting = False
        #: Quota was freed, so Kueue will try refused Workloads again; and there were such.
        self._retry_due = self._retry_matters = False

    def prepare(self, demands: Sequence[JobDemand]) -> None:
        queues = {name(queue): queue["spec"] for queue in self.kube.items(CLUSTER_QUEUE)}
        used = {demand.queue: queues[demand.queue] for demand in demands}
        self._namespaces = {
            queue: self._ensure_local_queue(queue, spec, f"{NAMESPACE}-{number}")
            for number, (queue, spec) in enumerate(used.items(), 1)
        }
        self._flavors = {
            name(flavor): flavor.get("spec", {}) for flavor in self.kube.items(RESOURCE_FLAVOR)
        }
        policies = {str(p) for spec in used.values() for p in spec.get("preemption", {}).values()}
        self._preempts = bool(policies & {"Any", "LowerPriority", "LowerOrNewerEqualPriority"})
        # Kueue has no tie-break between two queues' heads, nor for which of two jobs is newer.
        borrowers = sum("cohortName" in spec for spec in used.values())
        self._precreated = admissions.PrecreatedWorkloads(
            self.kube,
            Counter(self._namespaces[demand.queue] for demand in demands),
            distinct_seconds=borrowers > 1 or "LowerOrNewerEqualPriority" in policies,
        )
        self._barrier.sync()

    def _ensure_local_queue(self, queue: str, spec: Obj, namespace: str) -> str:
        """Make a namespace that a ClusterQueue takes, and a LocalQueue of its name in there."""
        selector = spec.get("namespaceSelector") or {}
        wanted = dict(selector.get("matchLabels", {}))
        for rule in selector.get("matchExpressions", ()):
            if rule["operator"] in ("In", "Exists"):
                wanted.setdefault(rule["key"], (rule.get("values") or ["true"])[0])
        ref = Ref(objects.NAMESPACE, wanted.pop(_NAME_LABEL, namespace))
        if self.kube.get(ref) is None:
            self.kube.create(new(ref))
        self.kube.patch(ref, {"metadata": {"labels": wanted}})
        self.kube.apply(
            new(Ref(LOCAL_QUEUE, _local_queue_name(queue), ref.name), spec={"clusterQueue": queue})
        )
        return ref.name

    def submit(self, demand: JobDemand) -> None:
        ref = self._workloads[demand.name] = self._precreated.take(self._namespaces[demand.queue])
        self._jobs[demand.name] = demand
        pods = {"name": "main", "count": demand.pods, "template": {"spec": demand.pod}}
        spec = {
            "queueName": _local_queue_name(demand.queue),
            "priority": demand.priority,
            "podSets": [pods],
        }
        self.cluster.note_write(self.kube.patch(ref, {"spec": spec}))

    def end(self, names: Sequence[str]) -> None:
        if self._waiting and self._retry_due and len(names) > 1:
            self._barrier.sync()  # or an earlier end's retry could fall between two of these
        concurrently(self._delete_pods, names)
        concurrently(self.kube.delete, [self._workloads.pop(job) for job in names])
        for job in names:
            del self._jobs[job]
        self._retry_due, self._retry_matters = True, self._waiting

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
        while self._await_admissions():
            self._stop_evicted()
        self._start_admitted()
        return self._await_placements()

    def _await_admissions(self) -> bool:
        """Wait until Kueue admits no more. Returns True if it evicts one first."""
        while waiting := self._unadmitted():
            retries = self._retry_matters
            # While a Workload waits for its victims to go, no sentinel behind it gets a turn.
            with self.cluster.interrupted_when(lambda _: self._victims()):
                pending = self._barrier.sync(retries=retries)
                if retries:
                    self._retry_due = self._retry_matters = False
                if not pending and self._unadmitted() == waiting and not self._victims():
                    self._waiting = True
                    return False
            if self._victims():
                return True
        self._waiting = self._retry_matters = False
        return bool(self._victims())

    def _stop_evicted(self) -> None:
        for job in self._victims():
            self._delete_pods(job)
            again = self._note_eviction(job)
            self.cluster.note_write(
                admissions.release_quota(self.kube, self._workloads[job], requeue=again)
            )
        self._retry_due = self._retry_matters = True
        self.cluster.await_writes()

    def _requeue(self, names: Sequence[str]) -> None:
        for job in names:
            self.cluster.note_write(admissions.requeue(self.kube, self._workloads[job]))

    def _start_admitted(self) -> None:
        podless = (job for job in self._jobs.values() if job.name not in self._pods)
        for demand in sorted(podless, key=lambda demand: -demand.priority):
            workload = self._workload(demand.name)
            if not is_true(workload, "Admitted"):
                continue
            if self._preempts:
                admissions.set_admission_time(self.kube, Ref.of(workload), next(self._admissions))
            annotations = admissions.BY_TOPOLOGY if admissions.has_topology(workload) else {}
            specs = enumerate(admissions.pod_specs(workload, self._flavors))
            pods = [self._new_pod(demand, index, annotations, **spec) for index, spec in specs]
            self._create_pods(demand.name, pods)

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
        if not self._preempts:
            return []
        workloads = ((job, self._workload(job)) for job in self._jobs)
        return [
            job for job, w in workloads if is_true(w, "Evicted") and is_true(w, "QuotaReserved")
        ]


def _local_queue_name(queue: str) -> str:
    """A LocalQueue's name, apart from those in the user's files."""
    return f"replay-{queue}"[:253].rstrip("-.")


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
