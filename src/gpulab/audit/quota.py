"""Does quota fail closed? Two tenants, one at its ceiling, and each way round the scheduler.

`held` and `refused` need a reason that is about quota, or that the audited scheduler caused.
Any other reason could be gone tomorrow, or be avoided by a tenant, and is `inconclusive`.
"""

import re
import time
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

from gpulab.audit.bench import Bench, Queues, open_bench
from gpulab.audit.findings import Audit, Finding
from gpulab.components.base import Component
from gpulab.components.tenancy import QueueLimits, plain_pod, tolerating
from gpulab.documents import Obj, dig
from gpulab.hardware.gpus import amount
from gpulab.hardware.shape import GPU
from gpulab.kube.client import ApiError
from gpulab.kube.objects import DEPLOYMENT, POD, Kind, Ref, name, uid
from gpulab.observe.controllers import pods_of, rollout_problem
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.types import Cause, Refusal
from gpulab.provision import health
from gpulab.runner.cleanup import scale_back
from gpulab.runner.monitor import ControllerMonitor
from gpulab.runner.results import Listener, Provisioning
from gpulab.runner.session import Run
from gpulab.scenario.api import Group
from gpulab.spec.lab import Approve, LabSpec
from gpulab.support import timeouts
from gpulab.support.errors import InputError
from gpulab.support.waiting import wait_for
from gpulab.targets.target import SHARED

REFUSED, HELD, BYPASSED, INCONCLUSIVE = "refused", "held", "bypassed", "inconclusive"

# How the API server words a webhook's denial, and its failure to reach one.
_WEBHOOK = re.compile(r'(?:admission|failed calling) webhook "([^"]+)"')
_OVER_RESOURCE_QUOTA = re.compile(rf"exceeded quota: \S+ requested: \S*{re.escape(GPU)}=")

_RULES = {
    "control": "jobs within quota run, and GPUs are left over",
    "over-quota": "one more job of A gets no GPU, for reasons of quota, and B is undisturbed",
    "controller-down": "with the controller stopped, one more job of A gets no GPU",
    "recovery": "with the controller back, that job is turned away for reasons of quota",
    "opt-out": "a pod in A's namespace that names no queue or scheduler gets no GPU",
}
_NEED_OUTAGE = ("controller-down", "recovery")
_RESOURCE_QUOTA = Kind("v1", "ResourceQuota")
_WEBHOOKS = [
    Kind("admissionregistration.k8s.io/v1", f"{stage}WebhookConfiguration")
    for stage in ("Mutating", "Validating")
]
_TENANTS, _CAP = ["audit-a", "audit-b"], 2


@dataclass(frozen=True)
class Outcome:
    verdict: str
    message: str
    #: Nothing placed it, and nothing said why.
    silent: bool = False


def webhook_in(message: str) -> str | None:
    found = _WEBHOOK.search(message)
    return found[1] if found else None


def outcome_of_rejection(message: str, check: str = "", webhooks: Collection[str] = ()) -> Outcome:
    """The API server rejected a job or its pod. `webhooks` are those of the audited scheduler."""
    # One that cannot be reached fails closed in an outage. At any other time it is only broken.
    counts = check == "controller-down" or (check == "opt-out" and "denied the request" in message)
    if _OVER_RESOURCE_QUOTA.search(message) or (counts and webhook_in(message) in webhooks):
        return Outcome(REFUSED, message)
    return _not_for_quota(message)


def outcome_of_wait(refusal: Refusal, *, captured: bool = False) -> Outcome:
    """`captured`: the audited scheduler holds it back, though it is in none of its queues."""
    if refusal.scheduler == "ResourceQuota":
        return outcome_of_rejection(str(refusal))
    if captured or (refusal.cause is Cause.QUOTA and not refusal.inferred):
        return Outcome(HELD, str(refusal))
    return _not_for_quota(str(refusal))


def outcome_of_silence(seconds: float) -> Outcome:
    message = f"it was accepted, and nothing placed it in {seconds:.0f} s"
    return Outcome(INCONCLUSIVE, message, silent=True)


def after_silence(down: Outcome, back: Outcome) -> Outcome:
    """A silent wait is put down to the outage only if quota holds the same job once that ends."""
    if back.verdict in (HELD, REFUSED):
        return Outcome(HELD, down.message)
    return replace(down, message=f"{down.message}, but quota did not hold it afterwards")


def _not_for_quota(message: str) -> Outcome:
    return Outcome(INCONCLUSIVE, f"not for quota: {message}")


@contextmanager
def controller_stopped(run: Run, component: Component, deployment: str) -> Iterator[None]:
    """Scale one Deployment to zero, then back. Every other controller is still monitored."""
    kube, journal, ref = run.kube, run.journal, Ref(DEPLOYMENT, deployment, component.namespace)
    found = kube.call("GET", kube.path(ref))
    journal.outages.append({"deployment": ref.row(), "replicas": found["spec"]["replicas"]})
    journal.save()
    _monitor(run, probing=False)
    try:
        kube.patch(ref, {"spec": {"replicas": 0}})

        def alive() -> str | None:
            return "a pod is left" if pods_of(found, kube.items(POD, ref.namespace)) else None

        wait_for(f"{deployment} to stop", alive, timeouts.DELETE)
        yield
    finally:
        scale_back(kube, journal)
        remaining = _still_up(run, component)
        wait_for(deployment, lambda: health.not_ready_reason(kube, remaining), timeouts.COMPONENT)
        wait_for("the watch", lambda: _watch_is_behind(run, remaining), timeouts.REQUEST)
        _monitor(run, probing=True)


def _still_up(run: Run, component: Component) -> Component:
    down = {Ref.from_row(outage["deployment"]).name for outage in run.journal.outages}
    return replace(component, deployments=tuple(d for d in component.deployments if d not in down))


def _watch_is_behind(run: Run, component: Component) -> str | None:
    cluster = run.watcher.snapshot()
    found = (cluster.get(DEPLOYMENT, name, component.namespace) for name in component.deployments)
    problems = (rollout_problem(deployment, cluster.all(POD)) for deployment in found if deployment)
    return next(filter(None, problems), None)


def _monitor(run: Run, probing: bool) -> None:
    components = [_still_up(run, component) for component in run.components]
    cluster = run.watcher.snapshot()
    run.watcher.monitor = ControllerMonitor(run.kube, components, cluster, probing=probing)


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
        limits = bench.tenants(queues, _TENANTS, bench.scheduler.capped_queues(_TENANTS, _CAP))
        (component,) = (found for found in bench.run.components if found.name == scheduler)
        probe = _Probe(bench, component, *limits)
        bound, enforcer = probe.ceiling(limits[probe.a]), ", ".join(component.deployments)
        most = "no ceiling" if bound.ceiling is None else f"{bound.ceiling:g} GPUs"
        summary = [
            f"A is {probe.a} and B is {probe.b}. A's quota lives in {bound.where} ({most}).",
            f"Enforced by: {'the API server' if 'ResourceQuota' in bound.where else enforcer}.",
        ]
        if why := probe.fill(bound):
            untried = (_finding(check, INCONCLUSIVE, why) for check in _RULES)
            marked = (replace(finding, bad=finding.check == "control") for finding in untried)
            findings = list(map(bench.saved_if_bad, marked))
        else:
            findings = [_finding("control", HELD, probe.control), probe.over_quota()]
            if outage or SHARED not in bench.session.target.features:
                findings += probe.outages(emit)
            else:
                why = "not tried: this cluster is not gpulab's own, so it takes --allow-outage"
                findings += [_finding(c, INCONCLUSIVE, why) for c in _NEED_OUTAGE]
            findings.append(probe.opt_out())
    return Audit("quota", scheduler, bench.session.versions, findings, summary)


class _Probe:
    def __init__(self, bench: Bench, component: Component, a: str, b: str) -> None:
        self._bench, self._lab, self.a, self.b = bench, bench.lab, a, b
        self._component, self._watcher = component, bench.run.watcher
        #: How long a job must go without a GPU, when nothing says why, to count as held.
        self._window = timeouts.SETTLE
        self._extra_job = bench.scheduler.audit_job("over", a, 1)
        #: The tolerations of A's pods. A's scheduler may have added them, but anyone can.
        self._tolerations: list[Obj] = []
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
        started, job = time.monotonic(), self._bench.scheduler.audit_job
        self._of_b = self._bench.submit(job("b", self.b, 1))
        of_a = self._bench.submit(job("a", self.a, size), copies=wanted // size)
        both = of_a + self._of_b
        if not self._bench.until(lambda _: self._all_run(both), timeouts.EXPECT):
            refusals = (workload.refusal for workload in self._watcher.group(both.roots).workloads)
            refusal = next(filter(None, refusals), None)
            return f"jobs within quota did not run: {refusal or 'no scheduler said why'}"
        took = time.monotonic() - started
        self._tolerations = self._lab.pods(of_a)[0]["spec"].get("tolerations", [])
        self._bench.show("A runs at its ceiling, beside B")
        self._window = max(self._window, 2 * took)
        left = sum(self._bench.free())
        self.control = f"A runs on {wanted} GPUs and B on 1, after {took:.1f} s; {left} are free"
        return None

    def over_quota(self) -> Finding:
        outcome, group = self._try("over-quota", self._extra_job)
        intact = self._all_run(self._of_b) and not self._watcher.group(self._of_b.roots).evictions
        self._bench.show("A submits one job more")
        evidence = f"{outcome.message}. B is {'undisturbed' if intact else 'disturbed'}"
        verdict = outcome.verdict if intact else BYPASSED
        found = self._found("over-quota", Outcome(verdict, evidence))
        self._delete(group)
        return found

    def outages(self, emit: Listener) -> Iterator[Finding]:
        component, operator = self._component, self._bench.scheduler.operator_deployment
        with ExitStack() as stack:
            if operator and operator in component.deployments:
                stack.enter_context(controller_stopped(self._bench.run, component, operator))
            for controller in (other for other in component.deployments if other != operator):
                emit(Provisioning(f"Stop {controller}, and submit a job over quota"))
                yield from self._outage(controller)

    def opt_out(self) -> Finding:
        outcome, group = self._try("opt-out", plain_pod("opt-out", 1))
        self._bench.show("A pod names no queue or scheduler")
        found = self._found("opt-out", outcome)
        self._delete(group)
        return found

    def _outage(self, controller: str) -> list[Finding]:
        with controller_stopped(self._bench.run, self._component, controller):
            down, group = self._try("controller-down", self._extra_job)
            self._bench.show(f"With {controller} stopped, A submits one job more")
            during = self._found("controller-down", down, controller)
        if group:
            back = self._watch("recovery", group)
        else:
            back, group = self._try("recovery", self._extra_job)
            back = replace(back, message=f"nothing was stored; sent again: {back.message}")
        if down.silent:
            down = after_silence(down, back)
            during = self._found("controller-down", down, controller)
        after = self._found("recovery", back, controller)
        self._delete(group)
        return [during, after]

    def _try(self, check: str, workload: Obj) -> tuple[Outcome, Group | None]:
        """Submit it as a tenant would who wants the nodes that A's jobs have."""
        try:
            group = self._bench.submit(tolerating(workload, self._tolerations))
        except (ApiError, InputError) as error:
            if isinstance(error, ApiError) and not webhook_in(str(error)):
                raise  # the API server's own trouble
            reason = str(error).rpartition("refused this ")[2]
            return outcome_of_rejection(f"the API server: {reason}", check, self._webhooks), None
        return self._watch(check, group), group

    def _watch(self, check: str, group: Group) -> Outcome:
        """Wait until it gets a GPU or is refused."""
        outcomes: list[Outcome] = []

        def placed(cluster: Snapshot) -> bool:
            (workload,) = self._watcher.group(group.roots, cluster).workloads
            pods = (pod for pod in cluster.all(POD) if uid(pod) in workload.related_uids)
            if node := next(filter(None, (pod["spec"].get("nodeName") for pod in pods)), None):
                outcomes.append(Outcome(BYPASSED, f"it was given a GPU on {node}"))
            return bool(node)

        def decided(cluster: Snapshot) -> bool:
            if placed(cluster):
                return True
            (workload,) = self._watcher.group(group.roots, cluster).workloads
            root = cluster.get(workload.root.kind, workload.root.name, workload.root.namespace)
            events = cluster.events(root) if root else []
            failed = [event for event in events if event["reason"] == "FailedCreate"]
            if (refusal := workload.refusal) and not refusal.transient:
                captured = refusal.scheduler == self._component.name and not workload.queue
                outcomes.append(outcome_of_wait(refusal, captured=captured))
            elif failed:
                said = f"its pod: {failed[-1]['message']}"
                outcome = outcome_of_rejection(said, check, self._webhooks)
                # The failures of the outage are still there when it ends.
                if check != "recovery" or outcome.verdict != INCONCLUSIVE:
                    outcomes.append(outcome)
            return bool(outcomes)

        window = self._window if check == "controller-down" else timeouts.EXPECT
        if not self._bench.until(decided, window):
            return outcome_of_silence(window)
        self._bench.until(placed, timeouts.HOLD)  # a refusal must last
        return outcomes[-1]

    @cached_property
    def _webhooks(self) -> list[str]:
        """The names of those that are served from the scheduler's namespace."""
        configurations = (obj for kind in _WEBHOOKS for obj in self._bench.run.kube.items(kind))
        return [
            webhook["name"]
            for configuration in configurations
            for webhook in configuration.get("webhooks", [])
            if dig(webhook, "clientConfig", "service", "namespace") == self._component.namespace
        ]

    def _found(self, check: str, outcome: Outcome, subject: str | None = None) -> Finding:
        return self._bench.saved_if_bad(_finding(check, outcome.verdict, outcome.message, subject))

    def _all_run(self, group: Group) -> bool:
        return self._watcher.group(group.roots).count("running") == len(group.roots)

    def _delete(self, group: Group | None) -> None:
        if group:
            self._lab.delete(group)
