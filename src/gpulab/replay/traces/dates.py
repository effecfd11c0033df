"""A column of times: seconds, or dates in any one spelling that can be read in only one way."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from decimal import Decimal
from functools import lru_cache, partial
from itertools import filterfalse

from gpulab.documents.table import TableRow
from gpulab.replay.traces.durations import MAX_SECONDS, seconds

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_DATE = re.compile(
    r"(?:[a-z]{3,9},? (?=\d+ [a-z]|[a-z]))?"  # the day of the week
    r"(?P<day>\d{1,4}[-/.]\d\d?[-/.]\d{1,4}"
    r"|\d\d?[- ][a-z]{3,9}[- ]\d{2,4}|[a-z]{3,9} \d\d?,? \d{4})"
    r"(?:(?:t|,? |-)(?P<hour>\d\d?):(?P<rest>\d\d(?::\d\d(?:[.,]\d+)?)?) ?(?P<half>[ap]m)?"
    # Go prints the zone's name after its offset.
    r" ?(?:(?P<offset>[-+]\d\d(?::?\d\d)?)(?: [a-z]{3,5})?|(?P<utc>z|utc|gmt))?)?",
    re.ASCII,
)
#: Spellings that are put in the order of `_DATE`: those of `date` and of ISO 8601's basic format.
_CTIME = re.compile(r"^[a-z]{3} ([a-z]{3} \d\d?) (\d\d:\d\d:\d\d(?: utc| gmt)?) (\d{4})$")
_BASIC = re.compile(r"^(20\d\d)(\d\d)(\d\d)[t_ ]?(\d\d)(\d\d)(\d\d)?(?=[-+z]|$)")
#: Nearly all dates are like this, and are read without the patterns above, which are slow.
_USUAL = re.compile(r"20\d\d-\d\d-\d\d[T ]\d\d:\d\d:\d\d", re.ASCII)
#: Such as 20260314, with or without the hour.
_DIGITS_OF_A_DATE = re.compile(r"20\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])([01]\d|2[0-3])?")
_PART_OF_A_DATE = re.compile(r"/|\d-\d+-\d|\d\. ?\d\d?\. ?\d|\d [A-Za-z]+\.? \d{4}")
#: For `strptime`, once each separator is a hyphen. A date with a month's name has one reading.
_YEAR_FIRST = ("%Y-%m-%d",)
_NAMED = ("%d-%b-%Y", "%d-%B-%Y", "%d-%b-%y", "%b-%d-%Y", "%B-%d-%Y")
_DAY_FIRST = ("%d-%m-%Y", "%d-%m-%y")
_MONTH_FIRST = ("%m-%d-%Y", "%m-%d-%y")
#: A spreadsheet keeps a date as a count of days. These are the years 2009 to 2050.
_SERIAL = 40_000, 55_000
_ISO = "write dates as 2026-03-14T09:30:00"


@dataclass(frozen=True)
class TraceClock:
    #: Each row's time. For dates, in seconds since 1970, as if in UTC where they have no zone.
    seconds: Sequence[Decimal]
    is_dated: bool
    #: That of the first row, if the dates have zones.
    zone: tzinfo | None = None
    #: Whether 03/04/2026 is in April. None if no row tells.
    day_first: bool | None = None

    def span(self) -> str:
        first, last = min(self.seconds), max(self.seconds)
        if not self.is_dated:
            days = f", on days {first // 86400:f} to {last // 86400:f}" if last >= 86400 else ""
            return f"its jobs arrive from second {first:f} to {last:f}{days}"
        dates = (datetime.fromtimestamp(int(at), self.zone or UTC) for at in (first, last))
        return "its jobs arrive from {:%Y-%m-%dT%H:%M:%S} to {:%Y-%m-%dT%H:%M:%S}".format(*dates)


def is_date(text: str) -> bool:
    return bool(_match(text))


def read_clock(rows: Sequence[TableRow], column: str) -> TraceClock:
    if not is_date(rows[0][column]):
        return _clock_of_seconds(rows, column)
    day_first = _is_day_first(row[column] for row in rows)
    parse = partial(moment, day_first=day_first)
    moments = [row.read(column, parse) for row in rows]
    for row, found in zip(rows, moments, strict=True):
        if (found.tzinfo is None) != (moments[0].tzinfo is None):
            message = f"of this date and that on line {rows[0].line}, only one has a time zone"
            raise row.error(f"{message}; give one to all or to none")
    return TraceClock(list(map(timestamp, moments)), True, moments[0].tzinfo, day_first)


def _clock_of_seconds(rows: Sequence[TableRow], column: str) -> TraceClock:
    times = [row.read(column, partial(_offset, row)) for row in rows]
    first, title = rows[0][column], rows[0].table.title(column)
    if not first[-1].isalpha():
        fix = f"write {first}s for seconds, or {_ISO}"
        if all(_SERIAL[0] < at < _SERIAL[1] for at in times):
            other = "a spreadsheet's count of days"
            raise rows[0].error(f"{title} {first} may be seconds, or {other}; {fix}")
        if all(_DIGITS_OF_A_DATE.fullmatch(row[column]) for row in rows):
            raise rows[0].error(f"{title} {first} may be seconds, or a date; {fix}")
    is_unix_time = times[0] >= MAX_SECONDS
    for row, at in zip(rows, times, strict=True):
        if (at >= MAX_SECONDS) != is_unix_time:
            found = f"of {title} {row[column]} and {first} on line {rows[0].line}"
            raise row.error(f"{found}, only one is a Unix time; count all from one moment")
    return TraceClock(times, is_unix_time, UTC if is_unix_time else None)


def _offset(row: TableRow, text: str) -> Decimal:
    if text.isascii() and text.isdigit() and len(text) <= 10:
        return Decimal(text)
    if is_date(text):
        raise ValueError("is a date, and the first row has seconds; use one or the other")
    if not re.match(r"[-+.\d]", text) or _PART_OF_A_DATE.search(text):
        raise ValueError(f"is neither seconds nor a whole date; {_ISO}")
    if (found := seconds(text, row.table.number)) < 0:
        raise ValueError("is less than 0")
    if found >= 10 * MAX_SECONDS:
        raise ValueError("is too large for seconds; if it is in milliseconds, divide by 1000")
    if found >= MAX_SECONDS and re.fullmatch(r"\d[.,]\d{1,5}E\+0?9", text):
        raise ValueError("was rounded by a spreadsheet; save it with all its digits")
    return found


def _is_day_first(texts: Iterable[str]) -> bool | None:
    """Whether 03/04/2026 is in April, going by the first of these dates that tells."""
    for text in filterfalse(_USUAL.match, texts):
        orders = list(_readings(found["day"])) if (found := _match(text)) else []
        if orders in ([True], [False]):
            return orders[0]
    return None


def moment(text: str, day_first: bool | None = None) -> datetime:
    if _USUAL.fullmatch(text):
        with suppress(ValueError):  # the rest of this function says what is wrong
            return datetime.fromisoformat(text)
    if not (found := _match(text)) or not (readings := _readings(found["day"])):
        raise ValueError(f"is not a date; {_ISO}")
    if not (day := readings.get(None) or readings.get(day_first)):
        if day_first is not None:
            raise ValueError(f"has its day and month in another order than other rows; {_ISO}")
        raise ValueError(f"is ambiguous: {' or '.join(map(str, readings.values()))}; {_ISO}")
    hour = int(found["hour"] or 0)
    if found["half"] and hour <= 12:
        hour = hour % 12 + (12 if found["half"] == "pm" else 0)
    zone = "Z" if found["utc"] else found["offset"] or ""
    try:
        return datetime.combine(day, time.fromisoformat(f"{hour:02}:{found['rest'] or '00'}{zone}"))
    except ValueError:
        raise ValueError("has no such time of day") from None


def timestamp(at: datetime) -> Decimal:
    since = at.replace(tzinfo=at.tzinfo or UTC) - _EPOCH
    return Decimal(since // timedelta(microseconds=1)) / 10**6


def _match(text: str) -> re.Match[str] | None:
    text = _CTIME.sub(r"\1 \3 \2", " ".join(text.lower().split()))
    text = _BASIC.sub(lambda found: "{}-{}-{} {}:{}:{}".format(*found.groups("00")), text)
    return _DATE.fullmatch(text.replace("sept ", "sep "))


@lru_cache(maxsize=4096)
def _readings(day: str) -> dict[bool | None, date]:
    """The date that this is if the day comes first, and if not. Under None if that is no matter."""
    # Nobody who writes dates with points puts the month first.
    orders = {
        None: _YEAR_FIRST + _NAMED,
        True: _DAY_FIRST,
        False: () if "." in day else _MONTH_FIRST,
    }
    found = {}
    for order, spellings in orders.items():
        for spelling in spellings:
            with suppress(ValueError):
                found[order] = datetime.strptime(re.sub("[/., ]+", "-", day), spelling).date()
    found = {order: when for order, when in found.items() if 1970 <= when.year < 2200}
    return {None: found[True]} if True in found and found[True] == found.get(False) else found
