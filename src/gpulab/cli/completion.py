"""What the shell offers on Tab. Typer keeps those that start with what has been typed."""

from gpulab.components.registry import COMPONENTS
from gpulab.paths import DATA, home
from gpulab.scenario.loader import LIBRARY, folders_in
from gpulab.spec.pins import default_pins


def scenarios() -> list[str]:
    return [folder.name for folder in folders_in(LIBRARY)]


def components() -> list[str]:
    return list(COMPONENTS)


def inventories() -> list[str]:
    return sorted(file.stem for file in DATA.glob("inventories/*.py"))


def shapes() -> list[str]:
    return sorted(file.stem for file in DATA.glob("cluster/shapes/*.yaml"))


def labs() -> list[str]:
    return sorted(record.parent.name for record in home().glob("labs/*/lab.json"))


def pins() -> list[str]:
    return [f"{name}={pin}" for name, pin in default_pins().items()]
