"""`--column` and `--queue`: a trace's own names, and those that they stand for."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from gpulab.documents.table import Table, column_name, quoted
from gpulab.replay.trace import TraceJob
from gpulab.replay.traces.format import Notes
from gpulab.support.errors import InputError, unknown

#: The Helios and Acme traces have these columns, but for `vc` in Acme. Their `queue` is a wait.
HELIOS = {
    "name": "job_id",
    "submit": "submit_time",
    "total_gpus": "gpu_num",
    "pods": "node_num",
    "total_cpu": "cpu_num",
    "start": "start_time",
    "end": "end_time",
    "queue": "vc",
}


def column_mapping(given: Sequence[str]) -> dict[str, str]:
    """The file's column for each of gpulab's. An empty one means that it is not read."""
    found: dict[str, str] = {}
    for text in given:
        ours, equals, theirs = (column_name(part.strip()) for part in text.partition("="))
        if not ours or not equals:
            raise InputError(f"--column takes OURS=THEIRS, as in queue=team, not {quoted(text)}")
        if found.setdefault(ours, theirs) != theirs:
            raise InputError(f"--column gives both {found[ours]!r} and {theirs!r} for {ours!r}")
    return found


def with_columns(table: Table, given: dict[str, str], notes: Notes) -> Table:
    """The table with the `given` columns, over those of Helios and Acme if it has their header."""
    has = set(table.own_columns)
    for ours, theirs in given.items():
        if theirs and theirs not in has:
            found = unknown("column", theirs, filter(None, table.header))
            raise table.error(f"--column {ours}: {found}")
    if not {"job_id", "submit_time", "gpu_num", "node_num"} <= has or has & {"gpus", "submit"}:
        return replace(table, mapped=given)
    mapped = dict(HELIOS)
    if {"start_time", "end_time"} <= has:
        mapped["duration"] = ""  # in Acme's Kalos it includes the wait
    for ours, theirs in given.items():
        if mapped.get(f"total_{ours}") != theirs:  # gpu_num is a total, whatever it is called
            mapped.pop(f"total_{ours}", None)
            mapped[ours] = theirs
    used = (f"{ours}={theirs}" for ours, theirs in mapped.items() if theirs in has - {""})
    notes.add(f"Read as a Helios or Acme trace, with {', '.join(used)}")
    return replace(table, mapped=mapped)


def with_queues(jobs: list[TraceJob], given: Sequence[str], notes: Notes) -> list[TraceJob]:
    """The jobs in the queues that `--queue` names: by an exact name, or else the first pattern."""
    rules: dict[str, str] = {}
    for text in given:
        theirs, equals, ours = map(_object_name, text.rpartition("="))
        if not equals or not ours:
            raise InputError(f"--queue takes THEIRS=OURS, as in lab7=vision, not {quoted(text)}")
        if rules.setdefault(theirs, ours) != ours:
            raise InputError(f"--queue gives both {rules[theirs]!r} and {ours!r} for {theirs!r}")
    renamed, unused = {}, dict(rules)
    for queue in dict.fromkeys(job.queue for job in jobs):
        name = _object_name(queue or "")
        patterns = (pattern for pattern in rules if fnmatchcase(name, pattern))
        rule = name if name in rules else next(patterns, name)
        renamed[queue] = rules.get(rule, name) or None
        unused.pop(rule, None)
    spellings = Counter(map(_object_name, {queue.lower() for queue in renamed if queue}))
    for name in sorted(name for name, count in spellings.items() if count > 1):
        notes.add(f"Queues that differ only in _, - or a space were joined as {quoted(name)}")
    for rule in unused:
        notes.add(f"--queue {quoted(rule)} matches no job")
    return [
        job if renamed[job.queue] == job.queue else replace(job, queue=renamed[job.queue])
        for job in jobs
    ]


def _object_name(text: str) -> str:
    """Kubernetes has no capitals, underscores or spaces in a name, and an account may."""
    return re.sub(r"[_\s]", "-", text.strip().lower())
