"""The options that commands share, and what the shell offers for them on Tab."""

import inspect
from collections.abc import Callable, Sequence
from copy import copy
from functools import partial, wraps
from typing import Annotated, Any, get_args

from typer import Option

from gpulab.components.registry import COMPONENTS
from gpulab.labs.options import LabOptions
from gpulab.scenario.loader import LIBRARY, folders_in
from gpulab.spec.lab import default_pins
from gpulab.support import progress
from gpulab.support.errors import InputError
from gpulab.support.paths import DATA, home

SCENARIO_COMMANDS = "Run scenarios"
LAB_COMMANDS = "Manage a lab"
CLUSTER_COMMANDS = "Ask about a cluster"
AUDIT_COMMANDS = "Audit and upgrade"

#: The options that say what a lab is made of.
LAB_CONTENTS = ("shape", "pin", "values", "program", "chart")
_WHICH_LAB = ("inventory", "name")
_PANEL = "The lab"

_Command = Callable[..., None]


def complete_scenarios() -> list[str]:
    return [folder.name for folder in folders_in(LIBRARY)]


def complete_components() -> list[str]:
    return list(COMPONENTS)


def complete_inventories() -> list[str]:
    return sorted(file.stem for file in DATA.glob("inventories/*.py"))


def complete_shapes() -> list[str]:
    return sorted(file.stem for file in DATA.glob("cluster/shapes/*.yaml"))


def complete_labs() -> list[str]:
    return sorted(record.parent.name for record in home().glob("labs/*/lab.json"))


def complete_pins() -> list[str]:
    return [f"{name}={pin}" for name, pin in default_pins().items()]


def _option(flags: str, metavar: str, help: str, offers: Callable[[], list[str]] | None) -> Any:
    about: dict[str, Any] = {"metavar": metavar, "help": help, "autocompletion": offers}
    return Option(*flags.split(), rich_help_panel=_PANEL, show_default=False, **about)


def _gather(
    inventory: Annotated[
        str | None,
        _option(
            "--inventory -i",
            "NAME|PATH",
            "Where the lab runs: local by default.",
            complete_inventories,
        ),
    ] = None,
    name: Annotated[
        str | None,
        _option("--name", "LAB", "The lab's name, if you have several.", complete_labs),
    ] = None,
    shape: Annotated[
        str | None,
        _option(
            "--shape",
            "NAME|PATH",
            "The nodes: default, small, single, large, mixed or a file.",
            complete_shapes,
        ),
    ] = None,
    pin: Annotated[
        list[str] | None,
        _option("--pin", "COMPONENT=VERSION", "A component's version.", complete_pins),
    ] = None,
    values: Annotated[
        list[str] | None, _option("--values", "COMPONENT=FILE", "More Helm values.", None)
    ] = None,
    program: Annotated[
        list[str] | None,
        _option("--program", "COMPONENT/NAME=PATH", "Your own build of a controller.", None),
    ] = None,
    chart: Annotated[
        list[str] | None, _option("--chart", "COMPONENT=PATH", "Your own Helm chart.", None)
    ] = None,
    yes: Annotated[
        bool,
        Option("--yes", "-y", help="Make changes without asking first.", rich_help_panel=_PANEL),
    ] = False,
) -> LabOptions:
    if name == "":  # an unset shell variable, with which `down` would remove the default lab
        raise InputError("--name is empty; for the default lab, leave it out")
    return LabOptions(
        inventory=inventory,
        name=name,
        shape=shape,
        pins=pin or (),
        values=values or (),
        approve=partial(_approve, yes=yes),
        programs=program or (),
        charts=chart or (),
    )


def _approve(plan: Sequence[str], *, yes: bool) -> bool:
    lines = "".join(f"  {change}\n" for change in plan)
    print(f"gpulab asks first. The plan:\n{lines}", end="", flush=True)
    if yes:
        return True
    print("Go ahead? [y/N] ", end="", flush=True)
    if not (answer := progress.read_answer()):
        print()
    return answer.strip().lower() in ("y", "yes")


def _hidden(parameter: inspect.Parameter) -> inspect.Parameter:
    kind, option = get_args(parameter.annotation)
    option = copy(option)
    option.hidden = True
    return parameter.replace(annotation=Annotated[kind, option])


_SHOWN = inspect.signature(_gather, eval_str=True).parameters
_HIDDEN = {name: _hidden(parameter) for name, parameter in _SHOWN.items()}


def lab_options(*used: str) -> Callable[[_Command], _Command]:
    """Give a command the lab's options, gathered into its first parameter.

    Its help shows --inventory, --name and the `used` options. The rest are still accepted, so
    that a script can pass one set of options to every command.
    """
    offered = (_HIDDEN | {name: _SHOWN[name] for name in (*_WHICH_LAB, *used)}).values()

    def decorate(command: _Command) -> _Command:
        _, *own = inspect.signature(command, eval_str=True).parameters.values()

        @wraps(command)
        def gathered(**given: Any) -> None:
            command(_gather(**{name: given.pop(name) for name in _SHOWN}), **given)

        parameters = [*own, *offered]
        gathered.__dict__["__signature__"] = inspect.Signature(parameters)
        gathered.__annotations__ = {each.name: each.annotation for each in parameters}
        return gathered

    return decorate
