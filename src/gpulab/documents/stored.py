"""The files in which gpulab keeps a lab's state: private JSON, with a format version."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from gpulab.documents import Obj
from gpulab.support.errors import InputError
from gpulab.support.paths import write_private

T = TypeVar("T")


class Damaged(InputError):
    """A state file that no gpulab would have written."""


def write_stored(path: Path, version: int, body: Obj) -> None:
    write_private(path, json.dumps({"version": version, **body}, indent=2) + "\n")


def read_stored(
    path: Path,
    newest: int,
    build: Callable[[Obj], T],
    fix: str,
    parse: Callable[[bytes], Obj] = json.loads,
) -> T:
    """What `build` makes of the file's content, without its version."""
    try:
        body = parse(path.read_bytes())
        if (version := body.pop("version")) > newest:
            message = f"a newer gpulab wrote this, in format version {version}; upgrade gpulab"
            raise InputError(message, path)
        return build(body)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise Damaged(f"this file is damaged; {fix}", path) from None
