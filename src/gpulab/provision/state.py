"""Operations on gpulab's own files: the lab's state and the cache."""

from collections.abc import Iterator
from pathlib import Path

from gpulab.artifacts.cache import Entry
from gpulab.paths import write_private
from gpulab.provision.operation import Change, lab_operation, unchanged
from gpulab.spec.lab import Choices, LabSpec
from gpulab.spec.state import LabState, read_lab_state, write_lab_state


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
