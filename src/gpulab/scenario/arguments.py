"""Refusing what a scenario cannot have meant, with the fix."""

import inspect
import os
from collections.abc import AsyncIterator, Awaitable, Collection, Iterator, Mapping
from contextlib import AbstractContextManager

from gpulab.errors import InputError, unknown
from gpulab.hardware.fake_node import EFFECTS

_LAZY = Iterator | AsyncIterator | Awaitable | AbstractContextManager  # type: ignore[type-arg]
_TAINT_KEYS = ("key", "value", "effect")
_PLAIN = "write it as a plain `def`, with no `async` and no `yield`"


def text(what: str, value: object) -> None:
    if not isinstance(value, str):
        raise InputError(f"{what} must be text, not {value!r}")


def path(what: str, value: object) -> None:
    if not isinstance(value, os.PathLike):
        text(what, value)


def count(what: str, value: object) -> None:
    """None is allowed."""
    if value is not None and (type(value) is not int or value < 1):
        raise InputError(f"{what} must be a whole number, 1 or more")


def seconds(what: str, value: object) -> None:
    if not isinstance(value, int | float) or not value >= 0:
        raise InputError(f"{what} is a number of seconds, 0 or more")


def mapping(what: str, value: object, of: tuple[type, ...], called: str) -> None:
    """From text to values of these types. None is allowed."""
    if not isinstance(value, Mapping | None):
        raise InputError(f"{what} must be a dict, not {value!r}")
    for key, item in (value or {}).items():
        text(f"each key of {what}", key)
        if not isinstance(item, of):
            raise InputError(f"{what}[{key!r}] must be {called}, not {item!r}")


def taints(value: object) -> None:
    """A list of taints, as in a Node. None is allowed, for the list and for an effect."""
    example = '[{"key": "repair", "effect": "NoSchedule"}]'
    if not isinstance(value, list | tuple | None):
        raise InputError(f"taints must be a list, such as {example}")
    for taint in value or ():
        if not isinstance(taint, Mapping):
            raise InputError(f"each taint must be a dict, as in {example}")
        for key in (key for key in taint if key not in _TAINT_KEYS):
            raise InputError(unknown("key of a taint", key, _TAINT_KEYS))
        if not taint.get("key") or "effect" not in taint:
            raise InputError(f"a taint needs a key and an effect, as in {example}")
        text("a taint's key", taint["key"])
        text("a taint's value", taint.get("value", ""))
        if taint["effect"] not in (*EFFECTS, None):
            raise InputError(unknown("effect", taint["effect"], EFFECTS))


def body(function: object) -> None:
    """Refuse a scenario's function that would return before its first line."""
    if not callable(function):
        raise InputError(f"@scenario(...) goes on a function, not on {function!r}")
    lazy = inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction
    if any(is_one(function) for is_one in lazy):
        raise InputError(f"the scenario's function would never run; {_PLAIN}")


def returned(value: object) -> None:
    """The same, for one that a decorator hides."""
    if isinstance(value, _LAZY):
        raise InputError(f"the scenario's function returned {_dropped(value)} to run; {_PLAIN}")


def truth(value: object) -> bool:
    """What a predicate returned, unless Python would call it true whatever it says.

    A collection of things found, such as pods or names, is true if there are any. One that holds
    truth values or empty ones is a list of answers, and is refused.
    """
    if isinstance(value, Awaitable | AsyncIterator):
        raise InputError(f"the predicate returned {_dropped(value)}, always true; {_PLAIN}")
    if callable(value):
        raise InputError("the predicate returned a function, which is always true; call it")
    if isinstance(value, Iterator) or _holds_answers(value):
        raise InputError(
            f"the predicate returned {_dropped(value)}, which is true whatever its items are; "
            "wrap it in all(...) or any(...)"
        )
    return bool(value)


def _holds_answers(value: object) -> bool:
    if isinstance(value, Mapping):  # part of an object has other values besides its flags
        return bool(value) and all(isinstance(item, bool) for item in value.values())
    if isinstance(value, Collection) and not isinstance(value, str | bytes):
        return any(item is True or not item for item in value)
    return False


def _dropped(value: object) -> str:
    """Name a value that will not be used."""
    if inspect.iscoroutine(value):
        value.close()  # or Python warns that it was never awaited
    kind = type(value).__name__.strip("_")
    return f"an {kind}" if kind[0] in "aeiou" else f"a {kind}"
