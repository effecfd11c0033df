"""What a scheduler's Workload or PodGroup says of a job, for a trace."""

from collections.abc import Sequence
from dataclasses import dataclass

from gpulab.documents import Obj


@dataclass(frozen=True)
class RecordedJob:
    """Times are in seconds since 1970. What the record does not say is read from the job's pods."""

    queue: str | None
    priority: int
    #: Pod templates, each with a count.
    pods: Sequence[tuple[Obj, int]] = ()
    product: str | None = None
    #: Its last admission, and its end.
    started: float | None = None
    ended: float | None = None
    failed: bool = False
