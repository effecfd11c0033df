"""Starting again the controllers that a run stopped, as its journal lists them."""

from contextlib import suppress
from functools import partial

from gpulab import timeouts
from gpulab.components.registry import in_order
from gpulab.kube.client import Kube, Unreachable, connect
from gpulab.kube.objects import Ref
from gpulab.provision import health
from gpulab.runner.journal import Journal, journals
from gpulab.targets.target import Target
from gpulab.waiting import wait_for


def end_all(target: Target) -> None:
    """Restart the controllers that a killed command left stopped. This needs no consent."""
    with suppress(Unreachable):  # a lab that is down is repaired as it is brought up
        for journal in (found for found in journals(target.spec) if found.outages):
            theirs = map(target.adopted, in_order(journal.components))
            kube = connect(target.spec.kubeconfig)
            restore(kube, journal)
            for component in filter(None, theirs):  # gpulab's own are waited for as they converge
                not_ready = partial(health.not_ready_reason, kube, component)
                wait_for(component.name, not_ready, timeouts.COMPONENT)


def restore(kube: Kube, journal: Journal) -> None:
    while journal.outages:
        scale_back(kube, journal)


def scale_back(kube: Kube, journal: Journal) -> None:
    last = journal.outages[-1]
    ref = Ref.from_row(last["deployment"])
    if kube.get(ref):
        kube.patch(ref, {"spec": {"replicas": last["replicas"]}})
    journal.outages.pop()
    journal.save()
