"""Removing what a run made and restarting what it stopped, so that no finalizer blocks."""

from collections.abc import Collection
from contextlib import suppress
from functools import partial

from gpulab.components import CATALOG
from gpulab.components.registry import in_order
from gpulab.documents import Obj
from gpulab.kube.client import ApiError, Kube, Unreachable, connect
from gpulab.kube.concurrency import concurrently
from gpulab.kube.deletion import delete_and_wait, still_there
from gpulab.kube.objects import NAMESPACE, Kind, Ref, deleting, labels, namespace, owners, uid
from gpulab.kube.owners import dependents
from gpulab.observe.kinds import family
from gpulab.provision import health
from gpulab.runner import node_edits
from gpulab.runner.journal import Journal, journals
from gpulab.support import timeouts
from gpulab.support.waiting import wait_for
from gpulab.targets.target import Target

#: On every object that a scenario made. Its value is the run's namespace.
RUN_LABEL = "gpulab.dev/run"

# Workloads, and all that controllers make from them.
_WORKLOAD_AND_DEPENDENT_KINDS = [
    *family(CATALOG.kinds),
    *(kind for o in CATALOG.observers for kind in o.records),
]
#: More objects of a kind, such as a thousand jobs' events, are left to the namespace controller.
_MAX_DELETES_PER_KIND = 1000


def end_outages(target: Target) -> None:
    """Restart the controllers that a killed command left stopped. This needs no consent."""
    with suppress(Unreachable):  # a lab that is down is repaired as it is brought up
        for journal in (found for found in journals(target.spec) if found.outages):
            theirs = map(target.adopted, in_order(journal.components))
            kube = connect(target.spec.kubeconfig)
            end_run_outages(kube, journal)
            for component in filter(None, theirs):  # gpulab's own are waited for as they converge
                not_ready = partial(health.not_ready_reason, kube, component)
                wait_for(component.name, not_ready, timeouts.COMPONENT)


def end_run_outages(kube: Kube, journal: Journal) -> None:
    while journal.outages:
        scale_back(kube, journal)


def scale_back(kube: Kube, journal: Journal) -> None:
    last = journal.outages[-1]
    ref = Ref.from_row(last["deployment"])
    if kube.get(ref):
        kube.patch(ref, {"spec": {"replicas": last["replicas"]}})
    journal.outages.pop()
    journal.save()


def clean(kube: Kube, journal: Journal) -> None:
    """Delete a run's workloads, then its other objects newest first, then its namespaces."""
    end_run_outages(kube, journal)  # finalizers need their controllers
    # The journal lists what was about to be made, which may have turned out to be someone else's.
    found = filter(None, concurrently(kube.get, journal.objects))
    ours = [obj for obj in found if labels(obj).get(RUN_LABEL) == journal.namespace]
    refs = [Ref.of(obj) for obj in ours]
    spaces = [ref for ref in refs if ref.kind == NAMESPACE]
    workloads = [obj for obj in ours if Kind.of(obj) in CATALOG.kinds]
    remove_workloads(kube, workloads, {space.name for space in spaces})

    rest = [ref for ref in reversed(refs) if ref.kind not in (NAMESPACE, *CATALOG.kinds)]
    delete_and_wait(kube, rest, "clean-up")
    for space in spaces:
        _remove_namespace(kube, space)
    node_edits.undo(kube, journal.node_edits)
    journal.path.unlink()


def remove_workloads(kube: Kube, roots: list[Obj], emptied: Collection[str] = ()) -> None:
    """Delete these workloads, and any in the `emptied` namespaces, and wait for their pods.

    Dependents are deleted here too, since the garbage collector can take 30 s to learn of a kind.
    """
    to_remove = {uid(root) for root in roots}
    spaces = {namespace(root) for root in roots} | set(emptied)
    kinds = [kind for kind in _WORKLOAD_AND_DEPENDENT_KINDS if kube.serves(kind)]

    def remaining() -> str | None:
        present = {
            uid(obj): obj
            for space in spaces
            for kind in kinds
            for obj in kube.items(kind, space, metadata_only=True)
        }
        to_remove.update(key for key, obj in present.items() if namespace(obj) in emptied)
        to_remove.update(dependents(to_remove, present.values()))
        left = {key: obj for key, obj in present.items() if key in to_remove}
        to_delete_now = []
        for obj in left.values():
            # An owner that is not yet being deleted would only make it again.
            owning = (present[each["uid"]] for each in owners(obj) if each["uid"] in present)
            if not deleting(obj) and all(map(deleting, owning)):
                to_delete_now.append(Ref.of(obj))
        concurrently(kube.delete, to_delete_now)
        return still_there(left.values())

    wait_for("workloads to go", remaining, timeouts.DELETE + timeouts.DELETE_EACH * len(roots))


def _remove_namespace(kube: Kube, space: Ref) -> None:
    """Empty and finalize a namespace as its controller would, without the 5 s pause.

    If anything is left, or cannot be listed, the namespace stays for the controller to finish.
    """
    kube.delete(space)
    with suppress(ApiError):
        for version in kube.preferred_versions():
            for kind, resource in kube.discover(version).items():
                if not resource.namespaced or "delete" not in resource.verbs:
                    continue
                if left := kube.items(kind, space.name, metadata_only=True):
                    if len(left) > _MAX_DELETES_PER_KIND:
                        return
                    # One request for the whole collection can outlast its timeout.
                    concurrently(kube.delete, map(Ref.of, left))
                    if kube.items(kind, space.name, metadata_only=True):
                        return
        if found := kube.get(space):
            kube.send("PUT", kube.path(space, "finalize"), found | {"spec": {"finalizers": []}})
