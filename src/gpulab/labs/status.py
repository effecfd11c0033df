"""Looking at a lab, once or as it changes. This takes no lock, and changes nothing."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from difflib import get_close_matches

from gpulab import timeouts
from gpulab.components import CATALOG
from gpulab.components.base import Component
from gpulab.components.registry import COMPONENTS
from gpulab.documents import Obj
from gpulab.documents.cycles import collector_paused
from gpulab.errors import InputError, LabError
from gpulab.kube.client import Forbidden, Kube, Unreachable, connect, missing_right
from gpulab.kube.objects import POD, Kind, uid
from gpulab.kube.watch_cache import WatchCache
from gpulab.labs.view import Access, Hidden, View, snapshot, view
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.workloads import State, Workload
from gpulab.provision import health, releases
from gpulab.spec.lab import LabSpec
from gpulab.targets import target_for
from gpulab.targets.target import Target

#: Enough for one dropped connection, and short enough to say at once that a lab is down.
_FIRST_CONTACT = 0.2
#: How many kinds are listed at once, so that the server writes one page while another is parsed.
_LISTS = 4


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
        found = view(cluster, target.levels, access, _called(name, cluster))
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
