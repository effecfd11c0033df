"""From a command's options, and what its lab remembers, to the description of that lab."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from gpulab.documents.stored import Damaged
from gpulab.labs import inventory
from gpulab.spec.lab import Approve, Choices, ConvergeRequest, LabSpec, refuse
from gpulab.spec.state import inventory_gone, is_gone, read_lab_state
from gpulab.support.errors import InputError


@dataclass(frozen=True)
class LabOptions:
    """The options of every command that touches a lab."""

    inventory: str | None = None
    name: str | None = None
    shape: str | None = None
    #: Each as COMPONENT=VERSION.
    pins: Sequence[str] = ()
    #: Each as COMPONENT=FILE.
    values: Sequence[str] = ()
    approve: Approve = refuse
    #: Each as COMPONENT/NAME=PATH.
    programs: Sequence[str] = ()
    #: Each as COMPONENT=PATH.
    charts: Sequence[str] = ()


def describe(options: LabOptions) -> LabSpec:
    """The lab as `up` left it, with these options on top."""
    chosen = chosen_in(options)
    found, name = _inventory_and_name(options, replacing=False)
    state = read_lab_state(name)
    return inventory.describe(found, name, state.choices.then(chosen) if state else chosen)


def fresh_request(options: LabOptions) -> ConvergeRequest:
    """For `up` and `down`: the lab as its inventory has it, whatever an earlier `up` was given."""
    chosen = chosen_in(options)
    spec = inventory.describe(*_inventory_and_name(options, replacing=True), chosen)
    return ConvergeRequest(spec, options.approve, remember=chosen, may_remake=True)


def chosen_in(options: LabOptions) -> Choices:
    """Read and check the shape, pins, values, programs and charts that the options name."""
    pins = _parse_pairs("--pin", "VERSION", options.pins)
    values = _parse_pairs("--values", "FILE", options.values)
    chosen = inventory.choices(options.shape, dict(pins), values, Path())
    programs = _parse_pairs("--program", "PATH", options.programs, "COMPONENT/NAME")
    return chosen.then(inventory.custom(programs, _parse_pairs("--chart", "PATH", options.charts)))


def _inventory_and_name(options: LabOptions, *, replacing: bool) -> tuple[inventory.Inventory, str]:
    if options.inventory is None:
        name = options.name or "local"
        return _recorded_inventory(name, replacing=replacing), name
    found = inventory.load_inventory(options.inventory)
    return found, options.name or found.lab_name


def _recorded_inventory(name: str, *, replacing: bool) -> inventory.Inventory:
    """The inventory that the lab was made from, or `local` for a new lab."""
    try:
        state = read_lab_state(name)
    except Damaged as error:
        # Any other name is as likely to be that of a lab on another target.
        if not replacing or name != "local":
            fix = f"run `gpulab up` or `gpulab down` with --name {name} -i INVENTORY"
            raise InputError(f"this file is damaged; {fix}", error.path) from None
        state = None
    if state is None or not is_gone(state.inventory):
        return inventory.load_inventory(state.inventory if state else "local")
    if state.target == "gpu_nodes":  # only the inventory says how to reach the hosts
        raise inventory_gone(name, state.inventory)
    # The built-in settings serve to read or remove the lab. The path stops any converge.
    return replace(inventory.load_inventory(state.target), path=Path(state.inventory))


def _parse_pairs(
    option: str, what: str, given: Sequence[str], key: str = "COMPONENT"
) -> list[tuple[str, str]]:
    pairs = [(name, value) for name, _, value in (text.partition("=") for text in given)]
    for text, (name, value) in zip(given, pairs, strict=True):
        if not name or not value:
            raise InputError(f"{option} takes {key}={what}, not '{text}'")
    return pairs
