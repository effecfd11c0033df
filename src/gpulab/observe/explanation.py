"""A reason for waiting, with the numbers behind it and what would end the wait."""

import json
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from difflib import get_close_matches
from typing import Self

from gpulab.documents import Obj
from gpulab.hardware.shape import GPU
from gpulab.kube.objects import Ref
from gpulab.observe.devices import resource_of
from gpulab.observe.reasons import Outlook, Reason
from gpulab.support.text import plural

_BINARY = (("Ti", 2**40), ("Gi", 2**30), ("Mi", 2**20))
_NOUNS = {GPU: "GPU", "cpu": "CPU", "pods": "pod"}


@dataclass(frozen=True)
class Figure:
    """How much of one resource a workload asks of one object. CPUs in cores, memory in bytes."""

    #: `ClusterQueue team-a`, `ResourceQuota gpus` or `nodes`.
    object: str
    resource: str
    asked: float
    used: float
    limit: float
    #: The amounts in words.
    text: str
    flavor: str | None = None


@dataclass(frozen=True)
class Explanation:
    reason: Reason
    #: What to change so that the workload starts.
    fix: str | None = None
    #: A shell command that makes that change.
    command: str | None = None
    numbers: tuple[Figure, ...] = ()
    #: Pods, or a scheduler's records, whose end would make room for the workload.
    holders: tuple[Obj, ...] = field(default=(), hash=False)
    #: Set only where it differs from the reason's usual outlook.
    outlook: Outlook | None = None
    #: What else a reader should know, such as a rule that was not evaluated.
    notes: tuple[str, ...] = ()

    @property
    def prospect(self) -> Outlook:
        """Its outlook, or else the usual one of its reason."""
        return self.outlook or self.reason.outlook

    def doubted(self, *notes: str) -> Self:
        """The same with no promise either way, and so with no command."""
        return replace(self, outlook=Outlook.UNKNOWN, command=None, notes=(*self.notes, *notes))


def no_such_object(kind: str, called: str, existing: Iterable[str] = ()) -> Explanation:
    """`existing` are the names of the objects of that kind which could be meant."""
    fix = f"create {kind} {called}"
    if near := get_close_matches(called, sorted(existing), n=1):
        fix = f"name {kind} {near[0]}, or {fix}"
    return Explanation(Reason.NO_SUCH_OBJECT, fix)


def figure(
    source: str,
    resource: str,
    asked: Decimal,
    used: Decimal,
    limit: Decimal,
    *,
    limit_name: str = "limit",
    flavor: str | None = None,
) -> Figure:
    text = (
        f"{amount(resource, asked)} requested, {number(resource, used)} in use, "
        f"{limit_name} {number(resource, limit)}"
    )
    return Figure(source, resource, _plain(asked), _plain(used), _plain(limit), text, flavor)


def _plain(value: Decimal) -> float:
    return int(value) if value == int(value) else float(value)


def number(resource: str, value: Decimal) -> str:
    """As a manifest would have it: `8`, `0.5`, `256Gi`."""
    if value and ("memory" in resource or "storage" in resource or "hugepages-" in resource):
        for suffix, size in _BINARY:
            if value % size == 0:
                return f"{int(value // size)}{suffix}"
    return f"{value.normalize():f}"


def amount(resource: str, value: Decimal | int) -> str:
    """`8 GPUs`, `256Gi of memory`."""
    if noun := _NOUNS.get(resource.removeprefix("requests.")):
        return f"{number(resource, Decimal(value))} {plural(noun, value)}"
    if (of_class := resource.removesuffix(resource_of(""))) != resource:
        return f"{number(resource, Decimal(value))} {plural('device', value)} of {of_class}"
    return f"{number(resource, Decimal(value))} of {resource}"


def kubectl(verb: str, obj: Obj, *arguments: str) -> str:
    ref = Ref.of(obj)
    scope = ("-n", ref.namespace) if ref.namespace else ()
    return shlex.join(("kubectl", verb, str(ref.kind).lower(), ref.name, *scope, *arguments))


def merge_patch(obj: Obj, **spec: object) -> str:
    return kubectl("patch", obj, "--type=merge", "-p", _compact({"spec": spec}))


def json_patch(obj: Obj, additions: Sequence[tuple[str, object]]) -> str:
    """Each addition is a path and a value. One at a key that exists replaces its value."""
    patch = [{"op": "add", "path": path, "value": value} for path, value in additions]
    return kubectl("patch", obj, "--type=json", "-p", _compact(patch))


def _compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))
