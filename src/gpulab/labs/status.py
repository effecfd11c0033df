"""Looking at a lab, once or as it changes. This takes no lock, and changes nothing."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from gpulab import timeouts
from gpulab.components import CATALOG
from gpulab.components.registry import COMPONENTS
from gpulab.errors import LabError
from gpulab.kube.client import Kube, Unreachable, connect
from gpulab.kube.watch_cache import WatchCache
from gpulab.observe.picture import Picture, picture
from gpulab.observe.snapshot import Snapshot
from gpulab.provision import health, releases
from gpulab.spec.lab import LabSpec
from gpulab.targets import target_for
from gpulab.targets.target import Target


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
    picture: Picture


def overview(spec: LabSpec) -> Overview:
    with _connected(target := target_for(spec)) as (kube, version):
        cluster = Snapshot({kind: kube.items(kind) for kind in CATALOG.watched}, spec.settings)
        seen = picture(cluster, CATALOG, target.levels)
        return Overview(spec, version, _installed(target, kube), seen)


def follow(spec: LabSpec) -> Iterator[Overview]:
    """The lab now, and again whenever it looks different."""
    with _connected(target := target_for(spec)) as (kube, version), WatchCache(kube) as watches:
        last, due, drawn = None, 0.0, -1
        while True:
            if time.monotonic() >= due:  # a component, with its kinds, may have come since
                for kind in filter(kube.serves, CATALOG.watched):
                    watches.watch(kind)
                installed, due = _installed(target, kube), time.monotonic() + timeouts.RECHECK
            if drawn != watches.version:
                drawn = watches.version
                cluster = Snapshot(watches.objects(), spec.settings)
                seen = picture(cluster, CATALOG, target.levels)
            if (now := Overview(spec, version, installed, seen)) != last:
                yield (last := now)
            time.sleep(timeouts.FRAME)


@contextmanager
def _connected(target: Target) -> Iterator[tuple[Kube, str]]:
    spec = target.spec
    try:
        kube = connect(spec.kubeconfig)
        yield kube, kube.version(retry_for=0)
    except Unreachable as error:
        why = target.failure_reason() or (
            error if spec.kubeconfig.exists() else "it was never started"
        )
        raise LabError(f"lab '{spec.name}' is not up: {why}\nStart it with `gpulab up`.") from None


def _installed(target: Target, kube: Kube) -> list[ComponentStatus]:
    present = (
        target.adopted(component) or (component if releases.read_state(kube, component) else None)
        for component in COMPONENTS.values()
    )
    return [
        ComponentStatus(
            component.name,
            health.version(kube, component),
            health.not_ready_reason(kube, component),
        )
        for component in filter(None, present)
    ]
