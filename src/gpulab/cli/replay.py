"""`gpulab replay`."""

from typer import Typer

app = Typer()
