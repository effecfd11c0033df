"""What a capture saved and what a plan predicts: for a terminal, as Markdown and as JSON."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import accumulate
from pathlib import Path

from gpulab.capture.dumps import kubectl_command
from gpulab.capture.model import Capture, NotCopied
from gpulab.check.findings import Finding
from gpulab.kube.objects import NODE, Kind
from gpulab.observe.reasons import Reason
from gpulab.observe.types import Flavor, Queue
from gpulab.observe.workloads import State
from gpulab.plan.difference import QueueChange, WorkloadChange
from gpulab.plan.stand_ins import Fidelity, WorkloadName
from gpulab.plan.verdict import Prediction, Safety
from gpulab.report.as_json import document
from gpulab.report.check import place
from gpulab.report.markdown import cell, table_row
from gpulab.support.text import columns, single_spaced, some

#: Rows of one table in Markdown, which must fit in a pull request's comment. JSON has them all.
_MOST_ROWS = 50
#: Of all tables together. GitHub refuses a comment of more than 65,536.
_MOST_CHARACTERS = 60_000
_GROUPS = ("Stopped", "Can never start", "Started", "Waiting", "Gone", "Uncertain")


def capture_lines(capture: Capture, folder: Path) -> Iterator[str]:
    versions = {"Kubernetes": capture.kubernetes} | {s.name: s.version for s in capture.schedulers}
    states = Counter(workload.state for workload in capture.workloads)
    named = (f"{name} {version or '(version unknown)'}" for name, version in versions.items())
    yield f"Captured in {folder}: {', '.join(named)}"
    yield f"  nodes       {len(capture.all(NODE))}"
    yield f"  workloads   {', '.join(f'{n} {state}' for state, n in sorted(states.items())) or 0}"
    yield f"  other pods  {len(capture.other_pods)}"
    if capture.left_out:
        yield "Left out:"
        yield from (f"  {omission.what}: {omission.why}" for omission in capture.left_out)


def missing_lines(kinds: Sequence[Kind]) -> Iterator[str]:
    if kinds:
        yield f"The dump has no {', '.join(map(str, kinds))}."
        yield "If the cluster has any, add the output of:"
        yield f"  {kubectl_command(kinds)}"
        yield "If kubectl says that the server lacks a kind, run it again without that kind."


@dataclass(frozen=True)
class _Section:
    title: str
    header: tuple[str, ...]
    rows: Sequence[tuple[str, ...]]
    #: A terminal shows its header too.
    labelled: bool = False


def lines(plan: Prediction) -> list[str]:
    return [
        _headline(plan),
        _about(plan),
        *_text(_sections(plan)),
        "",
        *_notes_on_chance(plan),
        _summary(plan),
    ]


def copy_lines(fidelity: Fidelity | None, omissions: Sequence[NotCopied]) -> list[str]:
    matched = [f"The copy: {_matched(fidelity)}."] if fidelity else []
    return [*matched, *_text(_of_copy(fidelity, omissions))]


def _text(sections: Sequence[_Section]) -> Iterator[str]:
    for section in sections:
        yield from ("", section.title)
        header = [tuple(map(str.lower, section.header))] if section.labelled else []
        rows = (list(map(single_spaced, row)) for row in (*header, *section.rows))
        yield from (f"  {line}" for line in columns(rows))


def markdown(plan: Prediction) -> str:
    text = [f"### gpulab plan: {_headline(plan)}", f"{_summary(plan)} {_about(plan)}"]
    for section in (sections := _sections(plan)):
        head = [table_row(section.header), table_row(["---"] * len(section.header))]
        rows = [table_row(map(cell, row)) for row in section.rows[:_MOST_ROWS]]
        shown = sum(size <= _MOST_CHARACTERS / len(sections) for size in accumulate(map(len, rows)))
        text += [f"#### {section.title}", "\n".join([*head, *rows[:shown]])]
        if more := len(section.rows) - shown:
            text.append(f"And {more} more.")
    return "\n\n".join([*text, *_notes_on_chance(plan)]) + "\n"


def _headline(plan: Prediction) -> str:
    said = {
        Safety.SAFE: "the change stops no workload, and leaves none unable to start",
        Safety.UNSAFE: f"the change {some(plan.harms)}",
        Safety.CANNOT_TELL: "no harm was seen, but the copy cannot show that there is none",
    }
    return f"{plan.verdict}: {said[plan.verdict]}."


def _about(plan: Prediction) -> str:
    versions = [f"{name} {_arrow(a, b)}" for name, (a, b) in plan.versions.items()]
    components = ", ".join(versions) or "kube-scheduler"
    times = f" {plan.tries} times" if plan.tries > 1 else ""
    return f"Tried{times} on a copy with {components}: {_matched(plan.fidelity)}."


def _matched(fidelity: Fidelity) -> str:
    same = fidelity.workloads - len(fidelity.differ)
    return f"{same} of {fidelity.workloads} workloads are in the state that was captured"


def _summary(plan: Prediction) -> str:
    if not plan.changes:
        return "No workload changes."
    groups = list(map(_group, plan.changes))
    counts = [f"{groups.count(group)} {group.lower()}" for group in _GROUPS if group in groups]
    return f"Workloads: {', '.join(counts)}."


def _notes_on_chance(plan: Prediction) -> list[str]:
    note = "The scheduler has no fixed order for tied workloads, so the cluster may pick another."
    varied = "The tries ended differently. Each workload is shown with the worst that came of it."
    return [note] * any(change.tied_with for change in plan.changes) + [varied] * plan.varies


def _group(change: WorkloadChange) -> str:
    if change.by_itself:
        return "Uncertain"
    if change.stopped:
        return "Stopped"
    if change.after in (State.RUNNING, State.PARTIAL, State.FINISHED) and not change.never:
        return "Started"
    return "Gone" if change.after is None else "Can never start" if change.never else "Waiting"


def _sections(plan: Prediction) -> list[_Section]:
    header = ("Workload", "Kind", "State", "Why")
    sections = [_Section("What the copy cannot show", ("Why",), [(d,) for d in plan.doubts])]
    errors = [(place(e), e.object, e.message, e.fix) for e in plan.errors]
    sections.append(_Section("Errors that it adds", ("Where", "Object", "Why", "Fix"), errors))
    sections += [
        _Section(group, header, [_row(c, plan.tries) for c in plan.changes if _group(c) == group])
        for group in _GROUPS
    ]
    sections += [
        _Section(
            f"Preemption loop{', as before the change' if plan.earlier_loop else ''}: "
            "these workloads keep evicting each other",
            ("Workload",),
            [(name,) for name in plan.loop],
        ),
        _Section("Pods that the drain could not evict", ("Pod", "Why"), list(plan.blocked.items())),
        _Section(
            "Queues, in GPUs",
            ("Queue", "Flavor", "Used", "Quota"),
            [row for queue in plan.queues for row in _queue_rows(queue)],
            labelled=True,
        ),
    ]
    return [*(s for s in sections if s.rows), *_of_copy(plan.fidelity, plan.omissions)]


def _of_copy(fidelity: Fidelity | None, omissions: Sequence[NotCopied]) -> list[_Section]:
    differ = [
        (str(each.workload), _kind(each.workload), f"{each.captured} -> {each.copy or 'missing'}")
        for each in (fidelity.differ if fidelity else ())
    ]
    sections = (
        _Section(
            "Different in the copy before any change (captured -> copy)",
            ("Workload", "Kind", "State"),
            differ,
        ),
        _Section(
            "Left out of the copy, or altered in it",
            ("What", "Why"),
            [(o.what, o.why) for o in omissions],
        ),
    )
    return [section for section in sections if section.rows]


def _row(change: WorkloadChange, tries: int) -> tuple[str, ...]:
    why = []
    if change.cause:
        why.append(f"{change.cause} for {some(map(str, change.by))}" if change.by else change.cause)
    if change.refusal:
        never = change.never and _group(change) != "Can never start"
        lead = "can never start: " if never else "now waits: " if change.stopped else ""
        why.append(f"{lead}{change.refusal.reason}")
    elif change.stopped and change.after is State.RUNNING:
        why.append("starts again")
    if change.varies:
        why.append(f"uncertain: in {change.in_tries} of {tries} tries")
    if change.tied_with:
        why.append(f"tied with {some(map(str, change.tied_with))}")
    state = f"{change.before or 'new'} -> {change.after or 'gone'}"
    return str(change.workload), _kind(change.workload), state, "; ".join(why)


def _kind(workload: WorkloadName) -> str:
    return workload.kind.partition(".")[0]


def _queue_rows(row: QueueChange) -> Iterator[tuple[str, ...]]:
    """A row for each flavor that has a quota or is in use, or else one for the whole queue."""
    for flavor, sides in (_by_flavor(row) or {"": (row.before, row.after)}).items():
        used = (f"{side.used if side else 0:g}" for side in sides)
        quota = ("none" if not side or side.quota is None else f"{side.quota:g}" for side in sides)
        yield row.name, flavor, _arrow(*used), _arrow(*quota)


def _by_flavor(
    row: QueueChange,
) -> Mapping[str, tuple[Flavor | Queue | None, Flavor | Queue | None]]:
    old, new = ({f.name: f for f in q.flavors} if q else {} for q in (row.before, row.after))
    shown = (f.name for f in (*old.values(), *new.values()) if f.quota or f.used)
    return {flavor: (old.get(flavor), new.get(flavor)) for flavor in shown}


def _arrow(before: str, after: str) -> str:
    return before if before == after else f"{before} -> {after}"


@dataclass(frozen=True)
class PlanVersions:
    before: str
    after: str


@dataclass(frozen=True)
class PlanMismatch:
    namespace: str
    name: str
    kind: str
    captured: State
    copy: State | None


@dataclass(frozen=True)
class PlanFidelity:
    workloads: int
    differ: list[PlanMismatch]


@dataclass(frozen=True)
class PlanChange:
    namespace: str
    name: str
    kind: str
    before: State | None
    after: State | None
    reason: Reason | None
    message: str | None
    never: bool
    stopped: bool
    cause: str | None
    by: list[str]
    tie: bool
    tied_with: list[str]
    uncertain: bool = False
    #: How many of the plan's tries ended so for this workload, if not all did.
    in_tries: int | None = None


@dataclass(frozen=True)
class PlanUse:
    quota: float | None
    used: float


@dataclass(frozen=True)
class PlanFlavor:
    name: str
    before: PlanUse | None
    after: PlanUse | None


@dataclass(frozen=True)
class PlanQueue:
    scheduler: str
    name: str
    before: PlanUse | None
    after: PlanUse | None
    flavors: Sequence[PlanFlavor] = ()


@dataclass(frozen=True, kw_only=True)
class PlanDocument:
    # A report of 0.1.0 lacks these five, and each key with a default above.
    verdict: Safety = Safety.CANNOT_TELL
    #: What makes the change unsafe, and what the copy cannot show.
    harms: Sequence[str] = ()
    doubts: Sequence[str] = ()
    tries: int = 1
    errors: Sequence[Finding] = ()
    versions: dict[str, PlanVersions]
    fidelity: PlanFidelity
    not_copied: list[NotCopied]
    changes: list[PlanChange]
    queues: list[PlanQueue]
    not_drained: dict[str, str]
    loop: list[str]


def plan_json(plan: Prediction) -> str:
    differ = [PlanMismatch(*m.workload, m.captured, m.copy) for m in plan.fidelity.differ]
    body = PlanDocument(
        verdict=plan.verdict,
        harms=plan.harms,
        doubts=plan.doubts,
        tries=plan.tries,
        errors=plan.errors,
        versions={name: PlanVersions(*pair) for name, pair in plan.versions.items()},
        fidelity=PlanFidelity(plan.fidelity.workloads, differ),
        not_copied=list(plan.omissions),
        changes=list(map(_change, plan.changes)),
        queues=list(map(_queue, plan.queues)),
        not_drained=dict(plan.blocked),
        loop=list(plan.loop),
    )
    return document(asdict(body))


def _change(change: WorkloadChange) -> PlanChange:
    return PlanChange(
        *change.workload,
        before=change.before,
        after=change.after,
        reason=change.refusal.reason if change.refusal else None,
        message=str(change.refusal) if change.refusal else None,
        never=change.never,
        stopped=change.stopped,
        cause=change.cause,
        by=list(map(str, change.by)),
        tie=bool(change.tied_with),
        tied_with=list(map(str, change.tied_with)),
        uncertain=change.uncertain,
        in_tries=change.in_tries,
    )


def _queue(row: QueueChange) -> PlanQueue:
    flavors = [PlanFlavor(name, *map(_use, sides)) for name, sides in _by_flavor(row).items()]
    return PlanQueue(row.scheduler, row.name, _use(row.before), _use(row.after), flavors)


def _use(queue: Queue | Flavor | None) -> PlanUse | None:
    return PlanUse(queue.quota, queue.used) if queue else None
