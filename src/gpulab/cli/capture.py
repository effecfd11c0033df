"""`gpulab capture`."""

from typer import Typer

app = Typer()
