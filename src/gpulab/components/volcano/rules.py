"""The rules that `gpulab check` applies to Volcano's queues."""

from collections.abc import Iterator
from decimal import Decimal
from itertools import combinations

from gpulab.components import rules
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
from gpulab.components.volcano import capture, quota
from gpulab.components.volcano.api import POD_GROUP, QUEUE, VOLCANO_JOB
from gpulab.documents import Obj, dig
from gpulab.hardware import resources
from gpulab.hardware.resources import Resources
from gpulab.hardware.shape import GPU
from gpulab.kube.objects import Kind, name
from gpulab.observe.explanation import amount
from gpulab.observe.snapshot import Snapshot

_ROOT = "root"
#: Volcano makes these itself.
_OWN_QUEUES = frozenset((_ROOT, "default"))
_QUEUE_KEY = "scheduling.volcano.sh/queue-name"
_REFUSED = "Volcano refuses the queue"
#: The path of each of a queue's amounts, from the one that must be least.
_AMOUNTS = {
    "guarantee": ("spec", "guarantee", "resource"),
    "deserved": ("spec", "deserved"),
    "capability": ("spec", "capability"),
}
#: For each field of a queue's spec, the plugins that read it.
_READERS = {
    "deserved": ("capacity",),
    "weight": ("proportion",),
    "capability": ("capacity", "proportion"),
    "guarantee": ("capacity", "proportion"),
    "priority": ("capacity", "proportion"),
    "affinity": ("nodegroup",),
}
_ZERO = Decimal(0)


def check(cluster: CheckedCluster) -> Iterator[Fault]:
    objects = cluster.objects
    queues = [queue for queue in objects.all(QUEUE) if name(queue) != _ROOT]
    nodes = rules.capacity(rules.gpu_nodes(objects), objects)
    yield from _missing_names(cluster)
    yield from rules.parent_cycles(queues, "parent", _parent, _REFUSED)
    for queue in queues:
        yield from _own_bounds(queue, nodes)
        yield from _beyond_parent(queue, objects)
    shares = [_share(queue) for queue in queues if _parent(queue) in (None, _ROOT)]
    what = "the queues' deserved and guaranteed amounts"
    yield from rules.beyond_nodes(what, shares, GPU, nodes.get(GPU, _ZERO))
    if (configuration := cluster.configurations.get("volcano")) is not None:
        yield from _lending(queues, configuration)
        for queue in queues:
            yield from _ignored_settings(queue, configuration)


def promises(cluster: CheckedCluster) -> Iterator[Promise]:
    """Only the capacity plugin reads what a queue deserves."""
    reads_deserved = "capacity" in _plugins(cluster.configurations.get("volcano", {}))
    for queue in cluster.objects.all(QUEUE):
        most = _amounts(queue, "capability").get(GPU)
        if name(queue) not in cluster.objects.derive(quota.children) and most != 0:
            own = _share(queue)[0] if reads_deserved else _amounts(queue, "guarantee").get(GPU, 0)
            yield Promise(name(queue), int(own), None if most is None else int(most))


def _share(queue: Obj) -> tuple[Decimal, Obj, FieldPath]:
    """A queue deserves at least its guarantee."""
    field = max(("deserved", "guarantee"), key=lambda each: _amounts(queue, each).get(GPU, _ZERO))
    return _amounts(queue, field).get(GPU, _ZERO), queue, (*_AMOUNTS[field], GPU)


def _parent(queue: Obj) -> str | None:
    return dig(queue, "spec", "parent") or None


def _amounts(queue: Obj, field: str) -> Resources:
    return resources.parse(dig(queue, *_AMOUNTS[field], default={}))


def _missing_names(cluster: CheckedCluster) -> Iterator[Fault]:
    known = names_of(QUEUE, cluster.objects) | _OWN_QUEUES
    for queue in cluster.objects.all(QUEUE):
        if (parent := _parent(queue)) and parent not in known:
            path: FieldPath = ("spec", "parent")
            yield no_such(Rule.NO_SUCH_PARENT, queue, path, QUEUE, parent, known, _REFUSED)
    for job in cluster.workloads:
        places = list(places_of(_QUEUE_KEY, "annotations", job))
        if Kind.of(job) in (VOLCANO_JOB, POD_GROUP.kind):
            places += places_of("queue", "spec", job)
        for path, given in (each for each in places if each[1] not in known):
            yield no_such(
                Rule.NO_SUCH_QUEUE, job, path, QUEUE, given, known, "the job never starts"
            )


def _own_bounds(queue: Obj, nodes: Resources) -> Iterator[Fault]:
    stated = {field: _amounts(queue, field) for field in _AMOUNTS}
    for lower, upper in combinations(stated, 2):
        for resource, least in stated[lower].items():
            if (most := stated[upper].get(resource, least)) < least:
                message = (
                    f"its {lower} is {amount(resource, least)}, and its {upper} only "
                    f"{amount(resource, most)}, so {_REFUSED}"
                )
                path, fix = (*_AMOUNTS[upper], resource), f"raise its {upper}, or lower its {lower}"
                yield error(Rule.QUOTA_OVER_LIMIT, queue, path, message, fix)
    gpus = stated["deserved"].get(GPU) or stated["capability"].get(GPU, _ZERO)
    for resource in ("cpu", "memory"):
        if most := stated["capability"].get(resource, _ZERO):  # Volcano takes 0 for no bound
            place = (*_AMOUNTS["capability"], resource)
            yield from rules.starved_gpus(queue, place, gpus, resource, most, nodes)
    if dig(queue, "spec", "weight") == 0:
        message, fix = "Volcano turns a weight of 0 into 1", "to hold it back, set its capability"
        yield warning(Rule.ZERO_WEIGHT, queue, ("spec", "weight"), message, fix)


def _beyond_parent(parent: Obj, objects: Snapshot) -> Iterator[Fault]:
    called = objects.derive(quota.children).get(name(parent), ())
    under = [objects.get(QUEUE, each) or {} for each in called]
    for field, path in _AMOUNTS.items():
        for resource, most in _amounts(parent, field).items():
            theirs = [_amounts(child, field).get(resource, _ZERO) for child in under]
            # Capabilities may overlap, but none may pass the parent's.
            promised = max(theirs, default=_ZERO) if field == "capability" else sum(theirs, _ZERO)
            if promised > most:
                message = (
                    f"its {field} is {amount(resource, most)}, and under it there is a {field} of "
                    f"{amount(resource, promised)}, so Volcano refuses one of these queues"
                )
                fix = f"raise its {field}, or lower that of the queues under it"
                yield error(Rule.QUOTA_BEYOND_PARENT, parent, (*path, resource), message, fix)


def _plugins(configuration: Obj) -> dict[str, Obj]:
    tiers = configuration.get("tiers") or ()
    return {plugin.get("name"): plugin for tier in tiers for plugin in tier.get("plugins") or ()}


def _ignored_settings(queue: Obj, configuration: Obj) -> Iterator[Fault]:
    spec, plugins = dict(queue.get("spec", {})), _plugins(configuration)
    if spec.get("weight") == 1:  # the default
        del spec["weight"]
    if not _amounts(queue, "guarantee"):
        spec.pop("guarantee", None)
    elif "capacity" not in plugins:  # a guarantee is refused without as much deserved
        spec.pop("deserved", None)
    for field, readers in _READERS.items():
        if spec.get(field) and plugins.keys().isdisjoint(readers):
            plugin = " or ".join(readers)
            message = f"Volcano ignores its {field}, since its configuration has no {plugin} plugin"
            fix = f"enable the {plugin} plugin, or remove this"
            yield warning(Rule.IGNORED_SETTING, queue, ("spec", field), message, fix)
    is_nested = _parent(queue) not in (None, _ROOT)
    if is_nested and not any(dig(plugins, p, "enableHierarchy") for p in ("capacity", "nodegroup")):
        message = "its parent's amounts do not bind it, since no plugin has enableHierarchy"
        fix = "give the capacity plugin `enableHierarchy: true`, or remove this"
        yield warning(Rule.IGNORED_SETTING, queue, ("spec", "parent"), message, fix)


def _lending(queues: list[Obj], configuration: Obj) -> Iterator[Fault]:
    plugins, rule = _plugins(configuration), Rule.LENDS_WITHOUT_RECLAIM
    reclaims = not {"reclaim", "gangreclaim"}.isdisjoint(capture.actions(configuration))
    own = [queue for queue in queues if name(queue) not in _OWN_QUEUES]

    def lends(queue: Obj) -> bool:
        deserved, kept = (_amounts(queue, f).get(GPU, _ZERO) for f in ("deserved", "guarantee"))
        return deserved > kept if "capacity" in plugins else "proportion" in plugins

    def borrows(queue: Obj) -> bool:
        most = _amounts(queue, "capability").get(GPU)
        return most is None or most > _amounts(queue, "deserved").get(GPU, _ZERO)

    lenders, borrowers = ({name(q) for q in own if holds(q)} for holds in (lends, borrows))
    for queue in own:
        if not reclaims and name(queue) in lenders and borrowers - {name(queue)}:
            message = (
                "other queues can use its share, and Volcano has no reclaim action, so its jobs "
                "wait until theirs end"
            )
            fix = "add reclaim to the actions in Volcano's configuration"
            yield warning(rule, queue, ("spec", "deserved"), message, fix)
        keeps = dig(queue, "spec", "reclaimable") is False and name(queue) in borrowers
        if reclaims and keeps and lenders - {name(queue)}:
            message = "it can use other queues' shares, and they cannot take them back"
            fix = "set reclaimable to true, or give it a capability of no more than it deserves"
            yield warning(rule, queue, ("spec", "reclaimable"), message, fix)
