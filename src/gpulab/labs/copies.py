"""What a lab made by `up --from` remembers of its capture (`copy.json`)."""

from dataclasses import asdict, dataclass, replace

from gpulab.documents.stored import read_stored, write_stored
from gpulab.labs.options import LabOptions, chosen_in, fresh_request
from gpulab.spec.lab import Choices, ConvergeRequest, lab_folder
from gpulab.spec.state import read_lab_state
from gpulab.support.errors import InputError
from gpulab.support.validation import parser

_VERSION = 1
_FILE = "copy.json"


@dataclass(frozen=True)
class CopyState:
    #: A digest of the capture.
    capture: str
    components: tuple[str, ...]
    #: The capture's own versions and configuration, without the user's on top.
    pins: dict[str, str]
    values: dict[str, tuple[dict[str, object], ...]]
    #: False until the capture's objects are in the lab.
    whole: bool = False


def read_copy_state(lab_name: str) -> CopyState | None:
    if not (path := lab_folder(lab_name) / _FILE).exists():
        return None
    return read_stored(
        path, _VERSION, parser(CopyState), "run `gpulab down`, then `up --from` again"
    )


def write_copy_state(lab_name: str, state: CopyState) -> None:
    write_stored(lab_folder(lab_name) / _FILE, _VERSION, asdict(state))


def request_for_up(options: LabOptions) -> ConvergeRequest:
    """As `fresh_request`, but a copy goes back to its capture's settings, not its inventory's."""
    request = fresh_request(options)
    name = request.spec.name
    if (copy := read_copy_state(name)) is None or (state := read_lab_state(name)) is None:
        return request
    if not copy.whole:
        raise InputError(
            f"`gpulab up --from` was interrupted in lab '{name}'; "
            f"run it again, or remove the lab with `gpulab down --name {name}`"
        )
    if options.shape:
        raise InputError(
            f"lab '{name}' is a copy of a capture, and --shape would remove the captured nodes"
        )
    chosen = Choices(state.choices.shape, copy.pins, copy.values).then(chosen_in(options))
    shape = chosen.shape or request.spec.shape
    spec = replace(request.spec, components=copy.components, shape=shape, choices=chosen)
    return replace(request, spec=spec, remember=chosen)
