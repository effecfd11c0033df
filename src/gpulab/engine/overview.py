"""Looking at a lab, once or as it changes. This takes no lock, and changes nothing."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from gpulab.components import COMPONENTS, SYSTEM_NAMESPACES
from gpulab.kube.client import Kube, Unreachable, connect
from gpulab.kube.mirror import Mirror
from gpulab.model import timeouts
from gpulab.model.errors import LabError
from gpulab.model.spec import LabSpec
from gpulab.observe.picture import Picture, picture
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.workloads import OBSERVED
from gpulab.provision import health, releases
from gpulab.targets import target_for
from gpulab.targets.target import Target


@dataclass(frozen=True)
class Installed:
    name: str
    version: str
    #: Why it does not work, if it does not.
    problem: str | None


@dataclass(frozen=True)
class Overview:
    lab: LabSpec
    kubernetes: str
    components: Sequence[Installed]
    picture: Picture


def overview(lab: LabSpec) -> Overview:
    with _reaching(target := target_for(lab)) as (kube, version):
        cluster = Snapshot({kind: kube.items(kind) for kind in OBSERVED}, lab.settings)
        seen = picture(cluster, target.levels, SYSTEM_NAMESPACES)
        return Overview(lab, version, _installed(target, kube), seen)


def follow(lab: LabSpec) -> Iterator[Overview]:
    """The lab now, and again whenever it looks different."""
    with _reaching(target := target_for(lab)) as (kube, version), Mirror(kube) as mirror:
        last, due, drawn = None, 0.0, -1
        while True:
            if time.monotonic() >= due:  # a component, with its kinds, may have come since
                for kind in filter(kube.serves, OBSERVED):
                    mirror.watch(kind)
                installed, due = _installed(target, kube), time.monotonic() + timeouts.RECHECK
            if drawn != mirror.version:
                drawn = mirror.version
                cluster = Snapshot(mirror.objects(), lab.settings)
                seen = picture(cluster, target.levels, SYSTEM_NAMESPACES)
            if (now := Overview(lab, version, installed, seen)) != last:
                yield (last := now)
            time.sleep(timeouts.FRAME)


@contextmanager
def _reaching(target: Target) -> Iterator[tuple[Kube, str]]:
    lab = target.lab
    try:
        kube = connect(lab.kubeconfig)
        yield kube, kube.version(patience=0)
    except Unreachable as error:
        why = target.last_words() or (error if lab.kubeconfig.exists() else "it was never started")
        raise LabError(f"lab '{lab.name}' is not up: {why}\nStart it with `gpulab up`.") from None


def _installed(target: Target, kube: Kube) -> list[Installed]:
    present = (
        target.adopted(each) or (each if releases.read_receipt(kube, each) else None)
        for each in COMPONENTS.values()
    )
    return [
        Installed(each.name, health.version(kube, each), health.obstacle(kube, each))
        for each in filter(None, present)
    ]
