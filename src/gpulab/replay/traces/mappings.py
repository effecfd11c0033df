"""`--column` and `--queue`: a trace's own names, and those that they stand for."""

import re
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from gpulab.documents.table import column_name, quoted
from gpulab.replay.trace import TraceJob
from gpulab.replay.traces.format import Notes
from gpulab.support.errors import InputError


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
    for rule in unused:
        notes.add(f"--queue {quoted(rule)} matches no job")
    return [
        job if renamed[job.queue] == job.queue else replace(job, queue=renamed[job.queue])
        for job in jobs
    ]


def _object_name(text: str) -> str:
    """Kubernetes has no capitals, underscores or spaces in a name, and an account may."""
    return re.sub(r"[_\s]", "-", text.strip().lower())
