"""YAML and JSON as a tree that knows where each part, and each old variable, lies in the text.

The tree is built from the parser's events. PyYAML's own composer forgets where an alias stands,
and the one in C overflows its stack on deep nesting before any limit can be checked.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import yaml

from gpulab.documents.files import (
    CHARACTERS_PER_NODE,
    MAX_ALIASED_NODES,
    MAX_DEPTH,
    MAX_NODES,
    TOO_DEEP,
    TOO_MANY_ALIASES,
)

VARIABLE = "RUNAI_GPU_MEMORY_LIMIT"
#: The migration guide gives this one no new form, so it is only ever reported.
PORTION_VARIABLE = "RUNAI_GPU_PORTION_LIMIT"

# Not as part of a longer name. A small letter may come first, as in "\nRUNAI_..." or -eRUNAI_...
MENTION = re.compile(r"RUNAI_GPU_(?<![A-Z0-9_]RUNAI_GPU_)(?:MEMORY|PORTION)_LIMIT(?![A-Za-z0-9_])")

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_NULLS = ("null", "Null", "NULL", "~")
_ENDS = (yaml.MappingEndEvent, yaml.SequenceEndEvent)
_JSON_GAP = re.compile(r"[ \t\r\n]*")
# What these match is replaced with text of the same length before parsing, so offsets hold.
_UNDECODED = re.compile("[\udc80-\udcff]")
_RAW_ONLY_IN_JSON = re.compile(r"[\x7f-\x9f\u2028\u2029\ufffe\uffff]")
_SURROGATE_ESCAPE = re.compile(r"(?<=\\u)[dD][89a-fA-F][0-9a-fA-F]{2}")


class ParseError(Exception):
    def __init__(self, problem: str, at: int) -> None:
        super().__init__(problem)
        self.at = at


class LimitExceeded(ParseError):
    """The text may be valid, but is over one of gpulab's limits on size or depth."""


@dataclass(slots=True, eq=False)
class TreeNode:
    start: int
    end: int
    #: A scalar's value, empty for a null; None for a collection.
    text: str | None = None
    #: A scalar's opening quote, or `|` or `>`.
    style: str = ""
    flow: bool = False
    #: A collection's members, as written.
    entries: list[TreeEntry] | None = None
    #: A mapping's members by key, with those that `<<` merges in.
    keys: dict[str, TreeEntry] | None = None
    #: Whether an alias leads to this node or to one around it.
    shared: bool = False
    #: With aliases expanded: the nodes here, their levels, and the scalars that name a variable.
    size: int = 1
    height: int = 0
    mentions: int = 0


@dataclass(slots=True, eq=False)
class TreeEntry:
    """A member of a collection. Where its value is an alias, the span ends with that alias.

    It does not refer to its collection: a tree without cycles is freed without the collector.
    """

    #: Whether its collection is in flow style, and where that starts.
    flow: bool
    opening: int
    previous: TreeEntry | None
    key: TreeNode | None
    value: TreeNode
    start: int
    value_start: int
    end: int
    next_start: int | None = None


@dataclass(frozen=True)
class TreeDocument:
    root: TreeNode
    #: The document's span in the text, with the markers and comments around it.
    start: int
    end: int
    #: The scalars that name a variable.
    mentions: list[TreeNode]


@dataclass
class _Builder:
    """Turns parser events into documents. The limit on aliases applies to a whole file."""

    aliased: int = 0
    anchors: dict[str, TreeNode] = field(default_factory=dict)
    mentions: list[TreeNode] = field(default_factory=list)

    def read(self, text: str, offset: int) -> Iterator[TreeDocument]:
        try:
            events: Iterator[Any] = iter(_LOADER(text).get_event, None)
            start = offset
            for event in events:
                if type(event) is yaml.DocumentStartEvent:
                    self.anchors, self.mentions = {}, []
                    root = self._node(next(events), events, offset, 0)
                    end = next(events).end_mark.index + offset
                    yield TreeDocument(root, start, end, self.mentions)
                    start = end
        except yaml.MarkedYAMLError as error:
            at = error.problem_mark.index if error.problem_mark else 0
            problem = ", ".join(filter(None, (error.context, error.problem)))
            if "nesting depth" in problem:  # libyaml looks ahead, and can meet its own limit first
                raise LimitExceeded(TOO_DEEP, at + offset) from None
            raise ParseError(problem, at + offset) from None
        except yaml.reader.ReaderError as error:
            # The C parser counts this position in bytes, so look for the character.
            found = yaml.reader.Reader.NON_PRINTABLE.search(text)
            raise ParseError(error.reason, offset + (found.start() if found else 0)) from None

    def _node(self, event: Any, events: Iterator[Any], offset: int, depth: int) -> TreeNode:
        node = TreeNode(event.start_mark.index + offset, event.end_mark.index + offset)
        if type(event) is yaml.ScalarEvent:
            node.text, node.style = event.value, event.style or ""
            if not node.style and event.value in _NULLS:
                node.text = ""
            node.size += len(event.value) // CHARACTERS_PER_NODE
            if "RUNAI_GPU_" in event.value and MENTION.search(event.value):
                node.mentions = 1
                self.mentions.append(node)
        elif type(event) is yaml.AliasEvent:
            return self._alias(str(event.anchor), node.start, depth)
        else:
            _check_depth(depth + 1, node.start)
            node.flow = bool(event.flow_style)
            self._read_entries(
                node, type(event) is yaml.MappingStartEvent, events, offset, depth + 1
            )
        if event.anchor:
            self.anchors[event.anchor] = node
        return node

    def _read_entries(
        self, node: TreeNode, mapping: bool, events: Iterator[Any], offset: int, depth: int
    ) -> None:
        node.entries, key = [], None
        entry: TreeEntry | None = None
        event = next(events)
        while type(event) not in _ENDS:
            start = event.start_mark.index + offset
            if mapping:
                key = self._node(event, events, offset, depth)
                event = next(events)
                node.size += key.size
                node.mentions += key.mentions
            value = self._node(event, events, offset, depth)
            value_start, end = value.start, value.end
            if value.shared:  # so this was an alias, and the node itself lies elsewhere
                value_start, end = event.start_mark.index + offset, event.end_mark.index + offset
            if entry:
                entry.next_start = start
            entry = TreeEntry(node.flow, node.start, entry, key, value, start, value_start, end)
            node.entries.append(entry)
            node.size += value.size
            node.mentions += value.mentions
            if value.height >= node.height:
                node.height = value.height + 1
            if node.size > MAX_NODES:
                raise LimitExceeded(
                    f"a document has more than {MAX_NODES:,} nodes; split it", start
                )
            event = next(events)
        # A block collection's end event stands at the next token, past any comments.
        node.end = event.end_mark.index + offset if node.flow else node.entries[-1].end
        if mapping:
            node.keys = _by_key(node.entries)

    def _alias(self, anchor: str, at: int, depth: int) -> TreeNode:
        if (node := self.anchors.get(anchor)) is None:
            raise ParseError(f"the alias *{anchor} has no complete anchor before it", at)
        self.aliased += node.size
        if self.aliased > MAX_ALIASED_NODES:
            raise LimitExceeded(TOO_MANY_ALIASES, at)
        _check_depth(depth + node.height, at)
        _mark_shared(node)
        return node


def _check_depth(depth: int, at: int) -> None:
    if depth > MAX_DEPTH:
        raise LimitExceeded(TOO_DEEP, at)


def _mark_shared(node: TreeNode) -> None:
    if not node.shared:
        node.shared = True
        for entry in node.entries or ():
            _mark_shared(entry.value)


def _by_key(entries: list[TreeEntry]) -> dict[str, TreeEntry]:
    keys: dict[str, TreeEntry] = {}
    merged: list[TreeNode] = []
    for entry in entries:
        key, value = entry.key, entry.value
        if key is None or key.text is None:  # which is how YAML reads {{ this }}
            raise ParseError("a mapping's key is not a string", entry.start)
        if key.text == "<<" and not key.style:
            listed = value.keys is None and value.entries is not None
            merged += [item.value for item in value.entries or ()] if listed else [value]
        elif keys.setdefault(key.text, entry) is not entry:
            raise ParseError(f"the key '{key.text}' appears twice", entry.start)
    for source in merged:
        if source.keys is None:
            raise ParseError("<< merges something that is not a mapping", source.start)
        for name, entry in source.keys.items():
            keys.setdefault(name, entry)
    return keys


def _json_values(text: str, start: int) -> list[tuple[int, int]]:
    """The spans of the JSON values that make up `text`; none if it is anything else."""
    decoder = json.JSONDecoder()
    spans = []
    while (gap := _JSON_GAP.match(text, start)) and gap.end() < len(text):
        if text[gap.end()] not in "{[":
            return []
        try:
            _, start = decoder.raw_decode(text, gap.end())
        except (ValueError, RecursionError):
            return []
        spans.append((gap.end(), start))
    return spans


def documents(text: str) -> Iterator[TreeDocument]:
    """Parse a YAML stream into its documents, or a JSON stream into its values."""
    text = _UNDECODED.sub("\ufffd", text)
    builder, start = _Builder(), int(text.startswith("\ufeff"))
    if spans := _json_values(text, start):
        text = _RAW_ONLY_IN_JSON.sub("\ufffd", text).replace("\t", " ")
        text = _SURROGATE_ESCAPE.sub("fffd", text)
    for begin, end in spans or [(start, len(text))]:
        yield from builder.read(text[begin:end], begin)


def data(node: TreeNode) -> Any:
    """A node as plain Python data, with aliases expanded and every scalar as a string."""
    if node.keys is not None:
        return {key: data(entry.value) for key, entry in node.keys.items()}
    if node.entries is not None:
        return [data(entry.value) for entry in node.entries]
    return node.text
