"""What each tenant held in one run, and when. Times are in seconds, from the run's start."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import inf

#: Transitions are timed as a watch delivers them. Two that are closer than this count as a tie.
RESOLUTION = 0.25


@dataclass
class Span:
    """One pod's time on its GPUs."""

    tenant: str
    start: float
    end: float | None = None
    evicted: bool = False


@dataclass(frozen=True)
class Share:
    """The verdicts depend on the places alone. The times depend on the machine."""

    #: The tenant's running jobs when idle, after the jobs that ran on arrival have ended.
    places: int
    #: The tenant's running jobs when idle, once every tenant had arrived.
    on_arrival: int
    evictions: int = 0
    #: Between those two counts.
    gpu_seconds: float = 0
    #: These figures are None for a tenant that never ran a job.
    first_start: float | None = None
    start_spread: float | None = None
    last_completion: float | None = None


def share(
    spans: Sequence[Span], gpus: int, contended: tuple[float, float], places: int, on_arrival: int
) -> Share:
    """One tenant's share, from its pods of `gpus` GPUs each."""
    if not spans:
        return Share(places, on_arrival)
    (since, until), starts = contended, [span.start for span in spans]
    held = (min(span.end or until, until) - max(span.start, since) for span in spans)
    return Share(
        places,
        on_arrival,
        evictions=sum(span.evicted for span in spans),
        gpu_seconds=gpus * sum(max(0, seconds) for seconds in held),
        first_start=min(starts),
        start_spread=max(starts) - min(starts),
        last_completion=max(span.end or until for span in spans),
    )


def order(times: Mapping[str, float | None]) -> str:
    """Such as `a = b < c`. No order is claimed within the resolution, and None comes last."""
    known = {name: inf if at is None else at for name, at in times.items()}
    ranked = sorted(known, key=lambda name: known[name])
    ties: list[list[str]] = []
    for before, name in zip([None, *ranked], ranked, strict=False):
        if before is None or known[name] - known[before] >= RESOLUTION:
            ties.append([])
        ties[-1].append(name)
    return " < ".join(" = ".join(sorted(tie)) for tie in ties)


def percentages(amounts: Mapping[str, float]) -> dict[str, float]:
    total = sum(amounts.values()) or 1
    return {name: 100 * amount / total for name, amount in amounts.items()}
