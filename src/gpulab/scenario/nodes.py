"""Editing, failing and draining nodes for a scenario: checks the arguments, and picks the nodes."""

from collections.abc import Callable, Mapping, Sequence
from types import NoneType

from gpulab.documents import Obj
from gpulab.kube.client import ApiError
from gpulab.kube.objects import name
from gpulab.runner import faults, node_edits
from gpulab.runner.faults import Drained
from gpulab.runner.node_edits import NodeEdit
from gpulab.runner.results import Note
from gpulab.runner.session import Run
from gpulab.scenario import arguments
from gpulab.scenario.steps import Steps
from gpulab.support.errors import InputError, NotApplicable
from gpulab.targets.target import FAKE_NODES

Where = Mapping[str, str] | None


class LabNodes:
    """Implements `Lab.nodes`, `Lab.fail` and `Lab.drain`, which document the arguments."""

    def __init__(self, run: Run, steps: Steps) -> None:
        self._run, self._steps = run, steps

    def edit(
        self,
        where: Where,
        count: int | None,
        labels: Mapping[str, str | None] | None,
        resources: Mapping[str, int | str | None] | None,
        conditions: Mapping[str, bool] | None,
        taints: Sequence[Mapping[str, str | None]] | None,
    ) -> list[str]:
        arguments.check_mapping("labels", labels, (str, NoneType), "text or None")
        arguments.check_mapping(
            "resources", resources, (int, float, str, NoneType), "an amount or None"
        )
        arguments.check_mapping("conditions", conditions, (int,), "True or False")
        arguments.check_taints(taints)
        found = self._select(where, count)
        set_conditions = [
            {"type": type_, "status": str(bool(on)), "reason": "SetByScenario"}
            for type_, on in (conditions or {}).items()
        ]
        change = NodeEdit(
            labels or {}, resources or {}, set_conditions, list(map(dict, taints or ()))
        )
        try:
            node_edits.edit(self._run.kube, self._run.journal, found, change)
        except ApiError as error:
            if error.code >= 500:
                raise
            raise InputError(f"the API server refused this edit: {error}") from None
        return list(map(name, found))

    def fail(self, where: Where, count: int | None) -> list[str]:
        run, found = self._run, self._select_for_fault(where, count)
        faults.fail(run.kube, run.journal, run.watcher, found)
        if any(component.on_workers for component in run.components):
            run.watcher.renew_monitor()  # such a component's pods go with their nodes
        return list(map(name, found))

    def drain(self, where: Where, count: int | None, timeout: float) -> Drained:
        arguments.check_seconds("timeout", timeout)
        run, found = self._run, self._select_for_fault(where, count)
        drained = faults.drain(run.kube, run.journal, run.watcher, found, timeout)
        for pod, why in drained.blocked.items():
            self._steps.emit(Note(f"    The drain cannot evict {pod}: {why}"))
        return drained

    def _select_for_fault(self, where: Where, count: int | None) -> list[Obj]:
        found = self._select(where, count, lambda node: not faults.has_failed(node))
        watcher = self._run.watcher
        watcher.confirm()
        # An eviction counts for a workload only if the run saw the pod in it.
        watcher.group(set(self._run.journal.objects), watcher.look())
        return found

    def _select(
        self, where: Where, count: int | None, usable: Callable[[Obj], bool] = lambda _: True
    ) -> list[Obj]:
        arguments.check_mapping("where", where, (str,), "text")
        arguments.check_count("count", count)
        if FAKE_NODES not in self._steps.features:
            raise NotApplicable("it edits nodes, and gpulab edits only the nodes that it made")
        return node_edits.select(self._run.kube, where or {}, count, usable)
