"""Finding and loading scenarios."""

import ast
import os
import runpy
from dataclasses import dataclass
from pathlib import Path

from gpulab.errors import InputError, in_user_file, unknown
from gpulab.paths import DATA, user_path
from gpulab.runner.manifests import read_manifests
from gpulab.scenario import source
from gpulab.scenario.definition import Definition

LIBRARY = DATA / "scenarios"
FILE = "scenario.py"
_METHODS_TAKING_MANIFESTS = "apply", "submit", "refused"


@dataclass(frozen=True)
class Scenario:
    folder: Path
    summary: str
    definition: Definition

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def file(self) -> Path:
        return self.folder / FILE

    @property
    def asserts(self) -> bool:
        return source.asserts(ast.parse(self.file.read_bytes()))

    def calls(self, *methods: str) -> list[ast.Call]:
        """The calls, in the scenario's source, of methods with these names."""
        return [
            node
            for node in ast.walk(ast.parse(self.file.read_bytes()))
            if isinstance(node, ast.Call) and getattr(node.func, "attr", None) in methods
        ]

    def manifests(self) -> list[Path]:
        """The manifest files and kustomizations that the source names as string literals."""
        first_arguments = (
            call.args[0] for call in self.calls(*_METHODS_TAKING_MANIFESTS) if call.args
        )
        return [
            self.folder / str(first.value)
            for first in first_arguments
            if isinstance(first, ast.Constant)
        ]

    def validate(self) -> None:
        """Read the scenario's manifests, so that a broken one fails before a lab starts."""
        for path in self.manifests():
            if path.is_file() or path.is_dir():  # the scenario itself may yet write a missing one
                read_manifests(path)


def load(folder: Path) -> Scenario:
    file = folder.resolve() / FILE
    try:
        module = runpy.run_path(str(file))
    except (Exception, SystemExit) as error:
        raise in_user_file(error, file) from None
    found = [value for value in module.values() if isinstance(value, Definition)]
    if len(found) != 1:
        raise InputError(f"expected one function marked @scenario(...), found {len(found)}", file)
    summary = " ".join(str(module.get("__doc__") or "").strip().partition("\n\n")[0].split())
    return Scenario(file.parent, summary, found[0])


def folders_in(collection: Path) -> list[Path]:
    return sorted(file.parent for file in collection.glob(f"*/{FILE}"))


def find(name_or_path: str) -> list[Path]:
    """The folders meant by a library name, a scenario's folder or file, or a folder of them."""
    library = {folder.name: folder for folder in folders_in(LIBRARY)}
    if name_or_path in library:
        return [library[name_or_path]]
    if not name_or_path:  # an unset shell variable, which Path would read as this folder
        raise InputError("a scenario's name is empty; for the current folder, pass `.`")
    path = user_path(name_or_path)
    folder = path.parent if path.name == FILE else path
    if (folder / FILE).is_file():
        return [folder]
    if folder.is_dir():
        if found := folders_in(folder):
            return found
        raise InputError(f"there is no {FILE} in this folder, nor one level down", folder)
    if os.sep in name_or_path:
        raise InputError("no such scenario folder", folder)
    raise InputError(unknown("scenario", name_or_path, library))
