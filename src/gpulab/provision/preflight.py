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
        lines = [f"lab '{lab.name}' cannot run like this:"]
        for check in failed:
            subject = f"{check.where}: {check.subject}" if check.where else check.subject
            lines += [f"  {subject}: {check.found}", f"    mend: {check.mend}"]
        raise LabError("\n".join(lines))
    unchanged("every check passes")
    yield from ()
