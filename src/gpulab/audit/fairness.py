"""Is fairness reproducible? Three tenants contend with identical jobs, in rotated order."""

from __future__ import annotations

import statistics
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict

from gpulab.audit.bench import Bench, Queues, bench
from gpulab.audit.findings import Audit, Finding
from gpulab.audit.timeline import RESOLUTION, Share, Span, order, percentages, shares
from gpulab.engine.events import Listener, Provisioning
from gpulab.engine.lab import succeed
from gpulab.kube.mirror import Mirror
from gpulab.kube.objects import POD, deleting, ended, name, phase, uid
from gpulab.model import timeouts
from gpulab.model.documents import Obj
from gpulab.model.errors import ExpectationFailed, InputError
from gpulab.model.spec import LabSpec
from gpulab.observe.kinds import BY_KIND

_WEIGHTS = {"audit-a": 1, "audit-b": 1, "audit-c": 2}
#: The cluster is cut into about this many places, and each tenant has a job for every one.
_PLACES = 8
_JOB_SECONDS = 3.0
#: In points of the contended GPU-seconds: less than one of the eight places.
_TOLERANCE = 10


def audit(lab: LabSpec, scheduler: str, queues: Queues, runs: int, emit: Listener) -> Audit:
    queues.check(3)
    if runs < 2:
        raise InputError("it takes at least 2 runs to tell whether runs agree")
    with bench(lab, "audit-fairness", scheduler, emit, sharing=True) as at:
        free = at.free()
        if sum(free) < sum(_WEIGHTS.values()):
            raise InputError(f"three tenants need 4 free GPUs to share, and there are {sum(free)}")
        size = max(1, min(*free, sum(free) // _PLACES))
        places = sum(each // size for each in free)
        terms = at.tenants(queues, list(_WEIGHTS), at.tenancy.weighted(_WEIGHTS, places * size))
        tenants, results = list(terms), []
        for number in range(runs):
            rotated = tenants[number % 3 :] + tenants[: number % 3]
            emit(Provisioning(f"Run {number + 1}: submit in the order {', '.join(rotated)}"))
            results.append(_contend(at, rotated, places, size))
    weights = percentages({tenant: each.weight for tenant, each in terms.items()})
    summary = [
        f"Each tenant submits {places} jobs of {size} GPUs and {_JOB_SECONDS:g} s, for {places} "
        f"places. Times closer than {RESOLUTION} s are ties."
    ]
    return Audit("fairness", scheduler, at.session.versions, list(judge(results, weights)), summary)


def _contend(at: Bench, tenants: list[str], jobs: int, size: int) -> dict[str, Share]:
    spans: dict[str, Span] = {}
    running: dict[str, Obj] = {}
    # Jobs are named by position, since a queue's name may be too long for one.
    tenant_of = {f"job{t}x{n}": tenant for t, tenant in enumerate(tenants) for n in range(jobs)}
    make = at.tenancy.prompt_job or at.tenancy.job

    def note(pod: Obj) -> None:
        now, key, job = time.monotonic() - started, uid(pod), name(pod).partition("-")[0]
        if phase(pod) == "Running" and not deleting(pod):
            spans.setdefault(key, Span(tenant_of[job], job, now))
            running[key] = pod
        elif (ended(pod) or deleting(pod)) and key in running:
            del running[key]
            spans[key].end = now

    def all_done(_: object) -> bool:
        for key, pod in list(running.items()):
            span = spans[key]
            if not span.completed and time.monotonic() - started - span.start >= _JOB_SECONDS:
                if not any(each.completed for each in list(spans.values())):
                    at.show(f"Submitted in the order {', '.join(tenants)}, before any job ends")
                span.completed = True
                if BY_KIND[roots[span.job].kind].completes:
                    succeed(at.run.kube, pod)
                else:
                    at.run.kube.delete(roots[span.job])
        return {s.job for s in list(spans.values()) if s.completed and s.end} == tenant_of.keys()

    with Mirror(at.run.kube, note) as mirror:
        started = time.monotonic()
        mirror.watch(POD, at.run.lab.namespace)
        group = at.submit_all([make(job, tenant, size) for job, tenant in tenant_of.items()])
        submitted = time.monotonic() - started
        roots = dict(zip(tenant_of, group.roots, strict=True))
        if not at.until(all_done, timeout := timeouts.EXPECT + len(roots) * _JOB_SECONDS):
            done = Counter(span.tenant for span in spans.values() if span.completed)
            counts = ", ".join(f"{tenant} {done[tenant]}" for tenant in tenants)
            raise ExpectationFailed(f"in {timeout:.0f} s, of {jobs} jobs each, there ran: {counts}")
    at.run.lab.delete(group)
    return shares(list(spans.values()), size, submitted)


def judge(runs: Sequence[Mapping[str, Share]], weights: Mapping[str, float]) -> Iterator[Finding]:
    parts = [percentages({tenant: s.gpu_seconds for tenant, s in run.items()}) for run in runs]
    for tenant, weight in weights.items():
        own, got = [run[tenant] for run in runs], [part[tenant] for part in parts]
        fair = abs(statistics.mean(got) - weight) <= _TOLERANCE
        evidence = (
            f"weight {weight:.0f}%; got {_each(got, '.0f')}%, "
            f"or {_each([s.gpu_seconds for s in own], '.0f')} GPU-seconds; "
            f"first start {_each([s.first_start for s in own])} s; "
            f"start spread {_each([s.start_spread for s in own])} s; "
            f"evicted {_each([s.evictions for s in own], 'd')}"
        )
        rule = f"its mean share, while all three wait, is within {_TOLERANCE} points of its weight"
        data = {"weight": weight, "shares": got, "runs": list(map(asdict, own))}
        verdict = "by-weight" if fair else "off-weight"
        yield Finding("share", rule, evidence, verdict, tenant, not fair, data)
    for check, field in (("start-order", "first_start"), ("completion-order", "last_completion")):
        orders = [order({tenant: getattr(s, field) for tenant, s in run.items()}) for run in runs]
        verdict = "same" if len(set(orders)) == 1 else "varies"
        rule = "reported only: each run submits in another order"
        yield Finding(check, rule, "; ".join(orders), verdict, data={"orders": orders})
    ranges = {t: max(p[t] for p in parts) - min(p[t] for p in parts) for t in weights}
    widest = max(ranges, key=lambda tenant: ranges[tenant])
    agree = ranges[widest] <= _TOLERANCE
    yield Finding(
        "reproducible",
        f"no tenant's share differs by more than {_TOLERANCE} points between runs",
        f"the widest range is {widest}'s, {ranges[widest]:.0f} points over {len(runs)} runs",
        "agree" if agree else "disagree",
        bad=not agree,
    )


def _each(values: Sequence[float], form: str = ".1f") -> str:
    return " / ".join(format(value, form) for value in values)
