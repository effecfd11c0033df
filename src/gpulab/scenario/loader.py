"""Finding, loading and copying scenarios."""

import ast
import inspect
import os
import re
import runpy
import shutil
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from gpulab.runner.manifests import read_manifests
from gpulab.scenario.definition import Definition
from gpulab.support.errors import InputError, in_user_file, unknown
from gpulab.support.paths import DATA, user_path

LIBRARY = DATA / "scenarios"
FILE = "scenario.py"
_METHODS_TAKING_MANIFESTS = "apply", "submit", "refused"

STARTER = "kueue-preemption"
_OUTWARD_LINK = re.compile(r"\[([^\]]+)\]\(\.\./[^)]*\)")


def function_source(function: Callable[..., object]) -> ast.AST:
    text = inspect.getsource(function)
    # A method is indented, and dedenting it would fail on a string whose lines are not.
    return ast.parse(f"if True:\n{text}" if text[0].isspace() else text)


def has_assert(tree: ast.AST) -> bool:
    """Whether this code can fail by itself: it has an `assert`, a `raise`, or a call like them."""
    return any(
        isinstance(node, ast.Assert | ast.Raise)
        or called_name(node).startswith(("assert", "raises"))
        or (called_name(node) == "fail" and ast.unparse(node).startswith("pytest."))
        for node in ast.walk(tree)
    )


def called_name(node: ast.AST) -> str:
    """The last name of the function that a node calls; empty if it is no call."""
    function = getattr(node, "func", None)
    return getattr(function, "attr", None) or getattr(function, "id", "")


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
        return has_assert(ast.parse(self.file.read_bytes()))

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

    def validate(self, edited: Mapping[Path, Path] = {}) -> None:
        """Read the scenario's manifests, so that a broken one fails before a lab starts."""
        for path in (edited.get(own.resolve(), own) for own in self.manifests()):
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
    scenario = Scenario(file.parent, summary, found[0])
    if any(map(_needs_clock, scenario.calls("advance"))):
        needs = replace(found[0].needs, clock=True)
        return replace(scenario, definition=replace(found[0], needs=needs))
    return scenario


def _needs_clock(call: ast.Call) -> bool:
    """Whether this is surely a `lab.advance` that cannot wait. Any other finds out when it runs."""
    may_wait = any(keyword.arg in ("or_wait", None) for keyword in call.keywords)
    return ast.unparse(call.func) == "lab.advance" and not may_wait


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


def copy_scenario(source: str, folder: Path, called: str) -> None:
    """Copy a scenario to a new or empty `folder`, whole or not at all.

    `called` is how the README's commands name the copy.
    """
    original, *others = find(source)
    if others:
        raise InputError("--from takes one scenario, and this folder holds several", Path(source))
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(
            "this exists already, and is not an empty folder; choose another name", folder
        )
    if folder.resolve().is_relative_to(original.resolve()):
        raise InputError("the copy cannot go inside the original; choose another folder", folder)
    files = [
        file.relative_to(original)
        for file in original.rglob("*")
        if file.is_file() and "__pycache__" not in file.parts
    ]
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".") as scratch:
            staged = Path(scratch) / "scenario"
            for file in files:
                (staged / file).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(original / file, staged / file)  # not its mode: it may be read-only
            if original.parent == LIBRARY:
                _update_readme(staged / "README.md", original.name, called, folder.resolve().name)
            # An empty folder that is there may be the shell's own, so it is filled, not replaced.
            folder.mkdir(exist_ok=True)
            for entry in staged.iterdir():
                shutil.move(entry, folder)
    except OSError as error:
        raise InputError(f"cannot make the scenario here: {error.strerror}", folder) from None


def _update_readme(readme: Path, original: str, called: str, name: str) -> None:
    text = _OUTWARD_LINK.sub(r"\1", readme.read_text(encoding="utf-8"))
    text = text.replace(f"gpulab run {original}", f"gpulab run {called}")
    readme.write_text(text.replace(f"gpulab clean {original}", f"gpulab clean {name}"), "utf-8")
