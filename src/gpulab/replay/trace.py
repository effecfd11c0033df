"""A trace: the jobs that a cluster was given, and when."""

from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from pathlib import Path


@dataclass(frozen=True)
class TraceJob:
    #: As the file has it: any text, and unique within the trace.
    name: str
    #: Seconds since the trace's first submission.
    submit: float
    #: Seconds that it runs for, once all its pods are placed. It may be 0.
    duration: float
    #: Whole GPUs for each pod. It may be 0.
    gpus: int
    #: More than one make a gang.
    pods: int = 1
    #: In lower case, as the name of an object is.
    queue: str | None = None
    #: A higher one comes first.
    priority: int = 0
    #: Cores and bytes for each pod. At 0 it asks for none.
    cpu: Decimal = Decimal(0)
    memory: int = 0
    #: The GPU products that will do. If there are none, any will.
    products: tuple[str, ...] = ()
    #: Its line in the trace's file, counted from 1.
    line: int = 0
    #: When it really started, on the same clock as `submit` and not before it, if the trace tells.
    start: float | None = None
    #: It had not ended when the trace was made, so `duration` is only how long it had run.
    still_runs: bool = False

    @property
    def total_gpus(self) -> int:
        return self.gpus * self.pods


@dataclass(frozen=True)
class Trace:
    path: Path
    #: At least one, by `submit` and then by line. That is the order of arrival.
    jobs: tuple[TraceJob, ...]
    #: A sentence on each kind of row that was rounded or left out, with their number.
    notes: tuple[str, ...] = ()
    #: The moment of second 0, in a trace of dates. Dates with no zone are taken to be in UTC.
    origin: datetime | None = None
