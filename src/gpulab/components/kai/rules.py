"""The rules that `gpulab check` applies to KAI's queues."""

import re
from collections.abc import Iterator
from decimal import Decimal

from gpulab.components import rules
from gpulab.components.kai import quota
from gpulab.components.kai.api import DEFAULTS, POD_GROUP, QUEUE, SHARD, TOPOLOGY, VENDOR_NAMES
from gpulab.components.rules import (
    CheckedCluster,
    Fault,
    FieldPath,
    Promise,
    Rule,
    error,
    names_of,
    no_such,
    places_of,
    warning,
)
from gpulab.documents import Obj, dig
from gpulab.hardware.shape import GPU
from gpulab.kube.objects import Kind, annotations_of, name
from gpulab.observe.explanation import amount
from gpulab.observe.snapshot import Snapshot

#: KAI's chart makes these, unless it is told not to.
_CHART_QUEUES = frozenset(("default-parent-queue", "default-queue"))
_TOPOLOGY_KEY = "kai.scheduler/topology"
_GPU_SPEC = ("spec", "resources", "gpu")


def check(cluster: CheckedCluster) -> Iterator[Fault]:
    objects = cluster.objects
    yield from _missing_names(cluster)
    yield from rules.parent_cycles(
        objects.all(QUEUE), "parentQueue", _parent, "a job in it stops KAI for every queue"
    )
    for queue in objects.all(QUEUE):
        yield from _own_bounds(queue, objects)
        yield from _beyond_parent(queue, objects)
    under = objects.derive(quota.children)
    quotas = [
        promise
        for parent in sorted(under.keys() - names_of(QUEUE, objects))
        for queue in under[parent]
        for promise in _gpu_quotas(queue, objects)
    ]
    has = rules.capacity(rules.gpu_nodes(objects), objects).get(GPU, Decimal(0))
    yield from rules.beyond_nodes("the queues' quotas", quotas, GPU, has)
    for shard in objects.all(SHARD):
        if dig(shard, *(path := ("spec", "actions", "reclaim", "enabled"))) is False:
            message = (
                "no queue takes back the quota that it lent, so its jobs wait for others' to end"
            )
            yield warning(Rule.LENDS_WITHOUT_RECLAIM, shard, path, message, "enable reclaim")


def queues_every_job(space: Obj, _: CheckedCluster) -> bool:
    """Run:ai gives each pod of a project's namespace to its scheduler. KAI alone does not."""
    is_project = re.fullmatch(VENDOR_NAMES.queue_namespaces or "", name(space))
    return bool(is_project) and VENDOR_NAMES.takes_all_pods(annotations_of(space))


def promises(cluster: CheckedCluster) -> Iterator[Promise]:
    objects = cluster.objects
    for queue in objects.all(QUEUE):
        line = quota.lineage(name(queue), objects)
        limits = [n for each in line if (n := quota.bound_of(each, GPU, "limit")) >= 0]
        most = int(min(limits)) if limits else None
        if (
            name(queue) not in objects.derive(quota.children)
            and most != 0
            and not _parent(line[-1])
        ):
            takes_cpu = all(quota.bound_of(q, r, "limit") for q in line for r in ("cpu", "memory"))
            own = max(0, int(quota.bound_of(queue, GPU, "quota")))
            yield Promise(name(queue), own, most, takes_cpu=takes_cpu)


def _parent(queue: Obj) -> str | None:
    parent: str | None = dig(queue, "spec", "parentQueue")
    return parent


def _missing_names(cluster: CheckedCluster) -> Iterator[Fault]:
    queues, topologies = (names_of(kind, cluster.objects) for kind in (QUEUE, TOPOLOGY))
    queues |= frozenset() if cluster.is_captured else _CHART_QUEUES
    for queue in cluster.objects.all(QUEUE):
        if (parent := _parent(queue)) and parent not in queues:
            so, path = "KAI drops this queue and all under it", ("spec", "parentQueue")
            yield no_such(Rule.NO_SUCH_PARENT, queue, path, QUEUE, parent, queues, so)
    configuration = cluster.configurations.get("kai")
    label = dig(configuration, "global", "queueLabelKey", default=DEFAULTS["queue_label"])
    for job in cluster.workloads:
        in_queues = list(places_of(label, "labels", job))
        in_topologies = list(places_of(_TOPOLOGY_KEY, "annotations", job))
        if Kind.of(job) == POD_GROUP.kind:
            in_queues += places_of("queue", "spec", job)
            in_topologies += places_of("topology", "topologyConstraint", job)
        for rule, kind, known, places in (
            (Rule.NO_SUCH_QUEUE, QUEUE, queues, in_queues),
            (Rule.NO_SUCH_TOPOLOGY, TOPOLOGY, topologies, in_topologies),
        ):
            for place, given in (each for each in places if each[1] not in known):
                yield no_such(rule, job, place, kind, given, known, "the job never starts")


def _own_bounds(queue: Obj, objects: Snapshot) -> Iterator[Fault]:
    """A bound of -1 is none, and one that is left out is 0."""
    own, limit = (quota.bound_of(queue, GPU, bound) for bound in ("quota", "limit"))
    if 0 <= limit < own:
        stated = "limit" if dig(queue, *_GPU_SPEC, "limit") is not None else "unset limit"
        message = f"its {stated} of {amount(GPU, limit)} keeps it from its quota of {own:f}"
        fix = "raise the limit, or set it to -1 for none"
        yield error(Rule.QUOTA_OVER_LIMIT, queue, (*_GPU_SPEC, "limit"), message, fix)
    elif own >= 0 and limit != own and not dig(queue, *_GPU_SPEC, "overQuotaWeight"):
        message = (
            "with an overQuotaWeight of 0 or none, it loses every GPU beyond its quota to any "
            "queue that wants one"
        )
        path, fix = (*_GPU_SPEC, "overQuotaWeight"), "give it a weight above 0"
        yield warning(Rule.ZERO_WEIGHT, queue, path, message, fix)
    nodes = rules.capacity(rules.gpu_nodes(objects), objects)
    gpus = own if own > 0 else nodes.get(GPU, Decimal(0)) if limit < 0 else limit
    for resource in ("cpu", "memory"):
        if (most := quota.bound_of(queue, resource, "limit")) >= 0:
            place = ("spec", "resources", resource, "limit")
            yield from rules.starved_gpus(queue, place, gpus, resource, most, nodes)


def _gpu_quotas(queue: Obj, objects: Snapshot) -> list[tuple[Decimal, Obj, FieldPath]]:
    """A queue's GPU quota or, if that has no bound, those of the queues under it."""
    if (own := quota.bound_of(queue, GPU, "quota")) >= 0:
        return [(own, queue, (*_GPU_SPEC, "quota"))]
    under = objects.derive(quota.children).get(name(queue), ())
    return [promise for child in under for promise in _gpu_quotas(child, objects)]


def _beyond_parent(parent: Obj, objects: Snapshot) -> Iterator[Fault]:
    under = objects.derive(quota.children).get(name(parent), ())
    promised = sum((max(quota.bound_of(q, GPU, "quota"), Decimal(0)) for q in under), Decimal(0))
    for bound in ("limit", "quota"):
        if 0 <= (most := quota.bound_of(parent, GPU, bound)) < promised:
            message = (
                f"the queues under it have a quota of {amount(GPU, promised)}, and its {bound} is "
                f"{most:f}, so not each of them can get its own"
            )
            fix = f"raise its {bound} to {promised:f}, or lower their quotas"
            yield warning(Rule.QUOTA_BEYOND_PARENT, parent, (*_GPU_SPEC, bound), message, fix)
            return
