"""gpulab's own CSV, as which any other table is read once its columns are mapped."""

import re
from collections.abc import Mapping
from dataclasses import replace
from decimal import Decimal
from difflib import get_close_matches
from functools import partial
from math import ceil

from gpulab.documents.table import Table, TableRow, column_name, within
from gpulab.hardware import resources
from gpulab.hardware.syntax import is_quantity, size_spelling
from gpulab.replay.trace import TraceJob
from gpulab.replay.traces.format import (
    MAX_COUNT,
    MAX_MEMORY,
    NEVER_RAN,
    UNEVEN,
    Notes,
    TraceFormat,
    products,
)
from gpulab.replay.traces.times import TraceClock, duration, is_blank, refuse_days_as_seconds

_FIELDS = ("name", "submit", "duration", "pods", "queue", "priority", "product")
#: Each is for one pod. With `total_` before it, it is for the whole job.
_RESOURCES = ("gpus", "cpu", "memory")
_TOTALS = tuple(f"total_{column}" for column in _RESOURCES)
#: What `gpulab history` writes. Its header is its version: another version would have another.
HISTORY_COLUMNS = (
    *("name", "namespace", "submit", "start", "end", "duration", "gpus", "pods"),
    *("queue", "priority", "cpu", "memory", "product", "state", "uid"),
)
#: It starts a line with this where it may have missed jobs, and a cell with this to keep it text.
GAP, TEXT_MARK = "# gap:", "'"
_COLUMNS = (*_FIELDS, *_RESOURCES, *_TOTALS, "start", "end", "state")
_MAX_PRIORITY = 10**9  # the highest that Kubernetes lets a user's PriorityClass have
_GPUS_OF_A_NODE = 8
_NOT_STARTED = ("pending", "queued", "waiting", "cancel")

#: The unit of a column's bare numbers, by the last word of its title, as in `runtime_min`.
_TIME_UNITS = {"ms|msec|millis|milliseconds": "ms", "mins?|minutes": "min", "h|hrs?|hours": "h"}
_UNITS = {
    "duration|submit|start|end": _TIME_UNITS | {"days": "d"},
    "(total_)?cpu": {"milli|millicores": "m"},
    "(total_)?memory": {"ki?b|ki": "Ki", "mi?b|mi": "Mi", "gi?b|gi": "Gi"},
}

_NO_END = "Jobs that had not ended, left out since they have no duration"
_SPLIT = f"Jobs with no number of pods, split into pods of at most {_GPUS_OF_A_NODE} GPUs"


def _rows(table: Table, notes: Notes) -> list[TableRow]:
    _check_header(table, notes)
    rows = list(table.rows(_COLUMNS, may_be_short=True))
    if len(rows) > 1 and rows[-1]["name"].lower() in ("total", "totals", "grand total", "sum"):
        raise rows[-1].error(
            "this row is ambiguous: a job, or a total; delete it, or rename the job"
        )
    for column in table.columns:
        if unit := _unit_in_title(table, column):
            notes.add(f"Numbers in {table.title(column)} were read in the unit {unit}")
            rows = [_with_unit(row, column, unit) for row in rows]
    refuse_days_as_seconds(rows, "duration")
    if _is_history(table):
        rows = [replace(row, cells=_unmarked(row.cells)) for row in rows]
    return rows


def _is_history(table: Table) -> bool:
    return set(HISTORY_COLUMNS) <= set(table.own_columns)


def _unmarked(cells: Mapping[str, str]) -> dict[str, str]:
    return {column: text.removeprefix(TEXT_MARK) for column, text in cells.items()}


def _check_header(table: Table, notes: Notes) -> None:
    has = set(table.columns)
    read = {table.columns[column] for column in has.intersection(_COLUMNS)}
    others = [title for at, title in enumerate(table.header) if title and at not in read]
    absent = {*_FIELDS, *_RESOURCES} - has - set(table.mapped)
    absent -= {column for column in _RESOURCES if f"total_{column}" in has}
    for title in others:
        for meant in get_close_matches(column_name(title), absent, n=1, cutoff=0.8):
            fix = f"If so, give --column {meant}={column_name(title)}; if not, --column {meant}="
            raise table.error(f"unknown column '{title}'; did you mean '{meant}'? {fix}")
    needs = {
        "'submit'": "submit" in has,
        "'duration' (or 'start' and 'end')": "duration" in has or {"start", "end"} <= has,
        "'gpus' (for each pod, or 'total_gpus')": has & {"gpus", "total_gpus"},
    }
    if missing := [column for column, found in needs.items() if not found]:
        choices = f", from: {', '.join(others)}" if others else ""
        fix = f"name the file's own with --column OURS=THEIRS{choices}"
        raise table.error(f"the header has no column {' and no '.join(missing)}; {fix}")
    for column, total in zip(_RESOURCES, _TOTALS, strict=True):
        if table.mapped.get(column) and table.mapped.get(total):
            raise table.error(f"--column gives both {column} and {total}; give one of them")
    if others and not _is_history(table):
        notes.add(f"Columns that were not read: {', '.join(others)}")


def _unit_in_title(table: Table, column: str) -> str | None:
    word = re.split(r"[\W_]+", table.title(column).lower().rstrip(")]"))[-1]
    units = next((units for columns, units in _UNITS.items() if re.fullmatch(columns, column)), {})
    return next((unit for words, unit in units.items() if re.fullmatch(words, word)), None)


def _with_unit(row: TableRow, column: str, unit: str) -> TableRow:
    if not re.fullmatch(r"[\d.,\s'eE+]+", row[column]):
        return row
    return replace(
        row, cells={**row.cells, column: f"{row.read(column, row.table.number):f}{unit}"}
    )


def _job(row: TableRow, clock: TraceClock, notes: Notes) -> TraceJob | None:
    if (length := _duration(row, clock, notes)) is None:
        return None
    table = row.table
    gpus_in, cpu_in, memory_in = (_source(table, column) for column in _RESOURCES)
    gpus = row.amount(gpus_in, MAX_COUNT)
    pods = row.count("pods", 0 if gpus_in in _TOTALS else 1, MAX_COUNT, default=0)
    if not pods and gpus_in in _TOTALS and gpus > _GPUS_OF_A_NODE:
        notes.add(_SPLIT, row.line)
        pods = ceil(gpus / _GPUS_OF_A_NODE)

    def sharing(column: str) -> int:
        return pods if pods and column in _TOTALS else 1

    if gpus % 1:
        notes.add("Jobs with a part of a GPU, rounded up to whole GPUs", row.line)
    elif gpus % sharing(gpus_in):
        notes.add(UNEVEN, row.line)
    cores = row.read(cpu_in, partial(_cores, table), Decimal(0))
    return TraceJob(
        name=row.read("name", str) if "name" in row.cells else f"line-{row.line}",
        submit=0,
        duration=length,
        gpus=ceil(gpus / sharing(gpus_in)),
        pods=pods or 1,
        queue=row["queue"] or None,
        priority=row.count("priority", -_MAX_PRIORITY, _MAX_PRIORITY, default=0),
        cpu=Decimal(ceil(1000 * cores / sharing(cpu_in))) / 1000,
        memory=ceil(row.read(memory_in, partial(_memory, table), 0) / sharing(memory_in)),
        products=row.read("product", products, ()),
        line=row.line,
        still_runs=row["state"].lower() in ("running", "lost"),
    )


def _source(table: Table, resource: str) -> str:
    """The column that gives a resource: the total if that is mapped, or is the only one."""
    total = f"total_{resource}"
    is_total = total in table.columns and (total in table.mapped or resource not in table.columns)
    return total if is_total else resource


def _duration(row: TableRow, clock: TraceClock, notes: Notes) -> float | None:
    """How long the job ran. None, with a note, if it never did or had not ended."""
    has_no_start = "start" in row.cells and clock.time(row, "start") is None
    may_not_have_run = has_no_start or row["state"].lower().startswith(_NOT_STARTED)
    if is_blank(row["duration"]) and ("start" in row.cells or may_not_have_run):
        length = clock.run_time(row)
    else:
        length = row.read("duration", partial(duration, number=row.table.number))
    if not length and may_not_have_run and (length == 0 or clock.time(row, "start") is None):
        notes.add(NEVER_RAN, row.line)
        return None
    if length is None:
        notes.add(_NO_END, row.line)
    return length


def _cores(table: Table, text: str) -> Decimal:
    cores = table.number(text[:-1].rstrip()) / 1000 if text.endswith("m") else table.number(text)
    return within(cores, 0, MAX_COUNT)


def _memory(table: Table, text: str) -> int:
    text = re.sub(r"^\d+,\d+(?=\s?[^\W\d])", lambda found: str(table.number(found[0])), text)
    if not text[-1].isalpha():
        size = table.number(text)
    elif is_quantity(spelled := size_spelling(text)):
        size = resources.quantity(spelled)
    else:
        raise ValueError("is not a Kubernetes quantity such as 16Gi or 16G")
    if 0 < size < 2**20:
        raise ValueError(f"is {size:f} bytes; give its unit, as in 16Gi")
    return ceil(within(size, 0, MAX_MEMORY))


FORMAT = TraceFormat(
    columns=_COLUMNS,
    marks=frozenset({"gpus", "total_gpus"}),
    hint="gpulab's own format has the columns name, submit, duration, gpus",
    submit="submit",
    start="start",
    rows=_rows,
    job=_job,
)
