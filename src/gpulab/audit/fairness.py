"""Do tenants get their weights? Three contend with identical jobs, and are counted when idle."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from math import ceil, floor

from gpulab.audit.bench import Queues, open_bench
from gpulab.audit.contention import contend
from gpulab.audit.findings import Audit, Finding
from gpulab.audit.timeline import Share, order, percentages
from gpulab.errors import InputError
from gpulab.runner.events import Listener, Provisioning
from gpulab.spec.lab import LabSpec
from gpulab.spec.request import Approve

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
