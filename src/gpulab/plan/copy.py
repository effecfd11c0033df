"""A copy of a captured cluster: worked out before any lab is touched, then made on `local`."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from gpulab.artifacts.sources import one_line
from gpulab.capture.model import Capture, CapturedScheduler, NotCopied
from gpulab.components import kube_scheduler
from gpulab.components.registry import COMPONENTS, in_order, scheduler, schedulers
from gpulab.components.scheduler import Scheduler
from gpulab.documents import Obj
from gpulab.hardware.fake_node import HOST_LABEL, FakeNode
from gpulab.hardware.pools import PoolShape
from gpulab.hardware.syntax import InvalidField
from gpulab.kube.client import ApiError, Kube, UnknownKind, connect
from gpulab.kube.concurrency import concurrently
from gpulab.kube.objects import JOB, NODE, Kind, Ref, annotations_of, labels, name
from gpulab.labs import lifecycle
from gpulab.labs.copies import CopyState, read_copy_state, write_copy_state
from gpulab.labs.options import LabOptions, chosen_in, fresh_request
from gpulab.observe.snapshot import Snapshot
from gpulab.plan import rollouts
from gpulab.plan.objects import complete, contents
from gpulab.plan.stand_ins import (
    Fidelity,
    fidelity,
    regrouped,
    wait_for_idle_copy,
    watching,
    workloads_in,
)
from gpulab.runner import consent
from gpulab.runner.results import Listener, Provisioning
from gpulab.spec.lab import Choices, ConvergeRequest, LabSpec, checked_pin
from gpulab.spec.state import lab_lock, read_lab_state
from gpulab.spec.values import fingerprint, yaml_or_none
from gpulab.support import timeouts
from gpulab.support.errors import GpulabError, InputError
from gpulab.support.versions import at_least, first_version
from gpulab.support.waiting import wait_for
from gpulab.targets import target_for
from gpulab.targets.local.etcd import stop_and_store

#: Objects that differ only in these are tried once for all.
_PARTICULAR = (
    "metadata",
    "status",
    "selector",
    "nodeName",
    "claimRef",
    "volumeName",
    "volumeHandle",
)


@dataclass(frozen=True)
class CopySpec:
    spec: LabSpec
    #: The capture's own part of the spec's choices.
    captured: Choices
    objects: Sequence[Obj]
    #: How the copy will differ from the cluster.
    omissions: Sequence[NotCopied]
    #: Those of `omissions` after which its schedulers may decide otherwise than the cluster's.
    gaps: Sequence[NotCopied]


def copy_spec_for(capture: Capture, base: LabSpec, *, workloads: bool = True) -> CopySpec:
    """The choices of `base` lie over the capture's, and its components are added."""
    if base.target != "local":
        raise InputError(f"a copy runs on the local target, and this lab's is {base.target}")
    try:
        found = contents(capture, workloads=workloads)
        replaced = complete(found.objects, capture)
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        problem = f"the required field {error} is missing" if isinstance(error, KeyError) else error
        raise InputError(f"an object in the capture is incomplete: {problem}") from None
    omissions, gaps = [*capture.left_out, *found.omissions], list[NotCopied]()
    for called in sorted(replaced):
        stand_in = NotCopied(f"the scheduler {called}", "kube-scheduler places its pods")
        (omissions if kube_scheduler.is_own_name(called) else gaps).append(stand_in)
    chosen = Choices(shape := _shape(capture, gaps))
    bare = replace(base, shape=shape, choices=Choices())
    for captured in capture.schedulers:
        own = scheduler(captured.name)
        if own.name not in base.choices.pins and not base.choices.is_custom(own.name):
            known = len(gaps)
            chosen = chosen.then(_version(captured, own, bare, gaps))
            if len(gaps) > known and captured.version:  # gpulab's own version runs in its place
                captured = _without_retired(captured, own, gaps)
        chosen = chosen.then(_configuration(captured, own, bare, gaps))
    used = {Kind.of(obj) for obj in found.objects}
    names = [*base.components, *(each.name for each in capture.schedulers), *serving(used)]
    choices = replace(chosen.then(base.choices), shape=shape)
    spec = replace(bare, components=tuple(c.name for c in in_order(names)), choices=choices)
    gaps += regrouped(capture, spec)
    theirs, ours = first_version(capture.kubernetes or ""), spec.pin("kubernetes")
    if theirs and theirs.split(".")[:2] != ours.split(".")[:2]:
        omissions.append(NotCopied(f"Kubernetes {theirs}", f"the copy runs {ours}"))
    return CopySpec(spec, chosen, found.objects, [*omissions, *gaps], gaps)


def serving(kinds: set[Kind]) -> list[str]:
    """The operators of these kinds of workload."""
    return [
        component.name
        for component in COMPONENTS.values()
        if not isinstance(component, Scheduler)
        and any(row.kind in kinds for row in component.workload_kinds)
    ]


def _shape(capture: Capture, omissions: list[NotCopied]) -> PoolShape:
    nodes = []
    for node in capture.all(NODE):
        try:
            if HOST_LABEL not in labels(node):  # a captured lab's, and the copy has its own
                nodes.append(FakeNode.of(node))
        except InvalidField as error:
            omissions.append(NotCopied(f"Node {name(node)}", str(error)))
    if not nodes:
        raise InputError("the capture has no nodes, so nothing can run in a copy of it")
    try:
        return PoolShape("captured", listed=tuple(nodes))
    except InvalidField as error:
        raise InputError(f"the capture's nodes cannot be copied: {error}") from None


def _version(
    captured: CapturedScheduler, own: Scheduler, bare: LabSpec, omissions: list[NotCopied]
) -> Choices:
    """The captured version if it can be had, and else gpulab's own."""
    instead = f"the copy runs {bare.pin(own.name)}"
    if captured.version is None:
        omissions.append(NotCopied(f"the version of {own.name}", f"it is not known; {instead}"))
        return Choices()
    try:
        if (pin := checked_pin(own.name, captured.version)) == bare.pin(own.name):
            return Choices()
        if not at_least(pin, own.oldest_version):
            raise InputError(f"a copy needs {own.oldest_version} or later")
        choices = Choices(pins={own.name: pin})
        target_for(replace(bare, components=(own.name,), choices=choices)).fetch(own)
    except (GpulabError, OSError) as error:
        why = f"{instead}, since {one_line(error)}"
        omissions.append(NotCopied(f"{own.name} {captured.version}", why))
        return Choices()
    return choices


def _without_retired(
    captured: CapturedScheduler, own: Scheduler, omissions: list[NotCopied]
) -> CapturedScheduler:
    if captured.configuration is None:
        return captured
    configuration, dropped = own.without_retired_settings(captured.configuration)
    why = "the version in the copy may not know it"
    omissions += (NotCopied(f"the setting {each} of {own.name}", why) for each in dropped)
    return replace(captured, configuration=configuration)


def _configuration(
    captured: CapturedScheduler, own: Scheduler, bare: LabSpec, omissions: list[NotCopied]
) -> Choices:
    if captured.configuration is None:
        why = "the capture lacks it, so the copy has gpulab's own"
        omissions.append(NotCopied(f"the configuration of {own.name}", why))
    if not own.can_capture:
        return Choices()
    values = own.values_for_copy(captured.configuration, captured.flags)
    layers = filter(None, (values, own.values_for_stand_ins(captured.configuration or {})))
    choices = Choices(values={own.name: tuple(layers)})
    # A lab with no values of its own starts faster, from a saved state.
    same = _parsed(own.values(replace(bare, choices=choices))) == _parsed(own.values(bare))
    return Choices() if same else choices


def _parsed(value: Any) -> Any:
    """Helm values, with the YAML files that they hold as mappings."""
    if isinstance(value, dict):
        return {key: _parsed(item) for key, item in value.items()}
    embedded = yaml_or_none(value) if isinstance(value, str) else None
    return embedded if isinstance(embedded, dict) else value


@dataclass(frozen=True)
class StoredCopy:
    """A stopped lab whose etcd has a copy's objects."""

    spec: LabSpec
    #: The objects to create once the schedulers have read the others.
    last: Sequence[Obj]
    #: Those that its API server refused.
    refused: list[NotCopied]
    #: All of its objects, as they were captured.
    objects: Sequence[Obj]


def make_copy(copy_spec: CopySpec, emit: Listener) -> list[NotCopied]:
    """Make the copy's lab, which must be new. Returns the objects that its API server refused."""
    start_copy(stored := store_copy(copy_spec, emit))
    return stored.refused


def store_copy(copy_spec: CopySpec, emit: Listener) -> StoredCopy:
    spec = copy_spec.spec
    request = ConvergeRequest(spec, remember=spec.choices)
    lifecycle.up(request, (), emit)
    emit(Provisioning(f"Restore {len(copy_spec.objects)} objects"))
    objects, refused = _accepted(kube := connect(spec.kubeconfig), copy_spec.objects)
    objects, reconfigured = _over_existing(kube, objects, refused)
    if reconfigured:
        lifecycle.up(request, (), emit)
    cluster = Snapshot.of(objects)
    last = [obj for each in _installed(spec) for obj in each.objects_to_create_last(cluster)]
    later = set(map(Ref.of, last))
    stop_and_store(spec, [rollouts.held(obj) for obj in objects if Ref.of(obj) not in later])
    return StoredCopy(spec, last, refused, objects)


def start_copy(stored: StoredCopy) -> None:
    spec = stored.spec
    lifecycle.up(ConvergeRequest(spec, remember=spec.choices), (), lambda _: None)
    kube = connect(spec.kubeconfig)
    for each in _installed(spec):
        wait_for(each.name, partial(each.why_still_loading, kube), timeouts.COMPONENT)
    for obj in stored.last:
        kube.call("POST", kube.collection(Kind.of(obj), obj["metadata"].get("namespace")), obj)
    rollouts.resume(kube, Snapshot.of(stored.objects))


def _installed(spec: LabSpec) -> list[Scheduler]:
    return [own for own in schedulers().values() if own.name in spec.components]


def _accepted(kube: Kube, objects: Sequence[Obj]) -> tuple[list[Obj], list[NotCopied]]:
    """Dry-run the objects: the API server cannot list a kind if one stored object is invalid."""
    keys = [json.dumps(_general(obj), sort_keys=True) for obj in objects]
    samples = dict(zip(keys, objects, strict=True))
    refusals = dict(
        zip(samples, concurrently(partial(_refusal, kube), samples.values()), strict=True)
    )
    accepted, refused = [], []
    for key, obj in zip(keys, objects, strict=True):
        entries = (*labels(obj).values(), *annotations_of(obj).values())
        is_text = all(isinstance(entry, str) for entry in entries)
        if why := refusals[key] or (not is_text and "a label or an annotation is not text"):
            refused.append(NotCopied(str(Ref.of(obj)), why))
        else:
            accepted.append(obj)
    return accepted, refused


def _general(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _general(item) for key, item in value.items() if key not in _PARTICULAR}
    return value


def _refusal(kube: Kube, obj: Obj) -> str | None:
    """Only a fault of the object itself: admission judges it against a cluster that is empty."""
    try:
        path = kube.collection(Kind.of(obj), "kube-system")
        sample = obj | {"metadata": {"name": name(obj), "labels": labels(obj)}}
        if Kind.of(obj) == JOB:  # or the server would make a selector of its own
            sample["spec"] = sample["spec"] | {"manualSelector": True}
        kube.call("POST", path, sample, query={"dryRun": "All"})
    except ApiError as error:
        if error.code >= 500:
            raise
        of_the_cluster = any(word in str(error) for word in ("admission webhook", "admin access"))
        invalid = error.code in (400, 422) and not of_the_cluster
        if invalid or isinstance(error, UnknownKind):
            return str(error)
    return None


def _over_existing(
    kube: Kube, objects: Sequence[Obj], refused: list[NotCopied]
) -> tuple[list[Obj], bool]:
    """Lay each object over the lab's own of that name. Also says whether any spec changed."""
    kinds = [kind for kind in set(map(Kind.of, objects)) if not kube.resource(kind).namespaced]
    existing = {Ref.of(found) for kind in kinds for found in kube.items(kind, metadata_only=True)}
    merged, changed = [], False
    for obj in objects:
        if (ref := Ref.of(obj)) in existing and (found := kube.get(ref)):
            if obj.get("spec") not in (None, found.get("spec")):
                # Through the API server, so that an operator acts on it before any workload comes.
                try:
                    patched = kube.patch(ref, {"spec": obj["spec"]})
                except ApiError as error:
                    refused.append(NotCopied(str(ref), str(error)))
                    continue
                changed |= patched["spec"] != found.get("spec")
                found, obj = patched, obj | {"spec": patched["spec"]}
            metadata = found["metadata"] | {
                "creationTimestamp": obj["metadata"]["creationTimestamp"],
                "labels": labels(found) | labels(obj),
                "annotations": annotations_of(found) | annotations_of(obj),
                "resourceVersion": "",
            }
            obj = found | obj | {"metadata": metadata}
        merged.append(obj)
    return merged, changed


@dataclass(frozen=True)
class Copied:
    spec: LabSpec
    #: What changed or, in a dry run, what would.
    changes: Sequence[str]
    omissions: Sequence[NotCopied]
    #: None unless the copy was made just now.
    fidelity: Fidelity | None = None


def up_from(
    capture: Capture, options: LabOptions, components: Sequence[str], emit: Listener, dry: bool
) -> Copied:
    """A lab that is this copy already is only repaired. Any other is replaced, once approved."""
    if options.shape:
        raise InputError("a copy has the capture's nodes, so --from cannot be given with --shape")
    base = fresh_request(options).spec
    copy_spec = copy_spec_for(
        capture, replace(base, components=tuple(components), choices=chosen_in(options))
    )
    spec, digest = copy_spec.spec, fingerprint(vars(capture))
    with lab_lock(spec.name):
        before, state = read_copy_state(spec.name), read_lab_state(spec.name, replacing=True)
        if before and before.whole and before.capture == digest:
            request = ConvergeRequest(spec, options.approve, remember=spec.choices)
            return Copied(spec, lifecycle.up(request, (), emit, dry=dry), copy_spec.omissions)
        if state and state.target != spec.target:
            raise InputError(
                f"lab '{spec.name}' is on {state.target}; give the copy another --name"
            )
        in_use = spec.folder.exists() and (before is None or before.whole)
        removal = [f"Remove lab '{spec.name}', and all that is in it"] if in_use else []
        changes = [
            *removal,
            f"Copy {spec.shape.nodes} nodes and {len(capture.workloads)} workloads",
        ]
        if dry:
            return Copied(spec, changes, copy_spec.omissions)
        consent.ask(options.approve, changes if in_use else [])
        lifecycle.down(spec)
        pins, values = dict(copy_spec.captured.pins), dict(copy_spec.captured.values)
        write_copy_state(spec.name, record := CopyState(digest, spec.components, pins, values))
        omissions = [*copy_spec.omissions, *make_copy(copy_spec, emit)]
        write_copy_state(spec.name, replace(record, whole=True))
        with watching(spec) as watcher:
            copied = workloads_in(wait_for_idle_copy(watcher, spec).snapshot)
        return Copied(spec, changes, omissions, fidelity(capture, copied))
