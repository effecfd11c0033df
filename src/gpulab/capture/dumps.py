"""Capturing from the files that `kubectl get` wrote."""

import json
import re
import uuid
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from gpulab.capture.allow_list import CAPTURABLE, check_object
from gpulab.capture.capture import take
from gpulab.capture.model import Capture, NotCopied
from gpulab.capture.sources import ClusterRead, NotRead, known_kind, normalize, plural
from gpulab.components import registry
from gpulab.documents import Obj, dig, read_text
from gpulab.documents.bulk import SUFFIXES, bulk_documents
from gpulab.documents.files import MAX_BULK_MIB, TOO_DEEP, collector_paused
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
)
from gpulab.support.errors import InputError
from gpulab.support.paths import user_path

_JSON = r"""(?:\{\s*["}]|\[\s*[{\]])"""
_BETWEEN = re.compile(r"(?:\s+|---(?=\s)|#.*)*+")
_JSON_START = re.compile(_JSON)
_TOP_LEVEL = re.compile(rf"^(?:(?P<key>\w+):|---|{_JSON})", re.MULTILINE)

_DEFAULT_CREATION_TIME = "1970-01-01T00:00:00Z"

#: Every cluster has some of these, so a dump that has none left them out.
_ALWAYS = (NAMESPACE, POD, fields.PRIORITY_CLASS)


def dump_documents(path: Path) -> Iterator[tuple[int, Any]]:
    """Each YAML or JSON document, and the line on which it starts."""
    text = read_text(path, MAX_BULK_MIB)
    at, line, counted = 0, 1, 0
    while (at := _BETWEEN.match(text, at).end()) < len(text):  # type: ignore[union-attr]
        line, counted = line + text.count("\n", counted, at), at
        if _JSON_START.match(text, at):
            body, at = _read_json(text, at, path)
            yield line, body
        else:
            end = _end_of_yaml(text, at)
            yield from _read_yaml(text[at:end], line, path)
            at = end


def _read_json(text: str, at: int, path: Path) -> tuple[Any, int]:
    try:
        return json.JSONDecoder().raw_decode(text, at)
    except json.JSONDecodeError as error:
        is_cut = not text[error.pos :].partition("\n")[2].strip()
        problem = f"broken JSON: {error.msg}" + ("; the file seems cut short" if is_cut else "")
        raise InputError(problem, path, error.lineno) from None
    except RecursionError:
        raise InputError(TOO_DEEP, path) from None
    except ValueError as error:
        raise InputError(f"broken JSON: {error}", path) from None


def _end_of_yaml(text: str, at: int) -> int:
    """kubectl puts no `---` before its output, so a key that comes again starts a document too."""
    seen = set()
    for found in _TOP_LEVEL.finditer(text, at):
        if found.start() > at and (found["key"] is None or found["key"] in seen):
            return found.start()
        seen.add(found["key"])
    return len(text)


def _read_yaml(text: str, line: int, path: Path) -> list[tuple[int, Any]]:
    try:
        return [(line + offset - 1, body) for offset, body in bulk_documents(text, path)]
    except InputError:
        # Once more in its place in the file, for the error to have the right line.
        return list(bulk_documents("\n" * (line - 1) + text, path))


@dataclass
class DumpContents:
    objects: dict[Ref, Obj] = field(default_factory=dict)
    #: The kinds that the files had objects of.
    kinds: set[Kind] = field(default_factory=set)
    #: From the output of `kubectl version`.
    server_version: str | None = None


def read_dumps(paths: Sequence[Path]) -> DumpContents:
    dumped = DumpContents()
    for file in (file for path in paths for file in _files(path)):
        for line, body in dump_documents(file):
            if version := dig(body, "serverVersion", "gitVersion"):
                dumped.server_version = str(version)
            try:
                for obj in _members(body, {}):
                    _add(obj, dumped.objects)
            except ValueError as error:
                raise InputError(str(error), file, line) from None
    dumped.kinds = {ref.kind for ref in dumped.objects}
    _add_namespaces(dumped.objects)
    _restore_identities(dumped.objects)
    return dumped


def _files(path: Path) -> list[Path]:
    if not (path := user_path("/dev/stdin" if str(path) == "-" else path)).is_dir():
        return [path]
    found = sorted(
        file
        for file in path.rglob("*")
        if file.suffix.lower() in SUFFIXES and file.is_file()
        if not any(part.startswith(".") for part in file.relative_to(path).parts)
    )
    if not found:
        raise InputError(f"this folder has no file that ends in {', '.join(SUFFIXES)}", path)
    return found


def _members(body: Any, of_list: Obj) -> Iterator[Obj]:
    if isinstance(body, list):
        for item in body:
            yield from _members(item, of_list)
    elif not isinstance(body, dict):
        raise ValueError("expected a Kubernetes object or a List, from `kubectl get -o yaml`")
    elif "items" in body and str(body.get("kind", "List")).endswith("List"):
        if "kind" not in body:  # kubectl prints it after the items
            raise ValueError("this List has no kind, so the file is cut short; save it again")
        # The items of a NodeList, unlike those of a List, do not say what they are.
        kind = {"apiVersion": body.get("apiVersion"), "kind": body["kind"].removesuffix("List")}
        yield from _members(body["items"] or [], kind)
    elif "kind" in body or not body.keys() & {"clientVersion", "serverVersion"}:
        yield of_list | body


def _add(obj: Obj, objects: dict[Ref, Obj]) -> None:
    if not all(obj.get(key) and isinstance(obj[key], str) for key in ("apiVersion", "kind")):
        raise ValueError("an object has no apiVersion or no kind")
    if (kind := CONFIG_MAP if Kind.of(obj) == CONFIG_MAP else known_kind(Kind.of(obj))) is None:
        return
    try:
        normalize(obj, kind)
    except (LookupError, TypeError, AttributeError):
        check_object(obj)
        raise ValueError(f"{Ref.of(obj)} has a missing or malformed field") from None
    check_object(obj)
    obj["metadata"].pop("managedFields", None)
    if _resource_version(obj) >= _resource_version(objects.get(ref := Ref.of(obj), obj)):
        objects[ref] = obj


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
    try:
        capture = take(ClusterRead(dict(objects), _kubernetes(dumped), config_map), {}, kept_labels)
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        problem = f"an object in the dump has a missing or malformed field ({error!r})"
        raise InputError(f"{problem}; save it again with `kubectl get -o yaml`") from None
    lacking = [kind for kind in _known_to_exist(capture, objects) if kind not in present]
    omissions = {NotCopied(f"every {kind}", "the dump has none") for kind in lacking}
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
    unrecorded = any(workload.queue and not workload.records for workload in capture.workloads)
    for each in (CAPTURABLE[scheduler] for scheduler in _schedulers(capture)):
        if unrecorded:
            kinds.append(each.status_kind)
        if each.queue_kind and objects.get(each.status_kind):
            kinds.append(each.queue_kind)
    return kinds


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
    for each in (CAPTURABLE[scheduler] for scheduler in _schedulers(capture)):
        kinds += (*each.cluster_fields, *each.workload_fields)
        if isinstance(each.configured_by, Kind):
            kinds.append(each.configured_by)
    return kinds
