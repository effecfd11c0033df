"""Lengths of time, as people and Slurm write them."""

import re
from collections.abc import Callable
from decimal import Decimal

from gpulab.documents.table import Table, within

#: Thirty years. A larger number is a date.
MAX_SECONDS = 10**9

_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_PART = re.compile(
    r"(\d{1,12}(?:[.,]\d{1,9})?|\.\d{1,9}) ?"
    r"(d(?:ays?)?|h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)(?:,? )?"
)
_PARTS = re.compile(f"(?:{_PART.pattern}){{1,4}}")
_CLOCK = re.compile(r"(?:(\d{1,6})(?:-| days?,? ))?(\d{1,6}):([0-5]\d):([0-5]\d(?:\.\d{1,9})?)")
_TWO_FIELDS = re.compile(r"(\d{1,6}):([0-5]\d(?:\.\d{1,9})?)")


def seconds(text: str, number: Callable[[str], Decimal]) -> Decimal:
    """`90`, `1h30m` or `1-02:00:00` in seconds. `number` reads a plain number."""
    text = text.lower()
    if clock := _CLOCK.fullmatch(text):
        fields = zip(clock.groups("0"), _UNITS.values(), strict=True)
        return sum((Decimal(count) * unit for count, unit in fields), Decimal(0))
    if _PARTS.fullmatch(text):
        parts = _PART.findall(text)
        return sum((number(count) * _UNITS[unit[0]] for count, unit in parts), Decimal(0))
    if _TWO_FIELDS.fullmatch(text):
        raise ValueError(f"is ambiguous; write {text}:00 for hours, or 0:{text} for minutes")
    if re.search(r"[^\d\s.,'e+-]|\d-", text):
        raise ValueError("is not a length of time such as 90, 1h30m or 01:30:00")
    return number(text)


def duration(text: str, number: Callable[[str], Decimal]) -> float:
    return float(within(seconds(text, number), 0, MAX_SECONDS))


def slurm_elapsed(text: str, table: Table) -> float:
    """Slurm's Elapsed, unless a spreadsheet has rewritten it as hours and minutes or as days."""
    if table.separator == "|" and (found := _TWO_FIELDS.fullmatch(text)):
        return int(found[1]) * 60 + float(found[2])
    length = duration(text, table.number)
    if length and ":" not in text and not text[-1].isalpha():
        raise ValueError(
            "is ambiguous: seconds, or a spreadsheet's count of days; "
            "write it as 02:00:00, or export ElapsedRaw"
        )
    return length
