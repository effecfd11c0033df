"""The `gpulab examples` command."""

import shutil
from pathlib import Path
from typing import Annotated

from typer import Argument, Typer

from gpulab.cli.options import (
    CLUSTER_COMMANDS,
)
from gpulab.support.errors import InputError
from gpulab.support.paths import DATA, user_path

app = Typer()


@app.command(rich_help_panel=CLUSTER_COMMANDS)
def examples(
    folder: Annotated[
        Path, Argument(help="The folder to make.", callback=lambda path: user_path(path))
    ] = Path("examples"),
) -> None:
    """Copy out the examples that the docs use."""
    if folder.exists():
        raise InputError("this exists already; name another folder", folder)
    try:
        shutil.copytree(
            DATA / "examples",
            folder,
            ignore=shutil.ignore_patterns("__pycache__"),
            copy_function=shutil.copyfile,  # not their modes: an install may be read-only
        )
    except OSError as error:
        shutil.rmtree(folder, ignore_errors=True)
        raise InputError(f"cannot copy the examples here: {error}", folder) from None
    print(*sorted(folder.iterdir()), sep="\n")
