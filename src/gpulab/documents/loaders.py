"""Building values from the events of the YAML parser, by Kubernetes' rules and within the limits.

PyYAML's own loaders have no place to check a limit, and their node for each value takes several
times the time, and many times the memory, on a file that holds a whole cluster.
"""

import json
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import yaml
from yaml.constructor import SafeConstructor
from yaml.events import (
    AliasEvent,
    DocumentStartEvent,
    MappingEndEvent,
    MappingStartEvent,
    ScalarEvent,
    SequenceEndEvent,
    SequenceStartEvent,
)
from yaml.resolver import Resolver

from gpulab.documents import files

_PARSER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_TAG = "tag:yaml.org,2002:"
_TEXT, _MAPPING, _LIST = f"{_TAG}str", f"{_TAG}map", f"{_TAG}seq"
_KEPT_AS_TEXT = ("str", "timestamp", "value", "binary", "merge")
_NO_BREAK_SPACE = "\xa0"
# JSON, and Kubernetes, take 1e-05 for a number. YAML 1.1 wants a dot and a signed exponent.
_EXPONENT = re.compile(r"[-+]?\d+(\.\d*)?[eE][-+]?\d+")
# JSON writers spell an emoji as two escapes, which the YAML parser refuses.
_SURROGATE_PAIR = re.compile(r"\\\\|(\\ud[89ab][\da-f]{2}\\ud[c-f][\da-f]{2})", re.IGNORECASE)


class LimitError(yaml.MarkedYAMLError):
    """The YAML may be well formed, but is over one of gpulab's limits."""


@dataclass(frozen=True)
class _Anchor:
    value: Any
    node: Any
    #: With the aliases inside the value expanded.
    node_count: int
    levels: int


class YamlReader:
    """Reads YAML as what JSON can hold: keys and dates are text, and each alias is a copy.

    `unique_keys` refuses a key that appears twice; otherwise the last one counts.
    `json_only` refuses what JSON cannot hold; otherwise such a value is read without its tag.
    `with_nodes` also builds PyYAML's nodes, which say where each value is written.
    """

    def __init__(
        self,
        text: str,
        *,
        unique_keys: bool = False,
        json_only: bool = True,
        with_nodes: bool = False,
    ) -> None:
        if re.match(r"\s*[{\[]", text):
            text = _SURROGATE_PAIR.sub(lambda m: json.loads(f'"{m[1]}"') if m[1] else m[0], text)
        self._text, self._parser = text, _PARSER(text)
        self._next_event: Any = self._parser.get_event
        self._unique_keys, self._json_only, self._with_nodes = unique_keys, json_only, with_nodes
        self._anchors: dict[str, _Anchor] = {}
        self._node_count = self._aliased_count = self._deepest = 0

    def documents(self) -> Iterator[tuple[int, Any, Any]]:
        """The first line, the value and the node of each document."""
        while event := self._next_event():
            if type(event) is DocumentStartEvent:
                self._anchors, self._node_count = {}, 0
                first = self._next_event()
                yield first.start_mark.line + 1, *self._build(first, 0)

    def single_value(self) -> Any:
        """The value of the only document, or None if there is not exactly one."""
        values = [value for _, value, _ in self.documents()]
        return values[0] if len(values) == 1 else None

    def _build(self, event: Any, depth: int) -> tuple[Any, Any]:
        """The value that starts with `event`, inside `depth` collections, and its node."""
        event_type = type(event)
        if event.anchor is not None:
            is_alias = event_type is AliasEvent
            return self._alias(event, depth) if is_alias else self._anchored(event, depth)
        self._node_count += 1
        if self._with_nodes:
            self._check_node_count(event)
        if event_type is ScalarEvent:
            return self._scalar(event), self._scalar_node(event) if self._with_nodes else None
        if depth >= self._deepest:
            self._reach_depth(depth + 1, event)
        if event.tag and event.tag not in ("!", _MAPPING, _LIST):
            self._refuse_unless_any_yaml(_not_json(event.tag), event)
        if event_type is MappingStartEvent:
            return self._mapping(event, depth + 1)
        return self._list(event, depth + 1)

    def _scalar(self, event: Any) -> Any:
        self._node_count += len(event.value) // files.CHARACTERS_PER_NODE
        try:
            return _scalar_value(event.value, event.tag, event.implicit[0])
        except ValueError as error:
            self._refuse_unless_any_yaml(str(error), event)
            return event.value

    def _scalar_node(self, event: Any) -> yaml.ScalarNode:
        # The marks of the parser in C do not lead to the source text.
        start, end = (
            yaml.Mark(mark.name, mark.index, mark.line, mark.column, self._text, mark.index)
            for mark in (event.start_mark, event.end_mark)
        )
        return yaml.ScalarNode(_TEXT, event.value, start, end)

    def _list(self, start: Any, depth: int) -> tuple[Any, Any]:
        values, nodes = [], []
        while type(event := self._next_event()) is not SequenceEndEvent:
            value, node = self._build(event, depth)
            values.append(value)
            nodes.append(node)
        if not self._with_nodes:
            return values, None
        return values, yaml.SequenceNode(_LIST, nodes, start.start_mark)

    def _mapping(self, start: Any, depth: int) -> tuple[Any, Any]:
        values: dict[str, Any] = {}
        pairs: dict[str, tuple[Any, Any]] = {}
        merged: list[tuple[Any, Any]] = []
        # A large file spends its time in this loop, so most scalars do not go through _build.
        next_event, with_nodes, scalar_count = self._next_event, self._with_nodes, 0
        while (event_type := type(event := next_event())) is not MappingEndEvent:
            is_bare = event_type is ScalarEvent and event.anchor is None and event.tag is None
            if is_bare and (key := _ordinary_text(event.value)):
                scalar_count += 1
            elif _is_merge_key(event):
                merged += self._merged_mappings(depth)
                continue
            else:
                key = self._text_key(event, depth)
            if key in values and self._unique_keys:
                raise _broken(f"the key '{key}' appears twice", event)
            item = next_event()
            if with_nodes:
                values[key], node = self._build(item, depth)
                pairs[key] = yaml.ScalarNode(_TEXT, key, event.start_mark, event.end_mark), node
            elif type(item) is ScalarEvent and item.anchor is None:
                scalar_count += 1
                values[key] = (item.tag is None and _ordinary_text(item.value)) or self._scalar(
                    item
                )
            else:
                values[key], _ = self._build(item, depth)
        self._node_count += scalar_count
        if merged:
            values = {key: value for each, _ in merged for key, value in each.items()} | values
        if not with_nodes:
            return values, None
        self._check_node_count(start)
        pairs = {pair[0].value: pair for _, node in merged for pair in node.value} | pairs
        return values, yaml.MappingNode(_MAPPING, [*pairs.values()], start.start_mark)

    def _text_key(self, event: Any, depth: int) -> str:
        key, _ = self._build(event, depth)
        if isinstance(key, (dict, list)):
            problem = "a key is not text; if this is a {{ template }}, render it first"
            self._refuse_unless_any_yaml(problem, event)
        elif isinstance(key, str):
            # This parses, but puts the key at the wrong level, where Helm would ignore it.
            if key.startswith(_NO_BREAK_SPACE) and not getattr(event, "style", None):
                problem = "this line is indented with a no-break space (U+00A0); use plain spaces"
                self._refuse_unless_any_yaml(problem, event)
            return key
        return json.dumps(key)

    def _merged_mappings(self, depth: int) -> list[tuple[Any, Any]]:
        """The values and nodes that follow a `<<`, with those that take precedence last."""
        event = self._next_event()
        value, node = self._build(event, depth)
        found = [(value, node)]
        if isinstance(value, list):
            found = [(item, node and node.value[index]) for index, item in enumerate(value)]
        if not all(isinstance(item, dict) for item, _ in found):
            raise _broken("expected a mapping or list of mappings after <<", event)
        return found[::-1]

    def _anchored(self, event: Any, depth: int) -> tuple[Any, Any]:
        name, event.anchor = event.anchor, None
        self._anchors.pop(name, None)  # a later anchor takes over the name
        count_before, deepest_before = self._node_count, self._deepest
        self._deepest = depth
        value, node = self._build(event, depth)
        count, levels = self._node_count - count_before, self._deepest - depth
        self._anchors[name] = _Anchor(value, node, count, levels)
        self._deepest = max(deepest_before, self._deepest)
        return value, node

    def _alias(self, event: Any, depth: int) -> tuple[Any, Any]:
        anchor = self._anchors.get(event.anchor)
        if anchor is None:
            raise _broken(f"the alias *{event.anchor} has no complete anchor before it", event)
        self._aliased_count += anchor.node_count
        if self._aliased_count > files.MAX_ALIASED_NODES:
            raise LimitError(problem=files.TOO_MANY_ALIASES, problem_mark=event.start_mark)
        self._reach_depth(depth + anchor.levels, event)
        self._node_count += anchor.node_count
        if self._with_nodes:
            self._check_node_count(event)
        return json.loads(json.dumps(anchor.value)), anchor.node

    def _reach_depth(self, depth: int, event: Any) -> None:
        if depth > files.MAX_DEPTH:
            raise LimitError(problem=files.TOO_DEEP, problem_mark=event.start_mark)
        self._deepest = max(self._deepest, depth)

    def _check_node_count(self, event: Any) -> None:
        if self._node_count > files.MAX_NODES:
            raise LimitError(problem=files.TOO_MANY_NODES, problem_mark=event.start_mark)

    def _refuse_unless_any_yaml(self, problem: str, event: Any) -> None:
        if self._json_only:
            raise _broken(problem, event) from None


def line_of(text: str, steps: Sequence[str | int]) -> int:
    """The line of the value that these keys and indexes lead to, or of the last on the way."""
    next_event = _PARSER(text).get_event

    def skip(event: Any) -> None:
        depth = int(type(event) in (MappingStartEvent, SequenceStartEvent))
        while depth:
            event_type = type(next_event())
            depth += event_type in (MappingStartEvent, SequenceStartEvent)
            depth -= event_type in (MappingEndEvent, SequenceEndEvent)

    def child(start: Any, step: str | int) -> Any:
        if isinstance(step, int) and type(start) is SequenceStartEvent:
            for _ in range(step):
                skip(next_event())
            return next_event()
        while type(start) is MappingStartEvent and type(key := next_event()) is not MappingEndEvent:
            value = next_event()
            if getattr(key, "value", None) == step:
                return value
            skip(value)
        return None  # an alias or a merge, whose content is written elsewhere

    _stream, _document, event = next_event(), next_event(), next_event()
    for step in steps:
        if (found := child(event, step)) is None:
            break
        event = found
    return int(event.start_mark.line) + 1


def _broken(problem: str, event: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)


def _not_json(tag: str) -> str:
    return f"JSON cannot hold a value tagged {tag.replace(_TAG, '!!')}"


def _is_merge_key(event: Any) -> bool:
    """In quotes, `<<` is a key like any other."""
    if type(event) is not ScalarEvent or event.value != "<<":
        return False
    return bool(event.implicit[0]) or event.tag == f"{_TAG}merge"


@lru_cache(maxsize=2**14)
def _ordinary_text(text: str) -> str | None:
    """The text, if it means itself with or without quotes and counts as one node.

    The cache also makes one string of all the copies of a key or a common value.
    """
    is_long = len(text) >= files.CHARACTERS_PER_NODE
    return None if is_long or needs_quotes(text) or text.startswith(_NO_BREAK_SPACE) else text


def needs_quotes(text: str) -> bool:
    """Whether YAML would take this text for something else, such as a number or a date."""
    return _implicit_tag(text) != _TEXT


def _implicit_tag(text: str) -> str:
    for tag, pattern in Resolver.yaml_implicit_resolvers.get(text[:1], ()):
        if pattern.match(text):
            return str(tag)
    return f"{_TAG}float" if _EXPONENT.fullmatch(text) else _TEXT


@lru_cache(maxsize=2**14)
def _scalar_value(text: str, tag: str | None, is_plain: bool) -> Any:
    """Raises ValueError for a scalar that JSON cannot hold."""
    if tag is None or tag == "!":
        tag = _implicit_tag(text) if is_plain else _TEXT
    kind = tag.removeprefix(_TAG)
    if kind in _KEPT_AS_TEXT:
        return text
    if kind not in ("null", "bool", "int", "float"):
        raise ValueError(_not_json(tag))
    if kind in ("int", "float") and ":" in text:  # 12:30, which only YAML 1.1 takes for 750
        return text
    try:
        value = SafeConstructor().construct_object(yaml.ScalarNode(tag, text, None, None))
        str(value)  # raises for an integer that is too long to write out
    except (ValueError, LookupError):  # such as `!!int x`
        raise ValueError(f"this is not a valid {kind}; if it is text, quote it") from None
    if kind != "float" or math.isfinite(value):
        return value
    if text[-1].isdigit():  # a commit such as 123e4567
        return text
    raise ValueError(f"JSON cannot hold {text}; if it is text, quote it")
