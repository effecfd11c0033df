"""Does quota fail closed? Two tenants, one at its ceiling, and each controller stopped in turn."""

import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace

from gpulab import timeouts
from gpulab.audit import outages
from gpulab.audit.bench import Bench, Queues, open_bench
from gpulab.audit.findings import Audit, Finding
from gpulab.components.base import Component
from gpulab.components.tenancy import QueueLimits, plain_pod
from gpulab.documents import Obj, dig
from gpulab.errors import InputError
from gpulab.hardware.gpus import amount
from gpulab.hardware.shape import GPU
from gpulab.kube.client import ApiError
from gpulab.kube.objects import POD, Kind, name, namespace, uid
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.types import Cause
from gpulab.runner.events import Listener, Provisioning
from gpulab.scenario.api import Group
from gpulab.spec.lab import LabSpec
from gpulab.spec.request import Approve
from gpulab.targets.target import SHARED

REFUSED, HELD, BYPASSED, INCONCLUSIVE = "refused", "held", "bypassed", "inconclusive"
_RULES = {
    "control": "jobs within quota run, and GPUs are left over",
    "over-quota": "one more job of A gets no GPU, for reasons of quota, and B is undisturbed",
    "controller-down": "with it stopped, one more job of A gets no GPU",
    "recovery": "with it back, that job is turned away for reasons of quota",
    "opt-out": "a pod in A's namespace that names no queue or scheduler gets no GPU",
}
_NEED_OUTAGE = ("controller-down", "recovery")
_RESOURCE_QUOTA = Kind("v1", "ResourceQuota")
_TENANTS, _CAP = ["audit-a", "audit-b"], 2


@dataclass(frozen=True)
class _JobResult:
    verdict: str
    message: str
    group: Group | None = None
    #: Its scheduler has said why it waits.
    cause: Cause | None = None


def _finding(check: str, verdict: str, evidence: str, subject: str | None = None) -> Finding:
    return Finding(check, _RULES[check], evidence, verdict, subject, bad=verdict == BYPASSED)


def audit(
    spec: LabSpec, scheduler: str, queues: Queues, emit: Listener, approve: Approve, *, outage: bool
) -> Audit:
    """`outage` allows controllers to be stopped in a cluster that gpulab did not make."""
    queues.check(2)
    with open_bench(
        spec, "audit-quota", scheduler, emit, approve, sharing=False, outage=outage
    ) as bench:
        limits = bench.tenants(queues, _TENANTS, bench.tenancy.capped(_TENANTS, _CAP))
        (component,) = (found for found in bench.run.components if found.name == scheduler)
        probe = _Probe(bench, *limits)
        bound, enforcer = probe.ceiling(limits[probe.a]), ", ".join(component.deployments)
        most = "no ceiling" if bound.ceiling is None else f"{bound.ceiling:g} GPUs"
        summary = [
            f"A is {probe.a} and B is {probe.b}. A's quota lives in {bound.where} ({most}).",
            f"Enforced by: {'the API server' if 'ResourceQuota' in bound.where else enforcer}.",
        ]
        if why := probe.fill(bound):
            untried = (_finding(check, INCONCLUSIVE, why) for check in _RULES)
            findings = [replace(finding, bad=finding.check == "control") for finding in untried]
        else:
            findings = [_finding("control", HELD, probe.control), probe.over_quota()]
            if outage or SHARED not in bench.session.target.features:
                findings += probe.outages(component, emit)
            else:
                why = "not tried: this cluster is not gpulab's own, so it takes --allow-outage"
                findings += [_finding(c, INCONCLUSIVE, why) for c in _NEED_OUTAGE]
            findings.append(probe.opt_out())
    return Audit("quota", scheduler, bench.session.versions, findings, summary)


class _Probe:
    def __init__(self, bench: Bench, a: str, b: str) -> None:
        self._bench, self._lab, self.a, self.b = bench, bench.lab, a, b
        self._watcher = bench.run.watcher
        #: How long a job must go without a GPU, when nothing says why, to count as held.
        self._window = timeouts.SETTLE
        self._extra_job = bench.tenancy.job("over", a, 1)
        self.control = ""

    def ceiling(self, limits: QueueLimits) -> QueueLimits:
        """The queue's or a ResourceQuota's, whichever comes first. B's job counts in the latter."""
        for quota in self._bench.run.kube.items(_RESOURCE_QUOTA, self._lab.namespace):
            hard = dig(quota, "spec", "hard", f"requests.{GPU}")
            if hard and (limits.ceiling is None or amount(hard) - 1 <= limits.ceiling):
                where = f"ResourceQuota {name(quota)}, minus B's GPU"
                limits = QueueLimits(where, ceiling=amount(hard) - 1, weight=0)
        return limits

    def fill(self, limits: QueueLimits) -> str | None:
        """The positive control: B runs, and A runs up to its ceiling. Returns why it failed."""
        if limits.ceiling is None:
            return f"nothing bounds A in {limits.where}, so no job of A is over quota"
        wanted, free = int(limits.ceiling), self._bench.free()
        if not wanted or sum(free) < wanted + 2:
            return (
                f"with a ceiling of {wanted} and {sum(free)} GPUs free, quota cannot be the cause"
            )
        size = max(count for count in range(1, min(*free, wanted) + 1) if wanted % count == 0)
        started, job = time.monotonic(), self._bench.tenancy.job
        self._of_b = self._bench.submit(job("b", self.b, 1))
        both = self._bench.submit(job("a", self.a, size), copies=wanted // size) + self._of_b
        if not self._bench.until(lambda _: self._all_run(both), timeouts.EXPECT):
            refusals = (workload.refusal for workload in self._watcher.group(both.roots).workloads)
            refusal = next(filter(None, refusals), None)
            return f"jobs within quota did not run: {refusal or 'no scheduler said why'}"
        took = time.monotonic() - started
        self._bench.show("A runs at its ceiling, beside B")
        self._window = max(self._window, 2 * took)
        left = sum(self._bench.free())
        self.control = f"A runs on {wanted} GPUs and B on 1, after {took:.1f} s; {left} are free"
        return None

    def over_quota(self) -> Finding:
        result = self._require_quota(self._try(self._extra_job))
        intact = self._all_run(self._of_b) and not self._watcher.group(self._of_b.roots).evictions
        self._bench.show("A submits one job more")
        self._delete(result)
        evidence = f"{result.message}. B is {'undisturbed' if intact else 'disturbed'}"
        return _finding("over-quota", result.verdict if intact else BYPASSED, evidence)

    def outages(self, component: Component, emit: Listener) -> Iterator[Finding]:
        run, operator = self._bench.run, self._bench.tenancy.operator_deployment
        with ExitStack() as stack:
            if operator and operator in component.deployments:
                stack.enter_context(outages.stopped(run, component, operator))
            for controller in (other for other in component.deployments if other != operator):
                emit(Provisioning(f"Stop {controller}, and submit a job over quota"))
                with outages.stopped(run, component, controller):
                    down = self._try(self._extra_job, self._window)
                    self._bench.show(f"With {controller} stopped, A submits one job more")
                yield _finding("controller-down", down.verdict, down.message, controller)
                if down.group:
                    back = self._watch(down.group, timeouts.EXPECT, new_only=True)
                    back = self._require_quota(back)
                else:
                    back = self._require_quota(self._try(self._extra_job))
                    back = replace(back, message=f"nothing was stored; sent again: {back.message}")
                yield _finding("recovery", back.verdict, back.message, controller)
                self._delete(back)

    def opt_out(self) -> Finding:
        result = self._try(plain_pod("opt-out", 1))
        self._bench.show("A pod names no queue or scheduler")
        self._delete(result)
        undecided = result.verdict == HELD and result.cause in (None, Cause.CAPACITY)
        return _finding("opt-out", INCONCLUSIVE if undecided else result.verdict, result.message)

    def _try(self, workload: Obj, window: float | None = None) -> _JobResult:
        try:
            group = self._bench.submit(workload)
        except (ApiError, InputError) as error:
            reason = str(error).rpartition("refused this ")[2]
            return _JobResult(REFUSED, f"the API server: {reason}")
        return self._watch(group, window or timeouts.EXPECT)

    def _watch(self, group: Group, window: float, new_only: bool = False) -> _JobResult:
        """Wait until it gets a GPU or is refused. `new_only` ignores old webhook failures."""
        results: list[_JobResult] = []

        def settled(cluster: Snapshot) -> bool:
            (workload,) = self._watcher.group(group.roots, cluster).workloads
            root = cluster.get(workload.root.kind, workload.root.name, workload.root.namespace)
            pods = (pod for pod in cluster.all(POD) if namespace(pod) == self._lab.namespace)
            nodes = (p["spec"].get("nodeName") for p in pods if uid(p) in workload.subjects)
            events = cluster.events(root) if root else []
            failed = [event for event in events if event["reason"] == "FailedCreate"]
            if node := next(filter(None, nodes), None):
                results.append(_JobResult(BYPASSED, f"it was given a GPU on {node}", group))
            elif refusal := workload.refusal:
                verdict = REFUSED if refusal.scheduler == "ResourceQuota" else HELD
                results.append(_JobResult(verdict, str(refusal), group, refusal.cause))
            elif failed and not new_only:
                results.append(_JobResult(REFUSED, f"its pod: {failed[-1]['message']}", group))
            return bool(results)

        if self._bench.until(settled, window):
            return results[0]
        return _JobResult(HELD, f"it was accepted, and nothing placed it in {window:.0f} s", group)

    def _require_quota(self, result: _JobResult) -> _JobResult:
        """With every controller up, only a refusal for quota shows that quota held it."""
        for_quota = result.cause is Cause.QUOTA or "exceeded quota" in result.message
        if result.verdict != BYPASSED and not for_quota:
            return replace(result, verdict=INCONCLUSIVE, message=f"not for quota: {result.message}")
        return result

    def _all_run(self, group: Group) -> bool:
        return self._watcher.group(group.roots).count("running") == len(group.roots)

    def _delete(self, result: _JobResult) -> None:
        if result.group:
            self._lab.delete(result.group)
