"""Reading a trace: gpulab's CSV, the openb task list, or Slurm's accounting."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from gpulab.documents.files import collector_paused
from gpulab.documents.table import Table, read_table
from gpulab.replay.trace import Trace, TraceJob
from gpulab.replay.traces import native, openb, sacct
from gpulab.replay.traces.format import Notes, TraceFormat
from gpulab.replay.traces.mappings import column_mapping, with_queues
from gpulab.replay.traces.times import read_clock, window
from gpulab.support.errors import InputError, unknown

FORMATS = {"gpulab": native.FORMAT, "openb": openb.FORMAT, "sacct": sacct.FORMAT}

MAX_MIB = 64
MAX_LINES = 500_000
#: The most jobs between --start and --end.
MAX_JOBS = 100_000

_RENAMED = "Jobs with the name of an earlier job, given a suffix such as #2"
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
    table, chosen = _table_and_format(path, format, column_mapping(columns))
    notes = Notes()
    if not (rows := chosen.rows(table, notes)):
        raise InputError(" ".join(["the trace has no jobs.", *notes.sentences()]), path)
    clock = read_clock(rows, chosen.submit)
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
    zero, timed = jobs[0][0], []
    for submit, row, job in jobs:
        if (began := clock.time(row, chosen.start)) is not None and began < submit:
            notes.add(_EARLY, row.line)
            began = None
        real_start = None if began is None else float(began - zero)
        timed.append(replace(job, submit=float(submit - zero), start=real_start))
    named = _with_unique_names(with_queues(timed, queues, notes), notes)
    return Trace(path, named, notes.sentences(), clock.date(zero) if clock.is_dated else None)


def _table_and_format(
    path: Path, name: str | None, mapped: dict[str, str]
) -> tuple[Table, TraceFormat]:
    if name is not None and name.lower() not in FORMATS:
        raise InputError(unknown("format", name, FORMATS))
    formats = list(FORMATS.values()) if name is None else [FORMATS[name.lower()]]
    known = {column for found in formats for column in found.columns}
    hint = ". ".join(found.hint for found in formats)
    table = replace(
        read_table(path, {*known, *mapped.values()} - {""}, hint, MAX_MIB, MAX_LINES), mapped=mapped
    )
    for ours, theirs in mapped.items():
        if ours not in known:
            raise InputError(
                f"--column takes OURS=THEIRS: {unknown('column', ours, formats[0].columns)}"
            )
        if theirs and theirs not in table.own_columns:
            raise table.error(
                f"--column {ours}: {unknown('column', theirs, filter(None, table.header))}"
            )
    if "sn" in table.columns and "name" not in table.columns:
        raise table.error("this is a list of nodes, not of jobs; give it to --shape")
    formats = [found for found in formats if set(mapped) <= {*found.columns}] or formats
    complete = [found for found in formats if found.required.issubset(table.columns)]
    return table, max(complete or formats, key=lambda f: len({*f.columns} & {*table.columns}))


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
