"""The operations that come before a cluster: the checks, the lab's state and the cache."""

from collections.abc import Callable, Iterator
from pathlib import Path

from gpulab.artifacts.cache import Entry
from gpulab.provision.checks import Check
from gpulab.provision.operation import Change, lab_operation, unchanged
from gpulab.spec.lab import Choices, LabSpec
from gpulab.spec.state import LabState, read_lab_state, write_lab_state
from gpulab.support.errors import LabError
from gpulab.support.paths import write_private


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


@lab_operation
def record(spec: LabSpec, remember: Choices | None) -> Iterator[Change]:
    """`lab.json` holds the lab's inventory and what `up` was last given."""
    found = read_lab_state(spec.name, replacing=True)
    kept = found.choices if found else Choices()
    wanted = LabState(spec.inventory, spec.target, remember or kept)
    if found == wanted:
        unchanged(f"lab '{spec.name}' is recorded")
    else:
        yield Change(f"Record lab '{spec.name}'", write_lab_state, spec.name, wanted)


@lab_operation
def inventory(spec: LabSpec, text: str) -> Iterator[Change]:
    """The lab's own inventory file has this text, for a lab that a deploy's arguments describe."""
    path = Path(spec.inventory)
    if path.exists() and path.read_text() == text:
        unchanged(f"{path} is up to date")
    else:
        yield Change(f"Write {path}", write_private, path, text)


@lab_operation
def cached(spec: LabSpec, entry: Entry) -> Iterator[Change]:
    """A tool is whole in the cache. One that is missing or damaged is fetched or built."""
    if entry.is_complete():
        unchanged(f"{entry} is in the cache")
    else:
        yield Change(f"Put {entry} in the cache", entry.ensure)
