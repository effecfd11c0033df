"""When each tenant's pods held GPUs, and what that says of fairness. Times are in seconds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

#: Transitions are timed as a watch delivers them. Two that are closer than this count as a tie.
RESOLUTION = 0.25


@dataclass
class Span:
    """One pod's time on its GPUs, from the first submission of the run."""

    tenant: str
    job: str
    start: float
    end: float | None = None
    completed: bool = False


@dataclass(frozen=True)
class Share:
    first_start: float
    #: From its first job's start to its last job's.
    start_spread: float
    last_completion: float
    #: While every tenant still had a job waiting. Over a whole run they would all be equal.
    gpu_seconds: float
    evictions: int


def shares(spans: Sequence[Span], gpus: int, submitted: float = 0) -> dict[str, Share]:
    """`submitted` is when the last job went in. Until then, the first tenant runs uncontended."""
    by_tenant: dict[str, list[Span]] = {}
    for span in spans:
        by_tenant.setdefault(span.tenant, []).append(span)
    contended = min(max(span.start for span in own) for own in by_tenant.values())

    def share(own: list[Span]) -> Share:
        starts = [span.start for span in own]
        held = (min(span.end or contended, contended) - max(span.start, submitted) for span in own)
        return Share(
            first_start=min(starts),
            start_spread=max(starts) - min(starts),
            last_completion=max(span.end or 0 for span in own if span.completed),
            gpu_seconds=gpus * sum(max(0, seconds) for seconds in held),
            evictions=sum(not span.completed for span in own),
        )

    return {tenant: share(own) for tenant, own in sorted(by_tenant.items())}


def order(times: Mapping[str, float]) -> str:
    """Such as `a = b < c`. No order is claimed between neighbours within the resolution."""
    ranked = sorted(times, key=lambda name: times[name])
    ties: list[list[str]] = []
    for before, name in zip([None, *ranked], ranked, strict=False):
        if before is None or times[name] - times[before] >= RESOLUTION:
            ties.append([])
        ties[-1].append(name)
    return " < ".join(" = ".join(sorted(tie)) for tie in ties)


def percentages(amounts: Mapping[str, float]) -> dict[str, float]:
    total = sum(amounts.values()) or 1
    return {name: 100 * amount / total for name, amount in amounts.items()}
