"""A picture of what one user may read, which names what it leaves out."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from gpulab.components import CATALOG
from gpulab.documents import Obj
from gpulab.errors import LabError
from gpulab.kube.client import Forbidden, Kube
from gpulab.kube.objects import EVENT, NODE, POD, Kind
from gpulab.observe.kinds import family
from gpulab.observe.picture import Picture, WorkloadRow, picture
from gpulab.observe.reasons import Outlook, Reason
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.types import Cause
from gpulab.observe.workloads import State, Workload

#: No pod that the user cannot see would change these.
_FROM_NODES_ALONE = (Reason.TOO_LARGE, Reason.SELECTOR, Reason.TAINT, Reason.UNKNOWN_RESOURCE)
_OLDER = {
    kind: Kind(observer.older_versions[kind.api_version], kind.name)
    for observer in CATALOG.observers
    for kind in observer.kinds
    if kind.api_version in observer.older_versions
}


def snapshot(objects: Mapping[Kind, list[Obj]], settings: Mapping[str, Any]) -> Snapshot:
    """What was read, with each older version where its observer looks for the newer."""
    newer = {older: kind for kind, older in _OLDER.items()}
    return Snapshot({newer.get(kind, kind): found for kind, found in objects.items()}, settings)


@dataclass(frozen=True)
class Hidden:
    """A part of the status that is left out."""

    what: str
    #: The rights that the user lacks for this part.
    needs: tuple[str, ...]


@dataclass(frozen=True)
class View(Picture):
    #: The one namespace whose workloads it has, if not all.
    namespace: str | None = None
    hidden: tuple[Hidden, ...] = ()


@dataclass
class Access:
    """What a user turned out to be allowed to list."""

    kube: Kube
    #: The namespace that was asked for.
    asked: str | None
    #: The right that is missing, for each kind that was not read in full.
    missing: dict[Kind, str] = field(default_factory=dict)
    #: The kinds in `missing` that could be read in the user's own namespace.
    narrowed: set[Kind] = field(default_factory=set)

    @property
    def namespace(self) -> str:
        return self.asked or self.kube.namespace

    def served(self, kind: Kind) -> Kind:
        """That kind or, on a cluster that lacks it, the older version that its observer reads."""
        older = _OLDER.get(kind)
        return older if older and not self.kube.serves(kind) else kind

    def namespaced(self, kind: Kind) -> bool:
        return self.kube.resource(self.served(kind)).namespaced

    def read(self, kind: Kind, read: Callable[[Kind, str | None], object]) -> None:
        """Call `read` for all namespaces or, if that is forbidden, for the user's own."""
        if kind in self.missing or not self.kube.serves(self.served(kind)):
            return
        try:
            read(self.served(kind), None)
        except Forbidden as everywhere:
            self.missing[kind] = everywhere.right
            if self.namespaced(kind):
                self._read_namespace(kind, read)

    def _read_namespace(self, kind: Kind, read: Callable[[Kind, str | None], object]) -> None:
        try:
            read(self.served(kind), self.namespace)
        except Forbidden as here:
            if kind == POD:
                fix = "" if self.asked else "; name a namespace of yours with -n"
                raise LabError(f"you lack the right to {here.right}{fix}") from None
            self.missing[kind] = here.right
        else:
            self.missing[kind] += " in all namespaces"
            self.narrowed.add(kind)

    def lacks(self, kinds: Iterable[Kind]) -> tuple[str, ...]:
        """The rights that are missing to read all of these kinds' objects."""
        return tuple(self.missing[kind] for kind in dict.fromkeys(kinds) if kind in self.missing)

    def lacks_here(self, kinds: Iterable[Kind]) -> tuple[str, ...]:
        """The rights that are missing to read any of them."""
        return self.lacks(kind for kind in kinds if kind not in self.narrowed)


def view(
    cluster: Snapshot,
    levels: Mapping[str, str],
    access: Access,
    wanted: Callable[[Workload], bool] = lambda _: True,
) -> View:
    """The picture, without all that a missing object could have made wrong."""
    observers = CATALOG.observers
    # A queue's use may be the sum of its scheduler's records, in every namespace.
    queue_needs = [
        access.lacks((each.queue_kind, *each.records)) if each.queue_kind else ()
        for each in observers
    ]
    unreadable = [each for each, needs in zip(observers, queue_needs, strict=True) if needs]
    catalog = replace(CATALOG, queues_hidden=unreadable)
    whole = picture(cluster, catalog, levels)
    keys = {workload.key for workload in catalog.workloads(cluster) if wanted(workload)}

    of_verdicts = [kind for each in observers for kind in each.kinds]
    known = {NODE, EVENT, *family(CATALOG.kinds), *of_verdicts}
    # GPUs that other namespaces hold would look free.
    map_needs = access.lacks([NODE, POD])
    silent = access.lacks_here(
        k for k in of_verdicts if k in access.missing and access.namespaced(k)
    )
    namespace = access.namespace if access.asked or access.narrowed else None
    rows = (
        row for row in whole.workloads if namespace in (None, row.namespace) and row.key in keys
    )
    # Where pods are among them, the other kinds would only lengthen the line.
    narrowing = [POD] if POD in access.narrowed else sorted(access.narrowed, key=str)
    hidden = {
        "other namespaces": () if access.asked else access.lacks(narrowing),
        "nodes": map_needs,
        "devices": access.lacks(kind for kind in CATALOG.watched if kind not in known),
        "queues": tuple(right for needs in queue_needs for right in needs),
        "some workloads": access.lacks_here(family(CATALOG.kinds)),
        "some reasons": (*map_needs, *access.lacks_here([EVENT, *of_verdicts])),
    }
    return View(
        nodes=() if map_needs else whole.nodes,
        queues=whole.queues,
        workloads=tuple(_without_guesses(row, bool(map_needs), bool(silent)) for row in rows),
        namespace=namespace,
        hidden=tuple(Hidden(what, needs) for what, needs in hidden.items() if needs),
    )


def _without_guesses(row: WorkloadRow, no_map: bool, no_verdicts: bool) -> WorkloadRow:
    if no_map and row.reason:
        # Other namespaces' workloads may be the ones that it waits for.
        row = replace(row, numbers=(), holders=(), ahead=(), ahead_count=0, command=None)
        row = replace(row, fix=None) if row.outlook is Outlook.TURN else row
    if no_map and row.inferred and row.reason not in _FROM_NODES_ALONE:
        return replace(
            row,
            because=Cause.UNEXPLAINED,
            reason=Reason.UNEXPLAINED,
            outlook=Outlook.UNKNOWN,
            inferred=False,
            fix=None,
        )
    if no_verdicts and row.state is State.UNDECIDED:
        return replace(
            row, note="its scheduler may have answered in an object that you may not read"
        )
    return row
