"""Tables of text with a header, as spreadsheets and command-line tools write them."""

import csv
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from gpulab.documents import read_text
from gpulab.support.errors import InputError

T = TypeVar("T")

_SEPARATORS = ",;\t|"
#: The header is looked for in this many lines, since a title may come before it.
_TOP_LINES = 30
_LONGEST_HEADER = 10_000
_PLAIN = re.compile(r"[-+]?(\d{1,20}(\.\d{0,20})?|\.\d{1,20})([eE][-+]?\d\d?)?", re.ASCII)
_GROUPED_OR_DECIMAL = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
#: Numbers that show which mark their table has before a fraction: 1,5 or 1.234.567, and 1.5.
_SHOWS_DECIMAL_COMMA = re.compile(r"[-+]?([\d.]+,\d+|\d{1,3}(\.\d{3}){2,})")
_SHOWS_DECIMAL_POINT = re.compile(r"[-+]?(?![1-9]\d{0,2}\.\d{3}$)[\d,]+\.\d+")
_GROUPED = re.compile(r"([-+]?[1-9]\d{0,2}([.,'\s])\d{3}(?:\2\d{3})*)(?:(?!\2)[.,](\d+))?")


@dataclass(frozen=True, slots=True)
class TableRow:
    table: "Table"
    line: int
    #: By column, in lower case, with no space around a value.
    cells: Mapping[str, str]

    def __getitem__(self, column: str) -> str:
        """Empty for a column that the table lacks."""
        return self.cells.get(column, "")

    def error(self, message: str) -> InputError:
        return InputError(message, self.table.path, self.line)

    def read(self, column: str, parse: Callable[[str], T], default: T | None = None) -> T:
        """A cell as `parse` reads it. The text of its ValueError follows the column and value."""
        if not (text := self[column]):
            if default is None:
                raise self.error(f"{self.table.title(column)} is empty")
            return default
        try:
            return parse(text)
        except ValueError as error:
            raise self.error(f"{self.table.title(column)} {quoted(text)} {error}") from None

    def amount(self, column: str, most: int, default: int | None = None) -> Decimal:
        """A number from 0 to `most`."""
        fallback = None if default is None else Decimal(default)
        return self.read(column, lambda text: within(self.table.number(text), 0, most), fallback)

    def count(self, column: str, least: int, most: int, default: int | None = None) -> int:
        def whole(text: str) -> int:
            if (number := within(self.table.number(text), least, most)) % 1:
                raise ValueError("is not a whole number")
            return int(number)

        return self.read(column, whole, default)


def within(number: Decimal, least: int, most: int) -> Decimal:
    if not least <= number <= most:
        raise ValueError(f"is less than {least}" if number < least else f"is more than {most:,}")
    return number


def quoted(text: str) -> str:
    """A cell, short enough for a message."""
    return repr(text if len(text) <= 60 else f"{text[:57]}...")


@dataclass(frozen=True)
class Table:
    path: Path
    separator: str
    #: The header's line, and its cells as they are written.
    line: int
    header: tuple[str, ...]
    #: The lines after the header.
    body: list[str]
    has_quoted_header: bool
    #: The file's column to read for each of these. With an empty name, none is read.
    mapped: Mapping[str, str] = field(default_factory=dict)
    #: In place of a body, for a table made from another kind of file: each row's line and cells.
    records: Sequence[tuple[int, list[str]]] = ()

    @cached_property
    def own_columns(self) -> list[str]:
        return list(map(column_name, self.header))

    @cached_property
    def columns(self) -> dict[str, int]:
        """The place of each column that can be read, the mapped ones included."""
        own = {column: at for at, column in enumerate(self.own_columns) if column}
        names = {column: column for column in own} | dict(self.mapped)
        return {ours: own[theirs] for ours, theirs in names.items() if theirs in own}

    def title(self, column: str) -> str:
        """A column's name as the file spells it."""
        return self.header[self.columns[column]] if column in self.columns else column

    def error(self, message: str) -> InputError:
        return InputError(message, self.path, self.line)

    def require(self, needed: Collection[str]) -> None:
        for column in needed:
            if column not in self.columns:
                raise self.error(
                    f"the header has no column '{column}'; it needs {', '.join(needed)}"
                )

    def rows(
        self,
        wanted: Collection[str],
        *,
        may_be_short: bool = False,
        free_text: Collection[str] = (),
    ) -> Iterator[TableRow]:
        """The `wanted` columns of each row. Empty rows, comments and repeated headers are skipped.

        `free_text` is for a tool that separates with bars and quotes nothing. It names the columns
        that may hold bars of their own.
        """
        columns = self.own_columns
        places = {column: self.columns[column] for column in wanted if column in self.columns}
        for at in places.values():
            if columns.count(columns[at]) > 1:
                raise self.error(f"the column '{self.header[at]}' appears twice")
        # Each line may end with the separator.
        width = max(index for index, column in enumerate(columns, 1) if column)
        is_unquoted = bool(free_text) and self.separator == "|" and not self.has_quoted_header
        free = [at for at, column in enumerate(columns) if is_unquoted and column in free_text]
        for line, cells in self._records(is_unquoted):
            if _is_empty_or_comment(cells) or self._is_header(cells):
                continue
            if (extra := len(cells) - len(columns)) > 0 and free:
                if any(free[0] < at < free[-1] for at in places.values()):
                    names = " or ".join(self.header[at] for at in free)
                    message = f"this row has a '|' inside {names}; export without those columns"
                    raise InputError(message, self.path, line)
                del cells[free[0] : free[0] + extra]
            if may_be_short:
                cells += [""] * (width - len(cells))
            if len(cells) < width or any(cells[width:]):
                message = f"this row has {len(cells)} cells, but the header has {width}"
                if extra >= 0 and not is_unquoted:
                    message += f"; put quotes around a value with {self.separator!r} in it"
                raise InputError(message, self.path, line)
            yield TableRow(self, line, {column: cells[at] for column, at in places.items()})

    def _is_header(self, cells: list[str]) -> bool:
        # The first test is there for speed: it settles nearly every row.
        return cells[0][-1:].lower() == self.header[0][-1:].lower() and (
            [column_name(cell) for cell in cells if cell] == list(filter(None, self.own_columns))
        )

    def _records(self, is_unquoted: bool) -> Iterator[tuple[int, list[str]]]:
        yield from self.records
        reader = csv.reader(
            self.body,
            delimiter=self.separator,
            quoting=csv.QUOTE_NONE if is_unquoted else csv.QUOTE_MINIMAL,
            skipinitialspace=True,
            strict=True,
        )
        line = self.line + 1
        try:
            for cells in reader:
                yield line, [cell.strip() for cell in cells]
                line = self.line + 1 + reader.line_num
        except csv.Error as error:
            raise InputError(
                f"this row is broken; check its quotes ({error})", self.path, line
            ) from None

    @cached_property
    def _point_may_group_thousands(self) -> bool:
        """Whether the table may come from a spreadsheet that writes 7200 as 7.200."""
        if self.separator == ";":
            return True
        cells = {cell for _, row in self._records(self.separator == "|") for cell in row}
        if any(map(_SHOWS_DECIMAL_COMMA.fullmatch, cells)):
            return True
        return self.separator != "," and not any(map(_SHOWS_DECIMAL_POINT.fullmatch, cells))

    def number(self, text: str) -> Decimal:
        """A number with a decimal point or comma, and its thousands grouped or not."""
        text = text.replace("\N{MINUS SIGN}", "-")
        if _GROUPED_OR_DECIMAL.fullmatch(text) and ("," in text or self._point_may_group_thousands):
            whole, fraction = re.split("[.,]", text)
            # A number with other than three decimals has only one reading.
            small = f"{whole}.{fraction}0" if fraction[-1] != "0" else f"{whole}.{fraction}"[:-1]
            raise ValueError(f"is ambiguous; write {whole}{fraction} or {small}")
        if not _PLAIN.fullmatch(text):
            if grouped := _GROUPED.fullmatch(text):
                text = f"{grouped[1].replace(grouped[2], '')}.{grouped[3] or ''}"
            if not _PLAIN.fullmatch(text := text.replace(",", ".")):
                raise ValueError("is not a number")
        return Decimal(text)


def _is_empty_or_comment(cells: list[str]) -> bool:
    if not any(cells):
        return True
    # A name may begin with the sign, as in #12.
    return cells[0].startswith("# ") or (cells[0].startswith("#") and not any(cells[1:]))


def column_name(title: str) -> str:
    return re.sub(r"[\s-]+", "_", title.lower().lstrip("# "))


def read_table(
    path: Path, known: Collection[str], hint: str, max_mib: int, max_lines: int
) -> Table:
    return parse_table(read_text(path, max_mib), path, known, hint, max_lines)


def parse_table(text: str, path: Path, known: Collection[str], hint: str, max_lines: int) -> Table:
    """The table whose header has the most of the `known` columns. `hint` describes a header."""
    if max(text.count("\n"), text.count("\r")) > max_lines:
        raise InputError(
            f"the file is longer than the limit of {max_lines:,} lines; split it", path
        )
    lines = re.findall(r".*\n|.+", text.replace("\r\n", "\n").replace("\r", "\n"))
    candidates = [
        (index, separator, tuple(cell.strip() for cell in cells))
        for index, line in enumerate(lines[:_TOP_LINES])
        for separator in _SEPARATORS
        for cells in csv.reader(
            [line[:_LONGEST_HEADER]], delimiter=separator, skipinitialspace=True
        )
    ]

    def matching(cells: Collection[str]) -> int:
        return len({column for column in map(column_name, cells) if column in known})

    index, separator, header = max(candidates, key=lambda c: matching(c[2]), default=(0, "", ()))
    if matching(header) < 2:
        if any(matching(line[:_LONGEST_HEADER].split()) > 2 for line in lines[:_TOP_LINES]):
            cause = "the columns are separated by spaces; use commas, semicolons, tabs or bars"
            raise InputError(f"{cause}. {hint}", path)
        # A header of other names is the first of the widest rows, if it has no number in it.
        index, separator, header = max(candidates, key=lambda c: len(c[2]), default=(0, "", ()))
        if sum(map(bool, header)) < 3 or any(re.match(r"[-+.]?\d", cell) for cell in header):
            cause = "the file has no header" if text.strip() else "the file is empty"
            raise InputError(f"{cause}. {hint}", path)
    return Table(path, separator, index + 1, header, lines[index + 1 :], '"' in lines[index])
