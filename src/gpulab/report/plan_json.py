"""The document of `gpulab plan --json`."""

from dataclasses import asdict, dataclass

from gpulab.capture.model import NotCopied
from gpulab.capture.plan.difference import WorkloadChange
from gpulab.capture.plan.planning import Prediction
from gpulab.observe.reasons import Reason
from gpulab.observe.types import Queue
from gpulab.observe.workloads import State
from gpulab.report.as_json import document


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


@dataclass(frozen=True)
class PlanUse:
    quota: float | None
    used: float


@dataclass(frozen=True)
class PlanQueue:
    scheduler: str
    name: str
    before: PlanUse | None
    after: PlanUse | None


@dataclass(frozen=True)
class PlanDocument:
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
        versions={name: PlanVersions(*pair) for name, pair in plan.versions.items()},
        fidelity=PlanFidelity(plan.fidelity.workloads, differ),
        not_copied=list(plan.omissions),
        changes=list(map(_change, plan.changes)),
        queues=[PlanQueue(q.scheduler, q.name, _use(q.before), _use(q.after)) for q in plan.queues],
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
    )


def _use(queue: Queue | None) -> PlanUse | None:
    return PlanUse(queue.quota, queue.used) if queue else None
