"""Do tenants get their weights? Three contend with identical jobs, and their shares are timed."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import count
from math import ceil, floor, inf

from gpulab.audit.bench import Bench, Queues, open_bench
from gpulab.audit.findings import Audit, Finding
from gpulab.components import CATALOG
from gpulab.documents import Obj
from gpulab.kube.objects import POD, Ref, deleting, ended, name, phase, uid
from gpulab.kube.watch_cache import WatchCache
from gpulab.observe.workloads import State
from gpulab.runner.idle import wait_for_idle
from gpulab.runner.results import Listener, Provisioning
from gpulab.scenario.api import Group
from gpulab.spec.lab import Approve, LabSpec
from gpulab.support.errors import ExpectationFailed, InputError, LabError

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
    ranked = sorted(known, key=lambda tenant: known[tenant])
    ties: list[list[str]] = []
    for before, tenant in zip([None, *ranked], ranked, strict=False):
        if before is None or known[tenant] - known[before] >= RESOLUTION:
            ties.append([])
        ties[-1].append(tenant)
    return " < ".join(" = ".join(sorted(tie)) for tie in ties)


def percentages(amounts: Mapping[str, float]) -> dict[str, float]:
    total = sum(amounts.values()) or 1
    return {name: 100 * amount / total for name, amount in amounts.items()}


def contend(bench: Bench, tenants: Sequence[str], places: int, size: int) -> dict[str, Share]:
    """Let the tenants arrive in this order, end every job that then runs, and count what follows.

    A scheduler that preempts reaches its shares on arrival. One that does not can reach them only
    as jobs end.
    """
    jobs = _Jobs(bench, tenants, size)
    with WatchCache(bench.run.kube, jobs.note) as watches:
        watches.watch(POD, bench.lab.namespace)
        for tenant in tenants:
            jobs.submit(tenant, places + 1)  # one waits even if the tenant gets every place
            arrived = jobs.running_when_idle()
        contended_from = jobs.now()
        for tenant, running in arrived.items():
            jobs.submit(tenant, len(running))
        jobs.end(jobs.running_when_idle())
        held = jobs.running_when_idle()
        contended = contended_from, jobs.now()
        bench.show(f"Submitted in the order {', '.join(tenants)}, once idle")
        jobs.end(jobs.live)
    spans = list(jobs.spans.values())
    return {
        tenant: share(
            [span for span in spans if span.tenant == tenant],
            size,
            contended,
            places=len(held[tenant]),
            on_arrival=len(arrived[tenant]),
        )
        for tenant in tenants
    }


class _Jobs:
    """The jobs of one run, and when their pods ran."""

    def __init__(self, bench: Bench, tenants: Sequence[str], size: int) -> None:
        self._bench, self._size = bench, size
        self._started, self._numbers = time.monotonic(), count(1)
        self._tenant_of: dict[str, str] = {}
        self._ended: set[str] = set()
        #: Other people's workloads that have no verdict, and need not be waited for again.
        self._undecided: Sequence[str] = ()
        self.live: dict[str, list[Ref]] = {tenant: [] for tenant in tenants}
        #: By the pod's UID.
        self.spans: dict[str, Span] = {}

    def now(self) -> float:
        return time.monotonic() - self._started

    def submit(self, tenant: str, jobs: int) -> None:
        make = self._bench.scheduler.audit_job_without_backoff
        # Jobs are named by number, since a queue's name may be too long for one.
        if names := [f"job{next(self._numbers)}" for _ in range(jobs)]:
            self._tenant_of |= dict.fromkeys(names, tenant)
            group = self._bench.submit(*(make(job, tenant, self._size) for job in names))
            self.live[tenant] += group.roots

    def end(self, jobs: Mapping[str, Sequence[Ref]]) -> None:
        roots = tuple(root for own in jobs.values() for root in own)
        self._ended.update(_job(root.name) for root in roots)
        self.live = {t: [root for root in own if root not in roots] for t, own in self.live.items()}
        self._bench.lab.delete(Group("ended", roots))

    def running_when_idle(self) -> dict[str, list[Ref]]:
        """Each tenant's running jobs, once the scheduler has nothing left to decide."""
        run, space = self._bench.run, self._bench.lab.namespace
        idle = wait_for_idle(
            run.watcher, run.components, undecided=self._undecided, sentinel_namespace=space
        )
        self._undecided = idle.undecided
        if idle.loop:
            raise ExpectationFailed(f"preemption loop among {', '.join(idle.loop)}")
        if ours := [key for key in idle.undecided if key.startswith(f"{space}/")]:
            raise ExpectationFailed(f"the scheduler neither placed nor refused {ours[0]}")
        workloads = CATALOG.workloads(idle.snapshot)
        running = {workload.root for workload in workloads if workload.state is State.RUNNING}
        held = {tenant: [r for r in own if r in running] for tenant, own in self.live.items()}
        for tenant, own in self.live.items():
            if own and held[tenant] == own:
                raise LabError(f"GPUs came free during the audit, so {tenant} has no job waiting")
        return held

    def note(self, pod: Obj) -> None:
        job, span = _job(name(pod)), self.spans.get(uid(pod))
        if span is None and phase(pod) == "Running" and not deleting(pod):
            self.spans[uid(pod)] = Span(self._tenant_of[job], self.now())
        elif span and span.end is None and (ended(pod) or deleting(pod)):
            span.end, span.evicted = self.now(), job not in self._ended


def _job(object_name: str) -> str:
    return object_name.partition("-")[0]


#: Each tenant's share in one run, in the order in which they arrived.
Shares = Mapping[str, Share]
#: In percent.
Weights = Mapping[str, float]

_WEIGHTS = {"audit-a": 1, "audit-b": 1, "audit-c": 2}
#: The free GPUs are cut into about this many places, each the size of one job.
_PLACES = 8
#: Or into more, up to this many, where the weights are too close for so few to tell apart.
_MOST_PLACES = 64


def audit(
    spec: LabSpec, scheduler: str, queues: Queues, runs: int, emit: Listener, approve: Approve
) -> Audit:
    queues.check(3)
    if runs < 2:
        raise InputError("it takes at least 2 runs to tell whether runs agree")
    with open_bench(spec, "audit-fairness", scheduler, emit, approve, sharing=True) as bench:
        free = bench.free()
        if sum(free) < sum(_WEIGHTS.values()):
            raise InputError(f"three tenants need 4 free GPUs to share, and there are {sum(free)}")
        places, size = cut(free, percentages(_WEIGHTS))
        made = bench.scheduler.weighted_queues(_WEIGHTS, places * size)
        limits = bench.tenants(queues, list(_WEIGHTS), made)
        weights = percentages({tenant: queue.weight for tenant, queue in limits.items()})
        places, size = cut(free, weights)
        tenants, results = list(limits), []
        rotated = [tenants[first:] + tenants[:first] for first in (1, 2)]
        for number, arrival in enumerate([*[tenants] * runs, *rotated], 1):
            emit(Provisioning(f"Run {number}: submit in the order {', '.join(arrival)}"))
            results.append(contend(bench, arrival, places, size))
    summary = [
        f"There are {places} places of {size} GPUs, and each tenant always has a job waiting."
    ]
    findings = list(judge(results[:runs], weights, results[runs:]))
    return Audit("fairness", scheduler, bench.session.versions, findings, summary)


def cut(free: Sequence[int], weights: Weights) -> tuple[int, int]:
    """How many places to make of the nodes' free GPUs, and how many GPUs each has."""
    largest = max(1, min(*free, sum(free) // _PLACES))
    cuts = [(sum(gpus // size for gpus in free), size) for size in range(largest, 0, -1)]
    telling = (c for c in cuts if c[0] <= _MOST_PLACES and _tells_weights(c[0], weights))
    return next(telling, cuts[0])


def judge(
    runs: Sequence[Shares], weights: Weights, reordered: Sequence[Shares] = ()
) -> Iterator[Finding]:
    """`runs` all had the same order of arrival, and each of `reordered` had another."""
    for tenant in weights:
        yield _share(tenant, runs, weights)
    counts = [_places(run) for run in runs]
    agree = _alike(counts, weights)
    yield Finding(
        "reproducible",
        "in the same order, each run gives each tenant the same places, but for rounding",
        "; ".join(_listed(count, weights) for count in counts),
        "agree" if agree else "disagree",
        bad=not agree,
    )
    if reordered:
        yield from _order_dependence([runs[0], *reordered], weights)
    for check, field in (("start-order", "first_start"), ("completion-order", "last_completion")):
        orders = [order({tenant: getattr(s, field) for tenant, s in run.items()}) for run in runs]
        verdict = "same" if len(set(orders)) == 1 else "varies"
        rule = "reported only: it depends on the machine's speed"
        yield Finding(check, rule, "; ".join(orders), verdict, data={"orders": orders})


def _share(tenant: str, runs: Sequence[Shares], weights: Weights) -> Finding:
    weight, own = weights[tenant], [run[tenant] for run in runs]
    totals = [sum(_places(run).values()) for run in runs]
    dues = [_due(weight, total) for total in totals]
    evidence = (
        f"weight {weight:.0f}%; held {_per_run(share.places for share in own)} places "
        f"of {_per_run(totals)}; evicted {_per_run(share.evictions for share in own)}"
    )
    if any(share.places not in due for share, due in zip(own, dues, strict=True)):
        verdict = "off-weight"
    elif all(_tells_weights(total, weights) for total in totals):
        verdict = "by-weight"
    else:
        verdict = "inconclusive"
        evidence += "; so few places cannot tell these weights from equal ones"
    rule = "in every run, it holds its weight's part of the places in use, rounded up or down"
    shares = [percentages(_places(run))[tenant] for run in runs]
    data = {"weight": weight, "shares": shares, "runs": list(map(asdict, own))}
    bad = verdict != "by-weight"
    return Finding("share", rule, evidence, verdict, subject=tenant, bad=bad, data=data)


def _order_dependence(runs: Sequence[Shares], weights: Weights) -> Iterator[Finding]:
    rule = "reported only: whether the places differ, but for rounding, with who arrives first"
    for moment, field in (("on arrival", "on_arrival"), ("after jobs end", "places")):
        counts = [{tenant: getattr(s, field) for tenant, s in run.items()} for run in runs]
        evidence = "; ".join(f"{next(iter(c))} first: {_listed(c, weights)}" for c in counts)
        verdict = "independent" if _alike(counts, weights) else "dependent"
        data = {"orders": [", ".join(run) for run in runs], "places": counts}
        yield Finding("order-dependence", rule, evidence, verdict, subject=moment, data=data)


def _due(weight: float, places: int) -> set[int]:
    """A weight's part of the places, rounded down and up. One number, if that part is whole."""
    exact = round(weight * places / 100, 6)
    return {floor(exact), ceil(exact)}


def _tells_weights(places: int, weights: Weights) -> bool:
    """Whether a scheduler that gave every tenant the same would be caught with so many places."""
    if len(set(weights.values())) == 1:
        return places >= len(weights)
    equal = _due(100 / len(weights), places)
    return any(_due(weight, places).isdisjoint(equal) for weight in weights.values())


def _alike(counts: Sequence[Mapping[str, int]], weights: Weights) -> bool:
    """A place that the weights leave over may go to anyone."""

    def steady(tenant: str) -> bool:
        held = {count[tenant] for count in counts}
        return len(held) == 1 or held == _due(weights[tenant], sum(counts[0].values()))

    return all(map(steady, weights))


def _places(run: Shares) -> dict[str, int]:
    return {tenant: share.places for tenant, share in run.items()}


def _listed(count: Mapping[str, int], tenants: Iterable[str]) -> str:
    return ":".join(str(count[tenant]) for tenant in tenants)


def _per_run(values: Iterable[int]) -> str:
    return " / ".join(map(str, values))
