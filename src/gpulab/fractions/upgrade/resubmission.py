"""The step that probes the free GPUs, submits the stopped workloads again, and waits for them."""

import time
from collections import Counter
from collections.abc import Iterator

from gpulab.components.kai.sharing import AGENT_READY
from gpulab.fractions import manifests, readiness
from gpulab.fractions.record import StoppedWorkload
from gpulab.fractions.upgrade import forms
from gpulab.fractions.upgrade.context import Blocked, Context, UpgradeStep
from gpulab.fractions.upgrade.platform import not_working
from gpulab.fractions.upgrade.stop import to_stop
from gpulab.fractions.verification import run_probes
from gpulab.fractions.workloads import has_ended, with_pods
from gpulab.hardware import gpus
from gpulab.kube.client import Kube
from gpulab.kube.objects import Ref, condition, is_true, name, owners, uid
from gpulab.support import timeouts
from gpulab.support.errors import GpulabError
from gpulab.support.waiting import TimedOut


def _action(ref: Ref, native: bool) -> str:
    if native:
        return f"Wait until you submit a copy of {ref} in Run:ai, which cannot resume it"
    return f"Submit {ref}, in the first form that passes a server-side dry run"


def _plan(context: Context) -> list[str]:
    native = {entry.ref: not entry.folder for entry in context.record.workloads}
    if "stop" not in context.record.done:
        native |= {workload.ref: workload.is_native for workload in to_stop(context.kube)}
    actions = [_action(*pair) for pair in native.items()] or ["There is nothing to submit"]
    return ["Run a small fraction on each node, while its GPUs are free", *actions]


def _run(context: Context) -> None:
    # The drains of a driver upgrade evict its controllers too.
    context.wait("the platform's controllers", lambda: not_working(context), timeouts.COMPONENT)
    _probe_free_gpus(context)
    entries = [entry for entry in context.record.workloads if entry.folder]
    ran = [entry for entry in entries if entry.running]
    problems = [problem for entry in ran for problem in _submit(context, entry)]
    try:
        # Before those that only waited, which could otherwise take their GPUs.
        context.wait("fractions to run", lambda: _not_running(context, ran), timeouts.COMPONENT)
    except TimedOut as error:
        problems.append(str(error))
    problems += [p for entry in entries if not entry.running for p in _submit(context, entry)]
    if problems:
        raise Blocked(*problems)
    context.wait_for_admin("copies of Run:ai's workloads", lambda: _not_copied(context))
    context.record.resumed_at = time.time()


def probe(context: Context) -> None:
    """Probe the nodes that have not yet passed, and record what was found."""
    record = context.record
    record.probes = run_probes(context.spec, context.probing, context.approve, record.probes)
    context.save()


def _probe_free_gpus(context: Context) -> None:
    """Nothing that goes wrong here keeps the workloads down: the last step probes again."""
    try:
        if context.platform.enforces_limits:
            context.wait(
                "the node agents", lambda: _without_agent(context.kube), timeouts.COMPONENT
            )
    except TimedOut as error:
        context.say(str(error))
    try:
        probe(context)
    except GpulabError as error:
        context.say(f"Going on without the probes: {error}")


def _without_agent(kube: Kube) -> str | None:
    for node in readiness.gpu_nodes(kube):
        if not (
            readiness.is_fake(node) or gpus.why_unschedulable(node) or is_true(node, AGENT_READY)
        ):
            said = condition(node, AGENT_READY)
            why = said.get("message") or said.get("reason") or "no agent has reported"
            return f"{name(node)} is not ready for fractions: {why}"
    return None


def _submit(context: Context, entry: StoppedWorkload) -> Iterator[str]:
    """Create the workload unless it is there. Yields why it could not."""
    if entry.resubmitted or entry.folder is None:
        return
    folder, refusals = context.folder / entry.folder, []
    if context.kube.get(entry.ref):
        context.say(f"{entry.ref} is there already")
    else:
        known = forms.forms_for(enforces_limits=context.platform.enforces_limits)
        for form, manifest in manifests.usable_forms(folder, known):
            if refused := forms.refusal(context.kube, manifest):
                refusals.append(f"{form}: {refused}")
                continue
            entry.form = form
            context.save()
            context.kube.create(manifest)
            context.say(f"Submitted {entry.ref}, from {folder / form}")
            break
        else:
            why = "; ".join(refusals) or "neither is migrated"
            yield f"no form of {entry.ref} passes a dry run; edit one in {folder} ({why})"
            return
    for job, cron_job in context.record.jobs:
        if entry.ref in (job, cron_job):
            _give_back(context.kube, job, cron_job)
    entry.resubmitted = True
    context.save()


def _give_back(kube: Kube, job_ref: Ref, cron_ref: Ref) -> None:
    """Make a Job its CronJob's again, so that its concurrency policy and history limits apply."""
    job, cron_job = kube.get(job_ref), kube.get(cron_ref)
    if job is None or cron_job is None:
        return
    if not owners(job):
        kind = {"apiVersion": cron_ref.kind.api_version, "kind": cron_ref.kind.name}
        owner = kind | {"name": cron_ref.name, "uid": uid(cron_job), "controller": True}
        kube.patch(job_ref, {"metadata": {"ownerReferences": [owner]}})
    active = cron_job.get("status", {}).get("active", [])
    if not has_ended(job) and all(each["uid"] != uid(job) for each in active):
        kind = {"apiVersion": job_ref.kind.api_version, "kind": job_ref.kind.name}
        entry = kind | {"namespace": job_ref.namespace, "name": job_ref.name, "uid": uid(job)}
        kube.patch(cron_ref, {"status": {"active": [*active, entry]}}, "status")


def _not_running(context: Context, entries: list[StoppedWorkload]) -> str | None:
    kube = context.kube
    live = {workload.ref: workload for workload in with_pods(kube).values()}
    for entry in (entry for entry in entries if entry.resubmitted):
        workload = live.get(entry.ref)
        if (running := workload.running if workload else 0) >= entry.running:
            continue
        if (found := kube.get(entry.ref)) is None or has_ended(found):
            continue
        if "schedule" in found.get("spec", {}):  # a CronJob runs when it is next due
            continue
        said = (condition(pod, "PodScheduled") for pod in (workload.pods if workload else ()))
        why = next((f": {c['message']}" for c in said if c.get("message")), "")
        return f"{entry.ref} has {running} of {entry.running} running{why}"
    return None


def _not_copied(context: Context) -> str | None:
    """A copy is a native workload of the same kind and namespace that runs, and is new."""
    kube, originals = context.kube, [e for e in context.record.workloads if not e.folder]
    live = with_pods(kube) if originals else {}
    if resumed := [str(entry.ref) for entry in originals if entry.uid in live]:
        return f"resumed, though only a copy works on the new platform: {', '.join(resumed)}"
    copies = Counter((w.ref.kind, w.ref.namespace) for w in live.values() if w.is_native)
    left = []
    for entry in originals:
        copies[key := (entry.ref.kind, entry.ref.namespace)] -= 1
        if copies[key] < 0 and kube.get(entry.ref):
            left.append(str(entry.ref))
    return f"copy each of these in Run:ai, or delete it: {', '.join(left)}" if left else None


RESUBMIT = UpgradeStep("resubmit", "Probe, and submit the workloads again", _plan, _run)
