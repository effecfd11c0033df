"""Making a new scenario as a copy of an existing one."""

import re
import shutil
import tempfile
from pathlib import Path

from gpulab.errors import InputError
from gpulab.scenario import loader

STARTER = "kueue-preemption"
_OUTWARD_LINK = re.compile(r"\[([^\]]+)\]\(\.\./[^)]*\)")


def copy(source: str, folder: Path, called: str) -> None:
    """Copy a scenario to a new or empty `folder`, whole or not at all.

    `called` is how the README's commands name the copy.
    """
    original, *others = loader.find(source)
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
            if original.parent == loader.LIBRARY:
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
