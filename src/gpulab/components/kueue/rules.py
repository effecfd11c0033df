"""The rules that `gpulab check` applies to Kueue's queues."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from itertools import combinations

from gpulab.components import rules
from gpulab.components.kueue import api, quota
from gpulab.components.kueue.api import (
    ADMISSION_CHECK,
    CLUSTER_QUEUE,
    COHORT,
    LOCAL_QUEUE,
    RESOURCE_FLAVOR,
    TOPOLOGY,
    WORKLOAD_PRIORITY_CLASS,
    FlavorResource,
)
from gpulab.components.rules import (
    CheckedCluster,
    Fault,
    FieldPath,
    Promise,
    Rule,
    error,
    names_of,
    no_such,
    warning,
)
from gpulab.documents import Obj, dig
from gpulab.hardware.resources import quantity
from gpulab.hardware.shape import GPU
from gpulab.kube.objects import NAMESPACE, Kind, labels, name, namespace
from gpulab.observe import creation, selectors
from gpulab.observe.explanation import amount
from gpulab.observe.nodes import NONE, Names, Nodes
from gpulab.observe.snapshot import Snapshot
from gpulab.support.text import counted, some

_ADMITS_NOTHING = "the queue admits nothing"
_WEIGHT = ("spec", "fairSharing", "weight")


@dataclass(frozen=True)
class _Quota:
    #: A ClusterQueue or a Cohort.
    owner: Obj
    flavor: str
    resource: str
    nominal: Decimal
    #: Of its entry under `resources`.
    path: FieldPath


def check(cluster: CheckedCluster) -> Iterator[Fault]:
    objects = cluster.objects
    yield from _missing_names(objects)
    yield from _workload_names(cluster)
    yield from _cohorts(objects)
    yield from _namespaces(cluster)
    yield from _flavors(cluster)
    yield from _beyond_nodes(objects)
    for queue in objects.all(CLUSTER_QUEUE):
        yield from _starved_gpus(queue, cluster)
        yield from _lending(queue, objects)
    yield from _weights(cluster)


def queues_every_job(space: Obj, cluster: CheckedCluster) -> bool:
    """Whether Kueue holds back a job that names no queue, in this namespace."""
    configuration = cluster.configurations.get("kueue", {})
    managed = selectors.selects(
        configuration.get("managedJobsNamespaceSelector", {}), labels(space)
    )
    has_default = cluster.objects.get(LOCAL_QUEUE, "default", name(space))
    return managed and bool(has_default or configuration.get("manageJobsWithoutQueueName"))


def promises(cluster: CheckedCluster) -> Iterator[Promise]:
    """A lab has no controller for an admission check, so a queue that has one is left out."""
    objects = cluster.objects
    for queue in objects.all(CLUSTER_QUEUE):
        spec, own = queue["spec"], objects.derive(_by_queue).get(name(queue), [])
        if spec.get("stopPolicy", "None") != "None" or spec.get("admissionChecksStrategy"):
            continue
        takes_cpu = {"cpu", "memory"} <= {each.resource for each in own}
        for each in own:
            if each.resource == GPU and (most := int(_node(each, objects).ceiling)):
                nodes = dig(objects.get(RESOURCE_FLAVOR, each.flavor), "spec", "nodeLabels")
                yield Promise(name(queue), int(each.nominal), most, nodes or {}, takes_cpu)


def _quotas(objects: Snapshot) -> list[_Quota]:
    def steps(pointer: str) -> FieldPath:
        return tuple(int(step) if step.isdecimal() else step for step in pointer.split("/")[1:])

    return [
        _Quota(owner, *key, quantity(entry["nominalQuota"]), steps(pointer))
        for owner in (*objects.all(CLUSTER_QUEUE), *objects.all(COHORT))
        for key, (pointer, entry) in quota.quotas(owner).items()
    ]


def _missing_names(objects: Snapshot) -> Iterator[Fault]:
    def named(
        rule: Rule, obj: Obj, path: FieldPath, kind: Kind, given: str | None, so: str
    ) -> Iterator[Fault]:
        if given and given not in (known := names_of(kind, objects)):
            yield no_such(rule, obj, path, kind, given, known, so)

    for owner in (*objects.all(CLUSTER_QUEUE), *objects.all(COHORT)):
        so = _ADMITS_NOTHING if owner["kind"] == CLUSTER_QUEUE.name else "no job can use this quota"
        for g, group in enumerate(dig(owner, "spec", "resourceGroups", default=[])):
            for f, flavor in enumerate(group["flavors"]):
                path: FieldPath = ("spec", "resourceGroups", g, "flavors", f, "name")
                yield from named(
                    Rule.NO_SUCH_FLAVOR, owner, path, RESOURCE_FLAVOR, flavor["name"], so
                )
    for queue in objects.all(CLUSTER_QUEUE):
        listed = ("spec", "admissionChecksStrategy", "admissionChecks")
        for index, entry in enumerate(dig(queue, *listed, default=[])):
            rule, path = Rule.NO_SUCH_ADMISSION_CHECK, (*listed, index, "name")
            yield from named(rule, queue, path, ADMISSION_CHECK, entry.get("name"), _ADMITS_NOTHING)
    for flavor in objects.all(RESOURCE_FLAVOR):
        path, so = ("spec", "topologyName"), "each queue that has this flavor admits nothing"
        given = dig(flavor, "spec", "topologyName")
        yield from named(Rule.NO_SUCH_TOPOLOGY, flavor, path, TOPOLOGY, given, so)
    for local in objects.all(LOCAL_QUEUE):
        path, given = ("spec", "clusterQueue"), dig(local, "spec", "clusterQueue")
        yield from named(Rule.NO_SUCH_QUEUE, local, path, CLUSTER_QUEUE, given, _ADMITS_NOTHING)


def _workload_names(cluster: CheckedCluster) -> Iterator[Fault]:
    classes = names_of(WORKLOAD_PRIORITY_CLASS, cluster.objects)
    for job in cluster.workloads:
        so = "the job never starts"
        if (given := labels(job).get(api.PRIORITY_LABEL)) and given not in classes:
            rule, path = Rule.NO_SUCH_PRIORITY_CLASS, ("metadata", "labels", api.PRIORITY_LABEL)
            yield no_such(rule, job, path, WORKLOAD_PRIORITY_CLASS, given, classes, so)
        if given := labels(job).get(api.QUEUE_LABEL):
            # A manifest with no namespace may be applied in any.
            near = [
                name(local)
                for local in cluster.objects.all(LOCAL_QUEUE)
                if not namespace(job) or namespace(local) in (namespace(job), None)
            ]
            if given not in near:
                path, so = ("metadata", "labels", api.QUEUE_LABEL), f"{so} in its namespace"
                yield no_such(Rule.NO_SUCH_QUEUE, job, path, LOCAL_QUEUE, given, near, so)


def _cohorts(objects: Snapshot) -> Iterator[Fault]:
    """A cohort needs no object, so a misspelt one is a new cohort with a single member."""
    members = [(queue, "cohortName") for queue in objects.all(CLUSTER_QUEUE)]
    members += ((cohort, "parentName") for cohort in objects.all(COHORT))
    sizes = Counter(filter(None, (dig(member, "spec", field) for member, field in members)))
    meant = names_of(COHORT, objects) | {cohort for cohort, size in sizes.items() if size > 1}
    for member, field in members:
        given = dig(member, "spec", field)
        if given and given not in meant and (near := rules.nearest(given, meant - {name(member)})):
            message = f"nothing else is in the cohort {given}, so it neither borrows nor lends"
            fix = f"did you mean {near}?"
            yield warning(Rule.NO_SUCH_COHORT, member, ("spec", field), message, fix)
    yield from rules.parent_cycles(
        objects.all(COHORT),
        "parentName",
        lambda cohort: dig(cohort, "spec", "parentName"),
        "no queue under it admits anything",
    )


def _namespaces(cluster: CheckedCluster) -> Iterator[Fault]:
    rule, path = Rule.NAMESPACE_NOT_SELECTED, ("spec", "clusterQueue")
    for local in cluster.objects.all(LOCAL_QUEUE):
        if not (queue := cluster.objects.get(CLUSTER_QUEUE, dig(local, *path))):
            continue
        selector = queue["spec"].get("namespaceSelector")
        if selector is None:
            message = f"ClusterQueue {name(queue)} has no namespaceSelector, so {_ADMITS_NOTHING}"
            fix = "give the ClusterQueue `namespaceSelector: {}`, which selects every namespace"
            yield error(rule, local, path, message, fix)
            continue
        keys = {*selector.get("matchLabels", ())}
        keys.update(each["key"] for each in selector.get("matchExpressions", ()))
        space = cluster.objects.get(NAMESPACE, namespace(local))
        is_known = space and keys.isdisjoint(cluster.unknown_labels)
        if space and is_known and not selectors.selects(selector, labels(space)):
            # Only a warning, since another controller may label the namespace.
            message = f"ClusterQueue {name(queue)} does not select {name(space)}"
            fix = f"label the namespace, or change what the selector asks of {some(sorted(keys))}"
            yield warning(rule, local, path, f"{message}, so {_ADMITS_NOTHING}", fix)


def _flavors(cluster: CheckedCluster) -> Iterator[Fault]:
    objects, every = cluster.objects, cluster.objects.derive(_quotas)
    in_use = {each.flavor for each in every if each.nominal}
    with_gpus = {each.flavor for each in every if each.nominal and each.resource == GPU}
    gpu_flavors = [flavor for flavor in objects.all(RESOURCE_FLAVOR) if name(flavor) in with_gpus]
    gpu_nodes = rules.gpu_nodes(objects)
    covered = {name(each): quota.nodes_of(name(each), objects) & gpu_nodes for each in gpu_flavors}
    # Where no queue counts GPUs, they are not Kueue's to give out.
    unused = gpu_nodes - NONE.union(*covered.values()) if gpu_flavors else NONE
    for flavor in (each for each in objects.all(RESOURCE_FLAVOR) if name(each) in in_use):
        if nodes := quota.nodes_of(name(flavor), objects):
            yield from _taints(flavor, covered.get(name(flavor)) or nodes, cluster)
        else:
            yield _without_nodes(flavor, unused, objects)
    for first, second in combinations(gpu_flavors, 2):
        if both := covered[name(first)] & covered[name(second)]:
            message = (
                f"it shares {counted(len(both), 'GPU node')} with the flavor {name(first)}, so a "
                "job can get quota of one flavor for GPUs that the other's jobs hold"
            )
            fix = "give the two flavors nodeLabels that no node has together"
            yield warning(Rule.FLAVORS_OVERLAP, second, ("spec", "nodeLabels"), message, fix)
    if unused:
        idle = amount(GPU, rules.capacity(unused, objects)[GPU])
        message = f"no flavor with GPU quota has {some(sorted(unused))}, so no queue can use {idle}"
        fix = "add a flavor for these nodes, and give a queue quota of it"
        yield warning(Rule.UNUSED_NODES, gpu_flavors[0], (), message, fix)


def _without_nodes(flavor: Obj, unused: Names, objects: Snapshot) -> Fault:
    """An autoscaler may add such nodes. A near miss of nodes that lie unused is a misspelling."""
    wanted, nodes = dig(flavor, "spec", "nodeLabels", default={}), objects.derive(Nodes)
    stated = ", ".join(f"{key}={value}" for key, value in wanted.items())
    message = f"no node has {stated}, so a job that gets this flavor never runs"
    rule, path = Rule.FLAVOR_WITHOUT_NODES, ("spec", "nodeLabels")
    for key, value in wanted.items():
        others = {other: wanted[other] for other in wanted if other != key}
        near_nodes = unused & nodes.selected({"nodeSelector": others})
        values = (each for each, having in nodes.domains(key).items() if having & near_nodes)
        if near := rules.nearest(value, values):
            return error(rule, flavor, (*path, key), message, f"did you mean {key}={near}?")
    fix = "correct its nodeLabels, unless an autoscaler adds such nodes"
    return warning(rule, flavor, path, message, fix)


def _taints(flavor: Obj, own: Names, cluster: CheckedCluster) -> Iterator[Fault]:
    spec, nodes = flavor.get("spec", {}), cluster.objects.derive(Nodes)
    # Kueue gives a flavor with `nodeTaints` only to jobs that tolerate them.
    tolerations = [*spec.get("tolerations", ()), *spec.get("nodeTaints", ())]
    if not spec.get("topologyName"):  # with one, Kueue reads the nodes before there is a pod
        tolerations += map(creation.toleration, cluster.tolerated)
    pod = {"tolerations": tolerations}
    if nodes.tolerated(pod, once_in_service=True).isdisjoint(own):
        taints = (taint for taints, _ in nodes.barriers(pod, own) for taint in taints)
        lasting = {selectors.taint_text(t) for t in taints if not selectors.is_out_of_service(t)}
        message = (
            f"all its nodes have a taint that it does not tolerate ({some(sorted(lasting))}), so a "
            "job with no toleration of its own never runs"
        )
        fix = "add the taint to the flavor's tolerations, or to its nodeTaints"
        yield warning(Rule.FLAVOR_TAINT, flavor, ("spec", "tolerations"), message, fix)


def _beyond_nodes(objects: Snapshot) -> Iterator[Fault]:
    """Only for devices. A huge quota of CPU or memory is the way to say that it has no bound."""
    promises = defaultdict[FlavorResource, list[tuple[Decimal, Obj, FieldPath]]](list)
    for each in objects.derive(_quotas):
        if "/" in each.resource and objects.get(RESOURCE_FLAVOR, each.flavor):
            promise = each.nominal, each.owner, (*each.path, "nominalQuota")
            promises[each.flavor, each.resource].append(promise)
    for (flavor, resource), found in promises.items():
        has = rules.capacity(quota.nodes_of(flavor, objects), objects).get(resource, Decimal(0))
        yield from rules.beyond_nodes(f"the quotas of the flavor {flavor}", found, resource, has)


def _by_queue(objects: Snapshot) -> dict[str, list[_Quota]]:
    found = defaultdict[str, list[_Quota]](list)
    for each in objects.derive(_quotas):
        if each.owner["kind"] == CLUSTER_QUEUE.name:
            found[name(each.owner)].append(each)
    return dict(found)


def _node(own: _Quota, objects: Snapshot) -> quota.QuotaNode:
    return objects.derive(quota.quota_tree, (own.flavor, own.resource))[name(own.owner)]


def _starved_gpus(queue: Obj, cluster: CheckedCluster) -> Iterator[Fault]:
    objects = cluster.objects
    own = objects.derive(_by_queue).get(name(queue), [])
    gpu_quotas = [each for each in own if each.resource == GPU and each.nominal]
    uncovered = []
    for resource in ("cpu", "memory") if gpu_quotas else ():
        if not (covering := [each for each in own if each.resource == resource]):
            uncovered += [resource] * _is_counted(resource, cluster)
            continue
        for gpus in gpu_quotas:
            usable = [each for each in covering if each.flavor == gpus.flavor] or covering
            # Its ceiling is slow to work out, and never less than its own quota.
            nodes = quota.nodes_of(gpus.flavor, objects) & rules.gpu_nodes(objects)
            place = queue, (*usable[0].path, "nominalQuota"), gpus.nominal, resource
            has = rules.capacity(nodes, objects)
            if any(rules.starved_gpus(*place, sum((q.nominal for q in usable), Decimal(0)), has)):
                most = sum((_node(each, objects).ceiling for each in usable), Decimal(0))
                yield from rules.starved_gpus(*place, most, has)
    if uncovered:
        message = f"it does not cover {some(uncovered)}, so it admits no job that requests any"
        fix = f"add {some(uncovered)} to its coveredResources, with a quota in each flavor"
        yield warning(Rule.CPU_BEFORE_GPUS, queue, ("spec", "resourceGroups"), message, fix)


def _is_counted(resource: str, cluster: CheckedCluster) -> bool:
    """Whether Kueue is known to refuse a job for a resource that its queue does not cover."""
    if (configuration := cluster.configurations.get("kueue")) is None:
        return False
    settings = configuration.get("resources") or {}
    replaced = (each.get("input") for each in settings.get("transformations") or ())
    return not (
        settings.get("quotaCheckStrategy") == "IgnoreUndeclared"
        or resource.startswith(tuple(settings.get("excludeResourcePrefixes") or ()))
        or resource in replaced
    )


def _lending(queue: Obj, objects: Snapshot) -> Iterator[Fault]:
    path = ("spec", "preemption", "reclaimWithinCohort")
    if dig(queue, *path, default="Never") != "Never":
        return
    lent, borrowers = Decimal(0), set[str]()
    for each in objects.derive(_by_queue).get(name(queue), []):
        if each.resource == GPU and (node := _node(each, objects)).nominal > node.kept:
            rivals = objects.derive(_borrowers, each.flavor).get(node.root.name, ())
            if node.parent and (others := set(rivals) - {name(queue)}):
                lent += node.nominal - node.kept
                borrowers |= others
    if lent:
        message = (
            f"{some(sorted(borrowers))} can borrow its {amount(GPU, lent)}, and it cannot take "
            "them back, so its jobs wait until the borrowers' jobs end"
        )
        fix = "set preemption.reclaimWithinCohort to Any, or set a lendingLimit of 0"
        yield warning(Rule.LENDS_WITHOUT_RECLAIM, queue, path, message, fix)


def _borrowers(objects: Snapshot, flavor: str) -> dict[str, list[str]]:
    """For each root cohort, the queues that may borrow GPUs of a flavor."""
    found = defaultdict[str, list[str]](list)
    for each in objects.derive(_quotas):
        if (each.flavor, each.resource, each.owner["kind"]) == (flavor, GPU, CLUSTER_QUEUE.name):
            node = _node(each, objects)
            if node.parent and node.borrowing_limit != 0:
                found[node.root.name].append(node.name)
    return dict(found)


def _weights(cluster: CheckedCluster) -> Iterator[Fault]:
    objects, configuration = cluster.objects, cluster.configurations.get("kueue")

    def unread(obj: Obj, path: FieldPath, what: str, section: str) -> Iterator[Fault]:
        if configuration is not None and configuration.get(section) is None:
            message = f"Kueue ignores {what}, since its configuration has no {section}"
            fix = f"add {section} to Kueue's configuration, or remove this"
            yield warning(Rule.IGNORED_SETTING, obj, path, message, fix)

    for kind in (CLUSTER_QUEUE, COHORT, LOCAL_QUEUE):
        section = "admissionFairSharing" if kind == LOCAL_QUEUE else "fairSharing"
        for obj in objects.all(kind):
            if (weight := quantity(dig(obj, *_WEIGHT, default=1))) == 0:
                message = "with a weight of 0, fair sharing puts it behind every other queue"
                yield warning(Rule.ZERO_WEIGHT, obj, _WEIGHT, message, "give it a weight above 0")
            if weight != 1:
                yield from unread(obj, _WEIGHT, "this weight", section)
    for queue in objects.all(CLUSTER_QUEUE):
        path = ("spec", "admissionScope", "admissionMode")
        if dig(queue, *path) == "UsageBasedAdmissionFairSharing":
            yield from unread(queue, path, "this admission mode", "admissionFairSharing")
