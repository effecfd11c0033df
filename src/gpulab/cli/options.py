"""The options that every command which touches a lab shares."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from functools import partial, wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from gpulab.engine.labs import Options
from gpulab.model.errors import InputError

_PANEL = "The lab"

JsonFile = Annotated[Path | None, Option("--json", metavar="FILE", help="Write JSON.")]


def _option(*flags: str, metavar: str, help: str) -> Any:
    return Option(*flags, metavar=metavar, help=help, rich_help_panel=_PANEL, show_default=False)


def _gather(
    inventory: Annotated[
        str | None,
        _option("--inventory", "-i", metavar="NAME|PATH", help="Where it runs: local by default."),
    ] = None,
    name: Annotated[
        str | None, _option("--name", metavar="LAB", help="Which lab, to have several.")
    ] = None,
    shape: Annotated[
        str | None,
        _option("--shape", metavar="NAME|PATH", help="default, small, single, large, a file."),
    ] = None,
    pin: Annotated[
        list[str] | None, _option("--pin", metavar="COMPONENT=VERSION", help="Another version.")
    ] = None,
    values: Annotated[
        list[str] | None, _option("--values", metavar="COMPONENT=FILE", help="More Helm values.")
    ] = None,
    yes: Annotated[
        bool,
        Option("--yes", "-y", help="Approve every plan unasked.", rich_help_panel=_PANEL),
    ] = False,
) -> Options:
    return Options(inventory, name, shape, pin or (), values or (), partial(_approve, yes))


def _approve(yes: bool, plan: Sequence[str]) -> bool:
    lines = "".join(f"  {change}\n" for change in plan)
    print(f"gpulab asks first. The plan:\n{lines}", end="", flush=True)
    if yes:
        return True
    try:
        return input("Go ahead? [y/N] ").strip().lower() in ("y", "yes")
    except EOFError:
        print()
        return False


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


def writable(path: Path | None) -> None:
    """Find out before a long run, not after it, that its report cannot be written."""
    if path is None:
        return
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        existed = path.exists()
        path.open("a").close()
        if not existed:
            path.unlink()
    except OSError as error:
        raise InputError(f"cannot write a report here: {error.strerror}", path) from None
