"""The objects in some dumps: the newest of each, checked, and in the version that gpulab knows."""

import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gpulab.capture.allowed import check_object
from gpulab.capture.dumps.text import dump_documents
from gpulab.capture.sources import known_kind, normalize
from gpulab.documents import Obj, dig
from gpulab.documents.bulk import SUFFIXES
from gpulab.errors import InputError
from gpulab.kube.objects import CONFIG_MAP, EVENT, NAMESPACE, Kind, Ref, owners
from gpulab.paths import user_path

_DEFAULT_CREATION_TIME = "1970-01-01T00:00:00Z"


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
