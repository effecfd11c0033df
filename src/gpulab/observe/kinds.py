"""The kinds of workload: which pods belong to each, and how many it wants."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from gpulab.kube.objects import (
    DEPLOYMENT,
    JOB,
    POD,
    REPLICA_SET,
    STATEFUL_SET,
    Kind,
    annotations_of,
    ended,
    is_true,
    labels,
    name,
    namespace,
    owners,
    uid,
)
from gpulab.model.documents import Obj, dig
from gpulab.observe import grove
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.terms import Gang

APP_WRAPPER = Kind("workload.codeflare.dev/v1beta2", "AppWrapper")
JOB_SET = Kind("jobset.x-k8s.io/v1alpha2", "JobSet")
KAI_POD_GROUP = Kind("scheduling.run.ai/v2alpha2", "PodGroup")
LWS = Kind("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet")
RAY_CLUSTER = Kind("ray.io/v1", "RayCluster")
RAY_JOB = Kind("ray.io/v1", "RayJob")
TRAIN_JOB = Kind("trainer.kubeflow.org/v1alpha1", "TrainJob")
VOLCANO_JOB = Kind("batch.volcano.sh/v1alpha1", "Job")
VOLCANO_POD_GROUP = Kind("scheduling.volcano.sh/v1beta1", "PodGroup")

#: The annotation by which a pod names its PodGroup.
GROUP_KEYS = {KAI_POD_GROUP: "pod-group-name", VOLCANO_POD_GROUP: "scheduling.k8s.io/group-name"}

Gangs = Callable[[Obj, Sequence[Obj], Snapshot], list[Gang]]


@dataclass(frozen=True)
class WorkloadKind:
    kind: Kind
    #: The gangs that one such object and its pods make up.
    gangs: Gangs
    #: It ends when its pods succeed, as a job does and a service does not.
    completes: bool = True


def _whole(size: Callable[[Obj], int], *endings: str) -> Gangs:
    """One gang, finished once it has one of these conditions or states."""

    def gangs(root: Obj, pods: Sequence[Obj], _: Snapshot) -> list[Gang]:
        status = root.get("status", {})
        states = (
            status.get("phase"),
            status.get("jobDeploymentStatus"),
            dig(status, "state", "phase"),
        )
        finished = any(ending in states or is_true(root, ending) for ending in endings)
        return [Gang(root, name(root), pods, size(root), finished)]

    return gangs


def _job_size(job: Obj) -> int:
    size: int = job["spec"].get("parallelism", 1)
    if (completions := job["spec"].get("completions")) is not None:
        size = min(size, completions - dig(job, "status", "succeeded", default=0))
    return size


def _job_set_size(job_set: Obj) -> int:
    jobs = job_set["spec"]["replicatedJobs"]
    return sum(each.get("replicas", 1) * _job_size(each["template"]) for each in jobs)


def _train_job_size(job: Obj) -> int:
    return int(dig(job, "spec", "trainer", "numNodes", default=1))


def _app_wrapper_size(wrapper: Obj) -> int:
    parts = dig(wrapper, "status", "componentStatus", default=[])
    return sum(each.get("replicas", 1) for part in parts for each in part["podSets"]) or 1


def _ray_cluster_size(cluster: Obj) -> int:
    spec = cluster["spec"].get("rayClusterSpec", cluster["spec"])
    groups = spec.get("workerGroupSpecs", [])
    return 1 + sum(each.get("replicas", 0) * each.get("numOfHosts", 1) for each in groups)


def _volcano_job_size(job: Obj) -> int:
    wanted = sum(task.get("replicas", 0) for task in job["spec"]["tasks"])
    return int(wanted - dig(job, "status", "succeeded", default=0))


def _lws_groups(lws: Obj, pods: Sequence[Obj], _: Snapshot) -> list[Gang]:
    groups: dict[str, list[Obj]] = {str(n): [] for n in range(lws["spec"].get("replicas", 1))}
    for pod in pods:
        index = labels(pod).get("leaderworkerset.sigs.k8s.io/group-index", "0")
        groups.setdefault(index, []).append(pod)
    size = lws["spec"]["leaderWorkerTemplate"].get("size", 1)
    return [Gang(lws, f"{name(lws)}-{index}", members, size) for index, members in groups.items()]


def _replicas(root: Obj, pods: Sequence[Obj], _: Snapshot) -> list[Gang]:
    """Each replica stands alone, those that have no pod yet included."""
    gangs = [Gang(root, name(pod), [pod], 1) for pod in pods if not ended(pod)]
    missing = range(len(gangs), root["spec"].get("replicas", 1))
    return gangs + [Gang(root, f"{name(root)}-{n + 1}", [], 1) for n in missing]


def _pod_group(group: Obj, pods: Sequence[Obj], _: Snapshot) -> list[Gang]:
    left = sum(not ended(pod) for pod in pods)
    size = max(left, group["spec"].get("minMember", 1) - (len(pods) - left))
    return [Gang(group, name(group), pods, size, finished=bool(pods) and not left)]


def _bare(pod: Obj, _pods: Sequence[Obj], _: Snapshot) -> list[Gang]:
    return [Gang(pod, name(pod), [pod], 1, ended(pod))]


#: Owners before what they may own.
KINDS = (
    WorkloadKind(APP_WRAPPER, _whole(_app_wrapper_size, "Succeeded", "Failed")),
    WorkloadKind(TRAIN_JOB, _whole(_train_job_size, "Complete", "Failed")),
    WorkloadKind(JOB_SET, _whole(_job_set_size, "Completed", "Failed")),
    WorkloadKind(RAY_JOB, _whole(_ray_cluster_size, "Complete", "Failed"), completes=False),
    WorkloadKind(RAY_CLUSTER, _whole(_ray_cluster_size), completes=False),
    WorkloadKind(LWS, _lws_groups, completes=False),
    WorkloadKind(grove.POD_CLIQUE_SET, grove.pod_gangs, completes=False),
    WorkloadKind(VOLCANO_JOB, _whole(_volcano_job_size, "Completed", "Failed", "Terminated")),
    WorkloadKind(JOB, _whole(_job_size, "Complete", "Failed")),
    WorkloadKind(DEPLOYMENT, _replicas, completes=False),
    WorkloadKind(STATEFUL_SET, _replicas, completes=False),
    WorkloadKind(POD, _bare),
    *(WorkloadKind(kind, _pod_group) for kind in GROUP_KEYS),
)
BY_KIND = {row.kind: row for row in KINDS}
#: The workload kinds, and what stands between them and their pods.
FAMILY = (*BY_KIND, REPLICA_SET, grove.SCALING_GROUP, grove.POD_CLIQUE)


def gangs(snapshot: Snapshot) -> Iterator[Gang]:
    """Every gang in the cluster. A pod is in that of its outermost owner, or else its PodGroup."""
    known = {uid(obj): obj for kind in FAMILY for obj in snapshot.all(kind)}
    members: dict[str, list[Obj]] = {}
    for pod in snapshot.all(POD):
        root = _outermost(pod, known)
        members.setdefault(uid(_group(pod, snapshot) if root is pod else root), []).append(pod)
    for row in KINDS:
        for root in snapshot.all(row.kind):
            if uid(root) in members or (row.kind != POD and not _is_made_by_another(root)):
                yield from row.gangs(root, members.get(uid(root), []), snapshot)


def _outermost(pod: Obj, known: dict[str, Obj]) -> Obj:
    chain = [pod]
    while found := [known[o["uid"]] for o in owners(chain[-1]) if o["uid"] in known]:
        if any(found[0] is link for link in chain):
            break
        chain.append(found[0])
    return next(link for link in reversed(chain) if Kind.of(link) in BY_KIND)


def _group(pod: Obj, snapshot: Snapshot) -> Obj:
    for kind, key in GROUP_KEYS.items():
        group = snapshot.get(kind, annotations_of(pod).get(key), namespace(pod))
        if group and not owners(group):
            return group
    return pod


def _is_made_by_another(root: Obj) -> bool:
    made_for_pods = Kind.of(root) in GROUP_KEYS
    return any(made_for_pods or Kind.of(owner) in BY_KIND for owner in owners(root))


def pod_groups(gang: Gang, snapshot: Snapshot, kind: Kind) -> list[Obj]:
    """The PodGroups of one scheduler that speak for a gang: named by its pods, or else its own."""
    if Kind.of(gang.root) == kind:
        return [gang.root]
    names = (annotations_of(pod).get(GROUP_KEYS[kind]) for pod in gang.pods if not ended(pod))
    named = (snapshot.get(kind, each, namespace(gang.root)) for each in dict.fromkeys(names))
    return list(filter(None, named)) or snapshot.owned_by(gang.root, kind)
