"""What `expect` asks for, compared with what is seen, in words."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from gpulab.kube.objects import NODE, labels
from gpulab.model.errors import InputError, unknown
from gpulab.model.shape import LEVELS
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.terms import Cause
from gpulab.observe.workloads import State, Workload

_COUNTS = ("running", "pending", "finished", "pods", "ready", "evicted")
_MOST_DETAILS = 6


@dataclass(frozen=True)
class Seen:
    """One group at one moment."""

    workloads: Sequence[Workload]
    #: For each of its workloads that was ever evicted, every name of every reason.
    evictions: Mapping[str, Sequence[str]]
    cluster: Snapshot
    #: The node label for each level of the topology.
    levels: Mapping[str, str]

    def having(self, state: State) -> list[Workload]:
        return [workload for workload in self.workloads if workload.state is state]

    def count(self, what: str) -> int:
        match what:
            case "pods":
                return sum(len(workload.pods) for workload in self.workloads)
            case "ready":
                return sum(workload.ready for workload in self.workloads)
            case "evicted":
                return len(self.evictions)
        return len(self.having(State(what)))

    def domains(self, workload: Workload, level: str) -> set[str | None]:
        """The nodes, racks or blocks that a workload runs in. None is an unlabelled node."""
        nodes = (self.cluster.get(NODE, name) for name in workload.nodes)
        return {labels(node).get(self.levels[level]) if node else None for node in nodes}

    def spread(self, level: str) -> list[Workload]:
        """The running workloads that are not within one node, rack or block."""
        found = ((each, self.domains(each, level)) for each in self.having(State.RUNNING))
        return [workload for workload, domains in found if len(domains) > 1 or None in domains]


@dataclass(frozen=True)
class Expectation:
    running: int | None = None
    pending: int | None = None
    finished: int | None = None
    pods: int | None = None
    ready: int | None = None
    evicted: int | None = None
    because: str | None = None
    evicted_because: str | None = None
    within: str | None = None

    def __post_init__(self) -> None:
        if all(value is None for value in vars(self).values()):
            raise InputError("expect needs something to expect, such as running=1")
        for what, count in self._counts().items():
            if type(count) is not int or count < 0:
                raise InputError(f"{what} must be a whole number, 0 or more")
        if self.because is not None and self.because not in tuple(Cause):
            raise InputError(unknown("cause", str(self.because), Cause))
        if self.within is not None and self.within not in LEVELS:
            raise InputError(unknown("level", str(self.within), LEVELS))
        for word, of in (
            ("because", "pending"),
            ("evicted_because", "evicted"),
            ("within", "running"),
        ):
            if getattr(self, word) is not None and getattr(self, of) == 0:
                raise InputError(f"{word} speaks of {of} workloads, so it cannot go with {of}=0")

    def _counts(self) -> dict[str, int]:
        return {what: getattr(self, what) for what in _COUNTS if getattr(self, what) is not None}

    def holds(self, seen: Seen) -> bool:
        """A group with a workload still on its way satisfies nothing, not even `running=0`."""
        if not all(workload.at_rest for workload in seen.workloads):
            return False
        if any(seen.count(what) != count for what, count in self._counts().items()):
            return False
        if self.because and set(_causes(seen)) != {self.because}:
            return False
        if self.evicted_because:
            reasons = seen.evictions.values()
            if not reasons or any(self.evicted_because not in each for each in reasons):
                return False
        return not self.within or (seen.count("running") > 0 and not seen.spread(self.within))

    def __str__(self) -> str:
        qualifiers = {
            "running": self.within and f"each within one {self.within}",
            "pending": self.because,
            "evicted": self.evicted_because,
        }
        counts = self._counts()
        return ", ".join(
            _phrase(counts.get(what, "some"), what, qualifiers.get(what))
            for what in _COUNTS
            if what in counts or qualifiers.get(what)
        )

    def observed(self, seen: Seen) -> str:
        """What is seen, told in the same terms as what was expected."""
        spread = self.within and len(seen.spread(self.within))
        reasons = dict.fromkeys(each[0] for each in seen.evictions.values())
        qualifiers = {
            "running": f"{spread} not within one {self.within}" if spread else None,
            "pending": ", ".join(sorted(_causes(seen))),
            "evicted": ", ".join(reasons),
        }
        always = {"running", *self._counts()}
        optional = ("pending", "partial", "undecided", "finished", "evicted")
        return ", ".join(
            _phrase(seen.count(what), what, qualifiers.get(what))
            for what in ("running", *optional, "pods", "ready")
            if what in always or (what in optional and seen.count(what))
        )

    def details(self, seen: Seen) -> list[tuple[str, str]]:
        """A line for each distinct thing that is to be said of the group's workloads."""
        said: dict[str, list[str]] = {}
        spread = seen.spread(self.within) if self.within else []
        for workload in seen.workloads:
            if self.within and workload in spread:
                domains = sorted(
                    d or "an unlabelled node" for d in seen.domains(workload, self.within)
                )
                said.setdefault(f"runs in {', '.join(domains)}", []).append(workload.name)
            elif words := _why(workload):
                said.setdefault(words, []).append(workload.name)
        for name, reasons in seen.evictions.items() if self.evicted_because else ():
            said.setdefault(f"was evicted for: {', '.join(reasons)}", []).append(name)
        return [(names[0], words) for words, names in said.items()][:_MOST_DETAILS]


def _causes(seen: Seen) -> Counter[str]:
    return Counter(each.refusal.cause for each in seen.having(State.PENDING) if each.refusal)


def _phrase(count: int | str, what: str, qualifier: str | None) -> str:
    noun = {"pods": "pods Running", "ready": "pods Ready", "partial": "partly running"}.get(
        what, what
    )
    return f"{count} {noun}" + (f" ({qualifier})" if qualifier else "")


def _why(workload: Workload) -> str | None:
    pods = f"{len(workload.pods)} of {workload.size} pods run"
    if workload.state is State.PARTIAL:
        return f"{pods}; {workload.refusal}" if workload.refusal else pods
    if workload.state is State.UNDECIDED:
        return f"{pods}, and no scheduler has refused it: {workload.note}"
    return str(workload.refusal) if workload.refusal else None
