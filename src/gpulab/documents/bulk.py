"""Writing YAML that gpulab and kubectl read back as it was, and the large files of a cluster."""

import json
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

import yaml

from gpulab.documents import Obj, errors_located_in
from gpulab.documents.loaders import YamlReader, needs_quotes

# PyYAML leaves these bare, and Kubernetes reads them as numbers or truth values: 1e3, 0o17, y.
AMBIGUOUS = re.compile(r"[-+]?\.?\d[\d_.]*[eE][-+]?\d+|[-+]?0[oOxXbB]?[\da-fA-F_]+|[yYnN]")

#: The suffixes of the files in a folder that hold objects.
SUFFIXES = (".yaml", ".yml", ".json")

_START_MAPPING, _END_MAPPING = yaml.MappingStartEvent(None, None, True), yaml.MappingEndEvent()
_START_LIST, _END_LIST = yaml.SequenceStartEvent(None, None, True), yaml.SequenceEndEvent()


class _QuotingDumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        style = "'" if AMBIGUOUS.fullmatch(data) else None
        return self.represent_scalar("tag:yaml.org,2002:str", data, style)


_QuotingDumper.add_representer(str, _QuotingDumper.represent_str)


def yaml_text(body: Obj) -> str:
    return yaml.dump(body, Dumper=_QuotingDumper, sort_keys=False)


def bulk_documents(text: str, path: Path) -> Iterator[tuple[int, Any]]:
    """Each document that is not empty, and the line on which it starts."""
    with errors_located_in(path, text):
        for line, body, _ in YamlReader(text, unique_keys=True).documents():
            if body is not None:
                yield line, body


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
    plain = not needs_quotes(value) and not AMBIGUOUS.fullmatch(value)
    return yaml.ScalarEvent(None, None, (plain, True), str(value))
