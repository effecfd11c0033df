"""The options that every command which touches a lab shares."""

import inspect
from collections.abc import Callable, Sequence
from functools import partial, wraps
from typing import Annotated, Any

from typer import Option

from gpulab import progress
from gpulab.cli import completion
from gpulab.errors import InputError
from gpulab.labs.options import LabOptions

_PANEL = "The lab"


def _option(flags: str, metavar: str, help: str, offers: Callable[[], list[str]] | None) -> Any:
    about: dict[str, Any] = {"metavar": metavar, "help": help, "autocompletion": offers}
    return Option(*flags.split(), rich_help_panel=_PANEL, show_default=False, **about)


def _gather(
    inventory: Annotated[
        str | None,
        _option(
            "--inventory -i",
            "NAME|PATH",
            "Where it runs: local by default.",
            completion.inventories,
        ),
    ] = None,
    name: Annotated[
        str | None, _option("--name", "LAB", "Which lab, to have several.", completion.labs)
    ] = None,
    shape: Annotated[
        str | None,
        _option(
            "--shape",
            "NAME|PATH",
            "default, small, single, large, mixed, a file.",
            completion.shapes,
        ),
    ] = None,
    pin: Annotated[
        list[str] | None, _option("--pin", "COMPONENT=VERSION", "Another version.", completion.pins)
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
        Option("--yes", "-y", help="Approve every plan without asking.", rich_help_panel=_PANEL),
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


def lab_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the lab's options, gathered into its first parameter."""
    shared = inspect.signature(_gather, eval_str=True).parameters
    _, *own = inspect.signature(command, eval_str=True).parameters.values()

    @wraps(command)
    def gathered(**given: Any) -> None:
        command(_gather(**{name: given.pop(name) for name in shared}), **given)

    parameters = [*own, *shared.values()]
    gathered.__dict__["__signature__"] = inspect.Signature(parameters)
    gathered.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return gathered
