"""Stopping a controller on purpose. The journal comes first, so that a crash cannot leave it so."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from gpulab.components import in_order
from gpulab.components.component import Component
from gpulab.engine.guard import Guard
from gpulab.engine.journal import Journal, journals
from gpulab.kube.client import Kube, Unreachable, connect
from gpulab.kube.objects import DEPLOYMENT, POD, Ref
from gpulab.model import timeouts
from gpulab.model.waiting import wait_for
from gpulab.observe.controllers import pods_of, rollout_obstacle
from gpulab.provision import health
from gpulab.targets.target import Target

if TYPE_CHECKING:
    from gpulab.engine.session import Run


@contextmanager
def stopped(run: Run, component: Component, deployment: str) -> Iterator[None]:
    """Scale one Deployment to zero, then back. Every other controller is still guarded."""
    kube, journal, ref = run.kube, run.journal, Ref(DEPLOYMENT, deployment, component.namespace)
    found = kube.call("GET", kube.path(ref))
    journal.outages.append({"deployment": ref.row(), "replicas": found["spec"]["replicas"]})
    journal.save()
    _guard(run, probing=False)
    try:
        kube.patch(ref, {"spec": {"replicas": 0}})

        def alive() -> str | None:
            return "a pod is left" if pods_of(found, kube.items(POD, ref.namespace)) else None

        wait_for(f"{deployment} to stop", alive, timeouts.DELETE)
        yield
    finally:
        _scale_back(kube, journal)
        rest = _still_up(run, component)
        wait_for(deployment, lambda: health.obstacle(kube, rest), timeouts.COMPONENT)
        wait_for("the watch", lambda: _watch_is_behind(run, rest), timeouts.REQUEST)
        _guard(run, probing=True)


def end_all(target: Target) -> None:
    """Undo what a killed command stopped. This needs no consent, and comes before all else."""
    with suppress(Unreachable):  # a lab that is down is mended as it is brought up
        for journal in (each for each in journals(target.lab) if each.outages):
            theirs = [target.adopted(each) for each in in_order(journal.components)]
            restore(kube := connect(target.lab.kubeconfig), journal)
            for each in filter(None, theirs):  # gpulab's own are waited for as they converge
                wait_for(each.name, partial(health.obstacle, kube, each), timeouts.COMPONENT)


def restore(kube: Kube, journal: Journal) -> None:
    while journal.outages:
        _scale_back(kube, journal)


def _scale_back(kube: Kube, journal: Journal) -> None:
    last = journal.outages[-1]
    if kube.get(ref := Ref.from_row(last["deployment"])):
        kube.patch(ref, {"spec": {"replicas": last["replicas"]}})
    journal.outages.pop()
    journal.save()


def _still_up(run: Run, component: Component) -> Component:
    down = {Ref.from_row(each["deployment"]).name for each in run.journal.outages}
    return replace(component, deployments=tuple(d for d in component.deployments if d not in down))


def _watch_is_behind(run: Run, component: Component) -> str | None:
    cluster = run.watcher.snapshot()
    found = (cluster.get(DEPLOYMENT, each, component.namespace) for each in component.deployments)
    obstacles = (rollout_obstacle(each, cluster.all(POD)) for each in found if each)
    return next(filter(None, obstacles), None)


def _guard(run: Run, probing: bool) -> None:
    components = [_still_up(run, each) for each in run.components]
    if not probing:
        components = [replace(each, probe=lambda _: None) for each in components]
    run.watcher.guard = Guard(run.kube, components, run.watcher.snapshot())
