"""Looking at a lab, once or as it changes, as far as the user may read. This takes no lock."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from typing import Any

from gpulab.components import CATALOG
from gpulab.components.base import Component
from gpulab.components.registry import COMPONENTS
from gpulab.documents import Obj
from gpulab.documents.files import collector_paused
from gpulab.kube.client import Forbidden, Kube, Unreachable, connect, missing_right
from gpulab.kube.objects import EVENT, NODE, POD, Kind, uid
from gpulab.kube.watch_cache import WatchCache
from gpulab.observe import creation, usage
from gpulab.observe.catalog import NAMED_BY_PODS
from gpulab.observe.kinds import family
from gpulab.observe.picture import Picture, WorkloadRow, picture
from gpulab.observe.reasons import Outlook, Reason
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.types import Cause
from gpulab.observe.workloads import State, Workload
from gpulab.provision import health, releases
from gpulab.spec.lab import LabSpec
from gpulab.support import timeouts
from gpulab.support.errors import InputError, LabError
from gpulab.targets import target_for
from gpulab.targets.target import Target

#: No pod that the user cannot see would change these.
_FROM_NODES_ALONE = (Reason.TOO_LARGE, Reason.SELECTOR, Reason.TAINT, Reason.UNKNOWN_RESOURCE)
_OLDER = {
    kind: Kind(observer.older_versions[kind.api_version], kind.name)
    for observer in CATALOG.observers
    for kind in observer.kinds
    if kind.api_version in observer.older_versions
}

#: Enough for one dropped connection, and short enough to say at once that a lab is down.
_FIRST_CONTACT = 0.2
#: How many kinds are listed at once, so that the server writes one page while another is parsed.
_LISTS = 4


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
    *,
    focused: bool = False,
) -> View:
    """The picture, without all that a missing object could have made wrong.

    If `focused`, reasons are worked out only for the `wanted` workloads and their queues.
    """
    observers = CATALOG.observers
    # A queue's use may be the sum of its scheduler's records, in every namespace.
    queue_needs = [
        access.lacks((each.queue_kind, *each.records)) if each.queue_kind else ()
        for each in observers
    ]
    unreadable = [each for each, needs in zip(observers, queue_needs, strict=True) if needs]
    catalog = replace(CATALOG, queues_hidden=unreadable, focus=wanted if focused else None)
    whole = picture(cluster, catalog, levels)
    keys = {workload.key for workload in catalog.workloads(cluster) if wanted(workload)}

    of_verdicts = [kind for each in observers for kind in each.kinds]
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
        "devices": access.lacks(usage.KINDS),
        "queues": tuple(right for needs in queue_needs for right in needs),
        "some workloads": access.lacks_here(family(CATALOG.kinds)),
        "some reasons": (*map_needs, *access.lacks_here([EVENT, *of_verdicts, *NAMED_BY_PODS])),
    }
    unread = "other namespaces' pods" if map_needs else None
    if access.lacks_here(creation.KINDS):
        unread = unread or "the classes and limits that new pods meet"
    rows = (_without_promises(row, unread) if unread else row for row in rows)
    return View(
        nodes=() if map_needs else whole.nodes,
        queues=whole.queues,
        workloads=tuple(_without_guesses(row, bool(map_needs), bool(silent)) for row in rows),
        namespace=namespace,
        hidden=tuple(Hidden(what, needs) for what, needs in hidden.items() if needs),
    )


def _without_promises(row: WorkloadRow, unread: str) -> WorkloadRow:
    if row.outlook is not Outlook.TURN:
        return replace(row, command=None)
    note = f"gpulab has not evaluated {unread}, which you may not read"
    return replace(row, outlook=Outlook.UNKNOWN, command=None, note=note)


def _without_guesses(row: WorkloadRow, no_map: bool, no_verdicts: bool) -> WorkloadRow:
    if no_map and row.reason:
        # Other namespaces' workloads may be the ones that it waits for.
        row = replace(row, numbers=(), holders=(), ahead=(), ahead_count=0, command=None)
        row = replace(row, fix=None) if row.outlook is Outlook.UNKNOWN else row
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


@dataclass(frozen=True)
class ComponentStatus:
    name: str
    version: str
    #: Why it does not work, if it does not.
    problem: str | None


@dataclass(frozen=True)
class Overview:
    spec: LabSpec
    kubernetes: str
    components: Sequence[ComponentStatus]
    picture: View


@dataclass(frozen=True)
class _Installed:
    components: Sequence[ComponentStatus]
    #: The rights that the user lacks to find or to probe a component.
    needs: Sequence[str]


def check_up(spec: LabSpec) -> None:
    with _connected(target_for(spec)):
        pass


@collector_paused()
def overview(spec: LabSpec, namespace: str | None = None) -> Overview:
    """The lab as far as the user may read it, with the workloads of one namespace or of all."""
    with _connected(target := target_for(spec)) as (kube, version):
        cluster, access = _read(kube, spec, namespace)
        return _overview(
            spec, version, _installed(target, kube), view(cluster, target.levels, access)
        )


@collector_paused()
def waiting(spec: LabSpec, namespace: str | None = None, name: str | None = None) -> View:
    """The workloads that wait or, given a name, the workloads of that name in any state."""
    with _connected(target := target_for(spec)) as (kube, _):
        cluster, access = _read(kube, spec, namespace)
        if name is None:
            over = (State.RUNNING, State.FINISHED)
            return view(cluster, target.levels, access, lambda each: each.state not in over)
        found = view(cluster, target.levels, access, _called(name, cluster), focused=True)
        if not found.workloads:
            every = view(cluster, target.levels, access).workloads
            where = f" in namespace {found.namespace}" if found.namespace else ""
            near = get_close_matches(name.rpartition("/")[2], {row.name for row in every}, n=1)
            hint = f"did you mean {near[0]}?" if near else "`gpulab status` lists the workloads"
            raise InputError(f"there is no workload '{name}'{where}; {hint}")
        return found


def _called(text: str, cluster: Snapshot) -> Callable[[Workload], bool]:
    """A workload's name, its object's or a pod's, alone or after `NAMESPACE/` or `KIND/`."""
    prefix, _, name = text.rpartition("/")
    pods = {uid(pod) for pod in cluster.all(POD) if pod["metadata"]["name"] == name}

    def is_called(workload: Workload) -> bool:
        root = workload.root
        kinds = (root.kind.name.lower(), str(root.kind).lower())
        if not pods.isdisjoint(workload.related_uids):
            return prefix.lower() in ("", root.namespace, "pod", *kinds)
        return name in (workload.name, root.name) and prefix.lower() in ("", root.namespace, *kinds)

    return is_called


def _read(kube: Kube, spec: LabSpec, namespace: str | None) -> tuple[Snapshot, Access]:
    access, objects = Access(kube, namespace), dict[Kind, list[Obj]]()

    def read(kind: Kind, scope: str | None) -> None:
        objects[kind] = kube.items(kind, scope)

    with ThreadPoolExecutor(_LISTS) as pool:
        list(pool.map(lambda kind: access.read(kind, read), CATALOG.watched))
    return snapshot(objects, spec.settings), access


def follow(spec: LabSpec, namespace: str | None = None) -> Iterator[Overview]:
    """The lab now, and again whenever it looks different."""
    with _connected(target := target_for(spec)) as (kube, version), WatchCache(kube) as watches:
        access = Access(kube, namespace)
        last, due, drawn = None, 0.0, -1
        while True:
            if time.monotonic() >= due:  # a component, with its kinds, may have come since
                with collector_paused():
                    for kind in CATALOG.watched:
                        access.read(kind, watches.watch)
                installed, due = _installed(target, kube), time.monotonic() + timeouts.RECHECK
            if drawn != watches.version:
                drawn = watches.version
                seen = view(snapshot(watches.objects(), spec.settings), target.levels, access)
            if (now := _overview(spec, version, installed, seen)) != last:
                yield (last := now)
            time.sleep(timeouts.FRAME)


def _overview(spec: LabSpec, version: str, installed: _Installed, seen: View) -> Overview:
    if installed.needs:
        # Each component would add its own line of much the same rights.
        seen = replace(seen, hidden=(*seen.hidden, Hidden("components", (installed.needs[0],))))
    return Overview(spec, version, installed.components, seen)


@contextmanager
def _connected(target: Target) -> Iterator[tuple[Kube, str]]:
    spec = target.spec
    try:
        kube = connect(spec.kubeconfig)
        yield kube, kube.version(retry_for=_FIRST_CONTACT)
    except Unreachable as error:
        if spec.target == "existing" and spec.kubeconfig.exists():  # `up` cannot start this one
            raise LabError(f"cannot reach the cluster of lab '{spec.name}': {error}") from None
        why = target.failure_reason() or (
            error if spec.kubeconfig.exists() else "it was never started"
        )
        raise LabError(f"lab '{spec.name}' is not up: {why}\nStart it with `gpulab up`.") from None


def _installed(target: Target, kube: Kube) -> _Installed:
    found, needs = [], []
    for component in COMPONENTS.values():
        try:
            status = _status(target, kube, component)
        except Forbidden as error:
            needs.append(error.right)
            continue
        if status and (right := missing_right(status.problem or "")):
            needs.append(right)
            status = replace(status, problem=None)
        if status:
            found.append(status)
    return _Installed(found, needs)


def _status(target: Target, kube: Kube, component: Component) -> ComponentStatus | None:
    present = target.adopted(component) or (releases.read_state(kube, component) and component)
    if not present:
        return None
    version, problem = health.version(kube, present), health.not_ready_reason(kube, present)
    return ComponentStatus(present.name, version, problem)
