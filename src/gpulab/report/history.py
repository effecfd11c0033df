"""What `gpulab history` says of the trace that it wrote."""

from collections import Counter
from collections.abc import Collection, Iterator
from datetime import UTC, datetime
from pathlib import Path

from gpulab.replay.history.jobs import LeftOut, Outcome, PastRun
from gpulab.support.text import counted, duration


def lines(
    path: Path, runs: Collection[PastRun], added: int, left_out: Counter[LeftOut], now: float
) -> Iterator[str]:
    running = sum(run.outcome is Outcome.RUNNING for run in runs)
    yield f"Found {counted(len(runs), 'job')}, {running:,} running. Wrote {added:,} to {path}."
    if ended := [run for run in runs if run.outcome is not Outcome.RUNNING]:
        first = min(run.submit for run in ended)
        yield (
            f"Those that have ended reach back {duration(now - first)}, "
            f"to {datetime.fromtimestamp(first, UTC):%Y-%m-%d %H:%M} UTC."
        )
    yield from (f"Left out: {count:,} that {why}." for why, count in left_out.items())
