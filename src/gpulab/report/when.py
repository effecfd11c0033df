"""What `gpulab when` prints: each start, the ends before it, and what was assumed."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from rich.text import Text

from gpulab.plan.forecast import Basis, End, Start
from gpulab.plan.when import ALREADY_RUNS, Answer
from gpulab.support.text import columns, counted, some

_ENDS = {Basis.LIMITS: "at its limit", Basis.HISTORY: "going by similar jobs"}


def lines(answer: Answer) -> Iterator[Text | str]:
    if not answer.workloads:
        yield "No workload is waiting."
    for start in answer.workloads:
        yield _headline(start, answer.captured)
        rows = [("after", _end(end)) for end in start.ends]
        if start.uncertain and start.earliest is not None and start.earliest != start.starts_in:
            rows.append(("earliest", f"in {_span(start.earliest)}"))
        if start.note and start.note != ALREADY_RUNS:
            rows.append(("note", start.note))
        labelled = [(Text(label, "dim"), text) for label, text in rows]
        yield from (Text.assemble("  ", line) for line in columns(labelled))
    if answer.tries:
        origin = f"Times count from the capture, at {_moment(answer.captured, 0)}. "
        tried = f"This is from {counted(answer.tries, 'run')} of a copy, and assumes:"
        yield from ("", (origin if answer.captured else "") + tried)
        yield from (f"  {assumption}" for assumption in answer.assumptions)
    if answer.differences:
        yield Text("The copy is not faithful, so the cluster may do otherwise:", "yellow")
        yield from (f"  {difference}" for difference in answer.differences)


def _headline(start: Start, captured: str | None) -> Text:
    if start.note == ALREADY_RUNS:
        said = "is running", "green"
    elif start.starts_in is not None:
        about = "about " if start.basis is Basis.HISTORY else ""
        at = f", at {_moment(captured, start.starts_in)}" if captured else ""
        said = f"starts in {about}{_span(start.starts_in)}{at}", "green"
    elif start.basis is Basis.UNBOUNDED:
        endless = [end.workload for end in start.ends if end.basis is Basis.UNBOUNDED]
        said = f"has no start time: no end is known for {some(endless)}", "yellow"
    else:
        said = "does not start, even once all else has ended", "red"
    mark = " (uncertain)" if start.uncertain else ""
    return Text.assemble((f"{start.namespace}/{start.name}", "bold"), " ", said, mark)


def _end(end: End) -> str:
    if end.ends_in is not None:
        return f"{end.workload}, which ends in {_span(end.ends_in)}, {_ENDS[end.basis]}"
    if end.basis is Basis.UNBOUNDED:
        return f"{end.workload}, which has no known end"
    return f"{end.workload}, which has a limit, but has to start first"


def _span(seconds: int) -> str:
    """To the minute, as in `1 d 3 h 5 min`."""
    if seconds < 60:
        return f"{seconds} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    parts = zip((*divmod(hours, 24), minutes), ("d", "h", "min"), strict=True)
    return " ".join(f"{count} {unit}" for count, unit in parts if count)


def _moment(captured: str | None, later: int) -> str:
    if not captured:
        return ""
    return f"{datetime.fromisoformat(captured) + timedelta(seconds=later):%Y-%m-%d %H:%M} UTC"
