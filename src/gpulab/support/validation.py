"""Checking data against plain Python types, with pydantic. `gpulab list` must not import it."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache
from typing import Annotated, Any, TypeVar, cast

from gpulab.support.errors import InputError, unknown

T = TypeVar("T")

#: Two swapped letters in a word of four are this alike.
_NEAR_MISS = 0.75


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


def check_own(
    data: Mapping[str, Any],
    types: Mapping[str, Any],
    error: Callable[[str, str], InputError],
    what: str = "key",
) -> None:
    """As `check`, for data that other programs share: a key unlike any in `types` is theirs."""
    for key in data.keys() - types.keys():
        if nearest := get_close_matches(str(key).lower(), types, n=1, cutoff=_NEAR_MISS):
            hint = f"did you mean '{nearest[0]}'? If it is not for gpulab, start its name with _"
            raise error(f"unknown {what} '{key}'; {hint}", key)
    check({key: value for key, value in data.items() if key in types}, types, error, what)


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
