"""Checks of the arguments that a scenario passes to gpulab. Each error says how to fix the call."""

import inspect
import os
import re
from collections.abc import AsyncIterator, Awaitable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager

from gpulab.hardware.fake_node import EFFECTS
from gpulab.support.errors import InputError, unknown

_LAZY = Iterator | AsyncIterator | Awaitable | AbstractContextManager  # type: ignore[type-arg]
_DURATION = re.compile("".join(rf"(?:([0-9]{{1,9}}(?:\.[0-9]+)?){unit})?" for unit in "dhms"))
_TAINT_KEYS = ("key", "value", "effect")
_PLAIN_DEF_FIX = "write it as a plain `def`, with no `async` and no `yield`"


def check_text(what: str, value: object) -> None:
    if not isinstance(value, str):
        raise InputError(f"{what} must be text, not {value!r}")


def check_path(what: str, value: object) -> None:
    if not isinstance(value, os.PathLike):
        check_text(what, value)


def check_count(what: str, value: object) -> None:
    """Require a whole number of 1 or more, or None."""
    if value is not None and (type(value) is not int or value < 1):
        raise InputError(f"{what} must be a whole number, 1 or more")


def check_seconds(what: str, value: object) -> None:
    if not isinstance(value, int | float) or not value >= 0:
        raise InputError(f"{what} must be a number of seconds, 0 or more")


def check_texts(what: str, value: object) -> None:
    if not isinstance(value, list | tuple):
        raise InputError(f"{what} must be a list of texts, not {value!r}")
    for item in value:
        check_text(f"each of {what}", item)


def check_choices(choices: Sequence[str], answer: object) -> None:
    check_texts("choices", choices)
    if (choices or answer is not None) and not (answer in choices and 2 <= len(choices) <= 26):
        raise InputError("a question has from 2 to 26 choices, and answer= is one of them")


def duration(what: str, value: object) -> float:
    """A duration such as `90s`, `1h30m` or `2d`, in seconds."""
    found = _DURATION.fullmatch(value) if isinstance(value, str) else None
    terms = zip(found.groups("0"), (86400, 3600, 60, 1), strict=True) if found else ()
    if (seconds := sum(float(number) * unit for number, unit in terms)) < 1:
        raise InputError(
            f'{what} must be a duration of 1s or more, such as "90s", "5m", "1h30m" or "2d"; '
            f"not {value!r}"
        )
    return seconds


def check_mapping(what: str, value: object, of: tuple[type, ...], called: str) -> None:
    """Require a mapping from text to values of the types `of`, or None."""
    if not isinstance(value, Mapping | None):
        raise InputError(f"{what} must be a dict, not {value!r}")
    for key, item in (value or {}).items():
        check_text(f"each key of {what}", key)
        if not isinstance(item, of):
            raise InputError(f"{what}[{key!r}] must be {called}, not {item!r}")


def check_taints(value: object) -> None:
    """Require a list of taints, as in a Node. None is allowed, for the list and for an effect."""
    example = '[{"key": "repair", "effect": "NoSchedule"}]'
    if not isinstance(value, list | tuple | None):
        raise InputError(f"taints must be a list, such as {example}")
    for taint in value or ():
        if not isinstance(taint, Mapping):
            raise InputError(f"each taint must be a dict, as in {example}")
        if unknown_keys := [key for key in taint if key not in _TAINT_KEYS]:
            raise InputError(unknown("key of a taint", unknown_keys[0], _TAINT_KEYS))
        if not taint.get("key") or "effect" not in taint:
            raise InputError(f"a taint needs a key and an effect, as in {example}")
        check_text("a taint's key", taint["key"])
        check_text("a taint's value", taint.get("value", ""))
        if taint["effect"] not in (*EFFECTS, None):
            raise InputError(unknown("effect", taint["effect"], EFFECTS))


def check_function(function: object) -> None:
    """Refuse an async or generator function, whose body a call would not run."""
    if not callable(function):
        raise InputError(f"@scenario(...) goes on a function, not on {function!r}")
    lazy = inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction
    if any(is_one(function) for is_one in lazy):
        raise InputError(f"the scenario's function would never run; {_PLAIN_DEF_FIX}")


def check_returned(value: object) -> None:
    """Refuse the result of an async or generator function that a decorator has hidden."""
    if isinstance(value, _LAZY):
        raise InputError(
            f"the scenario's function returned {_describe_unused(value)} instead of running; "
            f"{_PLAIN_DEF_FIX}"
        )


def predicate_result(value: object) -> bool:
    """A predicate's result as a bool. Raises for a result that would always count as true.

    A collection of things found, such as pods or names, is true if there are any. A collection that
    holds booleans or empty items is a list of answers, and is refused.
    """
    if isinstance(value, Awaitable | AsyncIterator):
        raise InputError(
            f"the predicate returned {_describe_unused(value)}, always true; {_PLAIN_DEF_FIX}"
        )
    if callable(value):
        raise InputError("the predicate returned a function, which is always true; call it")
    if isinstance(value, Iterator) or _holds_truth_values(value):
        raise InputError(
            f"the predicate returned {_describe_unused(value)}, "
            "which is true whatever its items are; wrap it in all(...) or any(...)"
        )
    return bool(value)


def _holds_truth_values(value: object) -> bool:
    if isinstance(value, Mapping):  # part of an object has other values besides its flags
        return bool(value) and all(isinstance(item, bool) for item in value.values())
    if isinstance(value, Collection) and not isinstance(value, str | bytes):
        return any(item is True or not item for item in value)
    return False


def _describe_unused(value: object) -> str:
    """Name a value that will not be used."""
    if inspect.iscoroutine(value):
        value.close()  # or Python warns that it was never awaited
    kind = type(value).__name__.strip("_")
    return f"an {kind}" if kind[0] in "aeiou" else f"a {kind}"
