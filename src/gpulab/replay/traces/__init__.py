"""Reading a trace: a table of jobs, the openb task list, Slurm's accounting or Philly's log."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from gpulab.documents import read_text
from gpulab.documents.files import collector_paused
from gpulab.documents.table import Table, TableRow, parse_table
from gpulab.replay.trace import Trace, TraceJob
from gpulab.replay.traces import native, openb, sacct
from gpulab.replay.traces.format import Notes, TraceFormat
from gpulab.replay.traces.json_logs import is_json, json_table
from gpulab.replay.traces.mappings import HELIOS, column_mapping, with_columns, with_queues
from gpulab.replay.traces.times import TraceClock, read_clock, window
from gpulab.support.errors import InputError, unknown
from gpulab.support.text import counted

FORMATS = {"gpulab": native.FORMAT, "openb": openb.FORMAT, "sacct": sacct.FORMAT}

MAX_MIB = 256
MAX_LINES = 2_000_000
#: The most jobs between --start and --end.
MAX_JOBS = 100_000

_RENAMED = "Jobs with the name of an earlier job, given a suffix such as #2"
_HELD = "Jobs that became eligible after their submission, and arrive only then"
_DIFFERS = "Jobs whose duration is not the time from their start to their end, given the duration"
_EARLY = "Jobs that started before they arrived, whose real start was not read"


@collector_paused()
def read_trace(
    path: Path,
    format: str | None = None,
    start: str | None = None,
    end: str | None = None,
    columns: Sequence[str] = (),
    queues: Sequence[str] = (),
) -> Trace:
    """The jobs submitted from `start` until before `end`. docs/traces.md has their spellings.

    Without a `format`, the header decides. `columns` holds texts of the form OURS=THEIRS, and
    `queues` of the form THEIRS=OURS.
    """
    notes = Notes()
    table, chosen = _table_and_format(path, format, column_mapping(columns), notes)
    if not (rows := chosen.rows(table, notes)):
        raise InputError(" ".join(["the trace has no jobs.", *notes.sentences()]), path)
    clock = read_clock(rows, chosen.submit)
    if "eligible" in rows[0].cells:
        clock = _from_eligibility(rows, clock)
    first, last = window(clock, start, end)
    inside = [pair for pair in zip(clock.seconds, rows, strict=True) if first <= pair[0] < last]
    if not inside:
        raise InputError(f"no job was submitted in that window; {clock.span()}", path)
    if len(inside) > MAX_JOBS:
        found = f"{len(inside):,} jobs are more than the limit of {MAX_JOBS:,}"
        raise InputError(f"{found}; take a window with --start and --end: {clock.span()}", path)
    inside.sort(key=lambda pair: pair[0])
    jobs = [(submit, row, job) for submit, row in inside if (job := chosen.job(row, clock, notes))]
    if not jobs:
        raise InputError(" ".join(["no job is left to replay.", *notes.sentences()]), path)
    if not any(job.gpus for _, _, job in jobs):
        notes.add("No job asks for a GPU")
    _check_durations([(row, job.duration) for _, row, job in jobs], clock, notes)
    zero, timed = jobs[0][0], []
    for submit, row, job in jobs:
        if row["eligible"] and submit != clock.time(row, chosen.submit):
            notes.add(_HELD, row.line)
        if (began := clock.time(row, chosen.start)) is not None and began < submit:
            notes.add(_EARLY, row.line)
            began = None
        real_start = None if began is None else float(began - zero)
        timed.append(replace(job, submit=float(submit - zero), start=real_start))
    named = _with_unique_names(with_queues(timed, queues, notes), notes)
    return Trace(path, named, notes.sentences(), clock.date(zero) if clock.is_dated else None)


def _table_and_format(
    path: Path, name: str | None, mapped: dict[str, str], notes: Notes
) -> tuple[Table, TraceFormat]:
    if name is not None and name.lower() not in FORMATS:
        raise InputError(unknown("format", name, FORMATS))
    formats = list(FORMATS.values()) if name is None else [FORMATS[name.lower()]]
    known = {column for found in formats for column in found.columns}
    hint = ". ".join(found.hint for found in formats)
    if is_json(text := read_text(path, MAX_MIB)):
        table = json_table(text, path)
    else:
        titles = {*known, *HELIOS.values(), *filter(None, mapped.values())}
        table = parse_table(text, path, titles, hint, MAX_LINES)
        if gaps := text.count(f"\n{native.GAP}"):
            notes.add(f"The recording has {counted(gaps, 'gap')}, in which jobs may be missing")
    if "sn" in table.columns and "name" not in table.columns:
        raise table.error("this is a list of nodes, not of jobs; give it to --shape")
    for column in mapped:
        if column not in known:
            found_in = unknown("column", column, formats[0].columns)
            raise InputError(f"--column takes gpulab's name first, and then the file's: {found_in}")
    table = with_columns(table, mapped, notes)
    formats = [found for found in formats if {*table.mapped} <= {*found.columns}] or formats
    marked = [found for found in formats if found.marks.intersection(table.columns)]
    chosen = max(marked or formats, key=lambda f: len({*f.columns} & {*table.columns}))
    if unread := [column for column in mapped if column not in chosen.columns]:
        raise InputError(
            f"--column {unread[0]} is of another format than the others. {chosen.hint}"
        )
    return table, chosen


def _from_eligibility(rows: list[TableRow], clock: TraceClock) -> TraceClock:
    """A job that waited for a dependency, a hold or a begin time arrives once that is over."""
    arrivals = list(clock.seconds)
    for index, row in enumerate(rows):
        eligible = None if row["eligible"] == row["submit"] else clock.time(row, "eligible")
        if eligible and arrivals[index] < eligible <= (clock.time(row, "start") or eligible):
            arrivals[index] = eligible
    return replace(clock, seconds=arrivals)


def _check_durations(jobs: list[tuple[TableRow, float]], clock: TraceClock, notes: Notes) -> None:
    """Compares each duration with its row's start and end, which may be written to the minute."""
    compared, far_off = 0, []
    for row, length in jobs:
        if not row["end"] or (span := clock.start_to_end(row)) is None:
            continue
        compared += 1
        if abs(span - length) > 60:
            notes.add(_DIFFERS, row.line)
            if 0 < 20 * min(span, length) < max(span, length):
                far_off.append((row, length, span))
    if 2 * len(far_off) > compared:
        row, length, span = far_off[0]
        found = (
            f"the duration is ambiguous: {length:g} s as written, or {span:g} s from start to end"
        )
        column = next(c for c in ("duration", "elapsedraw", "elapsed") if row[c])
        fix = f"--column {column}= for the start and end, or --column end= for the duration"
        raise row.error(f"{found}, and most rows differ as much; give {fix}")


def _with_unique_names(jobs: list[TraceJob], notes: Notes) -> tuple[TraceJob, ...]:
    taken = {job.name for job in jobs}
    uses: Counter[str] = Counter()
    named = []
    for job in jobs:
        uses[job.name] += 1
        if uses[job.name] == 1:
            named.append(job)
            continue
        while (name := f"{job.name}#{uses[job.name]}") in taken:
            uses[job.name] += 1
        notes.add(_RENAMED, job.line)
        named.append(replace(job, name=name))
    return tuple(named)
