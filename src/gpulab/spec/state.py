"""What a lab remembers between commands (`lab.json`)."""

from dataclasses import asdict, dataclass, field

from gpulab.spec.lab import Choices, lab_folder
from gpulab.stored import Damaged, read_stored, write_stored
from gpulab.validation import parser

_VERSION = 2
_FIX = "run `gpulab up` with the lab's options"


@dataclass(frozen=True)
class LabState:
    inventory: str
    target: str
    choices: Choices = field(default_factory=Choices)


def read_lab_state(lab_name: str, *, replacing: bool = False) -> LabState | None:
    """None if there is no file, or if it is damaged and the caller is `replacing` it."""
    path = lab_folder(lab_name) / "lab.json"
    if not path.exists():
        return None
    try:
        return read_stored(path, _VERSION, parser(LabState), _FIX)
    except Damaged:
        if replacing:
            return None
        raise


def write_lab_state(lab_name: str, state: LabState) -> None:
    """In version 1 where that can hold it, so that an earlier gpulab can still read the lab."""
    body, version = asdict(state), _VERSION
    if not state.choices.programs and not state.choices.charts:
        version = 1
        del body["choices"]["programs"], body["choices"]["charts"]
    write_stored(lab_folder(lab_name) / "lab.json", version, body)
