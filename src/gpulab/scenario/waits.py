"""A scenario's waits: what counts as checked, and when a control's step has failed for good."""

import inspect
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial

from gpulab import timeouts
from gpulab.components import CATALOG
from gpulab.errors import InputError
from gpulab.kube.objects import Ref, uid
from gpulab.observe.snapshot import Snapshot
from gpulab.runner.session import Run
from gpulab.runner.watcher import Miss, Reading
from gpulab.scenario import arguments
from gpulab.scenario.control import Control
from gpulab.scenario.expectation import Expectation
from gpulab.scenario.steps import Steps
from gpulab.targets.target import CONTAINERS

Read = Callable[[Snapshot], Reading]


class Waits:
    """`lab` is what a predicate is handed, if it takes an argument."""

    def __init__(self, run: Run, steps: Steps, lab: object) -> None:
        self._watcher, self._journal, self._steps, self._lab = run.watcher, run.journal, steps, lab
        #: The lab as the last wait left it.
        self._before = Snapshot({})

    def predicate(self, function: Callable[..., object]) -> Callable[[], bool]:
        if not callable(function):
            raise InputError(f"a predicate is a function, not {function!r}; put `lambda:` first")
        parameters = inspect.signature(function).parameters.values()
        given = [self._lab] if any(p.default is p.empty for p in parameters) else []
        return lambda: arguments.predicate_result(function(*given))

    def submitted(self) -> set[Ref]:
        """Every workload that this run has made."""
        return {ref for ref in self._journal.objects if ref.kind in CATALOG.kinds}

    def is_steady(self, cluster: Snapshot) -> bool:
        return self._watcher.group(self.submitted(), cluster).is_steady

    def until(
        self,
        read: Read,
        timeout: float | None,
        hold: float,
        roots: Collection[Ref] | None = None,
        wanted: Expectation | None = None,
    ) -> Miss | None:
        """Wait for `read` to hold. `roots` is the group that it reads, and `wanted` its counts."""
        if timeout is None:
            pulling = CONTAINERS in self._steps.features
            timeout = timeouts.EXPECT + (timeouts.IMAGE_PULL if pulling else 0)
        control = self._steps.control if self._steps.must_fail else None
        if control and control.instead is not None:
            roots = self.submitted() if roots is None else roots
            read = partial(self._read_instead, read, control, roots, wanted)
        settle = control.settle if control else None
        miss = self._watcher.until(read, timeout, hold, settle, confirm=True)
        self._before = self._watcher.snapshot()
        self._steps.missed |= miss is not None
        return miss

    def stays_unchanged(self) -> bool:
        """After a bare assertion failed: whether no later moment could have satisfied it."""
        then = activity(self._watcher.snapshot())

        def read(cluster: Snapshot) -> Reading:
            return Reading(activity(cluster) != then or not self.is_steady(cluster), None, True)

        miss = self.until(read, None, hold=0)
        return miss is not None and miss.is_steady

    def _read_instead(
        self,
        read: Read,
        control: Control,
        roots: Collection[Ref],
        wanted: Expectation | None,
        cluster: Snapshot,
    ) -> Reading:
        if (reading := read(cluster)).holds:
            return reading
        state = self._watcher.group(roots, cluster)
        if callable(control.instead):
            seen = self.predicate(control.instead)()
            self._steps.mismatch = None if seen else "its `instead` returned False"
        elif counts := control.counts:
            seen = counts.holds(state)
            self._steps.mismatch = None if seen else f"{counts.observed(state)}, and not {counts}"
        # A slow feature looks just like an absent one, unless pods started that should not have.
        earlier = {uid(pod) for each in CATALOG.workloads(self._before) for pod in each.pods}
        started = any(uid(pod) not in earlier for each in state.workloads for pod in each.pods)
        overrun = started and wanted is not None and wanted.exceeded_by(state)
        final = seen and (overrun or control.bounds_delay)
        return replace(reading, state=(reading.state, seen), final=final)


def activity(cluster: Snapshot) -> object:
    """Changes whenever any workload in the lab does. While it changes, nothing has settled."""
    return [(w.name, w.state, len(w.pods), w.is_steady) for w in CATALOG.workloads(cluster)]
