"""Files of YAML and JSON documents that were appended to each other, as kubectl's output is."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from gpulab.documents import read_text
from gpulab.documents.bulk import bulk_documents
from gpulab.documents.files import MAX_BULK_MIB, TOO_DEEP
from gpulab.documents.loaders import line_of
from gpulab.support.errors import InputError

#: The keys and indexes that lead from a document to a value in it.
Steps = Sequence[str | int]

_JSON = r"""(?:\{\s*["}]|\[\s*[{\]])"""
_BETWEEN = re.compile(r"(?:\s+|---(?=\s)|#.*)*+")
_JSON_START = re.compile(_JSON)
_TOP_LEVEL = re.compile(rf"^(?:(?P<key>\w+):|---|{_JSON})", re.MULTILINE)
_JSON_SEPARATOR = re.compile(r"[\s,:]*")


@dataclass(frozen=True)
class JoinedDocument:
    body: Any
    #: The line of a value in the file. It reads the document again, so it is for errors.
    line: Callable[[Steps], int]


def joined_documents(path: Path) -> Iterator[JoinedDocument]:
    text = read_text(path, MAX_BULK_MIB)
    at, line, counted = 0, 1, 0
    while (at := _BETWEEN.match(text, at).end()) < len(text):  # type: ignore[union-attr]
        line, counted = line + text.count("\n", counted, at), at
        if _JSON_START.match(text, at):
            body, end = _read_json(text, at, path)
            yield JoinedDocument(body, partial(_json_line, text, at))
        else:
            end = _end_of_yaml(text, at)
            for body in _read_yaml(part := text[at:end], line, path):
                yield JoinedDocument(body, partial(_yaml_line, part, line))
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


def _json_line(text: str, at: int, steps: Steps) -> int:
    decode = json.JSONDecoder().raw_decode

    def next_token(position: int) -> int:
        return _JSON_SEPARATOR.match(text, position).end()  # type: ignore[union-attr]

    for step in steps:
        at = next_token(at + 1)
        if isinstance(step, int):
            for _ in range(step):
                at = next_token(decode(text, at)[1])
        else:
            while (key := decode(text, at))[0] != step:
                at = next_token(decode(text, next_token(key[1]))[1])
            at = next_token(key[1])
    return text.count("\n", 0, at) + 1


def _end_of_yaml(text: str, at: int) -> int:
    """kubectl puts no `---` before its output, so a key that comes again starts a document too.

    It sorts keys, so those just before the next `apiVersion`, such as an Event's `action`, are not
    this document's if they sort before that.
    """
    seen: set[str | None] = set()
    early: int | None = None
    for found in _TOP_LEVEL.finditer(text, at):
        key = found["key"]
        if found.start() > at and (key is None or key in seen):
            return early if early and key == "apiVersion" else found.start()
        is_early = key is not None and key < "apiVersion" and "apiVersion" in seen
        early = (early or found.start()) if is_early else None
        seen.add(key)
    return len(text)


def _read_yaml(text: str, line: int, path: Path) -> list[Any]:
    try:
        return [body for _, body in bulk_documents(text, path)]
    except InputError:
        # Once more in its place in the file, for the error to have the right line.
        return [body for _, body in bulk_documents("\n" * (line - 1) + text, path)]


def _yaml_line(text: str, first_line: int, steps: Steps) -> int:
    return first_line + line_of(text, steps) - 1
