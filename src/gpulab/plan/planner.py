"""One plan, from its throwaway copy to its result."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

from gpulab.capture.model import Capture, NotCopied
from gpulab.components.registry import in_order
from gpulab.kube.client import connect
from gpulab.kube.objects import NODE, Kind, Ref
from gpulab.labs import lifecycle
from gpulab.labs.temporary import temporary_lab
from gpulab.plan import change
from gpulab.plan.change import Proposal
from gpulab.plan.copy import copy_spec_for, make_copy, serving
from gpulab.plan.difference import (
    Actions,
    QueueChange,
    WorkloadChange,
    queue_changes,
    workload_changes,
)
from gpulab.plan.objects import scheduler_names
from gpulab.plan.stand_ins import Fidelity, fidelity, wait_for_idle_copy, watching, workloads_in
from gpulab.runner import faults
from gpulab.runner.results import Listener, Provisioning
from gpulab.spec.lab import Choices, ConvergeRequest, LabSpec
from gpulab.targets import target_for


@dataclass(frozen=True)
class Prediction:
    #: The version of each component of the copy, before the change and after it.
    versions: Mapping[str, tuple[str, str]]
    fidelity: Fidelity
    omissions: Sequence[NotCopied]
    changes: Sequence[WorkloadChange]
    queues: Sequence[QueueChange]
    #: The pods that a drain could not evict, and why.
    blocked: Mapping[str, str]
    #: The workloads that go on evicting each other after the change.
    loop: Sequence[str]

    @property
    def exit_code(self) -> int:
        return int(any(change.stopped for change in self.changes))


def plan(capture: Capture, proposal: Proposal, base: LabSpec, emit: Listener) -> Prediction:
    """Try a change on a copy of the capture. `base` says only where programs come from."""
    operators = serving({Kind.of(document.body) for document in proposal.applied})
    copy_spec = copy_spec_for(
        capture, replace(base, components=tuple(operators), choices=Choices())
    )
    changed = replace(copy_spec.spec, choices=copy_spec.spec.choices.then(proposal.choices))
    for component in in_order(changed.components):
        component.check_settings(changed)
        if component.name in proposal.choices.pins:
            target_for(changed).fetch(component)
    with temporary_lab(copy_spec.spec, "plan") as spec, ExitStack() as watches:
        omissions = make_copy(replace(copy_spec, spec=spec), emit)
        watcher = watches.enter_context(watching(spec))
        before = (first := wait_for_idle_copy(watcher, spec)).snapshot
        if first.loop:
            why = f"a preemption loop exists before the change: {', '.join(first.loop)}"
            omissions.append(NotCopied("an idle state", why))
        emit(Provisioning("Make the change"))
        if proposal.choices != Choices():
            watches.close()
            lifecycle.up(ConvergeRequest(replace(changed, name=spec.name)), (), emit)
            watcher = watches.enter_context(watching(spec))
        kube = connect(spec.kubeconfig)
        for document in proposal.applied:
            change.apply(kube, document, scheduler_names(capture))
        for node in proposal.drained:
            kube.patch(Ref(NODE, node), {"spec": {"unschedulable": True}})
        deleted = change.delete(kube, watcher, proposal.deleted)
        blocked = faults.evict(kube, watcher, proposal.drained).blocked if proposal.drained else {}
        after = wait_for_idle_copy(watcher, spec, first.undecided)
    done = Actions(deleted, proposal.drained, watcher.evictions)
    return Prediction(
        versions={name: (spec.pin(name), changed.pin(name)) for name in spec.components},
        fidelity=fidelity(capture, workloads_in(before)),
        omissions=omissions,
        changes=workload_changes(before, after.snapshot, done),
        queues=queue_changes(before, after.snapshot),
        blocked=blocked,
        loop=tuple(after.loop),
    )
