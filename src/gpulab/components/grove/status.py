"""Reading Grove, which turns a PodCliqueSet into PodGangs and leaves their pods to a scheduler."""

from collections import Counter
from collections.abc import Sequence

from gpulab.documents import Obj
from gpulab.kube.objects import POD, Kind, labels, name, namespace
from gpulab.observe import placement, resource_quota
from gpulab.observe.explanation import Explanation
from gpulab.observe.kinds import WorkloadKind
from gpulab.observe.reasons import Reason
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.types import Gang, Refusal, Verdict

POD_CLIQUE_SET = Kind("grove.io/v1alpha1", "PodCliqueSet")
SCALING_GROUP = Kind("grove.io/v1alpha1", "PodCliqueScalingGroup")
POD_CLIQUE = Kind("grove.io/v1alpha1", "PodClique")
POD_GANG = Kind("scheduler.grove.io/v1alpha1", "PodGang")

_GANG_LABEL = "grove.io/podgang"
_BASE_GANG_LABEL = "grove.io/base-podgang"
_GATE = {"name": "grove.io/podgang-pending-creation"}


def _pod_gangs(clique_set: Obj, pods: Sequence[Obj], snapshot: Snapshot) -> list[Gang]:
    """Each PodGang of a set, and one more gang for the cliques that Grove has yet to make.

    Sizes come from the cliques, since a PodGang lists only the pods that exist already.
    """
    cliques = _cliques(clique_set, snapshot)
    sizes: Counter[str] = Counter()
    for clique in cliques:
        sizes[_gang_name(clique)] += clique["spec"]["replicas"]
    members: dict[str, list[Obj]] = {gang_name: [] for gang_name in sizes}
    for pod in pods:
        members.setdefault(_gang_name(pod), []).append(pod)
    gangs = [Gang(clique_set, key, members[key], sizes[key]) for key in sorted(members)]
    if (missing := _cliques_wanted(clique_set, snapshot) - len(cliques)) > 0:
        gangs.append(Gang(clique_set, name(clique_set), [], missing))
    return gangs


def _gang_name(clique_or_pod: Obj) -> str:
    return labels(clique_or_pod).get(_GANG_LABEL, name(clique_or_pod))


def _cliques(clique_set: Obj, snapshot: Snapshot) -> list[Obj]:
    parents = (clique_set, *snapshot.owned_by(clique_set, SCALING_GROUP))
    return [clique for parent in parents for clique in snapshot.owned_by(parent, POD_CLIQUE)]


def _cliques_wanted(clique_set: Obj, snapshot: Snapshot) -> int:
    template, replicas = clique_set["spec"]["template"], clique_set["spec"].get("replicas", 0)
    configured = template.get("podCliqueScalingGroups", [])
    # A scaling group that exists may have been scaled away from its template.
    groups = [group["spec"] for group in snapshot.owned_by(clique_set, SCALING_GROUP)]
    if len(groups) < replicas * len(configured):
        groups = configured * replicas
    alone = len(template["cliques"]) - sum(len(group["cliqueNames"]) for group in configured)
    grouped = sum(group["replicas"] * len(group["cliqueNames"]) for group in groups)
    return int(replicas * alone + grouped)


def verdict(gang: Gang, snapshot: Snapshot) -> Verdict | None:
    """Grove gates a gang's pods until all exist and, in a scaled PodGang, until its base is placed.

    A PodGang's own phase says nothing: it stays Pending while the pods run.
    """
    if Kind.of(gang.root) != POD_CLIQUE_SET:
        return None
    gated = any(_GATE in pod["spec"].get("schedulingGates", []) for pod in gang.pods)
    if gang.pods and not gated:
        return None
    record = snapshot.get(POD_GANG, gang.name, namespace(gang.root))
    return Verdict(record, refusal=_refusal(gang, snapshot), withheld=True)


def _refusal(gang: Gang, snapshot: Snapshot) -> Refusal | None:
    by_gang = snapshot.derive(_cliques_by_gang)
    for clique in by_gang.get((namespace(gang.root), gang.name), []):
        if message := _over_quota(clique, snapshot):
            return resource_quota.refusal(message, gang, gang.size - len(gang.pods), snapshot)
        base = labels(clique).get(_BASE_GANG_LABEL, "")
        if any(_stuck(other, snapshot) for other in by_gang.get((namespace(clique), base), [])):
            message = f"its pods are gated until the base PodGang {base} is scheduled"
            why = Explanation(Reason.BEHIND_BASE_GANG, f"see why {base} waits")
            return Refusal("grove", why, message, inferred=True)
    return None


def _cliques_by_gang(snapshot: Snapshot) -> dict[tuple[str | None, str], list[Obj]]:
    index: dict[tuple[str | None, str], list[Obj]] = {}
    for clique in snapshot.all(POD_CLIQUE):
        index.setdefault((namespace(clique), _gang_name(clique)), []).append(clique)
    return index


def _over_quota(clique: Obj, snapshot: Snapshot) -> str | None:
    """What a ResourceQuota said of a pod that the clique still lacks."""
    if len(snapshot.owned_by(clique, POD)) >= clique["spec"]["replicas"]:
        return None
    events = snapshot.events(clique)
    failures = [event for event in events if event.get("reason") == "PodCreateFailed"]
    message: str = failures[-1]["message"] if failures else ""
    return message if "exceeded quota" in message else None


def _stuck(clique: Obj, snapshot: Snapshot) -> bool:
    """A refusal keeps this clique, and so its PodGang, from being scheduled."""
    refused = sum(map(placement.was_refused, snapshot.owned_by(clique, POD)))
    below_minimum = clique["spec"]["replicas"] - refused < clique["spec"]["minAvailable"]
    return below_minimum or _over_quota(clique, snapshot) is not None


WORKLOAD_KIND = WorkloadKind(
    POD_CLIQUE_SET, _pod_gangs, completes=False, parts=(SCALING_GROUP, POD_CLIQUE)
)
