"""The one reader of YAML and JSON files. It remembers lines, so that errors can name them."""

from __future__ import annotations

import codecs
import json
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from gpulab.errors import InputError, unknown

Obj = dict[str, Any]

_NOTHING: Any = yaml.compose("{}", yaml.SafeLoader)


class _Loader(yaml.SafeLoader):
    """Reads YAML as Kubernetes does: dates stay text, and a repeated key is an error."""

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        # Before any `<<` is merged in, after which a key that overrides one looks repeated.
        node, seen = super().compose_mapping_node(anchor), set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in seen:
                    problem = f"the key '{key.value}' appears twice"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        return node


for _tag in ("timestamp", "value", "binary"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda _, node: str(node.value))
# JSON, and Kubernetes, take 1e-05 for a number. YAML 1.1 wants a dot and a signed exponent.
_EXPONENT = re.compile(r"[-+]?\d+(\.\d*)?[eE][-+]?\d+$")
_Loader.add_implicit_resolver("tag:yaml.org,2002:float", _EXPONENT, list("-+0123456789"))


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
        return next((pair for pair in reversed(node.value) if pair[0].value == key), None)
    if isinstance(node, yaml.SequenceNode) and isinstance(key, int) and key < len(node.value):
        return node.value[key], node.value[key]
    return None


def _document(body: object, path: Path, node: yaml.Node) -> Document:
    line = node.start_mark.line + 1
    if not isinstance(body, dict):
        raise InputError("expected a mapping of keys to values", path, line)
    try:
        return Document(json.loads(json.dumps(body)), path, node)
    except (TypeError, ValueError) as error:
        raise InputError(f"this is not plain data: {error}", path, line) from None


def _read_text(path: Path) -> str:
    try:
        raw = path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}", path) from None
    wide = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return raw.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise InputError("this is not UTF-8 text; save it as UTF-8", path, line) from None


def read_documents(path: Path) -> list[Document]:
    """Every document in a file, without the empty ones."""
    text = _read_text(path)
    if text.lstrip().startswith("{"):
        # JSON is YAML, but for indenting with tabs.
        text = re.sub(r"(?m)^[ \t]+", lambda indent: " " * len(indent[0]), text)
    documents = []
    try:
        loader = _Loader(text)
        while loader.check_node():
            node = loader.get_node()
            if node is not None and (body := loader.construct_document(node)) is not None:
                documents.append(_document(body, path, node))
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else None
        problem = ", ".join(filter(None, (error.context, error.problem)))
        raise InputError(f"broken YAML: {problem}", path, line) from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise InputError(f"broken YAML: {error.reason}", path, line) from None
    except (ValueError, KeyError) as error:  # such as `!!int x`
        raise InputError(f"broken YAML: a value does not fit its type: {error}", path) from None
    except RecursionError:
        raise InputError("broken YAML: it is nested too deeply", path) from None
    return documents


def read_document(path: Path) -> Document:
    """A file that holds one mapping. An empty file is an empty mapping."""
    first, *others = read_documents(path) or [Document({}, path, _NOTHING)]
    if others:
        raise others[0].error("expected one document, but a second starts here")
    return first


def read_versioned(path: Path, newest: int, keys: Collection[str]) -> Document:
    """A file in one of gpulab's own formats. One with no `version` is version 1."""
    document = read_document(path)
    version = document.body.get("version", 1)
    if version not in range(1, newest + 1):
        message = f"format version {version!r} is unknown here (newest: {newest}); upgrade gpulab"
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
