"""Operations on gpulab's own files: the lab's record and the cache."""

from __future__ import annotations

from collections.abc import Iterator

from gpulab.model.record import Record, read_record, write_record
from gpulab.model.spec import Choices, LabSpec
from gpulab.provision.operation import Change, lab_operation, unchanged
from gpulab.tools.cache import Entry


@lab_operation
def record(lab: LabSpec) -> Iterator[Change]:
    """The lab's record names its inventory and what `up` was last given."""
    found = read_record(lab.name, replacing=True)
    kept = found.choices if found else Choices()
    wanted = Record(lab.inventory, lab.target, lab.remember or kept)
    if found == wanted:
        unchanged(f"lab '{lab.name}' is on record")
    else:
        yield Change(f"Record lab '{lab.name}'", write_record, lab.name, wanted)


@lab_operation
def cached(lab: LabSpec, entry: Entry) -> Iterator[Change]:
    """A tool is whole in the cache. One that is missing or damaged is fetched or built."""
    if entry.is_whole():
        unchanged(f"{entry} is in the cache")
    else:
        yield Change(f"Put {entry} in the cache", entry.ensure)
