"""One run of the fairness audit: tenants with a backlog contend, and are counted when idle."""

import time
from collections.abc import Mapping, Sequence
from itertools import count

from gpulab.audit.bench import Bench
from gpulab.audit.timeline import Share, Span, share
from gpulab.components import CATALOG
from gpulab.documents import Obj
from gpulab.errors import ExpectationFailed, LabError
from gpulab.kube.objects import POD, Ref, deleting, ended, name, phase, uid
from gpulab.kube.watch_cache import WatchCache
from gpulab.observe.workloads import State
from gpulab.runner.idle import wait_for_idle
from gpulab.scenario.api import Group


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
