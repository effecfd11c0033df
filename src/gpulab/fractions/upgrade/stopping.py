"""The steps that save, migrate and stop every workload with a fraction."""

import time
from collections.abc import Iterator
from pathlib import Path

from gpulab import timeouts
from gpulab.documents import Obj, dig, read_document
from gpulab.fractions.migrate.findings import counted
from gpulab.fractions.migrate.variables import VARIABLE
from gpulab.fractions.pods import containers, limits
from gpulab.fractions.saved import manifests
from gpulab.fractions.saved.export import manifest_of
from gpulab.fractions.saved.record import StoppedWorkload
from gpulab.fractions.upgrade.context import Blocked, Context, UpgradeStep
from gpulab.fractions.workloads import (
    FractionWorkload,
    all_workloads,
    fraction_templates,
    with_pods,
)
from gpulab.kube.client import Kube
from gpulab.kube.objects import CONFIG_MAP, Kind, Ref, annotations_of, deleting, owners, uid
from gpulab.waiting import wait_for

_CLAIM = Kind("v1", "PersistentVolumeClaim")
_GUIDE = manifests.form_file("guide")


def to_stop(kube: Kube) -> list[FractionWorkload]:
    """Without those that are going already: being deleted, or left by a deleted owner."""
    found = all_workloads(kube)
    return [w for w in found if not deleting(w.root) and not _is_orphan(w.root)]


def _is_orphan(root: Obj) -> bool:
    return any(owner.get("controller") for owner in owners(root))


def _action(workload: FractionWorkload) -> str:
    waiting = len(workload.pods) - workload.running
    pods = f"{workload.running} running, {waiting} waiting"
    if workload.is_native:
        return f"Wait until you suspend {workload.ref} in Run:ai ({pods})"
    return f"Delete {workload.ref} ({pods})"


def _risks(kube: Kube, workloads: list[FractionWorkload]) -> Iterator[str]:
    """What deleting these and submitting them again would lose."""
    claims = kube.items(_CLAIM, metadata_only=True)
    for workload in (workload for workload in workloads if not workload.is_native):
        ref = workload.ref
        if ref.namespace is None:
            yield f"{ref} belongs to the whole cluster; stop its fractions by hand"
        going = {*workload.controllers, uid(workload.root)}
        for claim in claims:
            if any(owner["uid"] in going for owner in owners(claim)):
                yield f"{ref} owns {Ref.of(claim)}, which would go with it; remove that ownership"
        sources = {
            Ref(CONFIG_MAP, source["configMapRef"]["name"], ref.namespace)
            for pod in fraction_templates(manifest_of(workload.root))
            for container in containers(pod)
            for source in container.get("envFrom", [])
            if "configMapRef" in source
        }
        for source in sorted(sources, key=str):
            if VARIABLE in dig(kube.get(source), "data", default={}):
                yield f"{ref} takes {VARIABLE} from {source}; move it into the container's env"


def _plan_stop(context: Context) -> list[str]:
    workloads = to_stop(context.kube)
    risks = [f"Needs a person first: {risk}" for risk in _risks(context.kube, workloads)]
    return [*map(_action, workloads), *risks] or ["No workload asks for a fraction"]


def _save_and_ask(context: Context) -> list[tuple[FractionWorkload, Path | None]]:
    """The workloads to stop, each approved, and with its folder unless it is native."""
    approved = {entry.uid for entry in context.record.workloads}
    while True:  # the cluster may change while the question is open, so look again afterwards
        workloads = to_stop(context.kube)
        saved = [None if w.is_native else manifests.save(context.folder, w.root) for w in workloads]
        folders = list(filter(None, saved))
        context.save()
        unfit = (problem for folder in folders for problem in _unfit(folder))
        if problems := [*_risks(context.kube, workloads), *unfit]:
            raise Blocked(*problems)
        if not (new := [workload for workload in workloads if uid(workload.root) not in approved]):
            return list(zip(workloads, saved, strict=True))
        context.say(f"Saved {counted(len(folders), 'workload')} in {context.folder}")
        context.ask(list(map(_action, new)))
        approved.update(uid(workload.root) for workload in new)


def stop(context: Context) -> None:
    """Save all, ask, delete, and return once no fraction runs or waits. It can be repeated."""
    kube, record, workloads = context.kube, context.record, []
    for workload, folder in _save_and_ask(context):
        workloads.append(workload)
        _enter(context, workload, folder)
    record.stopped_at = record.stopped_at or time.time()
    context.save()
    for workload in workloads:
        if workload.is_native:
            context.say(f"Suspend {workload.ref} in Run:ai")
        else:
            kube.delete(workload.ref)
            context.say(f"Deleted {workload.ref}")
    context.wait_for_admin(lambda: _unsuspended(kube))
    graces = (pod["spec"]["terminationGracePeriodSeconds"] for w in workloads for pod in w.pods)
    wait_for("fractions to stop", lambda: _left(context), timeouts.DELETE + max(graces, default=0))


def _enter(context: Context, workload: FractionWorkload, folder: Path | None) -> None:
    entries, ref = context.record.workloads, workload.ref
    ran = max([workload.running, *(entry.running for entry in entries if entry.ref == ref)])
    relative = str(folder.relative_to(context.folder)) if folder else None
    entries[:] = [entry for entry in entries if entry.ref != ref]
    entries.append(StoppedWorkload(ref, uid(workload.root), ran, relative))


def _unfit(folder: Path) -> list[str]:
    reasons = manifests.unmigrated(read_document(folder / _GUIDE).body)
    return [f"{folder / _GUIDE}: {reason}" for reason in reasons]


def _unsuspended(kube: Kube) -> str | None:
    refs = [str(workload.ref) for workload in with_pods(kube).values() if workload.is_native]
    return f"not yet suspended: {', '.join(refs)}" if refs else None


def _left(context: Context) -> str | None:
    kube, known = context.kube, {entry.uid for entry in context.record.workloads}
    for workload in with_pods(kube).values():
        if uid(workload.root) in known or deleting(workload.root) or _is_orphan(workload.root):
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
