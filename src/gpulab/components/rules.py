"""What the schedulers' rules for `gpulab check` read and find, and the rules that they share."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from difflib import get_close_matches
from enum import StrEnum

from gpulab.documents import Obj
from gpulab.hardware import resources
from gpulab.hardware.resources import Resources
from gpulab.hardware.shape import GPU
from gpulab.kube.objects import Kind, name
from gpulab.observe.explanation import amount
from gpulab.observe.nodes import Names, Nodes
from gpulab.observe.snapshot import Snapshot
from gpulab.support.text import some

#: The keys and indexes that lead to a field of an object.
FieldPath = tuple[str | int, ...]
#: A queue starves its GPUs below this share of the CPU or memory that nodes have for each GPU.
_LEAST_SHARE = Decimal("0.25")


class Severity(StrEnum):
    #: It cannot work as written.
    ERROR = "error"
    #: It may be meant.
    WARNING = "warning"


class Rule(StrEnum):
    NO_SUCH_FLAVOR = "no-such-flavor"
    NO_SUCH_QUEUE = "no-such-queue"
    NO_SUCH_PARENT = "no-such-parent"
    NO_SUCH_COHORT = "no-such-cohort"
    NO_SUCH_TOPOLOGY = "no-such-topology"
    NO_SUCH_ADMISSION_CHECK = "no-such-admission-check"
    NO_SUCH_PRIORITY_CLASS = "no-such-priority-class"
    PARENT_CYCLE = "parent-cycle"
    NAMESPACE_NOT_SELECTED = "namespace-not-selected"
    FLAVOR_WITHOUT_NODES = "flavor-without-nodes"
    FLAVOR_TAINT = "flavor-taint"
    FLAVORS_OVERLAP = "flavors-overlap"
    UNUSED_NODES = "unused-nodes"
    QUOTA_BEYOND_NODES = "quota-beyond-nodes"
    QUOTA_BEYOND_PARENT = "quota-beyond-parent"
    QUOTA_OVER_LIMIT = "quota-over-limit"
    CPU_BEFORE_GPUS = "cpu-before-gpus"
    LENDS_WITHOUT_RECLAIM = "lends-without-reclaim"
    ZERO_WEIGHT = "zero-weight"
    IGNORED_SETTING = "ignored-setting"
    QUEUE_BYPASS = "queue-bypass"
    UNKNOWN_FIELD = "unknown-field"
    # Only a lab shows these.
    BROKEN_GUARANTEE = "broken-guarantee"
    WAITS_THOUGH_IT_FITS = "waits-though-it-fits"
    BEYOND_LIMIT = "beyond-limit"
    PREEMPTION_LOOP = "preemption-loop"
    PARTIAL_GANG = "partial-gang"
    SCHEDULER_CRASH = "scheduler-crash"


@dataclass(frozen=True)
class Fault:
    rule: Rule
    severity: Severity
    obj: Obj
    path: FieldPath
    #: What will happen.
    message: str
    fix: str
    #: The folder of a scenario that shows it.
    scenario: str | None = None


@dataclass(frozen=True)
class Promise:
    """The GPUs that a queue has on some nodes, by its own fields."""

    queue: str
    own: int
    #: With all that it may borrow. None if nothing bounds that.
    most: int | None
    #: The labels of these nodes.
    selector: Mapping[str, str] = field(default_factory=dict)
    #: Its jobs may ask for CPU and memory too.
    takes_cpu: bool = True


@dataclass(frozen=True)
class CheckedCluster:
    #: Nodes, namespaces, queues and the like. It has no pods.
    objects: Snapshot
    #: The other objects of the user's manifests, as they were written.
    workloads: Sequence[Obj]
    #: For each scheduler whose configuration is known, its configuration.
    configurations: Mapping[str, Obj]
    #: False if there are only manifests, without what a scheduler's own chart installs.
    is_captured: bool
    #: The keys of the taints that the cluster lets each GPU pod tolerate.
    tolerated: frozenset[str] = frozenset()
    #: The keys of labels that a namespace may have, though the capture does not show it.
    unknown_labels: frozenset[str] = frozenset()


def error(rule: Rule, obj: Obj, path: FieldPath, message: str, fix: str) -> Fault:
    return Fault(rule, Severity.ERROR, obj, path, message, fix)


def warning(rule: Rule, obj: Obj, path: FieldPath, message: str, fix: str) -> Fault:
    return Fault(rule, Severity.WARNING, obj, path, message, fix)


def nearest(given: str, known: Iterable[str]) -> str | None:
    """The name of which `given` may be a misspelling."""
    by_lower_case = {each.lower(): each for each in sorted(known)}
    found = get_close_matches(given.lower(), by_lower_case, n=1, cutoff=0.75)
    return by_lower_case[found[0]] if found else None


def no_such(
    rule: Rule, obj: Obj, path: FieldPath, kind: Kind, given: str, known: Iterable[str], so: str
) -> Fault:
    """The error for a name that is none of `known`. `so` says what then happens."""
    meant = nearest(given, known)
    fix = f"did you mean {meant}?" if meant else f"add that {kind.name}, or correct the name"
    return error(rule, obj, path, f"there is no {kind.name} {given}, so {so}", fix)


def names_of(kind: Kind, objects: Snapshot) -> frozenset[str]:
    return objects.derive(_names_of, kind)


def _names_of(objects: Snapshot, kind: Kind) -> frozenset[str]:
    return frozenset(map(name, objects.all(kind)))


def parent_cycles(
    queues: Sequence[Obj], key: str, parent_of: Callable[[Obj], str | None], so: str
) -> Iterator[Fault]:
    """An error for each queue that is its own ancestor. `key` of its spec names its parent."""
    parents = {name(queue): parent_of(queue) for queue in queues}
    for queue in queues:
        line = [name(queue)]
        while (parent := parents.get(line[-1])) and parent not in line:
            line.append(parent)
        if parent == name(queue):
            message = f"it is its own ancestor ({' -> '.join([*line, line[0]])}), so {so}"
            fix = f"remove the {key} of {some(line, 'or')}"
            yield error(Rule.PARENT_CYCLE, queue, ("spec", key), message, fix)


def capacity(nodes: Names, objects: Snapshot) -> Resources:
    return objects.derive(_capacity, nodes)


def _capacity(objects: Snapshot, nodes: Names) -> Resources:
    by_name = objects.derive(Nodes).by_name
    return resources.total(resources.allocatable(by_name[node]) for node in nodes)


def gpu_nodes(objects: Snapshot) -> Names:
    return objects.derive(Nodes).equipped([GPU])


def beyond_nodes(
    what: str, promises: Sequence[tuple[Decimal, Obj, FieldPath]], resource: str, has: Decimal
) -> Iterator[Fault]:
    """A warning, at the largest of these promises, if together they pass what the nodes have."""
    promised = sum((each[0] for each in promises), Decimal(0))
    if 0 < has < promised:
        _, owner, path = max(promises, key=lambda each: each[0])
        message = (
            f"{what} come to {amount(resource, promised)}, and the nodes have "
            f"{amount(resource, has)}, so not every queue can get its own"
        )
        fix = f"lower them by {amount(resource, promised - has)}, unless an autoscaler adds nodes"
        yield warning(Rule.QUOTA_BEYOND_NODES, owner, path, message, fix)


def starved_gpus(
    queue: Obj, path: FieldPath, gpus: Decimal, resource: str, most: Decimal, nodes: Resources
) -> Iterator[Fault]:
    """A warning if a queue may use too little CPU or memory for its GPUs, on such nodes."""
    if not (gpus > 0 and nodes.get(GPU) and nodes.get(resource)):
        return
    # A queue cannot use more GPUs than there are, whatever its quota.
    gpus = min(gpus, nodes[GPU])
    full_share = (gpus * nodes[resource] / nodes[GPU]).to_integral_value()
    if most < full_share * _LEAST_SHARE:
        message = (
            f"it may use {amount(resource, most)} beside {amount(GPU, gpus)}, for which the nodes "
            f"have {amount(resource, full_share)}, so jobs wait while its GPUs are idle"
        )
        fix = f"allow up to {amount(resource, full_share)}"
        yield warning(Rule.CPU_BEFORE_GPUS, queue, path, message, fix)


def places_of(
    key: str, parent: str, value: object, path: FieldPath = ()
) -> Iterator[tuple[FieldPath, str]]:
    """Each text under `key` in a mapping that is itself under `parent`, anywhere in an object."""
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from places_of(key, parent, item, (*path, index))
    elif isinstance(value, dict):
        if path[-1:] == (parent,) and isinstance(value.get(key), str) and value[key]:
            yield (*path, key), value[key]
        for inner, item in value.items():
            yield from places_of(key, parent, item, (*path, inner))
