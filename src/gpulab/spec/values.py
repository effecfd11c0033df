"""Helm values, and how overrides combine."""

import hashlib
import json
from typing import Any

import yaml

from gpulab.documents import Obj
from gpulab.documents.loaders import YamlReader


def merge(base: Obj, *overrides: Obj) -> Obj:
    """Merge as Helm does: mappings key by key, and anything else replaces.

    One addition: a mapping laid over a string that holds a YAML mapping merges into that YAML.
    Several charts keep a whole configuration file in one string, and this spares restating it.
    """
    merged = dict(base)
    for override in overrides:
        for key, value in override.items():
            merged[key] = _merge_value(merged.get(key), value)
    return merged


def _merge_value(old: Any, new: Any) -> Any:
    if not isinstance(new, dict):
        return new
    if isinstance(old, dict):
        return merge(old, new)
    if isinstance(old, str) and isinstance(embedded := yaml_or_none(old), dict):
        return yaml.safe_dump(merge(embedded, new), sort_keys=False)
    return new


def yaml_or_none(text: str | bytes) -> Any:
    """What `text` means, or None unless it is one YAML document within the limits."""
    try:
        return YamlReader(text if isinstance(text, str) else text.decode()).single_value()
    except (yaml.YAMLError, UnicodeError):
        return None


def nest(dotted: str, value: Any) -> Obj:
    """`nest("a.b", 1)` is `{"a": {"b": 1}}`."""
    key, _, rest = dotted.partition(".")
    return {key: nest(rest, value) if rest else value}


def fingerprint(*parts: Any) -> str:
    """A short digest that changes whenever any of `parts` does."""
    text = json.dumps(parts, sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:12]
