"""Is fairness reproducible? Three tenants contend with identical jobs, in rotated order."""

import statistics
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict

from gpulab import timeouts
from gpulab.audit.bench import Bench, Queues, open_bench
from gpulab.audit.findings import Audit, Finding
from gpulab.audit.timeline import RESOLUTION, Share, Span, order, percentages, shares
from gpulab.components import CATALOG
from gpulab.documents import Obj
from gpulab.errors import ExpectationFailed, InputError
from gpulab.kube.objects import POD, deleting, ended, name, phase, uid
from gpulab.kube.watch_cache import WatchCache
from gpulab.runner.events import Listener, Provisioning
from gpulab.runner.writer import succeed
from gpulab.spec.lab import LabSpec
from gpulab.spec.request import Approve

_WEIGHTS = {"audit-a": 1, "audit-b": 1, "audit-c": 2}
#: The cluster is cut into about this many places, and each tenant has a job for every one.
_PLACES = 8
_JOB_SECONDS = 3.0
#: In points of the contended GPU-seconds: less than one of the eight places.
_TOLERANCE = 10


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
        size = max(1, min(*free, sum(free) // _PLACES))
        places = sum(gpus // size for gpus in free)
        made = bench.tenancy.weighted(_WEIGHTS, places * size)
        limits = bench.tenants(queues, list(_WEIGHTS), made)
        tenants, results = list(limits), []
        for number in range(runs):
            rotated = tenants[number % 3 :] + tenants[: number % 3]
            emit(Provisioning(f"Run {number + 1}: submit in the order {', '.join(rotated)}"))
            results.append(_contend(bench, rotated, places, size))
    weights = percentages({tenant: queue.weight for tenant, queue in limits.items()})
    summary = [
        f"Each tenant submits {places} jobs of {size} GPUs and {_JOB_SECONDS:g} s, for {places} "
        f"places. Times closer than {RESOLUTION} s are ties."
    ]
    findings = list(judge(results, weights))
    return Audit("fairness", scheduler, bench.session.versions, findings, summary)


def _contend(bench: Bench, tenants: list[str], jobs: int, size: int) -> dict[str, Share]:
    spans: dict[str, Span] = {}
    running: dict[str, Obj] = {}
    # Jobs are named by position, since a queue's name may be too long for one.
    tenant_of = {f"job{t}x{n}": tenant for t, tenant in enumerate(tenants) for n in range(jobs)}
    make = bench.tenancy.job_without_backoff or bench.tenancy.job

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
                if not any(other.completed for other in list(spans.values())):
                    bench.show(f"Submitted in the order {', '.join(tenants)}, before any job ends")
                span.completed = True
                if CATALOG.kinds[roots[span.job].kind].completes:
                    succeed(bench.run.kube, pod)
                else:
                    bench.run.kube.delete(roots[span.job])
        return {s.job for s in list(spans.values()) if s.completed and s.end} == tenant_of.keys()

    with WatchCache(bench.run.kube, note) as watches:
        started = time.monotonic()
        watches.watch(POD, bench.lab.namespace)
        group = bench.submit(*(make(job, tenant, size) for job, tenant in tenant_of.items()))
        submitted = time.monotonic() - started
        roots = dict(zip(tenant_of, group.roots, strict=True))
        if not bench.until(all_done, timeout := timeouts.EXPECT + len(roots) * _JOB_SECONDS):
            done = Counter(span.tenant for span in spans.values() if span.completed)
            counts = ", ".join(f"{tenant} {done[tenant]}" for tenant in tenants)
            raise ExpectationFailed(f"in {timeout:.0f} s, of {jobs} jobs each, there ran: {counts}")
    bench.lab.delete(group)
    return shares(list(spans.values()), size, submitted)


def judge(runs: Sequence[Mapping[str, Share]], weights: Mapping[str, float]) -> Iterator[Finding]:
    parts = [percentages({tenant: s.gpu_seconds for tenant, s in run.items()}) for run in runs]
    for tenant, weight in weights.items():
        own, got = [run[tenant] for run in runs], [part[tenant] for part in parts]
        fair = abs(statistics.mean(got) - weight) <= _TOLERANCE
        evidence = (
            f"weight {weight:.0f}%; got {_per_run(got, '.0f')}%, "
            f"or {_per_run([s.gpu_seconds for s in own], '.0f')} GPU-seconds; "
            f"first start {_per_run([s.first_start for s in own])} s; "
            f"start spread {_per_run([s.start_spread for s in own])} s; "
            f"evicted {_per_run([s.evictions for s in own], 'd')}"
        )
        rule = f"its mean share, while all three wait, is within {_TOLERANCE} points of its weight"
        data = {"weight": weight, "shares": got, "runs": list(map(asdict, own))}
        verdict = "by-weight" if fair else "off-weight"
        yield Finding("share", rule, evidence, verdict, subject=tenant, bad=not fair, data=data)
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


def _per_run(values: Sequence[float], form: str = ".1f") -> str:
    return " / ".join(format(value, form) for value in values)
