"""The one reader of YAML and JSON files. It remembers lines, so that errors can name them."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from gpulab.documents.files import MAX_MIB, TOO_DEEP, read_bytes
from gpulab.documents.loaders import LimitError, YamlReader
from gpulab.support.errors import InputError, unknown

Obj = dict[str, Any]

_EMPTY_MAPPING: Any = yaml.compose("{}", yaml.SafeLoader)


@dataclass(frozen=True)
class Document:
    """One mapping from a file."""

    body: Obj
    path: Path
    node: yaml.Node

    def line(self, *keys: str | int) -> int:
        """The line of the deepest of `keys` that is in the file."""
        node, mark = self.node, self.node.start_mark
        for key in keys:
            if (found := _child(node, key)) is None:
                break
            mark, node = found[0].start_mark, found[1]
        return int(mark.line) + 1

    def error(self, message: str, *keys: str | int) -> InputError:
        return InputError(message, self.path, self.line(*keys))

    def items(self) -> list[Document]:
        """The members of a Kubernetes `List`, or else this document alone."""
        found = _child(self.node, "items")
        if self.body.get("kind") != "List" or found is None:
            return [self]
        if not isinstance(self.body["items"], list):
            raise self.error("the items of a List must be a list", "items")
        pairs = zip(self.body["items"], found[1].value, strict=True)
        return [_document(body, self.path, node) for body, node in pairs]


def _child(node: yaml.Node, key: str | int) -> Sequence[yaml.Node] | None:
    if isinstance(node, yaml.MappingNode):
        return next((pair for pair in node.value if pair[0].value == key), None)
    if isinstance(node, yaml.SequenceNode) and isinstance(key, int) and key < len(node.value):
        return node.value[key], node.value[key]
    return None


def _document(body: object, path: Path, node: yaml.Node) -> Document:
    if not isinstance(body, dict):
        raise InputError("expected a mapping of keys to values", path, node.start_mark.line + 1)
    return Document(body, path, node)


def read_text(path: Path, max_mib: int = MAX_MIB) -> str:
    raw = read_bytes(path, max_mib)
    try:
        text = raw.decode(json.detect_encoding(raw))  # UTF-8, UTF-16 or UTF-32
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise InputError("this is not UTF-8 text; save it as UTF-8", path, line) from None
    return text.replace("\n\ufeff", "\n")  # the byte order marks of files that were joined


@contextmanager
def errors_located_in(path: Path, text: str) -> Iterator[None]:
    try:
        yield
    except yaml.MarkedYAMLError as error:
        problem, line = _explain(error, text)
        raise InputError(problem, path, line) from None
    except yaml.reader.ReaderError as error:
        # The parser in C counts its position in bytes, so look for the character.
        found = yaml.reader.Reader.NON_PRINTABLE.search(text)
        line = text.count("\n", 0, found.start()) + 1 if found else None
        raise InputError(f"broken YAML: {error.reason}", path, line) from None


def _explain(error: yaml.MarkedYAMLError, text: str) -> tuple[str, int | None]:
    """The cause of an error, and its line."""
    problem, mark = ", ".join(filter(None, (error.context, error.problem))), error.problem_mark
    line, at = (mark.line + 1, mark.index) if mark else (None, len(text))
    if isinstance(error, LimitError):
        return problem, line
    if "nesting depth" in problem:  # libyaml looks ahead, and can meet its own limit first
        return TOO_DEEP, line
    if text.startswith("\t", at):
        problem = "this line has a tab; use spaces"
    return f"broken YAML: {problem}", line


def read_documents(path: Path) -> list[Document]:
    """Every document in a file, without the empty ones."""
    text = read_text(path)
    with errors_located_in(path, text):
        found = YamlReader(text, unique_keys=True, with_nodes=True).documents()
        return [_document(body, path, node) for _, body, node in found if body is not None]


def read_nodes(path: Path) -> list[yaml.Node]:
    """Every document in a file as it is written, for YAML that need not be Kubernetes'."""
    text = read_text(path)
    with errors_located_in(path, text):
        found = YamlReader(text, json_only=False, with_nodes=True).documents()
        return [node for _, _, node in found]


def read_document(path: Path) -> Document:
    """A file that holds one mapping. An empty file is an empty mapping."""
    first, *others = read_documents(path) or [Document({}, path, _EMPTY_MAPPING)]
    if others:
        raise others[0].error("expected one document, but a second starts here")
    return first


def read_versioned(path: Path, newest: int, keys: Collection[str]) -> Document:
    """A file in one of gpulab's own formats. One with no `version` is version 1."""
    document = read_document(path)
    version = document.body.get("version", 1)
    if type(version) not in (int, float) or version < 1 or version % 1:
        message = f"version must be a whole number with no quotes, as in `version: {newest}`"
        raise document.error(message, "version")
    if version > newest:
        message = f"format version {version} is unknown here (newest: {newest}); upgrade gpulab"
        raise document.error(message, "version")
    for key in document.body:
        if key != "version" and key not in keys:
            raise document.error(unknown("key", key, keys), key)
    return document


def dig(obj: Any, *keys: str, default: Any = None) -> Any:
    """`obj[a][b]...`, or `default` where the path ends early."""
    for key in keys:
        if not isinstance(obj, dict) or obj.get(key) is None:
            return default
        obj = obj[key]
    return obj
