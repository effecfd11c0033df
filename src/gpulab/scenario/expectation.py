"""What `expect` asks for, whether a group satisfies it, and the control that must fail it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from gpulab.hardware.shape import LEVELS
from gpulab.observe.reasons import BECAUSE, Outlook, Reason
from gpulab.observe.types import Refusal
from gpulab.observe.workloads import State, Workload
from gpulab.runner.groups import GroupState
from gpulab.runner.needs import Values, check_values
from gpulab.runner.watcher import Miss
from gpulab.scenario import arguments
from gpulab.support import timeouts
from gpulab.support.errors import ExpectationFailed, InputError, unknown

_COUNTS = ("running", "pending", "partial", "finished", "failed", "pods", "ready", "evicted")
#: The count that each of the other arguments qualifies.
_QUALIFIES = {"because": "pending", "evicted_because": "evicted", "within": "running"}
_NOUNS = {"pods": "pods Running", "ready": "pods Ready", "partial": "partly running"}
_MAX_DETAILS = 6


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
    partial: int | None = None
    failed: int | None = None

    def __post_init__(self) -> None:
        if all(value is None for value in vars(self).values()):
            raise InputError("expect needs something to expect, such as running=1")
        for what, count in self._counts().items():
            if type(count) is not int or count < 0:
                raise InputError(f"{what} must be a whole number, 0 or more")
        for word in _QUALIFIES:
            if getattr(self, word) is not None:
                arguments.check_text(word, getattr(self, word))
        if self.because is not None and self.because not in BECAUSE:
            raise InputError(unknown("cause", str(self.because), BECAUSE))
        if self.within is not None and self.within not in LEVELS:
            raise InputError(unknown("level", str(self.within), LEVELS))
        for word, of in (_QUALIFIES | {"because": self._waiting_states[0]}).items():
            if getattr(self, word) is not None and getattr(self, of) == 0:
                raise InputError(f"{word} applies to {of} workloads, so it cannot go with {of}=0")
        if self.finished is not None and (self.failed or 0) > self.finished:
            raise InputError("failed cannot exceed finished, since a failed workload has finished")

    @property
    def _waiting_states(self) -> tuple[State, ...]:
        """The states that `because` is about. There must be a workload in the first."""
        return (State.PARTIAL, State.PENDING) if self.partial else (State.PENDING,)

    def _counts(self) -> dict[str, int]:
        return {what: getattr(self, what) for what in _COUNTS if getattr(self, what) is not None}

    def holds(self, state: GroupState) -> bool:
        """Whether the group matches. A group that is not steady never does, even `running=0`."""
        if not state.is_steady or any(state.count(what) != n for what, n in self._counts().items()):
            return False
        if not state.whole and 0 in self._counts().values():
            return False
        refusals = _refusals(state, *self._waiting_states)
        if self.because and not (refusals and all(r.matches(self.because) for r in refusals)):
            return False
        if self.evicted_because is not None:
            reasons = state.evictions.values()
            if not reasons or any(self.evicted_because not in names for names in reasons):
                return False
        return not self.within or (state.count("running") > 0 and not state.spread(self.within))

    def exceeded_by(self, state: GroupState) -> bool:
        """Whether more runs than this allows, with no end or eviction expected to change that."""
        if self.finished or self.failed or self.evicted or self.evicted_because:
            return False
        counts = self._counts()
        more = any(state.count(what) > counts[what] for what in counts.keys() & {"running", "pods"})
        return more or state.count("pending") < counts.get("pending", 0)

    def __str__(self) -> str:
        qualifiers = {
            "running": self.within and f"each within one {self.within}",
            "pending": self.because if self.pending or not self.partial else None,
            "partial": self.because if self.partial else None,
            "evicted": self.evicted_because,
        }
        counts = self._counts()
        return ", ".join(
            _phrase(counts.get(what, "some"), what, qualifiers.get(what))
            for what in _COUNTS
            if what in counts or qualifiers.get(what)
        )

    def observed(self, state: GroupState) -> str:
        """The group's state, in the same format as the expectation."""
        spread = self.within and len(state.spread(self.within))
        reasons = dict.fromkeys(names[0] for names in state.evictions.values())
        qualifiers = {
            "running": f"{spread} not within one {self.within}" if spread else None,
            "pending": _causes(_refusals(state, State.PENDING)),
            "partial": _causes(_refusals(state, State.PARTIAL)) if self.partial else None,
            "evicted": ", ".join(reasons),
        }
        always = {"running", *self._counts()}
        optional = ("pending", "partial", "undecided", "finished", "failed", "evicted")
        return ", ".join(
            _phrase(state.count(what), what, qualifiers.get(what))
            for what in ("running", *optional, "pods", "ready")
            if what in always or (what in optional and state.count(what))
        )

    def details(self, state: GroupState) -> list[tuple[str, str]]:
        """A row for each distinct message about the group's workloads."""
        if state.empty:
            return [("empty", "the group has never had a workload, so there is nothing to count")]
        messages: dict[str, list[str]] = {}
        for root in state.missing:
            deleted = "was deleted, but not by lab.delete or an eviction"
            messages.setdefault(deleted, []).append(root.name)
        spread = state.spread(self.within) if self.within else []
        for workload in state.workloads:
            if self.within and workload in spread:
                found = state.domains(workload, self.within)
                domains = sorted(domain or "an unlabelled node" for domain in found)
                messages.setdefault(f"runs in {', '.join(domains)}", []).append(workload.name)
            elif text := _why_not_running(workload):
                messages.setdefault(text, []).append(workload.name)
                refusal = workload.refusal
                if refusal and refusal.outlook is Outlook.NEVER and refusal.why.fix:
                    messages.setdefault(refusal.why.fix, []).append("fix")
        if self.evicted_because:
            for name, reasons in state.evictions.items():
                messages.setdefault(f"was evicted for: {', '.join(reasons)}", []).append(name)
        return [(names[0], text) for text, names in messages.items()][:_MAX_DETAILS]


def _refusals(group: GroupState, *states: State) -> list[Refusal]:
    return [each.refusal for each in group.workloads if each.refusal and each.state in states]


def _causes(refusals: Iterable[Refusal]) -> str:
    """Each refusal's family, with its reason where that says more: `capacity: too-large`."""
    names = {
        str(each.cause)
        if each.reason in (Reason.UNEXPLAINED, each.cause)
        else f"{each.cause}: {each.reason}"
        for each in refusals
    }
    return ", ".join(sorted(names))


def _phrase(count: int | str, what: str, qualifier: str | None) -> str:
    return f"{count} {_NOUNS.get(what, what)}" + (f" ({qualifier})" if qualifier else "")


def _why_not_running(workload: Workload) -> str | None:
    pods = f"{len(workload.pods)} of {workload.size} pods run"
    if workload.state is State.PARTIAL:
        return f"{pods}; {workload.refusal}" if workload.refusal else pods
    if workload.state is State.UNDECIDED:
        return f"{pods}, and no scheduler has refused it: {workload.note}"
    return str(workload.refusal) if workload.refusal else None


def failure(
    expected: str, observed: str, miss: Miss, rows: Sequence[tuple[str, str]]
) -> ExpectationFailed:
    """The error for an expectation that did not hold, with its table of what was seen."""
    lasted = f", for {miss.lasted:.0f} s" if round(miss.lasted) else ""
    table = [("expected", expected), ("observed", observed + lasted)]
    if miss.best_hold is not None:
        held = f"held for only {miss.best_hold:.1f} s"
        table.append(("earlier", f"the expected state came, but {held}"))
    table += rows
    width = max(len(label) for label, _ in table)
    text = "\n".join(f"  {label:<{width}}  {value}" for label, value in table)
    return ExpectationFailed(text, settled=miss.is_steady)


@dataclass(frozen=True)
class Control:
    """The same steps with the feature taken away. They must fail, and at the right step."""

    description: str
    #: From a manifest that the scenario uses to the one to use instead.
    replace: Mapping[str, str] = field(default_factory=dict)
    #: The step that shows the feature, counted from 1.
    fails_at: int = 1
    #: Laid over the scenario's own values.
    values: Values = field(default_factory=dict)
    shape: str | None = None
    #: Seconds for which the other state must be steady. More than the default also states that
    #: the feature would have acted by then, so `instead` need not last the whole timeout.
    settle: float = timeouts.SETTLE
    #: What is seen where the step fails: counts as `expect` takes them, or a predicate as `check`
    #: takes it. Counts are of the failing `expect`'s group, or else of all that was submitted.
    instead: Mapping[str, Any] | Callable[..., object] | None = None
    #: For each name that the scenario gives to `lab.vary`, the value to use instead.
    vary: Mapping[str, object] = field(default_factory=dict)

    def __post_init__(self) -> None:
        arguments.check_text("a control's description", self.description)
        if not isinstance(self.replace, Mapping):
            raise InputError('replace must map paths to paths: replace={"a.yaml": "b.yaml"}')
        for path in (*self.replace, *self.replace.values()):
            arguments.check_path("each path in replace", path)
        if type(self.fails_at) is not int or self.fails_at < 1:
            raise InputError("fails_at must be a step's number, 1 or more")
        if not isinstance(self.vary, Mapping):
            raise InputError('vary must map names to values: vary={"failed nodes": 0}')
        check_values(self.values)
        if self.shape is not None:
            arguments.check_path("shape", self.shape)
        arguments.check_seconds("settle", self.settle)
        if self.counts is None and self.instead is not None and not callable(self.instead):
            raise InputError("instead must be counts, such as dict(pending=2), or a predicate")

    @property
    def counts(self) -> Expectation | None:
        """`instead`, if it is given as counts."""
        if not isinstance(self.instead, Mapping):
            return None
        known = [each.name for each in fields(Expectation)]
        for word in self.instead:
            if word not in known:
                raise InputError(unknown("key of instead", str(word), known))
        return Expectation(**self.instead)

    @property
    def bounds_delay(self) -> bool:
        """Whether the control's author has said, with `settle`, how soon the feature acts."""
        return self.settle > timeouts.SETTLE
