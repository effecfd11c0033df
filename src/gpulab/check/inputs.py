"""The cluster that the rules read: a capture or a shape, with the user's manifests laid over it."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace

from gpulab.capture import allow_list, left_out, sources
from gpulab.capture.model import Capture
from gpulab.components.capture import ConfigFile
from gpulab.components.rules import CheckedCluster
from gpulab.components.scheduler import Scheduler
from gpulab.documents import Document, Obj
from gpulab.hardware.fake_node import HOST_LABEL, PLATFORM, FakeNode, taints_of
from gpulab.hardware.shape import FAKE_GPUS, GPU, LEVELS, AnyShape
from gpulab.kube.fields import PRIORITY_CLASS, RESOURCE_QUOTA, FieldTypeError, unchanged, walk
from gpulab.kube.objects import CONFIG_MAP, NAMESPACE, NODE, Kind, Ref, labels, name, new
from gpulab.observe import creation
from gpulab.observe.snapshot import Snapshot
from gpulab.spec.values import merge
from gpulab.support.errors import InputError

CHECKED = {called: each for called, each in allow_list.CAPTURABLE.items() if each.can_check}
_NAME_LABEL = "kubernetes.io/metadata.name"
_KINDS = (
    *(NODE, NAMESPACE, PRIORITY_CLASS, RESOURCE_QUOTA),
    *(kind for each in CHECKED.values() for kind in each.cluster_fields),
)


@dataclass(frozen=True)
class Sources:
    #: The cluster as it is, or only its nodes.
    base: Capture | AnyShape
    applied: Sequence[Document] = ()
    deleted: Collection[Ref] = ()
    #: For each component, the user's Helm values.
    values: Mapping[str, Sequence[Obj]] | None = None


@dataclass(frozen=True)
class Inputs:
    cluster: CheckedCluster
    #: Those that the capture runs, or that the manifests have objects for.
    schedulers: Sequence[Scheduler]
    #: The manifest of each object that came from one, by the object's `id`.
    documents: Mapping[int, Document]
    #: The fields of queues' manifests that gpulab does not know, with dots between their keys.
    unknown_fields: Sequence[tuple[Obj, str]]
    #: What was assumed, or could not be checked.
    notes: Sequence[str]


def read_inputs(given: Sources) -> Inputs:
    capture = given.base if isinstance(given.base, Capture) else None
    objects = {Ref.of(obj): obj for obj in _base_objects(given.base)}
    workloads, documents, unknown = list[Obj](), dict[int, Document](), list[tuple[Obj, str]]()
    for document in given.applied:
        kind = sources.known_kind(Kind.of(document.body))
        if kind is None or kind not in _KINDS or "name" not in document.body["metadata"]:
            workloads.append(obj := document.body)
        else:
            obj, fields = _as_stored(document, kind)
            ref = Ref.of(obj)
            if not ref.namespace and replace(ref, namespace="default") in objects:
                ref = Ref.of(obj := merge(obj, {"metadata": {"namespace": "default"}}))
            if kind in (NODE, NAMESPACE):  # others write to these too
                obj = merge(objects.get(ref, {}), obj)
            objects[ref] = obj
            unknown += ((obj, field) for field in fields)
        documents[id(obj)] = document
    by_kind = {kind: list[Obj]() for kind in _KINDS if not (capture and capture.lacks(kind))}
    for ref, obj in objects.items():
        if ref not in given.deleted and ref.kind in by_kind:
            by_kind[ref.kind].append(obj)
    captured = [each.name for each in capture.schedulers] if capture else []
    schedulers = [
        each
        for each in CHECKED.values()
        if each.name in captured or any(map(by_kind.get, each.cluster_fields))
    ]
    notes = [
        f"The capture lacks every {k}, so none was checked." for k in _KINDS if k not in by_kind
    ]
    configurations: dict[str, Obj] = {}
    for each in schedulers:
        configuration, note = _configuration(each, capture, given)
        configurations |= {} if configuration is None else {each.name: configuration}
        notes += filter(None, [note])
    cluster = CheckedCluster(Snapshot(by_kind), workloads, configurations, bool(capture))
    if capture:
        adds = creation.adds_toleration(Snapshot.of(capture.everything()), GPU) is not False
        dropped = frozenset(capture.dropped_labels or ())
        cluster = replace(cluster, tolerated=frozenset([GPU] * adds), unknown_labels=dropped)
    return Inputs(cluster, schedulers, documents, unknown, notes)


def _base_objects(base: Capture | AnyShape) -> Iterable[Obj]:
    if isinstance(base, Capture):
        return (obj for obj in base.objects if HOST_LABEL not in labels(obj))
    return map(_node, base.fake_nodes())


def labels_in_a_lab(node: FakeNode) -> dict[str, str]:
    """With those that a lab's nodes get from their target."""
    standard = {LEVELS["node"]: node.name, **PLATFORM, FAKE_GPUS: "true"}
    return standard | dict(node.labels)


def _node(node: FakeNode) -> Obj:
    made = new(
        Ref(NODE, node.name),
        spec={"taints": [taint.manifest() for taint in node.taints]},
        status={"allocatable": dict(node.allocatable)},
    )
    return made | {"metadata": {"name": node.name, "labels": labels_in_a_lab(node)}}


def _as_stored(document: Document, kind: Kind) -> tuple[Obj, list[str]]:
    """A manifest in the form of a captured object, and the fields of it that are not known."""
    try:
        whole = sources.normalize(deepcopy(document.body), kind)
        if kind == NAMESPACE:
            whole = merge(whole, {"metadata": {"labels": {_NAME_LABEL: name(whole)}}})
        if kind not in (NODE, NAMESPACE, PRIORITY_CLASS) and whole.get("spec") is None:
            whole["spec"] = {}
        allow_list.check_required(obj := allow_list.check_object(whole))
        if kind == NODE:
            taints_of(obj)  # raises unless each is whole
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise document.error(f"this {kind.name} is malformed: {error}") from None
    return obj, list(_unknown_fields(whole, obj, kind))


def _unknown_fields(whole: Obj, kept: Obj, kind: Kind) -> Iterator[str]:
    for each in (each for each in CHECKED.values() if kind in each.cluster_fields):
        found = left_out.unknown_fields(whole, kept, each.ignored.fields.get(kind, {}))
        yield from dict.fromkeys(found)


def _configuration(
    scheduler: Scheduler, capture: Capture | None, given: Sources
) -> tuple[Obj | None, str | None]:
    """A scheduler's configuration after the change, and what the user should know about it."""
    running = capture.schedulers if capture else ()
    captured = next((each for each in running if each.name == scheduler.name), None)
    found, note = captured.configuration if captured else None, None
    if not isinstance(file := scheduler.configured_by, ConfigFile):
        return found, None
    overrides = (given.values or {}).get(scheduler.name, ())
    own = [
        each
        for each in given.applied
        if Kind.of(each.body) == CONFIG_MAP and each.body["metadata"].get("name") == file.config_map
    ]
    if own:
        found = scheduler.configuration_in(own[-1].body)
    elif captured and found is None and not overrides:
        return None, f"The capture lacks {scheduler.name}'s configuration, so no rule read it."
    elif overrides or not captured:
        values = scheduler.values_for_copy(found, {}) if found else scheduler.file_values()
        found = scheduler.configuration_from(merge(values, *overrides))
        if not overrides:
            note = f"{scheduler.name} is taken to be configured as in a lab; --values gives yours."
    try:
        whole = scheduler.normalized_configuration(found or {}, {})
        return walk(whole, scheduler.configuration_fields, unchanged, {}), note
    except (FieldTypeError, TypeError) as error:
        message = f"in {scheduler.name}'s configuration, {error}"
        raise own[-1].error(message, "data") if own else InputError(message) from None
