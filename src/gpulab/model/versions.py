"""Reading and comparing version numbers."""

from __future__ import annotations

import re


def first_version(text: str) -> str | None:
    """The first dotted number in some program's output."""
    found = re.search(r"(?<![\w.])v?(\d+(?:\.\d+)+)", text)
    return found[1] if found else None


def at_least(version: str | None, minimum: str) -> bool:
    """An unknown version is not."""

    def numbers(text: str) -> list[int]:
        return [int(part) for part in re.findall(r"\d+", text.partition("-")[0])]

    return version is not None and numbers(version) >= numbers(minimum)
