"""The step that submits the stopped workloads again, and waits for them to run."""

import time
from collections import Counter
from collections.abc import Iterator

from gpulab import timeouts
from gpulab.documents import Obj
from gpulab.fractions.migrate import Form
from gpulab.fractions.saved import manifests
from gpulab.fractions.saved.record import StoppedWorkload
from gpulab.fractions.upgrade.context import Blocked, Context, UpgradeStep
from gpulab.fractions.upgrade.platform import not_working
from gpulab.fractions.upgrade.stopping import to_stop
from gpulab.fractions.workloads import fraction_templates, has_ended, with_pods
from gpulab.kube.client import ApiError
from gpulab.kube.objects import POD, Kind, Ref, annotations_of, condition, labels, new
from gpulab.waiting import TimedOut, wait_for


def _action(ref: Ref, native: bool) -> str:
    if native:
        return f"Wait until you submit a copy of {ref} in Run:ai, which cannot resume it"
    return f"Submit {ref}, in the first form that passes a server-side dry run"


def _plan(context: Context) -> list[str]:
    native = {entry.ref: not entry.folder for entry in context.record.workloads}
    if "stop" not in context.record.done:
        native |= {workload.ref: workload.is_native for workload in to_stop(context.kube)}
    return [_action(*pair) for pair in native.items()] or ["There is nothing to submit"]


def _run(context: Context) -> None:
    # The drains of a driver upgrade evict its controllers too.
    wait_for("the platform", lambda: not_working(context), timeouts.COMPONENT)
    entries = [entry for entry in context.record.workloads if entry.folder]
    ran = [entry for entry in entries if entry.running]
    problems = [problem for entry in ran for problem in _submit(context, entry)]
    try:
        # Before those that only waited, which could otherwise take their GPUs.
        wait_for("fractions to run", lambda: _not_running(context, ran), timeouts.COMPONENT)
    except TimedOut as error:
        problems.append(str(error))
    problems += [p for entry in entries if not entry.running for p in _submit(context, entry)]
    if problems:
        raise Blocked(*problems)
    context.wait_for_admin(lambda: _not_copied(context))
    context.record.resumed_at = time.time()


def _submit(context: Context, entry: StoppedWorkload) -> Iterator[str]:
    """Create the workload unless it is there. Yields why it could not."""
    if entry.resubmitted or entry.folder is None:
        return
    folder, refusals = context.folder / entry.folder, []
    if context.kube.get(entry.ref):
        context.say(f"{entry.ref} is there already")
    else:
        # An older platform does not know the second form, and would run it with no GPU at all.
        forms: tuple[Form, ...] = (
            ("guide", "kai") if context.platform.enforces_limits else ("guide",)
        )
        for form, manifest in manifests.usable_forms(folder, forms):
            try:
                for obj in (*_trial_pods(manifest), manifest):
                    context.kube.create(obj, dry_run=True)
            except ApiError as error:
                if error.code >= 500:  # a webhook that is down has not judged the form
                    raise
                refusals.append(f"{form}: {error}")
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
    entry.resubmitted = True
    context.save()


def _trial_pods(manifest: Obj) -> Iterator[Obj]:
    """Pods with the same fractions. The platform's webhook sees pods, and not their owners."""
    ref = Ref(POD, "gpulab-dry-run", manifest["metadata"]["namespace"])
    for template in fraction_templates(manifest) if Kind.of(manifest) != POD else ():
        spec = template["spec"]
        kept = ("schedulerName", "runtimeClassName", "priorityClassName", "securityContext")
        trial: Obj = {key: spec[key] for key in kept if key in spec}
        for group in ("containers", "initContainers"):
            trial[group] = list(map(_trial_container, spec.get(group, [])))
        # Where an operator names the container, the pod that it will make is not known.
        if all("name" in container for container in trial["containers"]):
            pod = new(ref, labels(template), spec=trial)
            pod["metadata"]["annotations"] = annotations_of(template)
            yield pod


def _trial_container(container: Obj) -> Obj:
    kept = ("name", "image", "resources", "securityContext", "restartPolicy")
    return {"image": "unknown"} | {key: container[key] for key in kept if key in container}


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


RESUBMIT = UpgradeStep("resubmit", "Submit the workloads again", _plan, _run)
