"""The task lists of the openb trace."""

from gpulab.documents.table import Table, TableRow
from gpulab.replay.trace import TraceJob
from gpulab.replay.traces.format import MAX_COUNT, MAX_MEMORY, Notes, TraceFormat, products
from gpulab.replay.traces.times import MAX_SECONDS, TraceClock

_REQUIRED = ("name", "num_gpu", "creation_time", "scheduled_time", "deletion_time")
_COLUMNS = (*_REQUIRED, "cpu_milli", "memory_mib", "gpu_milli", "gpu_spec", "qos", "queue")
#: Best effort comes last, and latency-sensitive first.
_PRIORITIES = {"be": 0, "burstable": 1, "guaranteed": 2, "ls": 3}

_NEVER_RAN = "Tasks that were never scheduled, left out since they have no duration"
_NO_END = "Tasks with no deletion time, left out since they have no duration"
_SHARES = "Tasks with a share of a GPU, rounded up to a whole one"


def _rows(table: Table, _notes: Notes) -> list[TableRow]:
    table.require(_REQUIRED)
    return list(table.rows(_COLUMNS))


def _job(row: TableRow, _clock: TraceClock, notes: Notes) -> TraceJob | None:
    if not row["scheduled_time"] or not row["deletion_time"]:
        notes.add(_NO_END if row["scheduled_time"] else _NEVER_RAN, row.line)
        return None
    start, end = (row.amount(key, 10 * MAX_SECONDS) for key in ("scheduled_time", "deletion_time"))
    if end < start:
        raise row.error(f"deletion_time {end} is before scheduled_time {start}")
    gpus = row.count("num_gpu", 0, MAX_COUNT)
    if gpus and row.count("gpu_milli", 0, 1000, default=1000) < 1000:
        notes.add(_SHARES, row.line)
    return TraceJob(
        name=row.read("name", str),
        submit=0,
        duration=float(end - start),
        gpus=gpus,
        queue=row["queue"] or None,
        priority=row.read("qos", _priority, 0),
        cpu=row.amount("cpu_milli", 1000 * MAX_COUNT, default=0) / 1000,
        memory=int(row.amount("memory_mib", MAX_MEMORY // 2**20, default=0) * 2**20),
        products=row.read("gpu_spec", products, ()),
        line=row.line,
    )


def _priority(qos: str) -> int:
    if qos.lower() not in _PRIORITIES:
        raise ValueError("is none of LS, Guaranteed, Burstable and BE")
    return _PRIORITIES[qos.lower()]


FORMAT = TraceFormat(
    columns=_COLUMNS,
    marks=frozenset({"creation_time"}),
    hint=f"openb has {', '.join(_REQUIRED)}",
    submit="creation_time",
    start="scheduled_time",
    rows=_rows,
    job=_job,
)
