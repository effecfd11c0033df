"""One plan, from its throwaway copy to its result."""

from contextlib import ExitStack
from dataclasses import replace

from gpulab.capture.model import Capture
from gpulab.components.registry import in_order
from gpulab.kube.client import connect
from gpulab.kube.objects import NODE, Kind, Ref
from gpulab.labs import lifecycle
from gpulab.labs.temporary import temporary_lab
from gpulab.observe.workloads import State
from gpulab.plan import change
from gpulab.plan.admission import Admission
from gpulab.plan.change import Proposal
from gpulab.plan.copy import copy_spec_for, make_copy, serving
from gpulab.plan.difference import (
    Actions,
    WorkloadChange,
    queue_changes,
    workload_changes,
)
from gpulab.plan.stand_ins import Fidelity, fidelity, wait_for_idle_copy, watching, workloads_in
from gpulab.plan.verdict import Prediction
from gpulab.runner import faults
from gpulab.runner.results import Listener, Provisioning
from gpulab.spec.lab import Choices, ConvergeRequest, LabSpec
from gpulab.targets import target_for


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
        refused = make_copy(replace(copy_spec, spec=spec), emit)
        watcher = watches.enter_context(watching(spec))
        before = (first := wait_for_idle_copy(watcher, spec)).snapshot
        emit(Provisioning("Make the change"))
        if proposal.choices != Choices():
            watches.close()
            lifecycle.up(ConvergeRequest(replace(changed, name=spec.name)), (), emit)
            watcher = watches.enter_context(watching(spec))
        kube = connect(spec.kubeconfig)
        admission = Admission.of(capture)
        applied = [change.apply(kube, each, capture, admission) for each in proposal.applied]
        for node in proposal.drained:
            kube.patch(Ref(NODE, node), {"spec": {"unschedulable": True}})
        deleted = change.delete(kube, watcher, proposal.deleted)
        blocked = faults.evict(kube, watcher, proposal.drained).blocked if proposal.drained else {}
        after, rolled = first, [each.ref for each in applied if each.rolls]
        if not proposal.is_empty:
            change.wake_controllers(kube, watcher.snapshot())
            change.await_rollouts(watcher, rolled)
            after = wait_for_idle_copy(watcher, spec, first.undecided)
    done = Actions(deleted, proposal.drained, rolled, watcher.evictions)
    faithful = fidelity(capture, workloads_in(before))
    changes = workload_changes(before, after.snapshot, done)
    gaps = [*copy_spec.gaps, *refused]
    gaps += (gap for gap in capture.left_out if gap.bears_on_scheduling and not proposal.is_empty)
    return Prediction(
        versions={name: (spec.pin(name), changed.pin(name)) for name in spec.components},
        fidelity=faithful,
        omissions=[*copy_spec.omissions, *refused],
        changes=[_attributed(each, faithful, bool(first.loop)) for each in changes],
        queues=queue_changes(before, after.snapshot),
        blocked=blocked,
        loop=tuple(after.loop),
        earlier_loop=tuple(first.loop),
        gaps=[
            *(f"{gap.what}: {gap.why}" for gap in gaps),
            *(gap for each in applied for gap in each.gaps),
        ],
        has_change=not proposal.is_empty,
    )


def _attributed(found: WorkloadChange, faithful: Fidelity, in_a_loop: bool) -> WorkloadChange:
    """Mark an outcome that could have come with no change, or that only the copy can have."""
    is_direct = found.cause in ("deletion", "drain", "rollout") or found.newly_never
    waited = (m.workload for m in faithful.differ if m.captured is State.PENDING)
    only_here = found.stopped and found.workload in waited
    return replace(found, by_itself=only_here or (in_a_loop and not is_direct))
