"""The `gpulab fractions` commands."""

from __future__ import annotations

from typer import Typer

app = Typer(help="Prepare for the GPU fractions of Run:ai v3.0.", no_args_is_help=True)
