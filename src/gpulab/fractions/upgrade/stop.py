"""The steps that save, migrate and stop every workload with a fraction."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from gpulab.documents import Obj, dig, read_document
from gpulab.fractions import manifests
from gpulab.fractions.manifests import manifest_of
from gpulab.fractions.migrate.tree import VARIABLE
from gpulab.fractions.record import StoppedWorkload
from gpulab.fractions.upgrade import dependents, forms, gpu_stack
from gpulab.fractions.upgrade.context import Blocked, Context, UpgradeStep
from gpulab.fractions.workloads import (
    FractionWorkload,
    all_workloads,
    containers,
    cron_job_of,
    fraction_templates,
    limits,
    with_pods,
)
from gpulab.kube.client import ApiError, Kube
from gpulab.kube.concurrency import concurrently
from gpulab.kube.objects import CONFIG_MAP, CRON_JOB, JOB, Ref, annotations_of, uid
from gpulab.support import timeouts
from gpulab.support.text import counted

_GUIDE = manifests.form_file("guide")


@dataclass(frozen=True)
class _Review:
    """What stopping the workloads would do, as far as that can be known beforehand."""

    #: By the UID of each workload, the lines that a person approves.
    actions: dict[str, list[str]]
    #: Any of these keeps every workload running.
    problems: list[str]
    unknowns: list[str]


def to_stop(kube: Kube) -> list[FractionWorkload]:
    return [workload for workload in all_workloads(kube) if not workload.is_going]


def _review(context: Context, workloads: list[FractionWorkload]) -> _Review:
    kube, enforces_limits = context.kube, context.will_enforce_limits
    roots = [workload.root for workload in workloads if not workload.is_native]
    found = dependents.find_dependents(kube, roots)

    def problems_of(root: Obj) -> list[str]:
        folder = manifests.folder_of(context.folder, root)
        return [
            *dependents.losses(root, found.of[uid(root)]),
            *_hidden_limits(kube, root),
            *_undeletable(kube, Ref.of(root)),
            *forms.unfit(kube, folder, root, enforces_limits=enforces_limits),
        ]

    # Once fractions are down, the way to bring them back is onward.
    has_begun = context.record.stopped_at is not None
    problems, unknowns = ([], []) if has_begun else gpu_stack.unmet_prerequisites(context)
    problems += [problem for each in concurrently(problems_of, roots) for problem in each]
    problems += [f"what the workloads own cannot be told: {why}" for why in sorted(found.unlisted)]
    unknowns += [
        f"what the workloads own in {api}, which does not answer" for api in found.unserved
    ]
    actions = {
        uid(each.root): [_action(each), *dependents.describe(found.of[uid(each.root)])]
        for each in workloads
    }
    return _Review(actions, problems, [f"Not known beforehand: {each}" for each in unknowns])


def _action(workload: FractionWorkload) -> str:
    waiting = len(workload.pods) - workload.running
    pods = f"{workload.running} running, {waiting} waiting"
    if workload.is_native:
        return f"Wait until you suspend {workload.ref} in Run:ai ({pods})"
    if workload.ref.kind == CRON_JOB:
        return f"Delete {workload.ref}, without its Jobs"
    return f"Delete {workload.ref} ({pods})"


def _hidden_limits(kube: Kube, root: Obj) -> Iterator[str]:
    """A limit that comes from a ConfigMap cannot be migrated in the manifest."""
    ref = Ref.of(root)
    sources = {
        Ref(CONFIG_MAP, source["configMapRef"]["name"], ref.namespace)
        for pod in fraction_templates(manifest_of(root))
        for container in containers(pod)
        for source in container.get("envFrom", [])
        if "configMapRef" in source
    }
    for source in sorted(sources, key=str):
        if VARIABLE in dig(kube.get(source), "data", default={}):
            yield f"{ref} takes {VARIABLE} from {source}; move it into the container's env"


def _undeletable(kube: Kube, ref: Ref) -> Iterator[str]:
    try:
        kube.delete(ref, dry_run=True)
    except ApiError as error:
        yield f"{ref} cannot be deleted: {error}"


def _plan_stop(context: Context) -> list[str]:
    review = _review(context, to_stop(context.kube))
    actions = [line for lines in review.actions.values() for line in lines]
    return [
        *(actions or ["No workload asks for a fraction"]),
        *review.unknowns,
        *(f"Needs a person first: {problem}" for problem in review.problems),
    ]


def _save_and_ask(context: Context) -> list[tuple[FractionWorkload, Path | None]]:
    """The workloads to stop, each approved, and with its folder unless it is native."""
    approved = {entry.uid for entry in context.record.workloads}
    while True:  # the cluster may change while the question is open, so look again afterwards
        workloads = to_stop(context.kube)
        saved = [None if w.is_native else manifests.save(context.folder, w.root) for w in workloads]
        context.save()
        review = _review(context, workloads)
        if review.problems:
            raise Blocked(*review.problems)
        if not (new := [key for key in review.actions if key not in approved]):
            return list(zip(workloads, saved, strict=True))
        context.say(f"Saved {counted(sum(map(bool, saved)), 'workload')} in {context.folder}")
        for line in review.unknowns:
            context.say(line)
        context.ask([line for key in new for line in review.actions[key]])
        approved.update(new)


def stop(context: Context) -> None:
    """Save all, ask, delete, and return once no fraction runs or waits. It can be repeated."""
    kube, record, workloads = context.kube, context.record, []
    for workload, folder in _save_and_ask(context):
        workloads.append(workload)
        _enter(context, workload, folder)
    refs = {workload.ref for workload in workloads}
    for job in kube.items(JOB, metadata_only=True) if refs else ():
        if (cron_job := cron_job_of(job)) and refs & {Ref.of(job), cron_job}:
            record.jobs.append((Ref.of(job), cron_job))
    record.stopped_at, record.probes = record.stopped_at or time.time(), []
    context.save()
    for workload in workloads:
        if workload.is_native:
            context.say(f"Suspend {workload.ref} in Run:ai")
        else:
            # A Job that the CronJob made a moment ago is not saved yet, so it must stay.
            kube.delete(workload.ref, orphan=workload.ref.kind == CRON_JOB)
            context.say(f"Deleted {workload.ref}")
    context.wait_for_admin("Run:ai's workloads to stop", lambda: _unsuspended(kube))
    graces = (pod["spec"]["terminationGracePeriodSeconds"] for w in workloads for pod in w.pods)
    timeout = timeouts.DELETE + max(graces, default=0)
    context.wait("fractions to stop", lambda: _left(context), timeout)


def _enter(context: Context, workload: FractionWorkload, folder: Path | None) -> None:
    entries, ref = context.record.workloads, workload.ref
    ran = max([workload.running, *(entry.running for entry in entries if entry.ref == ref)])
    relative = str(folder.relative_to(context.folder)) if folder else None
    entries[:] = [entry for entry in entries if entry.ref != ref]
    entries.append(StoppedWorkload(ref, uid(workload.root), ran, relative))


def _unsuspended(kube: Kube) -> str | None:
    refs = [str(workload.ref) for workload in with_pods(kube).values() if workload.is_native]
    return f"not yet suspended: {', '.join(refs)}" if refs else None


def _left(context: Context) -> str | None:
    kube, known = context.kube, {entry.uid for entry in context.record.workloads}
    for workload in with_pods(kube).values():
        if uid(workload.root) in known or workload.is_going:
            return f"{Ref.of(workload.pods[0])} is still there"
        raise Blocked(f"{workload.ref} has just been created; pause whatever submits fractions")
    for entry in context.record.workloads:
        if entry.folder and (found := kube.get(entry.ref)) and uid(found) == entry.uid:
            return f"{entry.ref} is still there"
    return None


def _describe(ref: Ref, manifest: Obj) -> str:
    if reasons := manifests.unmigrated(manifest):
        return f"{ref} needs a person: {'; '.join(reasons)}"
    found = [limits(annotations_of(pod)) for pod in fraction_templates(manifest)]
    written = ", ".join(f'{key}: "{value}"' for one in found for key, value in one.items())
    return f"{ref}: {written or 'no limit, so no change'}"


def _saved_lines(context: Context) -> dict[Ref, str]:
    return {
        entry.ref: _describe(entry.ref, read_document(context.folder / entry.folder / _GUIDE).body)
        for entry in context.record.workloads
        if entry.folder
    }


def _plan_migrate(context: Context) -> list[str]:
    live = {
        workload.ref: _describe(
            workload.ref, manifests.migrated(manifest_of(workload.root), "guide")
        )
        for workload in to_stop(context.kube)
        if not workload.is_native
    }
    return list((live | _saved_lines(context)).values()) or ["There is nothing to migrate"]


def _migrate(context: Context) -> None:
    """The forms were written before anything was stopped. This shows them as they are on disk."""
    for line in _saved_lines(context).values():
        context.say(line)
    context.say("Migrate the manifests that these came from too: gpulab fractions migrate PATH")


STOP = UpgradeStep("stop", "Save and stop every workload with a fraction", _plan_stop, stop)
MIGRATE = UpgradeStep("migrate", "Migrate their manifests", _plan_migrate, _migrate)
