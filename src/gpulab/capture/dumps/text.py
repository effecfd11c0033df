"""The documents in a file of kubectl's output, which may have been appended to with `>>`."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gpulab.documents import read_text
from gpulab.documents.bulk import bulk_documents
from gpulab.documents.limits import MAX_BULK_MIB, TOO_DEEP
from gpulab.errors import InputError

_JSON = r"""(?:\{\s*["}]|\[\s*[{\]])"""
_BETWEEN = re.compile(r"(?:\s+|---(?=\s)|#.*)*+")
_JSON_START = re.compile(_JSON)
_TOP_LEVEL = re.compile(rf"^(?:(?P<key>\w+):|---|{_JSON})", re.MULTILINE)


def dump_documents(path: Path) -> Iterator[tuple[int, Any]]:
    """Each YAML or JSON document, and the line on which it starts."""
    text = read_text(path, MAX_BULK_MIB)
    at, line, counted = 0, 1, 0
    while (at := _BETWEEN.match(text, at).end()) < len(text):  # type: ignore[union-attr]
        line, counted = line + text.count("\n", counted, at), at
        if _JSON_START.match(text, at):
            body, at = _read_json(text, at, path)
            yield line, body
        else:
            end = _end_of_yaml(text, at)
            yield from _read_yaml(text[at:end], line, path)
            at = end


def _read_json(text: str, at: int, path: Path) -> tuple[Any, int]:
    try:
        return json.JSONDecoder().raw_decode(text, at)
    except json.JSONDecodeError as error:
        is_cut = not text[error.pos :].partition("\n")[2].strip()
        problem = f"broken JSON: {error.msg}" + ("; the file seems cut short" if is_cut else "")
        raise InputError(problem, path, error.lineno) from None
    except RecursionError:
        raise InputError(TOO_DEEP, path) from None
    except ValueError as error:
        raise InputError(f"broken JSON: {error}", path) from None


def _end_of_yaml(text: str, at: int) -> int:
    """kubectl puts no `---` before its output, so a key that comes again starts a document too."""
    seen = set()
    for found in _TOP_LEVEL.finditer(text, at):
        if found.start() > at and (found["key"] is None or found["key"] in seen):
            return found.start()
        seen.add(found["key"])
    return len(text)


def _read_yaml(text: str, line: int, path: Path) -> list[tuple[int, Any]]:
    try:
        return [(line + offset - 1, body) for offset, body in bulk_documents(text, path)]
    except InputError:
        # Once more in its place in the file, for the error to have the right line.
        return list(bulk_documents("\n" * (line - 1) + text, path))
