"""The part of a trace that `--start` and `--end` name."""

import re
from decimal import Decimal

from gpulab.documents.table import quoted
from gpulab.errors import InputError
from gpulab.replay.traces.dates import TraceClock, is_date, parse_date, timestamp
from gpulab.replay.traces.durations import MAX_SECONDS, seconds


def window(clock: TraceClock, start: str | None, end: str | None) -> tuple[Decimal, Decimal]:
    """The window's first second on the trace's clock, and the first second after it."""
    first, last = min(clock.seconds), Decimal("Infinity")
    if start is not None:
        first = _bound("--start", start, clock, first)
    if end is not None:
        last = _bound("--end", end, clock, first)
    if start is not None and last <= first:
        raise InputError(f"--end {end} is not after --start {start}")
    return first, last


def _bound(option: str, given: str, clock: TraceClock, after: Decimal) -> Decimal:
    text = given.strip()
    try:
        if is_date(text):
            return _date(text, clock)
        offset = seconds(text.removeprefix("+"), _number)
    except ValueError as error:
        raise InputError(f"{option} {quoted(given)} {error}") from None
    if text.startswith("+"):
        return after + offset
    return min(clock.seconds) + offset if clock.is_dated and offset < MAX_SECONDS else offset


def _number(text: str) -> Decimal:
    if not re.fullmatch(r"\d{1,12}(\.\d{1,9})?|\.\d{1,9}", text):
        raise ValueError("is not a time such as 3600, 148d or 2026-03-14")
    return Decimal(text)


def _date(text: str, clock: TraceClock) -> Decimal:
    if not clock.is_dated:
        raise ValueError(f"is a date, and this trace has none; {clock.span()}")
    at = parse_date(text)
    if at.tzinfo and not clock.zone:
        raise ValueError("has a time zone, and the trace's dates have none; leave it out")
    return timestamp(at.replace(tzinfo=at.tzinfo or clock.zone))
