"""A change to a captured cluster, checked as far as it can be with no lab."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from gpulab.capture.copy.stand_ins import needs_stand_in
from gpulab.capture.model import Capture
from gpulab.components import CATALOG
from gpulab.components.registry import COMPONENTS
from gpulab.documents import Document, Obj
from gpulab.errors import InputError, unknown
from gpulab.kube.objects import NODE, Kind, Ref, name, namespace
from gpulab.runner.manifests import read_all
from gpulab.spec.lab import Choices


@dataclass(frozen=True)
class Proposal:
    applied: Sequence[Document]
    #: By the object of the capture that each names.
    deleted: Mapping[Ref, Document]
    drained: Sequence[str]
    choices: Choices


def read_proposal(
    capture: Capture,
    applied: Sequence[Path],
    deleted: Sequence[Path],
    drained: Sequence[str],
    choices: Choices,
) -> Proposal:
    captured = {_key(obj): Ref.of(obj) for obj in capture.everything()}
    stood_in = {workload.root for workload in capture.workloads if needs_stand_in(workload)}

    def in_capture(document: Document) -> Ref | None:
        kind, space, called = _key(document.body)
        return captured.get((kind, space or "default", called)) or captured.get((kind, "", called))

    documents = read_all(applied)
    for document in documents:
        if (ref := in_capture(document)) in stood_in:
            message = f"the copy has a stand-in for {ref}, which can be deleted but not changed"
            raise document.error(message, "metadata", "name")
    kinds = {kind for kind, _, _ in captured} | set(map(str, CATALOG.watched))
    doomed = {}
    for document in read_all(deleted):
        kind, space, called = _key(document.body)
        if ref := in_capture(document):
            doomed[ref] = document
        elif kind in kinds:  # any other kind does not bear on scheduling
            where = f"{space}/{called}" if space else called
            raise document.error(f"the capture has no {kind} {where}", "metadata", "name")
    nodes = list(map(name, capture.all(NODE)))
    for node in drained:
        if node not in nodes:
            raise InputError(unknown("node", node, nodes))
    installed = [scheduler.name for scheduler in capture.schedulers]
    for chosen in (*choices.pins, *choices.values, *choices.programs, *choices.charts):
        if chosen in COMPONENTS and chosen not in installed:
            has = ", ".join(installed) or "only kube-scheduler"
            raise InputError(f"the captured cluster does not run {chosen}; it has {has}")
    return Proposal(documents, doomed, tuple(dict.fromkeys(drained)), choices)


def _key(obj: Obj) -> tuple[str, str, str]:
    """The same in every version of an API."""
    return str(Kind.of(obj)), namespace(obj) or "", obj["metadata"].get("name", "")
