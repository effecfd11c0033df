"""Stopping a controller on purpose. The journal comes first, so that a crash cannot leave it so."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from gpulab import timeouts
from gpulab.components.base import Component
from gpulab.kube.objects import DEPLOYMENT, POD, Ref
from gpulab.observe.controllers import pods_of, rollout_problem
from gpulab.provision import health
from gpulab.runner.monitor import ControllerMonitor
from gpulab.runner.outages import scale_back
from gpulab.runner.session import Run
from gpulab.waiting import wait_for


@contextmanager
def stopped(run: Run, component: Component, deployment: str) -> Iterator[None]:
    """Scale one Deployment to zero, then back. Every other controller is still monitored."""
    kube, journal, ref = run.kube, run.journal, Ref(DEPLOYMENT, deployment, component.namespace)
    found = kube.call("GET", kube.path(ref))
    journal.outages.append({"deployment": ref.row(), "replicas": found["spec"]["replicas"]})
    journal.save()
    _monitor(run, probing=False)
    try:
        kube.patch(ref, {"spec": {"replicas": 0}})

        def alive() -> str | None:
            return "a pod is left" if pods_of(found, kube.items(POD, ref.namespace)) else None

        wait_for(f"{deployment} to stop", alive, timeouts.DELETE)
        yield
    finally:
        scale_back(kube, journal)
        remaining = _still_up(run, component)
        wait_for(deployment, lambda: health.not_ready_reason(kube, remaining), timeouts.COMPONENT)
        wait_for("the watch", lambda: _watch_is_behind(run, remaining), timeouts.REQUEST)
        _monitor(run, probing=True)


def _still_up(run: Run, component: Component) -> Component:
    down = {Ref.from_row(outage["deployment"]).name for outage in run.journal.outages}
    return replace(component, deployments=tuple(d for d in component.deployments if d not in down))


def _watch_is_behind(run: Run, component: Component) -> str | None:
    cluster = run.watcher.snapshot()
    found = (cluster.get(DEPLOYMENT, name, component.namespace) for name in component.deployments)
    problems = (rollout_problem(deployment, cluster.all(POD)) for deployment in found if deployment)
    return next(filter(None, problems), None)


def _monitor(run: Run, probing: bool) -> None:
    components = [_still_up(run, component) for component in run.components]
    cluster = run.watcher.snapshot()
    run.watcher.monitor = ControllerMonitor(run.kube, components, cluster, probing=probing)
