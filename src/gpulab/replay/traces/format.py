"""What each format of trace provides, and what they share."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from gpulab.documents.table import Table, TableRow
from gpulab.hardware.syntax import is_label_value, product_spelling
from gpulab.replay.trace import TraceJob
from gpulab.replay.traces.times import TraceClock

#: Of a job's pods, and of a pod's GPUs or cores.
MAX_COUNT = 100_000
MAX_MEMORY = 2**50

NEVER_RAN = "Jobs that never ran, left out since they have no duration"
UNEVEN = "Jobs whose GPUs do not divide among their nodes, rounded up for each pod"


@dataclass
class Notes:
    """What was rounded or left out, and on which lines."""

    _lines: dict[str, list[int]] = field(default_factory=dict)

    def add(self, what: str, line: int | None = None) -> None:
        self._lines.setdefault(what, []).extend([line] if line else [])

    def sentences(self) -> tuple[str, ...]:
        return tuple(f"{what}{_where(lines)}." for what, lines in self._lines.items())


def _where(lines: list[int]) -> str:
    if not lines:
        return ""
    return f": {len(lines):,}, {'the first ' if len(lines) > 1 else ''}on line {min(lines)}"


@dataclass(frozen=True)
class TraceFormat:
    #: All that it reads, in lower case, and those of which a file in this format has at least one.
    columns: Collection[str]
    marks: frozenset[str]
    #: A sentence on what such a file is like, for one that is not.
    hint: str
    #: The columns with the time of submission, and of the real start.
    submit: str
    start: str
    #: The rows that are jobs. It checks the header.
    rows: Callable[[Table, Notes], list[TableRow]]
    #: The job in a row, with any `submit` and `start`. None for one that cannot be replayed.
    job: Callable[[TableRow, TraceClock, Notes], TraceJob | None]


def products(text: str) -> tuple[str, ...]:
    """The GPU products in a cell such as `T4|A10`."""
    found = dict.fromkeys(filter(None, map(product_spelling, text.split("|"))))
    if not all(map(is_label_value, found)):
        raise ValueError("cannot be the value of a label; put | between products")
    return tuple(found)
