"""`gpulab plan`."""

from typer import Typer

app = Typer()
