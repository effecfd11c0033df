"""What a lab remembers between commands (`lab.json`)."""

from dataclasses import asdict, dataclass, field
from pathlib import Path

from gpulab.errors import InputError
from gpulab.spec.lab import Choices, LabSpec, lab_folder
from gpulab.stored import Damaged, read_stored, write_stored
from gpulab.validation import parser

_VERSION = 3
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


def is_gone(inventory: str) -> bool:
    """Whether an inventory is a file of the user's that is no longer at its path."""
    return Path(inventory).is_absolute() and not Path(inventory).is_file()


def inventory_gone(lab_name: str, inventory: str) -> InputError:
    message = (
        f"lab '{lab_name}' was made from this inventory, which is gone; "
        f"put it back, or give its new path: --name {lab_name} -i PATH"
    )
    return InputError(message, Path(inventory))


def require_inventory(spec: LabSpec) -> None:
    """A lab whose inventory is gone can be read and removed, but not converged."""
    if is_gone(spec.inventory):
        raise inventory_gone(spec.name, spec.inventory)


def write_lab_state(lab_name: str, state: LabState) -> None:
    write_stored(lab_folder(lab_name) / "lab.json", _VERSION, asdict(state))
