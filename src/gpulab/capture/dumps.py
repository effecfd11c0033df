"""Capturing from the files that `kubectl get` wrote."""

import re
import uuid
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from gpulab.capture.allow_list import CAPTURABLE, check_object, check_required
from gpulab.capture.capture import take
from gpulab.capture.claim_fields import CSI_NODE, VOLUME_FIELDS
from gpulab.capture.model import Capture, NotCopied
from gpulab.capture.sources import (
    KINDS,
    ClusterRead,
    NotRead,
    known_kind,
    may_bear_on_scheduling,
    normalize,
    plural,
    unread_kind,
)
from gpulab.capture.times import past_times
from gpulab.components import registry
from gpulab.documents import Obj, dig
from gpulab.documents.bulk import SUFFIXES
from gpulab.documents.files import MAX_BULK_MIB, MAX_DEPTH, collector_paused, read_bytes
from gpulab.documents.joined import JoinedDocument, Steps, joined_documents
from gpulab.kube import fields
from gpulab.kube.objects import (
    CONFIG_MAP,
    EVENT,
    NAMESPACE,
    NODE,
    POD,
    Kind,
    Ref,
    labels,
    owners,
    pod_specs,
)
from gpulab.observe.claims import CLAIM, CLAIM_TEMPLATE, STORAGE_CLASS, VOLUME
from gpulab.observe.usage import DEVICE_CLASS, RESOURCE_CLAIM, RESOURCE_SLICE
from gpulab.support.errors import InputError
from gpulab.support.paths import user_path
from gpulab.support.text import some

_KIND_NAMES = "|".join(kind.name for kind in (*KINDS, CONFIG_MAP))
#: Shows that a file which cannot be parsed was meant to hold objects that a capture reads.
_OF_OBJECTS = re.compile(
    rf"""\bkind["']?: *["']?(({_KIND_NAMES})(List)?|List)\b|\bitems["']?:""".encode()
)
_BY_LOWER_CASE = {(kind.group, kind.name.lower()): kind for kind in KINDS}
_DEFAULT_CREATION_TIME = "1970-01-01T00:00:00Z"

#: Every cluster has some of these, so a dump that has none left them out.
_ALWAYS = (NAMESPACE, POD, fields.PRIORITY_CLASS)


@dataclass
class DumpContents:
    objects: dict[Ref, Obj] = field(default_factory=dict)
    #: The kinds that the files had objects of.
    kinds: set[Kind] = field(default_factory=set)
    #: From the output of `kubectl version`.
    server_version: str | None = None
    #: The files of a folder that hold no objects, as a support bundle has many.
    stray_files: list[str] = field(default_factory=list)
    by_uid: dict[str, Ref] = field(default_factory=dict)
    #: Of objects of every kind, those that a capture does not read included.
    times: set[str] = field(default_factory=set)
    #: The kinds that a capture does not read, and that may bear on scheduling.
    unread: set[Kind] = field(default_factory=set)


def read_dumps(paths: Sequence[Path]) -> DumpContents:
    dumped = DumpContents()
    for given in paths:
        if not (path := user_path("/dev/stdin" if str(given) == "-" else given)).is_dir():
            _read_file(path, joined_documents(path), dumped)
            continue
        for file in _files(path):
            if (documents := _documents_unless_stray(file)) is None:
                dumped.stray_files.append(file.relative_to(path).as_posix())
            else:
                _read_file(file, documents, dumped)
    dumped.kinds = {ref.kind for ref in dumped.objects}
    _add_namespaces(dumped.objects)
    _restore_identities(dumped.objects)
    return dumped


def _read_file(file: Path, documents: Iterable[JoinedDocument], dumped: DumpContents) -> None:
    for document in documents:
        if version := dig(document.body, "serverVersion", "gitVersion"):
            dumped.server_version = str(version)
        for steps, member in _members(document.body, {}, ()):
            try:
                _add(member, dumped)
            except ValueError as error:
                raise InputError(str(error), file, document.line(steps)) from None


def _documents_unless_stray(file: Path) -> list[JoinedDocument] | None:
    """A file that is broken or cut short is no stray, if it may hold a part of the cluster."""
    try:
        documents = list(joined_documents(file))
    except InputError:
        if _OF_OBJECTS.search(read_bytes(file, MAX_BULK_MIB).replace(b"\0", b"")):
            raise
        return None
    members = [member for each in documents for _, member in _members(each.body, {}, ())]
    bodies = (each.body for each in documents)
    return documents if not members or any(map(_is_meant_as_object, (*bodies, *members))) else None


def _is_meant_as_object(member: Any) -> bool:
    if not isinstance(member, dict):
        return False
    return (
        ("apiVersion" in member and bool(member.keys() & {"kind", "items", "metadata"}))
        or bool(re.fullmatch(_KIND_NAMES, str(member.get("kind"))) and "metadata" in member)
        or dig(member, "serverVersion", "gitVersion") is not None
    )


def _files(path: Path) -> list[Path]:
    found = sorted(
        file
        for file in path.rglob("*")
        if file.suffix.lower() in SUFFIXES and file.is_file()
        if not any(part.startswith(".") for part in file.relative_to(path).parts)
    )
    if not found:
        raise InputError(f"this folder has no file that ends in {', '.join(SUFFIXES)}", path)
    return found


def _members(body: Any, of_list: Obj, steps: Steps) -> Iterator[tuple[Steps, Any]]:
    """All that is in the place of an object, and where it is."""
    if isinstance(body, list) and len(steps) < MAX_DEPTH:
        for index, item in enumerate(body):
            yield from _members(item, of_list, (*steps, index))
    elif not isinstance(body, dict):
        yield steps, body
    elif "items" in body and str(body.get("kind")).endswith("List"):
        # The items of a NodeList, unlike those of a List, do not say what they are.
        kind = {
            "apiVersion": body.get("apiVersion"),
            "kind": str(body["kind"]).removesuffix("List"),
        }
        yield from _members(body["items"] or [], kind, (*steps, "items"))
    else:
        yield steps, of_list | body


def _add(obj: Any, dumped: DumpContents) -> None:
    if not isinstance(obj, dict):
        raise ValueError("expected a Kubernetes object or a List, from `kubectl get -o yaml`")
    if "kind" not in obj and "items" in obj:  # kubectl prints it after the items
        raise ValueError("this List has no kind, so the file is cut short; save it again")
    if "kind" not in obj and obj.keys() & {"clientVersion", "serverVersion"}:
        return
    if not all(obj.get(key) and isinstance(obj[key], str) for key in ("apiVersion", "kind")):
        raise ValueError("an object has no apiVersion or no kind")
    dumped.times.update(past_times(obj))
    if (kind := CONFIG_MAP if Kind.of(obj) == CONFIG_MAP else known_kind(Kind.of(obj))) is None:
        if meant := _BY_LOWER_CASE.get((Kind.of(obj).group, obj["kind"].lower())):
            raise ValueError(f"unknown kind '{obj['kind']}'; did you mean '{meant.name}'?")
        if may_bear_on_scheduling(Kind.of(obj)):
            dumped.unread.add(Kind.of(obj))
        return
    try:
        normalize(obj, kind)
    except (LookupError, TypeError, AttributeError):
        check_object(obj)
        raise ValueError(f"{Ref.of(obj)} has a missing or malformed field") from None
    check_object(obj)
    check_required(obj)
    if kind == NODE:
        obj["spec"] = obj.get("spec") or {}
    obj["metadata"].pop("managedFields", None)
    ref, given = Ref.of(obj), obj["metadata"].get("uid")
    if given and (first := dumped.by_uid.setdefault(given, ref)) != ref:
        fix = "give each object its own, or remove every uid"
        raise ValueError(f"{ref} has the same metadata.uid as {first}; {fix}")
    if _resource_version(obj) >= _resource_version(dumped.objects.get(ref, obj)):
        dumped.objects[ref] = obj


def _resource_version(obj: Obj) -> int:
    written = str(obj["metadata"].get("resourceVersion"))
    return int(written) if written.isdecimal() else 0


def _add_namespaces(objects: dict[Ref, Obj]) -> None:
    """Add each namespace that the dump has objects in, but no Namespace for."""
    for used in {ref.namespace for ref in objects if ref.kind not in (EVENT, CONFIG_MAP)}:
        if used:
            metadata = {"name": used, "labels": {"kubernetes.io/metadata.name": used}}
            head = {"apiVersion": NAMESPACE.api_version, "kind": NAMESPACE.name}
            objects.setdefault(Ref(NAMESPACE, used), head | {"metadata": metadata})


def _uid_from_name(ref: Ref) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_URL, str(ref)))


def _restore_identities(objects: dict[Ref, Obj]) -> None:
    """Make up what a tool that tidies kubectl's output removes, the same way each time."""
    without = {ref for ref, obj in objects.items() if not obj["metadata"].get("uid")}
    for ref, obj in objects.items():
        metadata = obj["metadata"]
        metadata["resourceVersion"] = str(_resource_version(obj))
        metadata["creationTimestamp"] = metadata.get("creationTimestamp") or _DEFAULT_CREATION_TIME
        if ref in without:
            metadata["uid"] = _uid_from_name(ref)
        for owner in owners(obj):
            named = Ref(Kind.of(owner), owner["name"], ref.namespace)
            if named in without or not owner.get("uid"):
                known = dig(objects.get(named), "metadata", "uid")
                owner["uid"] = known or _uid_from_name(named)


def kubectl_command(kinds: Iterable[Kind]) -> str:
    return f"kubectl get {','.join(map(plural, kinds))} -A -o yaml"


@collector_paused()
def capture_dumps(
    paths: Sequence[Path], kept_labels: Iterable[str] = ()
) -> tuple[Capture, list[Kind]]:
    """The capture, and the kinds of which the dumps have none. The cluster may have none either."""
    dumped = read_dumps(paths)
    objects = defaultdict[Kind, list[Obj]](list)
    for ref, obj in dumped.objects.items():
        objects[ref.kind].append(obj)
    present = dumped.kinds
    if NODE not in present:
        raise InputError(f"the dump has no nodes; add the output of `{kubectl_command([NODE])}`")

    def config_map(ref: Ref) -> Obj:
        if ref not in dumped.objects:
            command = f"kubectl get configmap {ref.name} -n {ref.namespace} -o yaml"
            raise NotRead(f"the dump lacks its ConfigMap: {command}")
        return dumped.objects[ref]

    objects.pop(CONFIG_MAP, None)
    cluster = ClusterRead(dict(objects), _kubernetes(dumped), config_map, dumped.times)
    try:
        capture = take(cluster, {}, kept_labels)
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        problem = f"an object in the dump has a missing or malformed field ({error!r})"
        raise InputError(f"{problem}; save it again with `kubectl get -o yaml`") from None
    lacking = [kind for kind in _known_to_exist(capture, objects) if kind not in present]
    omissions = {NotCopied(f"every {kind}", "the dump has none") for kind in lacking}
    omissions.update(map(unread_kind, dumped.unread))
    if stray := dumped.stray_files:
        why = f"they were skipped, since they hold no Kubernetes objects: {some(stray)}"
        omissions.add(NotCopied(f"files of the dump ({len(stray)})", why, False))
    missing = dict.fromkeys(kind for kind in (*lacking, *_wanted(capture)) if kind not in present)
    left_out = tuple(sorted({*capture.left_out, *omissions}))
    return replace(capture, left_out=left_out), list(missing)


def _kubernetes(dumped: DumpContents) -> str | None:
    """What `kubectl version` said, or else the version of most kubelets."""
    nodes = (obj for ref, obj in dumped.objects.items() if ref.kind == NODE)
    kubelets = (dig(node, "status", "nodeInfo", "kubeletVersion") for node in nodes)
    counts = Counter(
        sorted(version for version in kubelets if isinstance(version, str) and version)
    )
    return dumped.server_version or max(counts, key=counts.__getitem__, default=None)


def _known_to_exist(capture: Capture, objects: Mapping[Kind, list[Obj]]) -> list[Kind]:
    """The kinds of which the cluster must have some, going by the objects that the dump has."""
    named = {Kind.of(owner) for obj in capture.everything() for owner in owners(obj)}
    kinds = [*_ALWAYS, *sorted(filter(known_kind, named), key=str)]
    kinds += _claimed(capture)
    unrecorded = any(workload.queue and not workload.records for workload in capture.workloads)
    for each in (CAPTURABLE[scheduler] for scheduler in _schedulers(capture)):
        if unrecorded:
            kinds.append(each.status_kind)
        if each.queue_kind and objects.get(each.status_kind):
            kinds.append(each.queue_kind)
    return kinds


def _claimed(capture: Capture) -> Iterator[Kind]:
    """The kinds that the claims of pods and of their templates depend on."""
    for obj in capture.everything():
        spec = obj.get("spec", {})
        templates = [*spec.get("volumeClaimTemplates", ())]
        for pod in pod_specs(spec):
            for volume in pod.get("volumes", ()):
                templates += filter(None, [volume.get("ephemeral")])
                yield from [CLAIM] if "persistentVolumeClaim" in volume else ()
            for entry in pod.get("resourceClaims", ()):
                named = RESOURCE_CLAIM if "resourceClaimName" in entry else CLAIM_TEMPLATE
                yield from (named, DEVICE_CLASS, RESOURCE_SLICE)
        yield from [RESOURCE_CLAIM] if dig(obj, "status", "resourceClaimStatuses") else ()
        yield from [STORAGE_CLASS] if templates else ()
        if Kind.of(obj) == CLAIM:
            yield VOLUME if spec.get("volumeName") else STORAGE_CLASS
        elif Kind.of(obj) == POD and templates:
            yield CLAIM
        elif Kind.of(obj) == VOLUME and "csi" in spec:
            yield CSI_NODE
        elif Kind.of(obj) == RESOURCE_SLICE:
            yield DEVICE_CLASS


def _schedulers(capture: Capture) -> list[str]:
    """Those that were found, and those that a workload names in a label or as its scheduler."""
    parts = [obj for workload in capture.workloads for obj in workload.objects]
    keys = {key for obj in parts for key in labels(obj)}
    named = {dig(obj, "spec", "schedulerName") for obj in parts}
    found = {scheduler.name for scheduler in capture.schedulers}
    vendor = {each: registry.scheduler(each).vendor_names for each in CAPTURABLE}
    return [
        each
        for each, marks in vendor.items()
        if each in found or named & {*marks.schedulers} or any(map(marks.owns, keys))
    ]


def _wanted(capture: Capture) -> list[Kind]:
    kinds = [*fields.CLUSTER_FIELDS, *fields.WORKLOAD_FIELDS, EVENT]
    if any(each in VOLUME_FIELDS for each in _claimed(capture)):
        kinds += VOLUME_FIELDS
    for each in (CAPTURABLE[scheduler] for scheduler in _schedulers(capture)):
        kinds += (*each.cluster_fields, *each.workload_fields)
        if isinstance(each.configured_by, Kind):
            kinds.append(each.configured_by)
    return kinds
