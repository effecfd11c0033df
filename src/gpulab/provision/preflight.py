"""The operation that stops a deploy before it creates anything on a machine that cannot run it."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from gpulab.model.checks import Check
from gpulab.model.errors import LabError
from gpulab.model.spec import LabSpec
from gpulab.provision.operation import Change, lab_operation, unchanged


@lab_operation
def fit(lab: LabSpec, checks: Callable[[], list[Check]]) -> Iterator[Change]:
    """Every check of `gpulab doctor` passes. It never mends the machine: it says how to."""
    if failed := [check for check in checks() if check.mend]:
        lines = (f"  {check.subject}: {check.found}\n    mend: {check.mend}" for check in failed)
        raise LabError("\n".join([f"this machine cannot run lab '{lab.name}':", *lines]))
    unchanged("this machine can run the lab")
    yield from ()
