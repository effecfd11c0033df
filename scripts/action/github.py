"""The files and commands through which a step tells GitHub's runner things."""

import os
import secrets
from collections.abc import Mapping
from pathlib import Path

_IN_MESSAGE = {ord(char): f"%{ord(char):02X}" for char in "%\r\n"}
_IN_PROPERTY = _IN_MESSAGE | {ord(char): f"%{ord(char):02X}" for char in ":,"}


def annotate(level: str, message: str, **properties: object) -> None:
    """Show an error or a warning on a line of a pull request."""
    pairs = (f"{key}={str(value).translate(_IN_PROPERTY)}" for key, value in properties.items())
    print(f"::{level} {','.join(pairs)}::{message.translate(_IN_MESSAGE)}", flush=True)


def append(variable: str, text: str) -> None:
    with Path(os.environ[variable]).open("a", encoding="utf-8", errors="replace") as file:
        file.write(f"{text}\n")


def assign(variable: str, values: Mapping[str, object]) -> None:
    """Set outputs or variables, in the form that lets a value have several lines."""
    end = secrets.token_hex()
    for name, value in values.items():
        text = str(value).lower() if isinstance(value, bool) else value
        append(variable, f"{name}<<{end}\n{text}\n{end}")
