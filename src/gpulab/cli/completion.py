"""What the shell offers on Tab. Typer keeps those that start with what has been typed."""

from __future__ import annotations

from gpulab.audit.tenancy import SCHEDULERS
from gpulab.components import COMPONENTS
from gpulab.engine.discovery import LIBRARY, folders_in
from gpulab.model.paths import DATA, home
from gpulab.model.pins import default_pins


def scenarios() -> list[str]:
    return [folder.name for folder in folders_in(LIBRARY)]


def components() -> list[str]:
    return list(COMPONENTS)


def schedulers() -> list[str]:
    return list(SCHEDULERS)


def inventories() -> list[str]:
    return sorted(file.stem for file in DATA.glob("inventories/*.py"))


def shapes() -> list[str]:
    return sorted(file.stem for file in DATA.glob("cluster/shapes/*.yaml"))


def labs() -> list[str]:
    return sorted(record.parent.name for record in home().glob("labs/*/lab.json"))


def pins() -> list[str]:
    return [f"{name}={pin}" for name, pin in default_pins().items()]
