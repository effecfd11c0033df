"""YAML of a whole cluster, read and written as the events of the parser in C.

PyYAML's node for each value takes several times the time, and many times the memory.
"""

import json
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

import yaml

from gpulab.documents import Obj, errors_located_in, limits
from gpulab.documents.loaders import FAST_PARSER, KubernetesLoader, LimitError
from gpulab.documents.writing import AMBIGUOUS

#: Those of the files in a folder that hold objects.
SUFFIXES = (".yaml", ".yml", ".json")

_TEXT = "tag:yaml.org,2002:str"
_START_MAPPING, _END_MAPPING = yaml.MappingStartEvent(None, None, True), yaml.MappingEndEvent()
_START_LIST, _END_LIST = yaml.SequenceStartEvent(None, None, True), yaml.SequenceEndEvent()


def bulk_documents(text: str, path: Path) -> Iterator[tuple[int, Any]]:
    """Each document that is not empty, and the line on which it starts."""
    with errors_located_in(path, text):
        parser = FAST_PARSER(text)
        while event := parser.get_event():
            if type(event) is yaml.DocumentStartEvent:
                line = parser.peek_event().start_mark.line + 1
                if (body := _Values(parser).value(parser.get_event(), 0)) is not None:
                    yield line, body


class _Values:
    """Makes the values of one document."""

    def __init__(self, parser: Any) -> None:
        self._next = parser.get_event
        #: As JSON, so that each alias gets a copy, of a known size.
        self._anchors: dict[str, str] = {}
        self._aliased = 0

    def value(self, event: Any, depth: int) -> Any:
        sort = type(event)
        if sort is yaml.ScalarEvent:
            made = _read_scalar(event.value, event.implicit[0])
        elif sort is yaml.AliasEvent:
            return self._alias(event)
        elif depth >= limits.MAX_DEPTH:
            raise LimitError(problem=limits.TOO_DEEP, problem_mark=event.start_mark)
        elif sort is yaml.MappingStartEvent:
            made = self._mapping(depth + 1)
        else:
            made = self._list(depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = json.dumps(made)
        return made

    def _mapping(self, depth: int) -> Any:
        made: Obj = {}
        while type(event := self._next()) is not yaml.MappingEndEvent:
            if type(event) is not yaml.ScalarEvent:
                raise _broken("a key is not text", event)
            if (key := _read_scalar(event.value, False)) in made:
                raise _broken(f"the key '{key}' appears twice", event)
            made[key] = self.value(self._next(), depth)
        return made

    def _list(self, depth: int) -> Any:
        made = []
        while type(event := self._next()) is not yaml.SequenceEndEvent:
            made.append(self.value(event, depth))
        return made

    def _alias(self, event: Any) -> Any:
        if (text := self._anchors.get(event.anchor)) is None:
            raise _broken(f"the alias *{event.anchor} has no complete anchor before it", event)
        self._aliased += len(text)
        if self._aliased > limits.MAX_BYTES:
            problem = f"its aliases expand to more than {limits.MAX_MIB} MiB; use fewer"
            raise LimitError(problem=problem, problem_mark=event.start_mark)
        return json.loads(text)


def _broken(problem: str, event: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)


@lru_cache(maxsize=2**14)
def _read_scalar(text: str, plain: bool) -> Any:
    """The cache also makes one string of all the copies of a key or a common value."""
    if not plain or (tag := _tag(text)) == _TEXT:
        return text
    try:
        return KubernetesLoader("").construct_object(yaml.ScalarNode(tag, text, None, None))
    except yaml.YAMLError:  # a number that JSON cannot hold
        return text


def _tag(text: str) -> str:
    candidates = KubernetesLoader.yaml_implicit_resolvers.get(text[:1], ())
    return next((tag for tag, pattern in candidates if pattern.match(text)), _TEXT)


def bulk_text(documents: Iterable[Obj]) -> str:
    """Documents with their own keys in the order given, and all keys below those sorted."""

    def events() -> Iterator[yaml.Event]:
        yield yaml.StreamStartEvent()
        for document in documents:
            found: list[yaml.Event] = [yaml.DocumentStartEvent(), _START_MAPPING]
            for key, value in document.items():
                found.append(_scalar_event(key))
                _add_events(value, found)
            yield from (*found, _END_MAPPING, yaml.DocumentEndEvent())
        yield yaml.StreamEndEvent()

    dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
    return str(yaml.emit(events(), Dumper=dumper, width=2**20, allow_unicode=True))


def _add_events(value: Any, found: list[yaml.Event]) -> None:
    if type(value) is str:
        found.append(_scalar_event(value))
    elif isinstance(value, dict):
        found.append(_START_MAPPING)
        for key in sorted(value):
            found.append(_scalar_event(key))
            _add_events(value[key], found)
        found.append(_END_MAPPING)
    elif isinstance(value, (list, tuple)):
        found.append(_START_LIST)
        for item in value:
            _add_events(item, found)
        found.append(_END_LIST)
    else:
        found.append(_scalar_event(value))


@lru_cache(maxsize=2**14, typed=True)
def _scalar_event(value: object) -> yaml.ScalarEvent:
    if not isinstance(value, str):
        return yaml.ScalarEvent(None, None, (True, False), json.dumps(value))
    plain = _tag(value) == _TEXT and not AMBIGUOUS.fullmatch(value)
    return yaml.ScalarEvent(None, None, (plain, True), str(value))
