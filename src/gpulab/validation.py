"""Checking data against plain Python types, with pydantic. `gpulab list` must not import it."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, TypeVar, cast

from gpulab.errors import InputError, unknown

T = TypeVar("T")


@dataclass(frozen=True)
class Rule:
    """Used in place of a type. `holds` may raise ValueError; `message` may use {key}, {value}."""

    holds: Callable[[Any], object]
    message: str

    def enforce(self, value: object) -> object:
        with suppress(ValueError):
            if self.holds(value):
                return value
        raise ValueError(self.message)


def parser(kind: type[T]) -> Callable[[object], T]:
    """A function that builds a dataclass from JSON data, or raises ValueError."""
    return cast(Callable[[object], T], _adapter(cast(Any, kind)).validate_python)


def check(
    data: Mapping[str, Any],
    types: Mapping[str, Any],
    error: Callable[[str, str], InputError],
    what: str = "key",
) -> None:
    """Raise `error(message, key)` for the first key that is not in `types`, or not of its type."""
    from pydantic import ValidationError

    for key, value in data.items():
        if key not in types:
            raise error(unknown(what, key, types), key)
        try:
            _adapter(types[key]).validate_python(value, strict=True)
        except ValidationError as failure:
            raise error(_explain(key, failure.errors()[0]), key) from None


def _explain(key: str, detail: Any) -> str:
    inner, value, context = detail["loc"], detail["input"], detail.get("ctx", {})
    where, key = (f"in '{key}', ", str(inner[0])) if inner else ("", key)
    if detail["type"] == "value_error":
        return where + str(context["error"]).format(key=key, value=value)
    if detail["type"] == "literal_error":
        choices = re.findall(r"'(.+?)'", context["expected"])
        return where + unknown("key" if "[key]" in inner else key, str(value), choices)
    wanted = detail["type"].removesuffix("_type").replace("string", "str")
    return f"{where}'{key}' must be a {wanted}"


@cache
def _adapter(kind: Any) -> Any:
    from pydantic import PlainValidator, TypeAdapter

    is_rule = isinstance(kind, Rule)
    return TypeAdapter(Annotated[Any, PlainValidator(kind.enforce)] if is_rule else kind)
