"""One plan: its temporary copies, the change in each, and how often that is tried."""

from collections.abc import Callable, Collection
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from math import ceil

from gpulab.capture.model import Capture
from gpulab.check.findings import errors_added
from gpulab.check.inputs import Sources
from gpulab.components.idle import SENTINEL
from gpulab.components.registry import in_order
from gpulab.documents import Obj, dig
from gpulab.kube.objects import NODE, POD, STATEFUL_SET, Kind, Ref, deleting, name, uid
from gpulab.kube.owners import is_node_bound
from gpulab.labs import lifecycle
from gpulab.labs.temporary import temporary_lab
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.workloads import State
from gpulab.plan import change, claims, prospects
from gpulab.plan.admission import Admission
from gpulab.plan.change import Proposal
from gpulab.plan.copy import StoredCopy, copy_spec_for, serving, store_copy
from gpulab.plan.difference import Actions, WorkloadChange, queue_changes, workload_changes
from gpulab.plan.stand_ins import Fidelity, fidelity, wait_for_idle_copy, workloads_in
from gpulab.plan.tries import Tries
from gpulab.plan.verdict import Prediction, combined
from gpulab.runner import faults
from gpulab.runner.idle import IdleState
from gpulab.runner.results import Listener, Provisioning
from gpulab.runner.watcher import Watcher
from gpulab.spec.lab import Choices, ConvergeRequest, LabSpec
from gpulab.targets import target_for

#: The parts in which a later try evicts the workloads of drained nodes.
_DRAIN_WAVES = 3


def plan(
    capture: Capture, proposal: Proposal, base: LabSpec, emit: Listener, tries: int | None = None
) -> Prediction:
    """Try a change on copies of the capture. `base` says only where programs come from."""
    operators = serving({Kind.of(document.body) for document in proposal.applied})
    copy_spec = copy_spec_for(
        capture, replace(base, components=tuple(operators), choices=Choices())
    )
    changed = replace(copy_spec.spec, choices=copy_spec.spec.choices.then(proposal.choices))
    for component in in_order(changed.components):
        component.check_settings(changed)
        if component.name in proposal.choices.pins:
            target_for(changed).fetch(component)
    with temporary_lab(copy_spec.spec, "plan") as spec:
        stored = store_copy(replace(copy_spec, spec=spec), emit)
        copies = Tries(stored, "plan")
        attempt = _Change(capture, proposal, stored, changed, copies, emit).attempt
        found = copies.run(attempt, combined, tries)
    gaps = [*copy_spec.gaps, *stored.refused]
    gaps += (gap for gap in capture.left_out if gap.bears_on_scheduling and not proposal.is_empty)
    return replace(
        found,
        errors=errors_added(
            Sources(capture, proposal.applied, proposal.deleted, proposal.choices.values)
        ),
        omissions=[*copy_spec.omissions, *stored.refused],
        gaps=[*map(str, gaps), *found.gaps],
    )


@dataclass(frozen=True)
class _Change:
    """One change, to be made in each of several copies."""

    capture: Capture
    proposal: Proposal
    stored: StoredCopy
    #: The copy's lab, with the change's versions and values.
    changed: LabSpec
    tries: Tries
    emit: Listener

    def attempt(self, number: int) -> Prediction:
        proposal, emit = self.proposal, self.emit if number == 1 else lambda _: None
        with self.tries.new_copy() as spec, ExitStack() as watches:
            watcher = watches.enter_context(self.tries.watching(spec))
            first = wait_for_idle_copy(watcher, spec)
            self.emit(Provisioning("Make the change" + (f", try {number}" if number > 1 else "")))
            if proposal.choices != Choices():
                watches.close()
                lifecycle.up(ConvergeRequest(replace(self.changed, name=spec.name)), (), emit)
                watcher = watches.enter_context(self.tries.watching(spec))
            if number == 1 and not proposal.is_empty:
                watcher.listeners.append(partial(self._notice_chance, _placed(first.snapshot)))
            settle = partial(wait_for_idle_copy, watcher, spec, first)
            return prospects.tried_out(
                self._change(watcher, first, settle, number), watcher, settle
            )

    def _change(
        self, watcher: Watcher, first: IdleState, settle: Callable[[], IdleState], number: int
    ) -> Prediction:
        kube, proposal, admission = watcher.kube, self.proposal, Admission.of(self.capture)
        applied = [change.apply(kube, each, self.capture, admission) for each in proposal.applied]
        for node in proposal.drained:
            kube.patch(Ref(NODE, node), {"spec": {"unschedulable": True}})
        deleted = change.delete(kube, watcher, proposal.deleted)
        for wave in _early_waves(first.snapshot, proposal.drained, number):
            faults.evict(kube, watcher, proposal.drained, only=wave)
            settle()
        blocked = faults.evict(kube, watcher, proposal.drained).blocked if proposal.drained else {}
        after, rolled = first, [each.ref for each in applied if each.rolls]
        if not proposal.is_empty:
            change.wake_controllers(kube, watcher.snapshot())
            change.await_rollouts(watcher, [each.ref for each in applied if each.makes_pods])
            after = settle()
        held = dict(prospects.held_rollouts(rolled, after.snapshot))
        rolled += (Ref.of(each) for each in first.snapshot.all(STATEFUL_SET) if _is_rolling(each))
        done = Actions(deleted, proposal.drained, rolled, watcher.evictions, after.restless)
        faithful = fidelity(self.capture, workloads_in(first.snapshot))
        changes = workload_changes(first.snapshot, after.snapshot, done)
        crowded = prospects.crowded_out(after.snapshot) - prospects.crowded_out(first.snapshot)
        spec = self.stored.spec
        return Prediction(
            versions={each: (spec.pin(each), self.changed.pin(each)) for each in spec.components},
            fidelity=faithful,
            omissions=(),
            changes=[_attributed(each, faithful) for each in changes],
            queues=queue_changes(first.snapshot, after.snapshot),
            blocked=blocked,
            loop=tuple(after.loop),
            earlier_loop=tuple(first.loop),
            gaps=[*(gap for each in applied for gap in each.gaps), *claims.guesses(after.snapshot)],
            held_rollouts=held,
            later_harms=[
                f"may leave {each} unable ever to start, once a DaemonSet's pods have their nodes"
                for each in sorted(crowded)
            ],
            has_change=not proposal.is_empty,
        )

    def _notice_chance(self, before: Collection[str], cluster: Snapshot) -> None:
        if self.tries.has_chance:
            return
        now = _placed(cluster)
        only_deletes = bool(self.proposal.deleted) and not self.proposal.drained
        if now.difference(before) or (len(now) < len(before) and not only_deletes):
            self.tries.note_chance()


def _is_rolling(stateful_set: Obj) -> bool:
    status = stateful_set.get("status", {})
    return bool(status.get("updatedReplicas", 0) < status.get("replicas", 0))


def _placed(cluster: Snapshot) -> set[str]:
    """The UIDs of the pods that have a node, and are not leaving it."""
    pods = (pod for pod in cluster.all(POD) if not name(pod).startswith(SENTINEL))
    return {uid(pod) for pod in pods if dig(pod, "spec", "nodeName") and not deleting(pod)}


def _early_waves(cluster: Snapshot, drained: Collection[str], number: int) -> list[set[str]]:
    """The pods that a try evicts ahead of the rest, by their UIDs.

    Real pods take unlike times to stop, and the first that is replaced gets the free room. So
    the first of every three tries evicts all at once, and the others in turn, in opposite orders.
    """
    if number % 3 == 1:
        return []
    held = (
        {
            uid(pod)
            for pod in w.pods
            if pod["spec"]["nodeName"] in drained and not is_node_bound(pod)
        }
        for _, w in sorted(workloads_in(cluster).items(), reverse=number % 3 == 0)
    )
    parts = list(filter(None, held))
    parts = parts[number // 4 :] + parts[: number // 4]
    size = ceil(len(parts) / _DRAIN_WAVES) or 1
    return [set().union(*parts[start : start + size]) for start in range(0, len(parts), size)][:-1]


def _attributed(found: WorkloadChange, faithful: Fidelity) -> WorkloadChange:
    """Mark an outcome that could have come with no change, or that only the copy can have."""
    waited = (m.workload for m in faithful.differ if m.captured is State.PENDING)
    only_here = found.stopped and found.workload in waited
    # A scheduler's timer evicts a gang that stays partial.
    was_due = found.before is State.PARTIAL and found.stopped and not (found.is_direct or found.by)
    return replace(found, by_itself=only_here or was_due)
