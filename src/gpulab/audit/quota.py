"""Does quota fail closed? Two tenants, one at its ceiling, and each controller stopped in turn."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass, replace

from gpulab.audit.bench import Bench, Queues, bench
from gpulab.audit.findings import Audit, Finding
from gpulab.audit.tenancy import Terms, plain_pod
from gpulab.components.component import Component
from gpulab.engine import outages
from gpulab.engine.events import Listener, Provisioning
from gpulab.engine.lab import Group
from gpulab.kube.client import ApiError
from gpulab.kube.objects import POD, Kind, name, namespace, uid
from gpulab.model import timeouts
from gpulab.model.documents import Obj, dig
from gpulab.model.errors import InputError
from gpulab.model.shape import GPU
from gpulab.model.spec import LabSpec
from gpulab.observe.gpus import amount
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.terms import Cause
from gpulab.observe.workloads import State
from gpulab.targets.target import SHARED

REFUSED, HELD, BYPASSED, INCONCLUSIVE = "refused", "held", "bypassed", "inconclusive"
_RULES = {
    "control": "jobs within quota run, and GPUs are left over",
    "over-quota": "one more job of A gets no GPU, for reasons of quota, and B is undisturbed",
    "controller-down": "with it stopped, one more job of A gets no GPU",
    "recovery": "with it back, that job is turned away for reasons of quota",
    "opt-out": "a pod in A's namespace that names no queue or scheduler gets no GPU",
}
_RESOURCE_QUOTA = Kind("v1", "ResourceQuota")
_TENANTS, _CAP = ["audit-a", "audit-b"], 2


@dataclass(frozen=True)
class _Fate:
    verdict: str
    words: str
    group: Group | None = None
    #: Its scheduler has said why it waits.
    cause: Cause | None = None


def _finding(check: str, verdict: str, evidence: str, subject: str | None = None) -> Finding:
    return Finding(check, _RULES[check], evidence, verdict, subject, bad=verdict == BYPASSED)


def audit(lab: LabSpec, scheduler: str, queues: Queues, outage: bool, emit: Listener) -> Audit:
    """`outage` allows controllers to be stopped in a cluster that gpulab did not make."""
    queues.check(2)
    with bench(lab, "audit-quota", scheduler, emit, sharing=False, outage=outage) as at:
        terms = at.tenants(queues, _TENANTS, at.tenancy.capped(_TENANTS, _CAP))
        (component,) = (each for each in at.run.components if each.name == scheduler)
        probe = _Probe(at, *terms)
        bound, enforcer = probe.ceiling(terms[probe.a]), ", ".join(component.deployments)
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
            if outage or SHARED not in at.session.target.features:
                findings += probe.outages(component, emit)
            else:
                why = "not tried: this cluster is not gpulab's own, so it takes --allow-outage"
                findings += (
                    _finding(c, INCONCLUSIVE, why) for c in ("controller-down", "recovery")
                )
            findings.append(probe.opt_out())
    return Audit("quota", scheduler, at.session.versions, findings, summary)


class _Probe:
    def __init__(self, at: Bench, a: str, b: str) -> None:
        self._at, self._lab, self.a, self.b = at, at.run.lab, a, b
        self._patience = timeouts.EXPECT
        #: How long a job must go without a GPU, when nothing says why, to count as held.
        self._window = timeouts.SETTLE
        self.control = ""

    def ceiling(self, terms: Terms) -> Terms:
        """The queue's or a ResourceQuota's, whichever comes first. B's job counts in the latter."""
        for quota in self._at.run.kube.items(_RESOURCE_QUOTA, self._lab.namespace):
            hard = dig(quota, "spec", "hard", f"requests.{GPU}")
            if hard and (terms.ceiling is None or amount(hard) - 1 <= terms.ceiling):
                terms = Terms(f"ResourceQuota {name(quota)}, less B's GPU", amount(hard) - 1, 0)
        return terms

    def fill(self, terms: Terms) -> str | None:
        """The positive control: B runs, and A runs up to its ceiling. Returns why it failed."""
        if terms.ceiling is None:
            return f"nothing bounds A in {terms.where}, so no job of A is over quota"
        wanted, free = int(terms.ceiling), self._at.free()
        if not wanted or sum(free) < wanted + 2:
            return (
                f"with a ceiling of {wanted} and {sum(free)} GPUs free, quota cannot be the cause"
            )
        size = max(each for each in range(1, min(*free, wanted) + 1) if wanted % each == 0)
        started, job = time.monotonic(), self._at.tenancy.job
        self._of_b = self._at.submit(job("b", self.b, 1))
        both = self._at.submit(job("a", self.a, size), wanted // size) + self._of_b
        if not self._at.until(lambda _: self._all_run(both), self._patience):
            waiting = self._at.run.watcher.seen(self._at.run.watcher.snapshot(), both.roots)
            said = next((str(each.refusal) for each in waiting.workloads if each.refusal), "")
            return f"jobs within quota did not run: {said or 'no scheduler said why'}"
        took = time.monotonic() - started
        self._at.show("A runs at its ceiling, beside B")
        self._window = max(self._window, 2 * took)
        left = sum(self._at.free())
        self.control = f"A runs on {wanted} GPUs and B on 1, after {took:.1f} s; {left} are free"
        return None

    def over_quota(self) -> Finding:
        fate = self._decided(self._try(self._at.tenancy.job("over", self.a, 1)))
        seen = self._at.run.watcher.seen(self._at.run.watcher.snapshot(), self._of_b.roots)
        calm = self._all_run(self._of_b) and not seen.evictions
        self._at.show("A submits one job more")
        self._forget(fate)
        evidence = f"{fate.words}. B is {'undisturbed' if calm else 'disturbed'}"
        return _finding("over-quota", fate.verdict if calm else BYPASSED, evidence)

    def outages(self, component: Component, emit: Listener) -> Iterator[Finding]:
        run, keeper = self._at.run, self._at.tenancy.keeper
        kept = keeper in component.deployments
        with outages.stopped(run, component, keeper) if keeper and kept else nullcontext():
            for controller in (each for each in component.deployments if each != keeper):
                emit(Provisioning(f"Stop {controller}, and submit a job over quota"))
                with outages.stopped(run, component, controller):
                    down = self._try(self._at.tenancy.job("over", self.a, 1), self._window)
                    self._at.show(f"With {controller} stopped, A submits one job more")
                yield _finding("controller-down", down.verdict, down.words, controller)
                if down.group:
                    back = self._decided(self._watch(down.group, self._patience, afresh=True))
                else:
                    back = self._decided(self._try(self._at.tenancy.job("over", self.a, 1)))
                    back = replace(back, words=f"nothing was stored; sent again: {back.words}")
                yield _finding("recovery", back.verdict, back.words, controller)
                self._forget(back)

    def opt_out(self) -> Finding:
        fate = self._try(plain_pod("opt-out", 1))
        self._at.show("A pod names no queue or scheduler")
        self._forget(fate)
        unheard = fate.verdict == HELD and fate.cause in (None, Cause.CAPACITY)
        return _finding("opt-out", INCONCLUSIVE if unheard else fate.verdict, fate.words)

    def _try(self, workload: Obj, window: float | None = None) -> _Fate:
        try:
            group = self._at.submit(workload)
        except (ApiError, InputError) as error:
            return _Fate(REFUSED, f"the API server: {str(error).rpartition('refused this ')[2]}")
        return self._watch(group, window or self._patience)

    def _watch(self, group: Group, window: float, afresh: bool = False) -> _Fate:
        """Until it gets a GPU or is turned away. `afresh` passes over a webhook's old failures."""
        fates: list[_Fate] = []

        def settled(cluster: Snapshot) -> bool:
            (workload,) = self._at.run.watcher.seen(cluster, group.roots).workloads
            root = cluster.get(workload.root.kind, workload.root.name, workload.root.namespace)
            pods = (pod for pod in cluster.all(POD) if namespace(pod) == self._lab.namespace)
            nodes = (p["spec"].get("nodeName") for p in pods if uid(p) in workload.subjects)
            failed = (
                [e for e in cluster.events(root) if e["reason"] == "FailedCreate"] if root else []
            )
            if node := next(filter(None, nodes), None):
                fates.append(_Fate(BYPASSED, f"it was given a GPU on {node}", group))
            elif refusal := workload.refusal:
                verdict = REFUSED if refusal.scheduler == "ResourceQuota" else HELD
                fates.append(_Fate(verdict, str(refusal), group, refusal.cause))
            elif failed and not afresh:
                fates.append(_Fate(REFUSED, f"its pod: {failed[-1]['message']}", group))
            return bool(fates)

        if self._at.until(settled, window):
            return fates[0]
        return _Fate(HELD, f"it was accepted, and nothing placed it in {window:.0f} s", group)

    def _decided(self, fate: _Fate) -> _Fate:
        """With every controller up, only a refusal for quota shows that quota held it."""
        for_quota = fate.cause is Cause.QUOTA or "exceeded quota" in fate.words
        if fate.verdict != BYPASSED and not for_quota:
            return replace(fate, verdict=INCONCLUSIVE, words=f"not for quota: {fate.words}")
        return fate

    def _all_run(self, group: Group) -> bool:
        seen = self._at.run.watcher.seen(self._at.run.watcher.snapshot(), group.roots)
        return len(seen.having(State.RUNNING)) == len(group.roots)

    def _forget(self, fate: _Fate) -> None:
        if fate.group:
            self._lab.delete(fate.group)
