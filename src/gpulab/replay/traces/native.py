"""gpulab's own CSV."""

import re
from decimal import Decimal
from difflib import get_close_matches
from functools import partial
from math import ceil

from gpulab.documents.table import Table, TableRow, column_name, within
from gpulab.hardware import resources
from gpulab.hardware.syntax import is_quantity, size_spelling
from gpulab.replay.trace import TraceJob
from gpulab.replay.traces.format import MAX_COUNT, MAX_MEMORY, Notes, TraceFormat, products
from gpulab.replay.traces.times import TraceClock, duration

_REQUIRED = ("name", "submit", "duration", "gpus")
_COLUMNS = (*_REQUIRED, "pods", "queue", "priority", "cpu", "memory", "product", "start")
_MAX_PRIORITY = 10**9  # the highest that Kubernetes lets a user's PriorityClass have


def _rows(table: Table, notes: Notes) -> list[TableRow]:
    read = {table.columns[column] for column in _COLUMNS if column in table.columns}
    others = [title for at, title in enumerate(table.header) if title and at not in read]
    missing = [column for column in _COLUMNS if column not in {*table.columns, *table.mapped}]
    for title in others:
        for meant in get_close_matches(column_name(title), missing, n=1, cutoff=0.8):
            raise table.error(f"unknown column '{title}'; did you mean '{meant}'?")
    table.require(_REQUIRED)
    if others:
        notes.add(f"Columns that were not read: {', '.join(others)}")
    rows = list(table.rows(_COLUMNS, may_be_short=True))
    if len(rows) > 1 and rows[-1]["name"].lower() in ("total", "totals", "grand total", "sum"):
        raise rows[-1].error(
            "this row is ambiguous: a job, or a total; delete it, or rename the job"
        )
    return rows


def _job(row: TableRow, _clock: TraceClock, notes: Notes) -> TraceJob:
    if (gpus := row.amount("gpus", MAX_COUNT)) % 1:
        notes.add("Jobs with a part of a GPU, rounded up to whole GPUs", row.line)
    return TraceJob(
        name=row.read("name", str),
        submit=0,
        duration=row.read("duration", partial(duration, number=row.table.number)),
        gpus=ceil(gpus),
        pods=row.count("pods", 1, MAX_COUNT, default=1),
        queue=row["queue"].lower() or None,
        priority=row.count("priority", -_MAX_PRIORITY, _MAX_PRIORITY, default=0),
        cpu=row.read("cpu", partial(_cores, row.table), Decimal(0)),
        memory=row.read("memory", partial(_memory, row.table), 0),
        products=row.read("product", products, ()),
        line=row.line,
    )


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
    required=frozenset(_REQUIRED),
    hint=f"gpulab's own format has the columns {', '.join(_REQUIRED)}",
    submit="submit",
    start="start",
    rows=_rows,
    job=_job,
)
