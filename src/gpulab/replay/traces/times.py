"""Times in a trace: durations, dates, and the window that `--start` and `--end` name."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from decimal import Decimal
from functools import lru_cache, partial

from gpulab.documents.table import Table, TableRow, quoted, within
from gpulab.support.errors import InputError

#: Thirty years. A larger number is a date.
MAX_SECONDS = 10**9

_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_PART = re.compile(
    r"(\d{1,13}(?:[.,]\d{1,20})?|\.\d{1,20}) ?"
    r"(ms|d(?:ays?)?|h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)(?:,? )?"
)
_PARTS = re.compile(f"(?:{_PART.pattern}){{1,4}}")
_CLOCK = re.compile(r"(?:(\d{1,6})(?:-| days?,? ))?(\d{1,6}):([0-5]\d):([0-5]\d(?:\.\d{1,9})?)")
_TWO_FIELDS = re.compile(r"(\d{1,6}):([0-5]\d(?:\.\d{1,9})?)")

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
#: Tells a date from seconds, in which dateutil would find a date too.
_SIGN_OF_A_DATE = re.compile(
    r"/|\d[-.] ?\d\d?[-.] ?\d|^20\d{6}[t ]?\d{4}|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec",
    re.IGNORECASE,
)
_TIME_OF_DAY = re.compile(r"(?<![-+:\d])(\d\d?):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?(?![:,]?\d)")
_DAY_AND_MONTH = re.compile(r"(\d\d?)[-./] ?(\d\d?)[-./]")
_SHORT_DATE = re.compile(r"(\d\d)[-./](0\d|1[0-2])[-./](\d\d)(?!\d)")
#: Such as 20260314, with or without the hour.
_DIGITS_OF_A_DATE = re.compile(r"20\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])([01]\d|2[0-3])?")
#: A spreadsheet keeps a date as a count of days. These are the years 2009 to 2050.
_SPREADSHEET_DAYS = 40_000, 55_000
_WRITE_ISO = "write dates as 2026-03-14T09:30:00"


def seconds(text: str, number: Callable[[str], Decimal]) -> Decimal:
    """`90`, `1h30m` or `1-02:00:00` in seconds. `number` reads a plain number."""
    text = text.lower()
    if clock := _CLOCK.fullmatch(text):
        fields = zip(clock.groups("0"), _UNITS.values(), strict=True)
        return sum((Decimal(count) * unit for count, unit in fields), Decimal(0))
    if _PARTS.fullmatch(text):
        parts = [(number(count), unit) for count, unit in _PART.findall(text)]
        lengths = (
            count / 1000 if unit == "ms" else count * _UNITS[unit[0]] for count, unit in parts
        )
        return sum(lengths, Decimal(0))
    if _TWO_FIELDS.fullmatch(text):
        raise ValueError(
            f"is ambiguous; write {text}:00 for hours, or 0:{text.zfill(5)} for minutes"
        )
    if re.search(r"[^\d\s.,'e+-]|\d-", text):
        raise ValueError("is not a length of time such as 90, 1h30m or 01:30:00")
    return number(text)


def duration(text: str, number: Callable[[str], Decimal]) -> float:
    return float(within(seconds(text, number), 0, MAX_SECONDS))


def slurm_elapsed(text: str, table: Table) -> float:
    """Slurm's Elapsed, unless a spreadsheet has rewritten it as hours and minutes or as days."""
    if table.separator == "|" and (found := re.fullmatch(r"([0-5]\d):([0-5]\d)", text)):
        return int(found[1]) * 60 + float(found[2])
    length = duration(text, table.number)
    if length and ":" not in text and not text[-1].isalpha():
        raise ValueError(
            "is ambiguous: seconds, or a spreadsheet's count of days; "
            "write it as 02:00:00, or export ElapsedRaw"
        )
    return length


def refuse_days_as_seconds(rows: Sequence[TableRow], column: str) -> None:
    """A spreadsheet keeps 02:00:00 as 0.083333333, a count of days that is whole in seconds."""
    filled = [row for row in rows if row[column]]
    if not all(re.fullmatch(r"\d\d?([.,]\d{1,20})?", row[column]) for row in filled):
        return
    in_seconds = (Decimal(row[column].replace(",", ".")) * 86400 for row in filled)
    if all(abs(length - round(length)) < 0.05 for length in in_seconds):
        for row in filled:
            if len(text := row[column]) >= len("0.083333"):
                found = f"{row.table.title(column)} {quoted(text)} is ambiguous"
                raise row.error(
                    f"{found}: seconds, or a spreadsheet's count of days; write {text}s or {text}d"
                )


@dataclass(frozen=True)
class TraceClock:
    #: Each row's time. For dates, in seconds since 1970, as if in UTC where they have no zone.
    seconds: Sequence[Decimal]
    is_dated: bool
    #: The zone of the first row, if the dates have zones.
    zone: tzinfo | None = None
    #: Reads a cell that is written as the submissions are.
    parse: Callable[[str], Decimal] = Decimal

    def time(self, row: TableRow, column: str) -> Decimal | None:
        """Another time in a row, such as its start. None if that never came."""
        if is_blank(row[column]) or (self.is_dated and row[column] in ("0", "0.0", "0ms")):
            return None
        found = row.read(column, self.parse)
        # A time that was never set is often written as 1970-01-01 or 0001-01-01.
        return None if self.is_dated and found < 86400 else found

    def run_time(self, row: TableRow) -> float | None:
        """The seconds from a row's `start` to its `end`, if it has both."""
        if (length := self.start_to_end(row)) is not None and length < 0:
            raise row.error(f"the job ends at {row['end']}, before it starts")
        if length and length > MAX_SECONDS:
            raise row.error(f"the job ends at {row['end']}, over thirty years after it starts")
        return length

    def start_to_end(self, row: TableRow) -> float | None:
        start, end = self.time(row, "start"), self.time(row, "end")
        return None if start is None or end is None else float(end - start)

    def date(self, at: Decimal) -> datetime:
        return _EPOCH.astimezone(self.zone or UTC) + timedelta(microseconds=int(at * 10**6))

    def span(self) -> str:
        first, last = min(self.seconds), max(self.seconds)
        if not self.is_dated:
            days = f", on days {first // 86400:f} to {last // 86400:f}" if last >= 86400 else ""
            return f"the trace's jobs arrive from second {first:f} to {last:f}{days}"
        dates = (f"{self.date(at):%Y-%m-%dT%H:%M:%S}" for at in (first, last))
        return f"the trace's jobs arrive from {' to '.join(dates)}"


def is_blank(text: str) -> bool:
    """Whether a cell has no value, in the words of Slurm, pandas or a database."""
    return text.lower() in ("", "none", "unknown", "null", "na", "n/a", "nan", "nat", "-")


def is_date(text: str) -> bool:
    return bool(_SIGN_OF_A_DATE.search(text))


def read_clock(rows: Sequence[TableRow], column: str) -> TraceClock:
    if not is_date(rows[0][column]):
        return _clock_of_seconds(rows, column)
    _refuse_short_years_first(rows, column)
    day_first = _is_day_first(rows, column)
    zone = rows[0].read(column, partial(parse_date, day_first=day_first)).tzinfo

    def parse(text: str) -> Decimal:
        if ((found := parse_date(text, day_first)).tzinfo is None) != (zone is None):
            other = f"or the date on line {rows[0].line}"
            raise ValueError(f"{other} lacks a time zone; give a zone in every date, or in none")
        return timestamp(found)

    return TraceClock([row.read(column, parse) for row in rows], True, zone, parse)


def _refuse_short_years_first(rows: Sequence[TableRow], column: str) -> None:
    """26-03-14 may begin with its year. So may 26/03/14, if it is the last number that changes."""
    if not _SHORT_DATE.match(rows[0][column]):
        return
    dates = [found for row in rows if (found := _SHORT_DATE.match(row[column]))]
    firsts, lasts = ({int(found[part]) for found in dates} for part in (1, 3))
    if max(lasts) <= 31 and ("-" in dates[0][0] or len(firsts) < len(lasts)):
        found_in = f"{rows[0].table.title(column)} {quoted(rows[0][column])}"
        raise rows[0].error(f"{found_in} is ambiguous: its year may be first or last; {_WRITE_ISO}")


def _is_day_first(rows: Sequence[TableRow], column: str) -> bool | None:
    """The order that a column shows by a number over 12. None if it shows neither, or both."""
    pairs = filter(None, (_DAY_AND_MONTH.match(row[column]) for row in rows))
    orders = {int(pair[1]) > 12 for pair in pairs if max(int(pair[1]), int(pair[2])) > 12}
    return orders.pop() if len(orders) == 1 else None


def _clock_of_seconds(rows: Sequence[TableRow], column: str) -> TraceClock:
    table, first = rows[0].table, rows[0][column]
    is_unix_time = rows[0].read(column, partial(_offset, table)) >= MAX_SECONDS

    def parse(text: str) -> Decimal:
        if ((found := _offset(table, text)) >= MAX_SECONDS) != is_unix_time:
            other = f"and {first} on line {rows[0].line}"
            raise ValueError(f"{other} mix a Unix time with an offset; use one or the other")
        return found

    times, title = [row.read(column, parse) for row in rows], table.title(column)
    if not first[-1].isalpha():
        fix = f"write {first}s for seconds, or {_WRITE_ISO}"
        if all(_SPREADSHEET_DAYS[0] < at < _SPREADSHEET_DAYS[1] for at in times):
            other = "a spreadsheet's count of days"
            raise rows[0].error(f"{title} {first} may be seconds, or {other}; {fix}")
        if all(_DIGITS_OF_A_DATE.fullmatch(row[column]) for row in rows):
            raise rows[0].error(f"{title} {first} may be seconds, or a date; {fix}")
    return TraceClock(times, is_unix_time, UTC if is_unix_time else None, parse)


def _offset(table: Table, text: str) -> Decimal:
    if text.isascii() and text.isdigit() and len(text) <= 10:
        return Decimal(text)
    if is_date(text):
        raise ValueError("is a date, and the first row has seconds; use one or the other")
    if not re.match(r"[-+.\d]", text):
        raise ValueError(f"is neither seconds nor a date; {_WRITE_ISO}")
    if (found := seconds(text, table.number)) < 0:
        raise ValueError("is less than 0")
    if found >= 10 * MAX_SECONDS:
        raise ValueError(
            "is too large for seconds; if it is in milliseconds, end the column's title in _ms"
        )
    if found >= MAX_SECONDS and re.fullmatch(r"\d[.,]\d{1,5}E\+0?9", text):
        raise ValueError("was rounded by a spreadsheet; save it with all its digits")
    return found


def parse_date(text: str, day_first: bool | None = None) -> datetime:
    if not text.isdigit():  # fromisoformat would take the ninth digit for a separator
        with suppress(ValueError):
            return datetime.fromisoformat(text)
    try:
        # dateutil is slow, so it reads each hour once, and the minutes are added here.
        found = _TIME_OF_DAY.search(text)
        if not found:
            return _parse_with_dateutil(text, day_first)
        hour = _parse_with_dateutil(f"{text[: found.end(1)]}:00{text[found.end() :]}", day_first)
        return hour + timedelta(minutes=int(found[2]), seconds=float(found[3] or 0))
    except ValueError as error:
        raise ValueError(f"{error}; {_WRITE_ISO}") from None


@lru_cache(maxsize=2**14)
def _parse_with_dateutil(text: str, is_day_first: bool | None) -> datetime:
    """Refuses a date for which dateutil would guess the order, a missing part or the zone."""
    from dateutil.parser import parse

    def reading(day_first: bool, missing_parts: datetime) -> datetime:
        try:
            found: datetime = parse(text, dayfirst=day_first, default=missing_parts, tzinfos=_zone)
        except (ValueError, ArithmeticError):
            raise ValueError("is not a date") from None
        return found

    if not is_date(text):
        raise ValueError("is not a date")
    if re.search(r":\d\d.*[A-Za-z]{3}[-+]\d", text):  # dateutil takes GMT+2 for west, as POSIX does
        raise ValueError("is ambiguous: an offset that follows a zone's name may be east or west")
    try:
        month_first = reading(False, datetime(2000, 1, 1))
    except LookupError as error:
        raise ValueError(f"is ambiguous: the zone {error.args[0]} has no offset") from None
    if month_first != reading(False, datetime(2004, 3, 3)) or not 1970 <= month_first.year < 2200:
        raise ValueError("is not a date with a year, a month and a day")
    is_year_first = re.match(r"\D*\d{4}", text)  # dayfirst would read 2026/03/04 as 3 April
    day_first = month_first if is_year_first else reading(True, datetime(2000, 1, 1))
    if day_first != month_first and is_day_first is None:
        either = f"{day_first.date()} or {month_first.date()}"
        raise ValueError(f"is ambiguous: {either}, as the day or the month comes first")
    return day_first if is_day_first else month_first


def _zone(name: str | None, offset: int | None) -> tzinfo | None:
    if name and offset is None:
        raise LookupError(name)
    return None if offset is None else timezone(timedelta(seconds=offset))


def timestamp(at: datetime) -> Decimal:
    since = at.replace(tzinfo=at.tzinfo or UTC) - _EPOCH
    return Decimal(since // timedelta(microseconds=1)) / 10**6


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
