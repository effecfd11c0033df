"""What a lab remembers between commands (`lab.json`)."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field

from gpulab.model.documents import Obj
from gpulab.model.shape import Shape
from gpulab.model.spec import Choices, lab_folder
from gpulab.model.stored import Damaged, read_stored, write_stored

_VERSION = 2
_SINCE_VERSION_2 = ("programs", "charts")


@dataclass(frozen=True)
class Record:
    inventory: str
    target: str
    choices: Choices = field(default_factory=Choices)


def read_record(lab: str, replacing: bool = False) -> Record | None:
    """To a command that is `replacing` or removing the record, a damaged one is none at all."""
    path = lab_folder(lab) / "lab.json"
    if not path.exists():
        return None
    try:
        return read_stored(path, _VERSION, _record, "run `gpulab up` with the lab's options")
    except Damaged:
        if replacing:
            return None
        raise


def _record(body: Obj) -> Record:
    shape, pins, values = (body["choices"][key] for key in ("shape", "pins", "values"))
    layers = {name: tuple(overrides) for name, overrides in values.items()}
    programs, charts = (body["choices"].get(key, {}) for key in _SINCE_VERSION_2)
    choices = Choices(Shape(**shape) if shape else None, pins, layers, programs, charts)
    return Record(body["inventory"], body["target"], choices)


def write_record(lab: str, record: Record) -> None:
    """In version 1 where that can hold it, so that an earlier gpulab can still read the lab."""
    body, version = asdict(record), _VERSION
    if not record.choices.programs and not record.choices.charts:
        version = 1
        for key in _SINCE_VERSION_2:
            del body["choices"][key]
    write_stored(lab_folder(lab) / "lab.json", version, body)
