"""The operation that stops a deploy before it creates anything on a machine that cannot run it."""

from collections.abc import Callable, Iterator

from gpulab.errors import LabError
from gpulab.provision.checks import Check
from gpulab.provision.operation import Change, lab_operation, unchanged
from gpulab.spec.lab import LabSpec


@lab_operation
def checks_pass(spec: LabSpec, checks: Callable[[], list[Check]]) -> Iterator[Change]:
    """Every check of `gpulab doctor` passes. A failed one is reported with its fix, not fixed."""
    if failed := [check for check in checks() if check.fix]:
        lines = [f"lab '{spec.name}' cannot start until these checks pass:"]
        for check in failed:
            subject = f"{check.where}: {check.subject}" if check.where else check.subject
            lines += [f"  {subject}: {check.found}", f"    fix: {check.fix}"]
        raise LabError("\n".join(lines))
    unchanged("every check passes")
    yield from ()
